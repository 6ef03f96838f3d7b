"""All the episodes that one policy trains on, as one batch."""

from contextlib import ExitStack

import numpy as np

from latent.experience import Curriculum, Episodes, Focus
from latent.inputs import pack
from latent.policies import group_of
from latent.replay import RECORD
from latent.settings import TrainingSettings
from rooms.errors import InputError
from rooms.protocol import Observation, Practising, Sharing, World, slots_for


class Practice:
    """Episodes in a world and in those that it offers for practice. Call `observe` and `step` in turn, then `close`."""

    def __init__(
        self,
        world: World,
        settings: TrainingSettings,
        random: np.random.Generator,
        sharing: Sharing = "all",
        group: str = "all",
        focus: Focus | None = None,
    ) -> None:
        worlds = [world]
        if settings.practice and sharing != "exit" and isinstance(world, Practising):
            worlds = list(world.practice(int(random.integers(2**32))))
        slots = slots_for(world, settings.slots)

        def curriculum(one: World, direct: bool = False) -> Curriculum:
            weights = focus if focus and one.graph == world.graph else {}
            return Curriculum(one.graph, lambda exit: group_of(exit, sharing) == group, weights, direct)

        direct = int(settings.route * slots)
        parts = [(world, direct, curriculum(world, direct=True))] if direct else []
        share = max((slots - direct) // len(worlds), 1)
        # A world that is listed several times gets one simulator with as many shares.
        for one in {id(one): one for one in worlds}.values():
            parts.append((one, share * sum(other is one for other in worlds), curriculum(one)))

        self.space, self.episodes = world.observation_space, list[Episodes]()
        with ExitStack() as stack:
            for one, size, draws in parts:
                if draws.empty:
                    continue
                episodes = Episodes(one, size, draws, settings, random)
                stack.callback(episodes.simulator.close)
                if sharing != "all" and not episodes.enterable:
                    raise InputError(f'sharing = "{sharing}" needs a world that can reset at an entrance')
                self.episodes.append(episodes)
            self.close = stack.pop_all().close
        self.advised = any(episodes.advised for episodes in self.episodes)
        self.slots = sum(episodes.size for episodes in self.episodes)
        self._seen: list[Observation] = []

    def observe(self) -> dict[str, np.ndarray]:
        """Every slot's observation, as `latent.inputs.pack` gives it. Episodes that have ended begin again first."""
        self._seen = [episodes.observe() for episodes in self.episodes]
        parts = [pack(observation, self.space) for observation in self._seen]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def step(self, actions: np.ndarray, follow: float = 0.0) -> np.ndarray:
        """As `Episodes.step`: one `RECORD` for each slot."""
        records, first = np.zeros(self.slots, RECORD), 0
        for episodes, observation in zip(self.episodes, self._seen, strict=True):
            span = slice(first, first := first + episodes.size)
            records[span] = episodes.step(observation, actions[span], follow)
        return records

    def cut_now(self) -> np.ndarray:
        """As `Episodes.cut_now`. Observe again afterwards."""
        return np.concatenate([episodes.cut_now() for episodes in self.episodes])
