"""A batch of Doom episodes, each in an engine of its own."""

import math
import os
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from rooms.doom import teacher
from rooms.doom.engine import Crashed, DoomEngine, Player, Spawn
from rooms.doom.level import HEADINGS, Level
from rooms.doom.rules import FULL_AMMUNITION, FULL_HEALTH, MONSTERS, TICS, DoomRules
from rooms.errors import InputError
from rooms.grid.layout import Cell
from rooms.protocol import NONE, Observation, Sprite, Step

FRAME_SHAPE = (45, 60, 3)
VARIABLES = ("ahead", "leftward", "health", "ammunition", "angle cos", "angle sin", "exit cos", "exit sin")

_TOP_SPEED = 8.3
"""Map units a tic, walking."""
_SAFE_DISTANCE = 4
"""No monster appears fewer cells than this from the agent."""
_PROGRESS_REWARD = 0.02
"""The shaping reward for each cell of progress towards the target."""
_DAMAGE_COST = 0.5
"""The shaping cost of losing all of the agent's health."""
_LAUNCH_TRIES = 3
"""An engine that crashes this often before an episode's first step is broken."""


class DoomStep(NamedTuple):
    exit: int = NONE
    hit: bool = False
    timeout: bool = False
    reward: float = 0.0


class DoomEpisode:
    """One slot: its engine, which is reused between episodes, and the state of its current episode."""

    engine: DoomEngine
    agent: Player

    def __init__(self, level: Level, rules: DoomRules, extra: int, closing: threading.Event) -> None:
        self.level, self.rules, self.extra, self.closing = level, rules, extra, closing
        self.running = False
        """Whether it has a live engine."""

    def begin(self, seed: int, entrance: int | None) -> None:
        """Begin at an entrance, or with None at one of the map's starts."""
        self.random = random = np.random.default_rng(seed)
        self.entrance = int(random.choice(self.level.graph.starts)) if entrance is None else entrance
        self.steps = 0
        landings, direction = self.level.landings(self.entrance), self.level.graph.exits[self.entrance].direction
        cell = landings[random.integers(len(landings))]
        angle = HEADINGS.get(direction, random.uniform(0, 360))
        monsters = [Spawn(spot, kind, int(random.integers(8))) for spot, kind in self.level.monsters]
        monsters += self._draw_monsters(self.rules.monsters + int(random.integers(self.extra + 1)), cell)
        self._launch(int(random.integers(2**32)), cell, angle, monsters)

    def _launch(self, seed: int, cell: Cell, angle: float, monsters: list[Spawn]) -> None:
        # Nothing of the episode has happened yet, so a second try is the same episode and biases no figure.
        for tries in range(1, _LAUNCH_TRIES + 1):
            try:
                if not self.running:
                    self.engine, self.running = DoomEngine(self.level.wad), True
                self.agent = self.engine.begin(seed, cell, angle, monsters)
                return
            except Crashed as error:
                self.close()
                if tries == _LAUNCH_TRIES or self.closing.is_set():
                    raise InputError(f"a ViZDoom engine failed to start {tries} times in a row: {error}") from error

    def _draw_monsters(self, count: int, agent: Cell) -> list[Spawn]:
        spots = self.level.spots(agent)
        spots = spots[np.hypot(*(spots - agent).T) >= _SAFE_DISTANCE]
        chosen = self.random.choice(spots, min(count, len(spots)), replace=False).tolist()
        first = int(self.random.integers(len(MONSTERS)))
        return [
            Spawn((row, column), (first + number) % len(MONSTERS), int(self.random.integers(8)))
            for number, (row, column) in enumerate(chosen)
        ]

    def step(self, action: int, target: int) -> DoomStep:
        before = self.agent
        if self.rules.spawn_tics and self.random.random() < TICS / self.rules.spawn_tics:
            for monster in self._draw_monsters(1, before.cell):
                self.engine.summon(monster)
        try:
            agent = self.engine.act(action)
        except Crashed:
            # Counting it as a death keeps the bounds on success and on collisions true.
            warnings.warn("a ViZDoom engine crashed or hung; its episode counts as a death", stacklevel=1)
            self.close()
            agent = None
        if agent is None:
            return DoomStep(hit=True)
        self.agent, self.steps = agent, self.steps + 1
        reward = _DAMAGE_COST * (agent.health - before.health) / FULL_HEALTH
        exit = self.level.passed(self.entrance, before.cell, agent.cell)
        if exit != NONE:
            self.entrance, self.steps = exit, 0
            return DoomStep(exit, reward=reward)
        gained = teacher.remaining(self.level, before, target) - teacher.remaining(self.level, agent, target)
        reward += _PROGRESS_REWARD * gained if math.isfinite(gained) else 0.0
        return DoomStep(timeout=self.steps >= self.rules.room_steps, reward=reward)

    def frame(self) -> np.ndarray:
        height, width, _ = FRAME_SHAPE
        return np.asarray(Image.fromarray(self.engine.screen).resize((width, height), Image.Resampling.BOX))

    def variables(self, target: int) -> tuple[float, ...]:
        """In the order of `VARIABLES`. The exit is given by its compass direction alone, from the agent's heading."""
        agent = self.agent
        angle = math.radians(agent.angle)
        turn = math.radians(HEADINGS[self.level.graph.exits[target].direction]) - angle
        return (
            *(agent.ahead / _TOP_SPEED, agent.leftward / _TOP_SPEED),
            *(agent.health / FULL_HEALTH, agent.ammunition / FULL_AMMUNITION),
            *(math.cos(angle), math.sin(angle), math.cos(turn), math.sin(turn)),
        )

    def close(self) -> None:
        if self.running:
            self.running = False
            self.engine.close()


