"""What the agent sees, compiled."""

import inspect

import numpy as np
from numba.extending import register_jitable

from rooms.chance import mix, unit
from rooms.grid import boards, features, hazards, pursuit, scene
from rooms.grid.features import write_features
from rooms.grid.pursuit import find_way, nearest
from rooms.grid.scene import CHERRY, LAVA, VEHICLE, WALL, Scene, choose_frame, direction
from rooms.grid.state import LEAN, Agent, State, gap, inlined, kernel
from rooms.grid.tables import Tables
from rooms.protocol import NONE

for _module in (scene, boards, pursuit, hazards, features):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            register_jitable(forceinline=_function not in (pursuit.search, hazards.survival), **LEAN)(_function)

_GATHER, _TOP_BYTE = np.uint64(0x0102040810204080), np.uint64(56)
"""Multiplying by the first moves the lowest bit of each of a word's eight bytes into its top byte."""

BITMAP_SIDE = 32
_AREA = BITMAP_SIDE**2
_WALL_CHANNEL, _TARGET_CHANNEL = CHERRY + 1, CHERRY + 2
_POWER_BITS = (_TARGET_CHANNEL + 1) * _AREA
BITMAP_SIZE = _POWER_BITS + 16


@inlined
def _note(things: np.ndarray, count: int, kind: int, rows: int, columns: int, reach: int) -> int:
    row = np.uint64(count)
    things[row, 0], things[row, 1], things[row, 2] = kind, rows, columns
    return count + (max(abs(rows), abs(columns)) <= reach)


@inlined
def _is_missed(agent: Agent, index: int, chance: float) -> bool:
    return unit(mix(agent.noise ^ mix(np.uint64(index)))) < chance


@inlined
def _detect(world: Tables, state: State, slot: int) -> int:
    """List what the sensor reports in `state.things`, and return how many."""
    agent, rules, things = state.agents[slot], world.rules[0], state.things
    row, column, reach = agent.row, agent.column, rules.sensor_range
    count = 0
    misses = rules.miss_chance
    for index in range(agent.adversaries):
        if not (misses > 0 and _is_missed(agent, index, misses)):
            adversary = state.adversaries[slot, index]
            rows, columns = adversary.row - row, adversary.column - column
            if rules.touch == 0:
                count = _note(things, count, adversary.kind, rows, columns, reach)
            elif max(abs(rows), abs(columns)) <= reach + rules.span:
                for part in range(len(world.body)):
                    spot = world.body[part]
                    count = _note(things, count, adversary.kind, rows + spot.row, columns + spot.column, reach)
    for index in range(len(world.vehicles)):
        pose = world.poses[state.poses[slot, index]]
        if gap(pose, row, column) <= reach and not _is_missed(agent, agent.adversaries + index, misses):
            for cell in range(pose.first_cell, pose.first_cell + pose.cells):
                spot = world.footprints[cell]
                count = _note(things, count, VEHICLE, spot.row - row, spot.column - column, reach)
    for index in range(agent.cherries):
        spot = state.cherries[slot, index]
        if world.cells[spot.row, spot.column].room == agent.room:
            count = _note(things, count, CHERRY, spot.row - row, spot.column - column, reach)
    return count


@kernel
def sees_obstacle(world: Tables, state: State, slot: int, row: int, column: int) -> bool:
    """Whether the sensor reports an adversary or a vehicle on a cell."""
    agent, things = state.agents[slot], state.things
    for index in range(_detect(world, state, slot)):
        if (
            things[index, 0] != CHERRY
            and things[index, 1] == row - agent.row
            and things[index, 2] == column - agent.column
        ):
            return True
    return False


@inlined
def _scene(world: Tables, state: State, slot: int, target: int) -> Scene:
    agent, exit = state.agents[slot], world.exits[target]
    room = world.rooms[agent.room]
    area, here = room.height * room.width, (agent.row - room.top) * room.width + agent.column - room.left
    return Scene(
        world.patches[room.patch : room.patch + area],
        world.free[room.patch : room.patch + area],
        world.fields[exit.field : exit.field + area],
        np.int64(room.width),  # type: ignore[arg-type]
        here,
        exit.row - agent.row,
        exit.column - agent.column,
        state.things[: _detect(world, state, slot)],
        np.int64(agent.power),  # type: ignore[arg-type]
        exit.field + here,
    )


@kernel
def way_around(world: Tables, state: State, slot: int, target: int) -> tuple[int, int]:
    """The first direction of the way past the chasers, and its detour, which is 0 if there is no way."""
    seen = _scene(world, state, slot, target)
    frame = choose_frame(seen)
    way = find_way(seen, frame, nearest(seen), state.workspace)
    return direction(frame, way.move), way.detour


@kernel
def observe_features(
    world: Tables,
    state: State,
    targets: np.ndarray,
    bits: np.ndarray,
    words: np.ndarray,
    packed: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Fill `packed` [slot, byte] and `moves` [slot, 4]. `bits` (uint8) and `words` (uint64) view the same zeros."""
    for slot in range(len(targets)):
        if targets[slot] != NONE:
            seen, clock = _scene(world, state, slot, targets[slot]), state.agents[slot].clock
            rules = world.rules[0]
            write_features(bits, moves[slot], seen, clock, rules.room_steps, rules.adversary_speed, state.workspace)
            row = packed[slot]
            for index in range(len(words)):
                row[index] = words[index] * _GATHER >> _TOP_BYTE
            words[:] = 0


@inlined
def _plot(bits: np.ndarray, slot: int, channel: int, rows: int, columns: int) -> None:
    row, column = rows + BITMAP_SIDE // 2, columns + BITMAP_SIDE // 2
    if 0 <= row < BITMAP_SIDE and 0 <= column < BITMAP_SIDE:
        bits[slot, channel * _AREA + row * BITMAP_SIDE + column] = 1


@kernel
def observe_bitmap(world: Tables, state: State, targets: np.ndarray, bits: np.ndarray) -> None:
    """A window around the agent with a channel for each kind of thing, the room's obstacles and the target."""
    for slot in range(len(targets)):
        if targets[slot] == NONE:
            continue
        agent, exit = state.agents[slot], world.exits[targets[slot]]
        for index in range(_detect(world, state, slot)):
            _plot(bits, slot, state.things[index, 0], state.things[index, 1], state.things[index, 2])
        room = world.rooms[agent.room]
        for row in range(features.MARGIN - 1, room.height - features.MARGIN + 1):
            for column in range(features.MARGIN - 1, room.width - features.MARGIN + 1):
                if world.patches[room.patch + row * room.width + column] in (WALL, LAVA):
                    _plot(bits, slot, _WALL_CHANNEL, room.top + row - agent.row, room.left + column - agent.column)
        for index in range(exit.first_passage, exit.first_passage + exit.passages):
            passage = world.passages[index]
            reach = BITMAP_SIDE // 2 - 1
            # A target beyond the window shows on its edge.
            rows = min(max(passage.row - agent.row, -reach), reach)
            _plot(bits, slot, _TARGET_CHANNEL, rows, min(max(passage.column - agent.column, -reach), reach))
        bits[slot, _POWER_BITS + features.level(agent.power)] = 1
