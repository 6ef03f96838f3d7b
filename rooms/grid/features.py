"""What the agent sees: a sparse binary vector, turned and mirrored so that the shortest way points forward.

This file needs numpy alone, so a deployment can run it as it is. The simulator compiles it with numba.
"""

import numpy as np

from .boards import REACH, Boards, around, on_board, read_boards
from .hazards import LAG_RISKS, PER_TIER, has_hazard, write_hazards, write_lag
from .pursuit import BUDGET, NOTICE, SPOT_BITS, ChaseRoute, Nearest, find_way, is_safe_from_chasers, nearest
from .scene import (
    CHASER,
    CHERRY,
    COLUMN_STEP,
    FAR,
    LAVA,
    OPEN,
    PATROLLER,
    PLACE,
    ROW_STEP,
    VEHICLE,
    WALL,
    Frame,
    Scene,
    along,
    cell,
    choose_frame,
    direction,
)

VIEW = "view"
"""The observation's key."""

GROUND_RANGE, THING_RANGE, CLOSE_RANGE = 3, 5, 2
MARGIN = THING_RANGE + 1
"""How far a patch reaches past every cell that the agent can stand on."""

_GROUND_AREA, _THING_AREA, _CLOSE_AREA = ((2 * reach + 1) ** 2 for reach in (GROUND_RANGE, THING_RANGE, CLOSE_RANGE))
_COARSE_AREA = 81
_LEVELS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160)
_LEVEL_OF = np.searchsorted(_LEVELS, np.arange(_LEVELS[-1] + 1), "right")
_CHERRY_DISTANCES, _LEADS, _PER_ESCAPE, _GRADES = 24, 11, 16, 5
PATIENT_STEPS = 100
"""How long the agent may linger in a room for cherries."""
_FREE_STEPS_TO_PLACE, _FREE_STEPS_TO_DOOR = 16, 48
"""For so many steps in a room the policy may take any way. Before a door, it has the next room to prepare for."""
_FETCH_RANGE = 6
_RESERVE = 32
"""An agent that would have less power than this at its target fetches a cherry if it safely can."""

CLOSER, FARTHER, BLOCKED, DEADLY, FINISHES, OTHER_PLACE, TO_CHERRY = range(7)
THREAT = 7
"""From here, for each kind of adversary, whether one is 0, 1 or 2 steps from where the move ends."""
PER_MOVE = THREAT + 4 * 3

