"""What the agent sees, compiled."""

import inspect

import numpy as np
from numba.extending import register_jitable

from rooms.chance import mix, unit
from rooms.grid import features
from rooms.grid.dynamics import LEAN, State, gap, inlined, kernel
from rooms.grid.features import CHERRY, VEHICLE, WALL, write_features
from rooms.grid.tables import Tables
from rooms.protocol import NONE

for _, _function in inspect.getmembers(features, inspect.isfunction):
    if _function.__module__ == features.__name__:
        register_jitable(forceinline=True, **LEAN)(_function)

BITMAP_SIDE = 32
_AREA = BITMAP_SIDE**2
_WALL_CHANNEL, _TARGET_CHANNEL = CHERRY + 1, CHERRY + 2
_POWER_BITS = (_TARGET_CHANNEL + 1) * _AREA
BITMAP_SIZE = _POWER_BITS + 16


@inlined
def _note(things: np.ndarray, count: int, kind: int, rows: int, columns: int, reach: int) -> int:
    things[count, 0], things[count, 1], things[count, 2] = kind, rows, columns
    return count + (max(abs(rows), abs(columns)) <= reach)


@inlined
def _detect(world: Tables, state: State, slot: int, things: np.ndarray) -> int:
    """List what the sensor reports in `things`, and return how many."""
    agent, rules = state.agents[slot], world.rules[0]
    row, column, reach = agent.row, agent.column, rules.sensor_range
    count = 0
    for index in range(agent.adversaries + len(world.vehicles)):
        if rules.miss_chance > 0 and unit(mix(agent.noise ^ mix(np.uint64(index)))) < rules.miss_chance:
            continue
        if index < agent.adversaries:
            adversary = state.adversaries[slot, index]
            count = _note(things, count, adversary.kind, adversary.row - row, adversary.column - column, reach)
            continue
        pose = world.poses[state.poses[slot, index - agent.adversaries]]
        if gap(pose, row, column) <= reach:
            for cell in range(pose.first_cell, pose.first_cell + pose.cells):
                spot = world.footprints[cell]
                count = _note(things, count, VEHICLE, spot.row - row, spot.column - column, reach)
    for index in range(agent.cherries):
        spot = state.cherries[slot, index]
        if world.cells[spot.row, spot.column].room == agent.room:
            count = _note(things, count, CHERRY, spot.row - row, spot.column - column, reach)
    return count


@kernel
def observe_features(
    world: Tables, state: State, targets: np.ndarray, things: np.ndarray, bits: np.ndarray, moves: np.ndarray
) -> None:
    for slot in range(len(targets)):
        if targets[slot] == NONE:
            continue
        agent, exit = state.agents[slot], world.exits[targets[slot]]
        room = world.rooms[agent.room]
        area = room.height * room.width
        write_features(
            bits[slot],
            moves[slot],
            world.patches[room.patch : room.patch + area],
            world.fields[exit.field : exit.field + area],
            room.width,
            (agent.row - room.top) * room.width + agent.column - room.left,
            exit.row - agent.row,
            exit.column - agent.column,
            things[: _detect(world, state, slot, things)],
            agent.power,
            agent.clock,
            world.rules[0].room_steps,
        )


@inlined
def _plot(bits: np.ndarray, slot: int, channel: int, rows: int, columns: int) -> None:
    row, column = rows + BITMAP_SIDE // 2, columns + BITMAP_SIDE // 2
    if 0 <= row < BITMAP_SIDE and 0 <= column < BITMAP_SIDE:
        bits[slot, channel * _AREA + row * BITMAP_SIDE + column] = 1


@kernel
def observe_bitmap(world: Tables, state: State, targets: np.ndarray, things: np.ndarray, bits: np.ndarray) -> None:
    """A window around the agent with a channel for each kind of thing, the room's obstacles and the target."""
    for slot in range(len(targets)):
        if targets[slot] == NONE:
            continue
        agent, exit = state.agents[slot], world.exits[targets[slot]]
        for index in range(_detect(world, state, slot, things)):
            _plot(bits, slot, things[index, 0], things[index, 1], things[index, 2])
        room = world.rooms[agent.room]
        for row in range(features.MARGIN - 1, room.height - features.MARGIN + 1):
            for column in range(features.MARGIN - 1, room.width - features.MARGIN + 1):
                if world.patches[room.patch + row * room.width + column] in (WALL, features.LAVA):
                    _plot(bits, slot, _WALL_CHANNEL, room.top + row - agent.row, room.left + column - agent.column)
        for index in range(exit.first_passage, exit.first_passage + exit.passages):
            passage = world.passages[index]
            reach = BITMAP_SIDE // 2 - 1
            # A target beyond the window shows on its edge.
            rows = min(max(passage.row - agent.row, -reach), reach)
            _plot(bits, slot, _TARGET_CHANNEL, rows, min(max(passage.column - agent.column, -reach), reach))
        bits[slot, _POWER_BITS + features.level(agent.power)] = 1
