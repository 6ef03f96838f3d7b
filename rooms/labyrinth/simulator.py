"""A batch of episodes in the labyrinth."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rooms.chance import begin, uniform
from rooms.graph import OUTSIDE
from rooms.labyrinth.floor import POSES, floor, observe
from rooms.protocol import NONE, Observation, Sprite, Step


class LabyrinthTables(NamedTuple):
    """The tables of `LabyrinthFloor` that a step needs, and the settings."""

    following: np.ndarray
    lava: np.ndarray
    entry: np.ndarray
    passing: np.ndarray
    distance: np.ndarray
    leads_to: np.ndarray
    slip: float
    room_steps: int
    shaping: float


class LabyrinthState(NamedTuple):
    pose: np.ndarray
    room: np.ndarray
    steps: np.ndarray
    """In this crossing."""
    streams: np.ndarray


@njit(cache=True)
def _reset_slots(
    tables: LabyrinthTables, state: LabyrinthState, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray
) -> None:
    for index, slot in enumerate(slots):
        begin(state.streams, slot, seeds[index])
        state.pose[slot] = tables.entry[entrances[index]]
        state.room[slot] = tables.leads_to[entrances[index]]
        state.steps[slot] = 0


@njit(cache=True)
def _step_slots(
    tables: LabyrinthTables, state: LabyrinthState, actions: np.ndarray, targets: np.ndarray, step: Step
) -> None:
    for slot, target in enumerate(targets):
        if target == NONE or state.room[slot] == OUTSIDE:
            continue
        action, before = actions[slot], state.pose[slot]
        if uniform(state.streams, slot) < tables.slip:
            action = int(uniform(state.streams, slot) * tables.following.shape[1])
        pose = state.pose[slot] = tables.following[before, action]
        state.steps[slot] += 1
        step.reward[slot] = tables.shaping * (tables.distance[target, before] - tables.distance[target, pose])
        exit = tables.passing[state.room[slot], pose]
        if tables.lava[pose]:
            step.hit[slot] = step.failed[slot] = True
        elif exit != NONE:
            step.exit[slot], state.room[slot], state.steps[slot] = exit, tables.leads_to[exit], 0
        elif state.steps[slot] >= tables.room_steps:
            step.timeout[slot] = step.failed[slot] = True


class LabyrinthSimulator:
    def __init__(self, size: int, slip: float, room_steps: int, shaping: float) -> None:
        known = floor()
        leads_to = np.array([exit.to for exit in known.graph.exits], np.int32)
        arrays = (known.following, known.lava, known.entry, known.passing, known.distance, leads_to)
        self._tables = LabyrinthTables(*arrays, slip, room_steps, shaping)
        pose, room, steps = np.zeros((3, size), np.int32)
        self._state = LabyrinthState(pose, room, steps, np.zeros(size, np.uint64))

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        starts = np.full(len(slots), floor().graph.starts[0], np.int32)
        self.reset_at(slots, seeds, starts)
        return starts

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        _reset_slots(self._tables, self._state, *(np.asarray(array, np.int64) for array in (slots, seeds, entrances)))

    def observe(self, targets: np.ndarray) -> Observation:
        return observe(self._state.pose, targets)

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step = Step.quiet(len(targets))
        _step_slots(self._tables, self._state, np.asarray(actions, np.int64), np.asarray(targets, np.int64), step)
        return step

    def sprites(self, slot: int) -> list[Sprite]:
        row, column, _ = np.unravel_index(self._state.pose[slot], POSES)
        return [Sprite("agent", float(row), float(column))]

    def close(self) -> None:
        pass
