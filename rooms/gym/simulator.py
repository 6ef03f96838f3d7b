"""Episodes over a graph of environments. Each attempt at a crossing is one episode of the room's environment."""

import copy
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from pydantic import Field

from rooms.config import Settings
from rooms.errors import Breach, attributed_to, breach_from, refusing_exit
from rooms.graph import OUTSIDE
from rooms.gym.actions import to_native
from rooms.gym.labels import label_bits
from rooms.gym.makers import Maker
from rooms.gym.observations import Codec
from rooms.gym.pool import EnvPool, EnvStep, Lane, Options, Spaces
from rooms.gym.schema import EnvConfig
from rooms.gym.wiring import Wiring
from rooms.protocol import CLOCK, NONE, Observation, Step

ROOM_STEPS = 200
"""The step limit where neither the user nor the environment sets one."""


class GymRules(Settings):
    lives: int = Field(1, ge=1, le=1000)
    """Attempts at each room. After a bad state or a time-out the next begins at the same entrance."""
    room_steps: int | None = Field(None, ge=1, le=10**6)
    """The steps of one attempt, unless the environment truncates sooner. By default its `TimeLimit`, or else 200."""
    frames: int = Field(1, ge=1, le=64)
    """How many of the latest observations a policy sees, stacked by Gymnasium's `FrameStackObservation`."""
    explore: int = Field(2_000_000, ge=1, le=10**9)
    """The most steps for finding the doors of an uncut environment."""
    slots: int = Field(64, ge=1, le=65_536)
    """The most episodes that run side by side in one process. Each needs an instance of its room's environment."""

    def limit(self, own: int | None) -> int:
        """The step limit that binds in an environment whose `TimeLimit`, if it has one, is `own`."""
        return min(filter(None, (self.room_steps, own)), default=ROOM_STEPS)


class Environment(NamedTuple):
    title: str
    config: EnvConfig
    maker: Maker


def _draw(seed: int, count: int) -> int:
    """64 random bits, the `count`th of an episode."""
    return int.from_bytes(hashlib.blake2b(b"%d %d" % (seed, count), digest_size=8).digest())


def attempt_seed(seed: int, attempt: int) -> int:
    """The environment's seed, in the 31 bits that every library takes. The top three keep the episode's purpose."""
    return (seed >> 56 & 7) << 28 | _draw(seed, attempt) >> 36


@dataclass(slots=True)
class _Episode:
    seed: int
    entrance: int
    room: int
    lives: int
    attempt: int = 1
    steps: int = 0
    target: int = NONE
    """What the environment was reset for. It is reset only once the target is known."""
    carry: Any = None
    overrun: bool = False
    """Whether its vector environment has moved on without it."""


