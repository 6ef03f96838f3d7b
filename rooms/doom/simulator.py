"""A batch of Doom episodes, each in an engine of its own."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rooms.doom import teacher
from rooms.doom.episode import FRAME_SHAPE, VARIABLES, Episode
from rooms.doom.level import Level
from rooms.doom.rules import MONSTERS, DoomRules
from rooms.protocol import NONE, Observation, Sprite, Step


class DoomSimulator:
    """A slot's engine starts with its first episode."""

    def __init__(self, level: Level, rules: DoomRules, size: int, extra: int = 0) -> None:
        self.level = level
        self._closing = threading.Event()
        self.episodes = [Episode(level, rules, extra, self._closing) for _ in range(size)]
        self._lanes = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._lanes, "doom")

    def _for_each(self, slots: list[int], work: Callable[[int], None]) -> None:
        """ViZDoom lets go of Python's lock while an engine works, so a thread for each core runs them in parallel."""

        def lane(first: int) -> None:
            for slot in slots[first :: self._lanes]:
                if not self._closing.is_set():
                    work(slot)

        others = [self._pool.submit(lane, first) for first in range(1, min(self._lanes, len(slots)))]
        lane(0)
        for other in others:
            other.result()

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self._begin(slots, seeds, [None] * len(slots))
        return np.array([self.episodes[slot].entrance for slot in slots], np.int32)

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        self._begin(slots, seeds, entrances.tolist())

    def _begin(self, slots: np.ndarray, seeds: np.ndarray, entrances: list[int | None]) -> None:
        asked = dict(zip(slots.tolist(), zip(seeds.tolist(), entrances, strict=True), strict=True))
        self._for_each(list(asked), lambda slot: self.episodes[slot].begin(*asked[slot]))

    def _busy(self, targets: np.ndarray) -> list[int]:
        return np.flatnonzero(targets != NONE).tolist()

    def observe(self, targets: np.ndarray) -> Observation:
        frames = np.zeros((len(targets), *FRAME_SHAPE), np.uint8)
        variables = np.zeros((len(targets), len(VARIABLES)), np.float32)
        for slot in self._busy(targets):
            frames[slot], variables[slot] = self.episodes[slot].frame(), self.episodes[slot].variables(targets[slot])
        return {"frame": frames, "variables": variables}

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step = Step.quiet(len(targets))

        def take(slot: int) -> None:
            outcome = self.episodes[slot].step(int(actions[slot]), int(targets[slot]))
            step.exit[slot], step.hit[slot], step.timeout[slot], step.reward[slot] = outcome

        self._for_each(self._busy(targets), take)
        step.failed[:] = step.hit | step.timeout
        return step

    def advise(self, targets: np.ndarray) -> np.ndarray:
        actions = np.full(len(targets), NONE, np.int64)
        for slot in self._busy(targets):
            episode = self.episodes[slot]
            actions[slot] = teacher.fight(self.level, episode.agent, episode.engine.monsters(), int(targets[slot]))
        return actions

    def rush(self, targets: np.ndarray) -> np.ndarray:
        """The actions of a baseline that knows where each door is, runs straight for it, and never shoots."""
        actions = np.full(len(targets), NONE, np.int64)
        for slot in self._busy(targets):
            actions[slot] = teacher.rush(self.level, self.episodes[slot].agent, int(targets[slot]))
        return actions

    def frame(self, slot: int) -> np.ndarray:
        return self.episodes[slot].engine.screen.copy()

    def sprites(self, slot: int) -> list[Sprite]:
        episode = self.episodes[slot]
        found = episode.engine.monsters().tolist()
        monsters = [Sprite(MONSTERS[int(kind)], row, column) for row, column, kind in found]
        return [*monsters, Sprite("agent", episode.agent.row, episode.agent.column)]

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown()
        for episode in self.episodes:
            episode.close()
