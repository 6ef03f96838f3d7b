"""Whole episodes of an uncut environment, as crossings of its rooms. The environment is reset only at their start."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rooms.errors import attributed_to, refusing_exit
from rooms.gym.actions import to_native
from rooms.gym.labels import label_bits
from rooms.gym.pool import EnvPool, EnvStep, Lane, Spaces
from rooms.gym.simulator import Environment, GymRules, attempt_seed, finite, render
from rooms.gym.uncut.doors import Doors
from rooms.gym.uncut.naming import RoomNamer
from rooms.gym.uncut.schema import UncutMap
from rooms.protocol import CLOCK, NONE, Observation, Step


@dataclass(slots=True)
class Whereabouts:
    """One episode's way through the rooms."""

    doors: Doors
    namer: RoomNamer
    room: str
    entrance: int
    lost: bool
    """Whether it has met a bad state."""
    steps: int = 0
    """Of the current crossing."""

    @classmethod
    def begin(cls, doors: Doors, namer: RoomNamer, observation: Any, info: Any) -> "Whereabouts":
        room = namer.first(observation, info)
        return cls(doors, namer, room or "", *doors.begin(room))

    def follow(self, step: EnvStep) -> int:
        """Take note of a step, and return the exit that it passed or `NONE`. One cut short counts only for the goal."""
        self.steps += 1
        if self.lost or (room := self.namer.after(step, self.room)) is None:
            self.lost = True
            return NONE
        exit, self.room = self.doors.passed(self.entrance, self.room, room), room
        if exit == NONE or (step.truncated and room not in self.namer.goal_rooms):
            # The environment has ended in a goal that the map lacks, and cannot go on.
            self.lost = bool(step.terminated)
            return NONE
        self.entrance, self.steps = exit, 0
        return exit


class UncutSimulator:
    """Runs `size` episodes, each in an instance of the environment."""

    def __init__(
        self,
        map: UncutMap,
        environment: Environment,
        doors: Doors,
        namer: RoomNamer,
        spaces: Spaces,
        rules: GymRules,
        size: int,
    ) -> None:
        self.map, self.title, self.doors, self.namer = map, environment.title, doors, namer
        self.spaces, self.rules, self.pool = spaces, rules, EnvPool(environment.maker, environment.config, spaces)
        self.lanes: dict[int, Lane] = {}
        self.places: dict[int, Whereabouts] = {}
        self.seen, self.held = doors.codec.blank(size), np.zeros(size, np.int32)
        self.unused_rewards = np.zeros(size, np.float32)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        listed = slots.tolist()
        with attributed_to(self.title), refusing_exit("reset"):
            self.lanes |= {slot: self.pool.take() for slot in listed if slot not in self.lanes}
            own = [attempt_seed(seed, 1) for seed in seeds.tolist()]
            firsts = self.pool.reset([self.lanes[slot] for slot in listed], own, [self.map.options] * len(own))
            self._see(listed, *zip(*firsts, strict=True))
            for slot, first in zip(listed, firsts, strict=True):
                self.places[slot] = Whereabouts.begin(self.doors, self.namer, *first)
        return np.array([self.places[slot].entrance for slot in listed], np.int32)

    def observe(self, targets: np.ndarray) -> Observation:
        clock = np.zeros(len(targets), np.int32)
        clock[list(self.places)] = [place.steps for place in self.places.values()]
        return self.doors.aimed(self.seen, targets) | {CLOCK: clock}

    def hints(self) -> np.ndarray:
        return self.unused_rewards.copy()

    def labels(self) -> np.ndarray:
        return self.held.copy()

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step, slots = Step.quiet(len(targets)), np.flatnonzero(targets != NONE).tolist()
        if not slots:
            return step
        with attributed_to(self.title), refusing_exit("step"):
            outcomes = self.pool.step(
                [self.lanes[slot] for slot in slots], to_native(self.spaces.actions, actions[slots])
            )
            observations, rewards, _, _, infos = zip(*outcomes, strict=True)
            self._see(slots, observations, infos)
            paid, scale = finite(rewards, "the reward"), self.map.reward_scale
            step.reward[slots], self.unused_rewards[slots] = scale * paid, 0 if scale else paid
            limit = self.rules.limit(self.pool.time_limit)
            for slot, outcome in zip(slots, outcomes, strict=True):
                place = self.places[slot]
                if (exit := place.follow(outcome)) != NONE:
                    step.exit[slot] = exit
                elif place.lost or outcome.truncated or place.steps >= limit:
                    step.hit[slot], step.timeout[slot], step.failed[slot] = place.lost, not place.lost, True
        return step

    def _see(self, slots: list[int], observations: Any, infos: Any) -> None:
        for key, rows in self.doors.codec.encode(observations).items():
            self.seen[key][slots] = rows
        if self.map.labels:
            self.held[slots] = [label_bits(info, self.map.labels) for info in infos]

    @refusing_exit("closing an environment")
    def close(self) -> None:
        self.pool.close()


class FilmingUncutSimulator(UncutSimulator):
    """For an environment that was made with render_mode="rgb_array"."""

    def frame(self, slot: int) -> np.ndarray:
        return render(self.lanes[slot].adapter.env)