class GymSimulator:
    """Runs `size` episodes. Each borrows a lane of its room's environment for one attempt at a time."""

    def __init__(
        self,
        wiring: Wiring,
        environments: Sequence[Environment],
        spaces: Spaces,
        rules: GymRules,
        size: int,
        labels: Sequence[str] = (),
    ) -> None:
        self.label_names, self.held = labels, np.zeros(size, np.int32)
        self.wiring, self.environments, self.spaces, self.rules = wiring, environments, spaces, rules
        self.graph, self.exits, self.codec = wiring.graph, wiring.graph.exits, Codec(spaces.observations)
        self.pools: dict[int, EnvPool] = {}
        self.episodes: dict[int, _Episode] = {}
        self.lanes: dict[int, tuple[EnvPool, Lane]] = {}
        self.seen, self.unused_rewards = self.codec.blank(size), np.zeros(size, np.float32)
        self.options: dict[tuple[int, int], Options] = {}
        self.chances = np.cumsum([self.exits[start].chance for start in self.graph.starts])

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        draws = [_draw(seed, 0) / 2**64 for seed in seeds.tolist()]
        starts = np.array(self.graph.starts, np.int32)[np.searchsorted(self.chances[:-1], draws, "right")]
        self.reset_at(slots, seeds, starts)
        return starts

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        for slot, seed, entrance in zip(slots.tolist(), seeds.tolist(), entrances.tolist(), strict=True):
            self.episodes[slot] = _Episode(seed, entrance, self.exits[entrance].to, self.rules.lives)

    def observe(self, targets: np.ndarray) -> Observation:
        self._begin(targets.tolist())
        clock = np.zeros(len(targets), np.int32)
        clock[list(self.episodes)] = [episode.steps for episode in self.episodes.values()]
        return {CLOCK: clock} | {key: rows.copy() for key, rows in self.seen.items()}

    def labels(self) -> np.ndarray:
        return self.held.copy()

    def hints(self) -> np.ndarray:
        return self.unused_rewards.copy()

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        target_list, moves = targets.tolist(), to_native(self.spaces.actions, actions)
        self._begin(target_list)
        step = Step.quiet(len(target_list))
        active = [slot for slot, target in enumerate(target_list) if target != NONE]
        for slot in active:
            episode = self.episodes[slot]
            if episode.overrun:
                raise RuntimeError("a vector environment cannot leave a slot idle in the middle of a crossing")
            if episode.target == NONE:
                raise RuntimeError(f"slot {slot} has failed, or is not in the room of its target")
        for number, slots in self._by_environment(active).items():
            with attributed_to(self.environments[number].title), refusing_exit("step"):
                self._step_in(number, slots, [moves[slot] for slot in slots], step)
        if len(active) < len(self.lanes):
            self._mark_overrun(target_list, active)
        return step

    @refusing_exit("closing an environment")
    def close(self) -> None:
        for pool in self.pools.values():
            pool.close()

    def _by_environment(self, slots: Iterable[int]) -> dict[int, list[int]]:
        groups: dict[int, list[int]] = {}
        for slot in slots:
            groups.setdefault(self.wiring.config_of[self.episodes[slot].room], []).append(slot)
        return groups

    def _mark_overrun(self, target_list: list[int], active: list[int]) -> None:
        moved = {self.lanes[slot][1].adapter for slot in active}
        for slot, (_, lane) in self.lanes.items():
            if target_list[slot] == NONE and lane.adapter in moved:
                episode = self.episodes[slot]
                if episode.steps:
                    episode.overrun = True
                else:
                    episode.target = NONE

    def _begin(self, targets: list[int]) -> None:
        """Reset the environments of the attempts that have taken no step, unless they are ready for their target."""
        due = [
            slot
            for slot, episode in self.episodes.items()
            if not episode.steps
            and episode.lives
            and (target := targets[slot]) not in (NONE, episode.target)
            and self.exits[target].room == episode.room
        ]
        for slot in due:
            self.episodes[slot].target = targets[slot]
            if slot in self.lanes:
                pool, lane = self.lanes.pop(slot)
                pool.free.append(lane)
        for number, slots in self._by_environment(due).items():
            environment = self.environments[number]
            if number not in self.pools:
                self.pools[number] = EnvPool(environment.maker, environment.config, self.spaces)
            pool, episodes = self.pools[number], [self.episodes[slot] for slot in slots]
            with attributed_to(environment.title):
                lanes = [pool.take() for _ in slots]
                self.lanes.update((slot, (pool, lane)) for slot, lane in zip(slots, lanes, strict=True))
                seeds = [attempt_seed(episode.seed, episode.attempt) for episode in episodes]
                with refusing_exit("reset"):
                    firsts = pool.reset(lanes, seeds, [self._options(episode) for episode in episodes])
                    self._see(slots, *zip(*firsts, strict=True))

    def _options(self, episode: _Episode) -> Options:
        key = episode.entrance, episode.target
        if key not in self.options:
            exits = self.wiring.exits[episode.room]
            self.options[key] = {
                "entrance": self.wiring.entrances[episode.entrance],
                "target": next(name for name, exit in exits.items() if exit == episode.target),
                "exits": tuple(sorted(exits)),
            }
        if episode.carry is None:
            return self.options[key]
        return self.options[key] | {"carry": copy.deepcopy(episode.carry)}

    def _see(self, slots: list[int], observations: Sequence[Any], infos: Sequence[Any]) -> None:
        for key, rows in self.codec.encode(observations).items():
            self.seen[key][slots] = rows
        if self.label_names:
            self.held[slots] = [label_bits(info, self.label_names) for info in infos]

    def _step_in(self, number: int, slots: list[int], moves: list[Any], step: Step) -> None:
        """Step the slots that are in one environment."""
        config, limit = self.environments[number].config, self.rules.limit(self.pools[number].time_limit)
        outcomes = self.pools[number].step([self.lanes[slot][1] for slot in slots], moves)
        observations, rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
        self._see(slots, observations, infos)
        paid = finite(rewards, "the reward")
        step.reward[slots], self.unused_rewards[slots] = config.reward_scale * paid, 0 if config.reward_scale else paid
        bad = finite([False if info.get("bad") is None else info["bad"] for info in infos], "info['bad']")
        ended = (finite(terminated, "terminated") + finite(truncated, "truncated") + bad).tolist()
        for slot, outcome, over in zip(slots, outcomes, ended, strict=True):
            episode = self.episodes[slot]
            episode.steps += 1
            if over or episode.steps >= limit or outcome.info.get("exit") is not None:
                self._end_attempt(slot, outcome, config, step)

    def _end_attempt(self, slot: int, outcome: EnvStep, config: EnvConfig, step: Step) -> None:
        episode, bad, name = self.episodes[slot], bool(outcome.info.get("bad")), outcome.info.get("exit")
        if outcome.terminated and not bad and name is None:
            if config.outcome != "reward":
                raise Breach(
                    "an episode terminated without saying how",
                    "Set info['exit'] to the exit's name or info['bad'] to True. For a room with one exit that "
                    'rewards success, outcome = "reward" in the map does that',
                )
            bad, name = outcome.reward <= 0, next(iter(self.wiring.exits[episode.room]))
        if name is not None and not bad:
            step.exit[slot] = self._pass(episode, name, outcome.info.get("carry"))
        else:
            episode.lives -= 1
            step.hit[slot], step.timeout[slot], step.failed[slot] = bad, not bad, not episode.lives
        episode.attempt += 1
        episode.steps, episode.target = 0, NONE

    def _pass(self, episode: _Episode, name: Any, carry: Any) -> int:
        exits = self.wiring.exits[episode.room]
        exit = exits.get(str(name))
        if exit is None:
            room = self.graph.rooms[episode.room].name
            raise Breach(
                f"info['exit'] is {str(name)!r}, but the exits of the room {room!r} are {', '.join(map(repr, exits))}",
                "Add a door with that `exit` to the map, or open only the exits in options['exits']",
            )
        if carry is not None and self.wiring.independent:
            raise Breach(
                "info['carry'] takes state into the next room, but the map declares its rooms independent",
                "Remove `independent`, or make the state part of the exit's name, with a door for each value",
            )
        episode.entrance, episode.room, episode.carry = exit, self.exits[exit].to, copy.deepcopy(carry)
        episode.lives = 0 if episode.room == OUTSIDE else self.rules.lives
        return exit


