"""An uncut environment as a world, and the driver that runs its controller in the user's own loop."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rooms.config import validate
from rooms.errors import Breach, InputError, attributed_to, refusing_exit
from rooms.gym.actions import to_native
from rooms.gym.base import EnvWorld, digest
from rooms.gym.makers import find_maker
from rooms.gym.pool import EnvStep, SingleAdapter, open_adapter
from rooms.gym.simulator import Environment, GymRules
from rooms.gym.uncut.doors import OFFSET, TARGET, join_rooms
from rooms.gym.uncut.exploring import DoorFinder
from rooms.gym.uncut.naming import RoomNamer
from rooms.gym.uncut.schema import UncutMap
from rooms.gym.uncut.simulator import FilmingUncutSimulator, UncutSimulator, Whereabouts
from rooms.gym.wiring import title
from rooms.protocol import CLOCK, NONE, Sharing
from rooms.registry import Source

FOUND = "found-rooms.toml"
"""What a run folder calls the map that exploring gave."""


class UncutWorld(EnvWorld):
    """The world of an uncut `map`. If that lists no doors, they are found by exploring, or read from a run folder."""

    sharing: Sharing = "all"
    cut_suffix = ".toml"

    def __init__(self, map: UncutMap, rules: GymRules | None = None, source: Source | None = None) -> None:
        source, rules = source or Source(), rules or GymRules()
        if rules.lives > 1:
            raise InputError("an uncut environment cannot be reset at an entrance, so it has one life", source.map)
        maker = find_maker(map.env, source).stacking(rules.frames)
        super().__init__(map, rules, [Environment(title(map), map, maker)])
        self.namer, self.explored = RoomNamer.of(map, source, stacked=rules.frames > 1), 0
        self._unmet: list[str] = []
        if not self.plain:
            raise InputError("an uncut environment must be a plain one, and not a VectorEnv", source.map)
        if not map.doors:
            text = source.derived(FOUND, lambda: self._explore(map, source).toml())
            found = validate(UncutMap, tomllib.loads(text), FOUND)
            map = map.model_copy(update={key: getattr(found, key) for key in ("rooms", "doors", "start")})
        self.map, self.doors = map, join_rooms(map, self.codec, str(source.map or ""))
        self.graph = self.doors.graph

    @refusing_exit("an environment")
    def _explore(self, map: UncutMap, source: Source) -> UncutMap:
        name, config, maker = self.environments[0]
        try:
            with attributed_to(name), closing((adapter := open_adapter(maker, config)).env):
                assert isinstance(adapter, SingleAdapter)
                finder = DoorFinder(map, adapter, self.namer, self.codec)
                found, self.explored = finder.run(self.rules.explore), finder.steps
                self._unmet = sorted(finder.unmet)
        except Breach as breach:
            raise InputError(str(breach), source.map) from breach.__cause__
        return found

    @cached_property
    def observation_space(self) -> spaces.Dict:
        added = {TARGET: spaces.MultiBinary(self.doors.count)}
        offset = {OFFSET: spaces.Box(-np.inf, np.inf, (size,))} if (size := len(self.codec.place_scale)) else {}
        return spaces.Dict({**self.codec.space.spaces, **added, **offset})

    def choices(self) -> Mapping[str, Sequence[int]]:
        return {**super().choices(), TARGET: [self.doors.count]}

    def simulator(self, size: int) -> UncutSimulator:
        simulator = FilmingUncutSimulator if self.renders else UncutSimulator
        return simulator(self.map, self.environments[0], self.doors, self.namer, self.spaces, self.rules, size)

    def fingerprint(self) -> str:
        rules = self.rules.room_steps, self.rules.frames
        return digest(self.map.model_dump(mode="json"), self.environments[0].maker.digest, self.namer.digest, rules)

    def cut_text(self) -> str:
        """The map with its rooms, doors and starts, as a file to edit and load again."""
        return self.map.toml()

    def notes(self) -> list[str]:
        found = (
            f"exploring for {self.explored:,} steps found {len(self.graph.rooms)} rooms and {self.doors.count} ways "
            "between them; to see and edit them, use roomwise map MAP --save-cut rooms.toml"
        )
        unmet = (
            f"exploring never entered the bad room {name!r}. If the room function spells it otherwise, episodes that "
            "pass through it count as successes"
            for name in self._unmet
        )
        return [*super().notes(), *([found] if self.explored else []), *unmet]

    def driver(self, controller: Any) -> "EnvDriver":
        """Runs `controller`, or the `Pilot` of an export, on the environment's own observations."""
        return EnvDriver(self, controller)


class EnvDriver:
    """Give it what the environment's `reset` and `step` return. It gives the next action, or None at the end."""

    def __init__(self, world: UncutWorld, controller: Any) -> None:
        self.world, self.controller = world, controller
        self._numbers = {exit.name: number for number, exit in enumerate(world.graph.exits)}

    def reset(self, observation: Any, info: Mapping[str, Any]) -> Any:
        self._place = Whereabouts.begin(self.world.doors, self.world.namer, observation, info)
        self.controller.reset(self.world.graph.exits[self._place.entrance].name)
        return self._act(observation)

    def step(self, observation: Any, reward: float, terminated: bool, truncated: bool, info: Mapping[str, Any]) -> Any:
        exit = self._place.follow(EnvStep(observation, reward, terminated, truncated, info))
        self.controller.advance(None if exit == NONE else self.world.graph.exits[exit].name)
        return None if terminated or truncated else self._act(observation)

    def _act(self, observation: Any) -> Any:
        world, target = self.world, self.controller.target
        if target is None or self._place.lost:
            return None
        seen = world.doors.aimed(world.codec.encode([observation]), np.array([self._numbers[target]]))
        action = self.controller.act(
            {key: rows[0] for key, rows in seen.items()} | {CLOCK: np.int32(self._place.steps)}
        )
        return to_native(world.spaces.actions, np.asarray(action)[None])[0]
