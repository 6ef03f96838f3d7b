"""A batch of episodes in the continuous rooms. A point is kept as its room and its offset from that room's centre."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rooms.chance import begin, uniform
from rooms.continuous.layouts import AXES, FAR_END, HALF_DOOR, HALF_ROOM, PITCH, PLACE, SIDES, STRIDES, observe
from rooms.graph import OUTSIDE, RoomGraph
from rooms.protocol import NONE, Observation, Sprite, Step

# Shaping, on the scale where a lost life costs 1.
_PER_UNIT_GAINED = 0.03
_BUMP = -0.05
_OTHER_EXIT = -0.5


class ContinuousTables(NamedTuple):
    exits: np.ndarray
    """[room, side or `PLACE`]: the exit there, or `NONE`."""
    side: np.ndarray
    """[exit]: its side, or `PLACE` for a place and for the start."""
    leads_to: np.ndarray
    room_steps: int


class ContinuousState(NamedTuple):
    room: np.ndarray
    point: np.ndarray
    steps: np.ndarray
    """In this crossing."""
    streams: np.ndarray


@njit(cache=True)
def _turned(side: int, u: float, v: float) -> tuple[float, float]:
    """How far the point is towards a side of its room, and how far across."""
    return u * AXES[side, 0] + v * AXES[side, 1], v * AXES[side, 0] - u * AXES[side, 1]


@njit(cache=True)
def _doorway(u: float, v: float) -> int:
    """The side whose wall the point is in or beyond, or `NONE` within the room."""
    for side in range(PLACE):
        if _turned(side, u, v)[0] > HALF_ROOM:
            return side
    return NONE


@njit(cache=True)
def _is_free(exits: np.ndarray, u: float, v: float, next_u: float, next_v: float) -> bool:
    """Whether a move stays out of the walls. A move is too short to touch two of them."""
    side = max(_doorway(u, v), _doorway(next_u, next_v))
    if side == NONE:
        return True
    ahead, across = _turned(side, u, v)
    next_ahead, next_across = _turned(side, next_u, next_v)
    slope = (next_across - across) / (next_ahead - ahead) if next_ahead != ahead else 0.0
    # The part of the move that lies within the wall's thickness must have both its ends in the door.
    first = across + slope * (min(max(ahead, HALF_ROOM), FAR_END) - ahead)
    last = next_across + slope * (min(max(next_ahead, HALF_ROOM), FAR_END) - next_ahead)
    return exits[side] != NONE and max(abs(first), abs(last)) <= HALF_DOOR


@njit(cache=True)
def _passed(u: float, v: float, next_u: float, next_v: float) -> int:
    """The side that a move leaves the room by, `PLACE` if it enters the place, or `NONE`."""
    if max(abs(next_u), abs(next_v)) >= FAR_END:
        return _doorway(next_u, next_v)
    return PLACE if max(abs(next_u), abs(next_v)) < HALF_DOOR <= max(abs(u), abs(v)) else NONE


@njit(cache=True)
def _distance(side: int, u: float, v: float) -> float:
    """The straight-line distance to the mouth of an exit, plus the depth of its doorway."""
    if side == PLACE:
        return np.hypot(u, v)
    ahead, across = _turned(side, u, v)
    to_mouth = np.hypot(max(HALF_ROOM - ahead, 0.0), max(abs(across) - HALF_DOOR / 2, 0.0))
    return to_mouth + FAR_END - max(ahead, HALF_ROOM)


@njit(cache=True)
def _reset_slots(
    tables: ContinuousTables, state: ContinuousState, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray
) -> None:
    for index, slot in enumerate(slots):
        begin(state.streams, slot, seeds[index])
        side = tables.side[entrances[index]]
        ahead = HALF_DOOR * (2 * uniform(state.streams, slot) - 1)
        across = HALF_DOOR * (2 * uniform(state.streams, slot) - 1)
        if side != PLACE:
            ahead, across = _turned(-side % PLACE, abs(ahead) - HALF_ROOM, across)
        state.point[slot] = ahead, across
        state.room[slot], state.steps[slot] = tables.leads_to[entrances[index]], 0


@njit(cache=True)
def _step_slots(
    tables: ContinuousTables, state: ContinuousState, actions: np.ndarray, targets: np.ndarray, step: Step
) -> None:
    for slot, target in enumerate(targets):
        if target == NONE:
            continue
        exits = tables.exits[state.room[slot]]
        u, v = state.point[slot]
        next_u, next_v = u + STRIDES[actions[slot], 0], v + STRIDES[actions[slot], 1]
        if _is_free(exits, u, v, next_u, next_v):
            gained = _distance(tables.side[target], u, v) - _distance(tables.side[target], next_u, next_v)
            step.reward[slot] = _PER_UNIT_GAINED * gained
        else:
            next_u, next_v = u, v
            step.reward[slot] = _BUMP
        state.point[slot] = next_u, next_v
        state.steps[slot] += 1
        side = _passed(u, v, next_u, next_v)
        if side != NONE:
            step.exit[slot], state.room[slot], state.steps[slot] = exits[side], tables.leads_to[exits[side]], 0
            step.reward[slot] += 0.0 if exits[side] == target else _OTHER_EXIT
            if side != PLACE:
                state.point[slot] -= PITCH * AXES[side]
        elif state.steps[slot] >= tables.room_steps:
            step.timeout[slot] = step.failed[slot] = True


def _build_tables(graph: RoomGraph, room_steps: int) -> ContinuousTables:
    sides = np.array([list(SIDES).index(exit.direction) if exit.door else PLACE for exit in graph.exits], np.int64)
    exits = np.full((len(graph.rooms), PLACE + 1), NONE, np.int32)
    for index, exit in enumerate(graph.exits):
        if exit.room != OUTSIDE:
            exits[exit.room, sides[index]] = index
    return ContinuousTables(exits, sides, np.array([exit.to for exit in graph.exits], np.int32), room_steps)


class ContinuousSimulator:
    def __init__(self, size: int, graph: RoomGraph, room_steps: int) -> None:
        self._graph = graph
        self._tables = _build_tables(graph, room_steps)
        room, steps = np.zeros((2, size), np.int32)
        self._state = ContinuousState(room, np.zeros((size, 2)), steps, np.zeros(size, np.uint64))

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        starts = np.full(len(slots), self._graph.starts[0], np.int32)
        self.reset_at(slots, seeds, starts)
        return starts

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        """Begin anywhere in a place, or anywhere within one step of a door."""
        _reset_slots(self._tables, self._state, *(np.asarray(array, np.int64) for array in (slots, seeds, entrances)))

    def observe(self, targets: np.ndarray) -> Observation:
        return observe(self._state.point, self._tables.side[targets])

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step = Step.quiet(len(targets))
        _step_slots(self._tables, self._state, np.asarray(actions, np.int64), np.asarray(targets, np.int64), step)
        return step

    def sprites(self, slot: int) -> list[Sprite]:
        centre = self._graph.rooms[self._state.room[slot]].position
        return [Sprite("agent", *(self._state.point[slot] + centre).tolist())]

    def close(self) -> None:
        pass