def finite(values: Sequence[Any], name: str) -> np.ndarray:
    """One finite number for each of `values`."""
    try:
        numbers = np.array(values)
    except ValueError:
        numbers = np.array(None)
    if numbers.dtype.kind not in "biuf" or numbers.size != len(values):
        raise Breach(f"{name} is not a single value", "Return a float for the reward, and True or False for a flag")
    if not np.isfinite(numbers).all():
        raise Breach(f"{name} is {'NaN' if np.isnan(numbers).any() else 'infinite'}", "Return a finite number, or 0")
    return numbers.ravel()


class FilmingSimulator(GymSimulator):
    """For plain environments that were made with render_mode="rgb_array". A room without it is dark."""

    def frame(self, slot: int) -> np.ndarray:
        episode = self.episodes[slot]
        if episode.attempt == 1 and episode.target == NONE:
            targets = [NONE] * (max(self.episodes) + 1)
            targets[slot] = self.graph.targets(episode.entrance)[0]
            self._begin(targets)
        return render(self.lanes[slot][1].adapter.env)


@refusing_exit("render")
def render(env: Any) -> np.ndarray:
    """The environment's picture as uint8 RGB, or one dark pixel if it draws none."""
    if not isinstance(env, gymnasium.Env) or env.render_mode != "rgb_array":
        return np.zeros((1, 1, 3), np.uint8)
    try:
        return np.asarray(env.render(), np.uint8)
    except Exception as error:
        raise breach_from(error, "render", "Mend that line, or leave out render_mode") from error