# Where each group of bits begins.
MOVE_BITS = 0
GROUND_BITS = MOVE_BITS + 4 * PER_MOVE
THING_BITS = GROUND_BITS + 4 * _GROUND_AREA
DISTANT_CHASER_BITS = THING_BITS + 5 * _THING_AREA
CHERRY_BITS = DISTANT_CHASER_BITS + _COARSE_AREA
CHERRY_DISTANCE_BITS = CHERRY_BITS + _COARSE_AREA
TARGET_BITS = CHERRY_DISTANCE_BITS + _CHERRY_DISTANCES
GUARD_BITS = TARGET_BITS + _COARSE_AREA
DISTANCE_BITS = GUARD_BITS + 3 * _CLOSE_AREA
POWER_BITS = DISTANCE_BITS + len(_LEVELS) + 1
SLACK_BITS = POWER_BITS + len(_LEVELS) + 1
FRAME_BITS = SLACK_BITS + len(_LEVELS) + 1
CLOSE_CHASER_BITS = FRAME_BITS + 8
RACE_BITS = CLOSE_CHASER_BITS + 8 * _CLOSE_AREA
ESCAPE_BITS = RACE_BITS + 2 * _LEADS
WAY_BITS = ESCAPE_BITS + 2 * 4 * _PER_ESCAPE
NO_WAY_BITS = WAY_BITS + 4 * (_GRADES + 1)
DETOUR_BITS = NO_WAY_BITS + _GRADES
OVERDUE_BIT = DETOUR_BITS + len(_LEVELS) + 1
EARLIER_SIZE = OVERDUE_BIT + 1
"""The features of release 0.1.0, which are all that its policies read."""
HAZARD_BITS = -(-EARLIER_SIZE // 8) * 8
LAG_BITS = HAZARD_BITS + 2 * PER_TIER
DAWDLE_BITS = LAG_BITS + 4 * len(LAG_RISKS)
SIZE = DAWDLE_BITS + 2 * 4


def write_features(
    bits: np.ndarray, moves: np.ndarray, scene: Scene, clock: int, room_steps: int, speed: float, workspace: np.ndarray
) -> None:
    """Set the features in `bits`, which is `SIZE` zeros, and the world's action for each of the policy's in `moves`.

    `clock` counts the steps that the agent has used of `room_steps`, `speed` is the chance that an adversary acts in a
    step, and `workspace` is the one of `pursuit`.
    """
    frame = choose_frame(scene)
    write_ground(bits, scene, frame)
    for move in range(4):
        moves[move] = direction(frame, move)
        write_move(bits, MOVE_BITS + move * PER_MOVE, direction(frame, move), scene)
    near = nearest(scene)
    distance, route = int(scene.field[scene.here]), find_way(scene, frame, near, workspace)
    spare = room_steps - clock - distance
    cherry = FAR
    if len(scene.things):
        write_adversaries(bits, scene, frame)
        cherry = write_cherry(bits, scene, frame, clock)
        passable = write_escapes(bits, moves, scene)
        write_hazards(bits, HAZARD_BITS, moves, scene, near, passable, spare, speed, workspace)
        write_way(bits, route)
    if is_overdue(clock, room_steps):
        write_lag(bits, LAG_BITS, moves, scene, route, spare)
    write_dawdling(bits, scene, near, route, cherry, clock, speed)
    bits[TARGET_BITS + coarse(frame, scene.to_row, scene.to_column)] = 1
    bits[DISTANCE_BITS + level(distance)] = 1
    bits[POWER_BITS + level(scene.power)] = 1
    bits[SLACK_BITS + level(spare)] = 1
    bits[FRAME_BITS + frame_number(frame)] = 1
    bits[OVERDUE_BIT] = is_overdue(clock, room_steps)


def write_dawdling(
    bits: np.ndarray, scene: Scene, near: Nearest, way: ChaseRoute, cherry: int, clock: int, speed: float
) -> None:
    """Mark the moves that leave a way which is known to be good. A memoryless policy can otherwise loop for long.

    Nothing is marked unless some move along the way is free of hazards. `cherry` is the steps to the one that is shown.
    """
    first, distance, wanted = DAWDLE_BITS, int(scene.field[scene.here]), CLOSER
    to_place = scene.ground[cell(scene, scene.to_row, scene.to_column)] == PLACE
    if to_place and near.chasers == 0:
        cherry = FAR
    if to_place and scene.power >= distance:
        wanted = CLOSER
    elif cherry <= scene.power < distance + _RESERVE and cherry <= NOTICE and clock < PATIENT_STEPS:
        wanted = TO_CHERRY
    elif clock < (_FREE_STEPS_TO_PLACE if to_place else _FREE_STEPS_TO_DOOR):
        return
    elif near.chasers == 0 or is_safe_from_chasers(scene):
        wanted = TO_CHERRY if cherry <= _FETCH_RANGE else CLOSER
    elif way.move >= 0 and near.chasers >> SPOT_BITS == 0 and scene.power == 0 and speed == 1:
        first += 4
    else:
        return
    good = safe = 0
    for move in range(4):
        at = MOVE_BITS + move * PER_MOVE
        # The goal may forbid another place.
        follows = (move == way.move if first > DAWDLE_BITS else bits[at + wanted] != 0) and not bits[at + OTHER_PLACE]
        good |= int(follows) << move
        safe |= int(follows and not has_hazard(bits, HAZARD_BITS, move))
    for move in range(4 * safe):
        bits[first + move] = 1 - (good >> move & 1)


def is_overdue(clock: int, room_steps: int) -> bool:
    return clock >= min(PATIENT_STEPS, room_steps // 2)


def frame_number(frame: Frame) -> int:
    """From 0 to 7, and odd for a mirrored frame."""
    return 2 * frame.forward + (frame.side != (frame.forward + 1) % 4)


def square(frame: Frame, row: int, column: int, reach: int) -> int:
    """An offset's square in a turned window that reaches so many cells each way."""
    return (along(frame.forward, row, column) + reach) * (2 * reach + 1) + along(frame.side, row, column) + reach


def coarse(frame: Frame, row: int, column: int) -> int:
    """An offset's square in a turned 9 by 9 window whose squares double in size away from the agent."""
    return square(frame, shrink(row), shrink(column), 4)


def shrink(offset: int) -> int:
    size = (offset != 0) + (abs(offset) > 1) + (abs(offset) > 3) + (abs(offset) > 7)
    return size * (1 - 2 * (offset < 0))


def level(value: int) -> int:
    """A roughly logarithmic scale from 0 to 15."""
    return int(_LEVEL_OF[min(max(value, 0), _LEVELS[-1])])


def write_move(bits: np.ndarray, first: int, way: int, scene: Scene) -> None:
    """The bits from `first` on that the map decides, about the cell where a move in direction `way` ends."""
    ground, field, before = scene.ground, scene.field, int(scene.field[scene.here])
    there = cell(scene, ROW_STEP[way], COLUMN_STEP[way])
    deadly, after = int(ground[there] == LAVA), int(field[there])
    moved = int(after != FAR) & 1 - deadly
    bits[first + DEADLY], bits[first + BLOCKED] = deadly, 1 - deadly - moved
    bits[first + CLOSER], bits[first + FARTHER] = moved & (after < before), moved & (after >= before)
    bits[first + FINISHES] = moved & (after == 0)
    bits[first + OTHER_PLACE] = moved & (after != 0) & int(ground[there] == PLACE)


def write_threats(bits: np.ndarray, first: int, way: int, scene: Scene, kind: int, rows: int, columns: int) -> None:
    """How many steps an adversary so far away is from the cell where that move ends, if at most two."""
    row, column = (0, 0) if bits[first + BLOCKED] else (ROW_STEP[way], COLUMN_STEP[way])
    rows, columns = rows - row, columns - column
    steps, down, right = abs(rows) + abs(columns), (rows > 0) - (rows < 0), (columns > 0) - (columns < 0)
    by_row = down != 0 and scene.ground[cell(scene, row + down, column)] != WALL
    by_column = right != 0 and scene.ground[cell(scene, row, column + right)] != WALL
    if steps < 2 or (steps == 2 and (by_row or by_column)):
        bits[first + THREAT + 3 * kind + steps] = 1


def write_ground(bits: np.ndarray, scene: Scene, frame: Frame) -> None:
    """It comes first: to save a branch, an open cell writes a 0 among the bits before the ground's."""
    ahead_step, aside_step = along(frame.forward, scene.width, 1), along(frame.side, scene.width, 1)
    bit = GROUND_BITS - _GROUND_AREA
    for ahead in range(-GROUND_RANGE, GROUND_RANGE + 1):
        for aside in range(-GROUND_RANGE, GROUND_RANGE + 1):
            kind = int(scene.ground[cell(scene, 0, ahead * ahead_step + aside * aside_step)])
            bits[bit + kind * _GROUND_AREA] = kind != OPEN
            bit += 1


def write_adversaries(bits: np.ndarray, scene: Scene, frame: Frame) -> None:
    """Where they are from the agent and from the target.

    Adversaries are not symmetric: a patroller keeps the wall on one hand, and a chaser breaks ties by the world's
    directions. So mirrored patrollers have a channel of their own, and close chasers one for each frame.
    """
    things, number = scene.things, frame_number(frame)
    for thing in range(len(things)):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        if kind == CHERRY:
            continue
        if abs(row) + abs(column) <= 3 and (scene.power == 0 or kind == VEHICLE):
            for move in range(4):
                write_threats(bits, MOVE_BITS + move * PER_MOVE, direction(frame, move), scene, kind, row, column)
        away, past_row, past_column = max(abs(row), abs(column)), row - scene.to_row, column - scene.to_column
        if away <= THING_RANGE:
            channel = 4 if kind == PATROLLER and number % 2 else kind
            bits[THING_BITS + channel * _THING_AREA + square(frame, row, column, THING_RANGE)] = 1
        if kind != VEHICLE and max(abs(past_row), abs(past_column)) <= CLOSE_RANGE:
            bits[GUARD_BITS + kind * _CLOSE_AREA + square(frame, past_row, past_column, CLOSE_RANGE)] = 1
        if kind != CHASER:
            continue
        if away > THING_RANGE:
            bits[DISTANT_CHASER_BITS + coarse(frame, row, column)] = 1
        elif away <= CLOSE_RANGE:
            bits[CLOSE_CHASER_BITS + number * _CLOSE_AREA + square(frame, row, column, CLOSE_RANGE)] = 1
        if abs(row) + abs(column) <= REACH + 2:
            # The agent's lead in a race to the target, and whether the chaser is outside the room.
            lead = abs(past_row) + abs(past_column) - int(scene.field[scene.here])
            outside = away <= THING_RANGE and scene.field[cell(scene, row, column)] == FAR
            bits[RACE_BITS + _LEADS * int(outside) + min(max(lead + _LEADS // 2, 0), _LEADS - 1)] = 1


def write_cherry(bits: np.ndarray, scene: Scene, frame: Frame, clock: int) -> int:
    """Where the nearest cherry is that a walk with one turn reaches, and which moves begin it.

    A policy walks in circles between its target and a cherry behind a wall, or one that is just as tempting. So the
    first kind is never shown, and after `PATIENT_STEPS` in a room cherries are shown only while a chaser is in sight.

    It returns the steps to that cherry, or `FAR` if there is none or a walk to it crosses a place.
    """
    things, closest, wanted = scene.things, (FAR, 0, 0), clock < PATIENT_STEPS
    clear = (False, False)
    for thing in range(len(things)):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        wanted |= (kind == CHASER) & (max(abs(row), abs(column)) <= THING_RANGE)
    for thing in range(len(things) * wanted):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        # Ties go by position, so that the things' order is no matter.
        if kind == CHERRY and (abs(row) + abs(column), row, column) < closest:
            walks = is_clear(scene, row, column, False, WALL), is_clear(scene, row, column, True, WALL)
            if walks[0] or walks[1]:
                closest, clear = (abs(row) + abs(column), row, column), walks
    distance, row, column = closest
    if distance == FAR:
        return FAR
    bits[CHERRY_BITS + coarse(frame, row, column)] = 1
    bits[CHERRY_DISTANCE_BITS + min(distance, _CHERRY_DISTANCES - 1)] = 1
    for move in range(4):
        way = direction(frame, move)
        bits[MOVE_BITS + move * PER_MOVE + TO_CHERRY] = (along(way, row, column) > 0) & clear[way & 1]
    for rows_first in (False, True):
        if clear[int(rows_first)] and not is_clear(scene, row, column, rows_first, PLACE):
            return FAR
    return distance


def is_clear(scene: Scene, row: int, column: int, rows_first: bool, shunned: int) -> bool:
    """Whether the agent can walk to a cell so far away, along one axis and then the other, off the ground `shunned`."""
    index = scene.here
    for along_rows in (rows_first, not rows_first):
        cells = row if along_rows else column
        for _ in range(abs(cells)):
            index += (scene.width if along_rows else 1) * (1 if cells > 0 else -1)
            if scene.field[index] == FAR or scene.ground[index] == shunned:
                return False
    return True


def write_way(bits: np.ndarray, way: ChaseRoute) -> None:
    """The first move of the way past the chasers, by the length of its detour; or how tight the trap is."""
    if way.move >= 0:
        first = WAY_BITS + way.move * (_GRADES + 1)
        bits[first + (way.detour > 0) + (way.detour > 4) + (way.detour > 12) + (way.detour > 24)] = 1
        bits[first + _GRADES] = way.by_cherry
        bits[DETOUR_BITS + level(way.detour)] = 1
    elif way.tried:
        bits[NO_WAY_BITS + (way.tried < 4) + (way.tried < 20) + (way.tried < 100) + (way.tried < BUDGET)] = 1


def write_escapes(bits: np.ndarray, moves: np.ndarray, scene: Scene) -> int:
    """For each move, the agent's prospects against everything, and against chasers alone.

    It returns the board of cells that adversaries can pass, or 0 if none is near.
    """
    things, chasers, everything = scene.things, 0, 0
    for thing in range(len(things)):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        if abs(row) + abs(column) <= REACH and kind != CHERRY and (scene.power < REACH or kind == VEHICLE):
            everything |= on_board(row, column)
            chasers |= on_board(row, column) * (kind == CHASER)
    if everything == 0:
        return 0
    boards = read_boards(scene)
    for move in range(4):
        row, column = ROW_STEP[moves[move]], COLUMN_STEP[moves[move]]
        if scene.field[cell(scene, row, column)] == FAR:
            row = column = 0
        start, distance = on_board(row, column), int(scene.field[cell(scene, row, column)])
        write_escape(bits, ESCAPE_BITS + move * _PER_ESCAPE, boards, everything, start, distance)
        if chasers:
            write_escape(bits, ESCAPE_BITS + (4 + move) * _PER_ESCAPE, boards, chasers, start, distance)
    return boards.passable


def write_escape(bits: np.ndarray, first: int, boards: Boards, danger: int, start: int, distance: int) -> None:
    """How long the agent could keep ahead of things that may go anywhere at one cell a step.

    One bit tells it for fleeing anywhere, with the cells left to choose from, and one for running at the target.
    """
    fleeing = running = start
    fled = ran = left = 0
    arrived = False
    for _ in range(REACH - 1):
        danger |= around(danger) & boards.passable
        left, running = fleeing & ~danger, running & ~danger
        fled, ran, arrived = fled + (left != 0), ran + (running != 0), arrived or running & boards.target != 0
        distance -= 1
        lower = (boards.ones if distance & 1 else ~boards.ones) & (boards.twos if distance & 2 else ~boards.twos)
        fleeing, running = around(left) & boards.usable, around(running) & boards.usable & lower
    spare = 0
    while left & left - 1 and spare < 4:
        left, spare = left & left - 1, spare + 1
    bits[first + fled + spare] = 1
    bits[first + 9 + (REACH if arrived else ran)] = 1