class DoomSimulator:
    """Runs `size` episodes, each with up to `extra` more monsters. An engine starts on its first reset."""

    def __init__(self, level: Level, rules: DoomRules, size: int, extra: int = 0) -> None:
        self.level = level
        self._closing = threading.Event()
        self.episodes = [DoomEpisode(level, rules, extra, self._closing) for _ in range(size)]
        self._threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._threads, "doom")

    def _for_each(self, slots: list[int], work: Callable[[int], None]) -> None:
        """ViZDoom releases the GIL while an engine works, so a thread for each core runs them in parallel."""

        def run_share(first: int) -> None:
            for slot in slots[first :: self._threads]:
                if not self._closing.is_set():
                    work(slot)

        others = [self._pool.submit(run_share, first) for first in range(1, min(self._threads, len(slots)))]
        run_share(0)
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

    def _active(self, targets: np.ndarray) -> list[int]:
        return np.flatnonzero(targets != NONE).tolist()

    def observe(self, targets: np.ndarray) -> Observation:
        frames = np.zeros((len(targets), *FRAME_SHAPE), np.uint8)
        variables = np.zeros((len(targets), len(VARIABLES)), np.float32)
        for slot in self._active(targets):
            frames[slot], variables[slot] = self.episodes[slot].frame(), self.episodes[slot].variables(targets[slot])
        return {"frame": frames, "variables": variables}

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step = Step.quiet(len(targets))

        def take(slot: int) -> None:
            outcome = self.episodes[slot].step(int(actions[slot]), int(targets[slot]))
            step.exit[slot], step.hit[slot], step.timeout[slot], step.reward[slot] = outcome

        self._for_each(self._active(targets), take)
        step.failed[:] = step.hit | step.timeout
        return step

    def advise(self, targets: np.ndarray) -> np.ndarray:
        actions = np.full(len(targets), NONE, np.int64)
        for slot in self._active(targets):
            episode = self.episodes[slot]
            actions[slot] = teacher.fight(self.level, episode.agent, episode.engine.monsters(), int(targets[slot]))
        return actions

    def rush(self, targets: np.ndarray) -> np.ndarray:
        """The actions of a baseline that knows where each door is, runs straight for it, and never shoots."""
        actions = np.full(len(targets), NONE, np.int64)
        for slot in self._active(targets):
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
