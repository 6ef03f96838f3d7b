"""What the agent sees: a sparse binary vector, turned and mirrored so that the shortest way points forward.

This file needs numpy alone, so a deployment can run it as it is. The simulator compiles it with numba.

A *patch* is a rectangle of the map around one room, flattened row by row. `ground` holds its kinds of cell, and
`field` the walking distance from each cell to the target. A *thing* is a row (kind, rows away, columns away).
"""

import numpy as np

OPEN, WALL, DOOR, LAVA, PLACE = range(5)
PATROLLER, CHASER, WANDERER, VEHICLE, CHERRY = range(5)
FAR = 2**30
"""The distance from a cell that the agent cannot use."""

ROW_STEP = (0, 1, 0, -1)
COLUMN_STEP = (1, 0, -1, 0)

GROUND_RANGE = 3
THING_RANGE = 5
MARGIN = THING_RANGE + 1
"""How far a patch reaches past every cell that the agent can stand on."""

_GROUND_SIDE, _THING_SIDE, _COARSE_SIDE = 2 * GROUND_RANGE + 1, 2 * THING_RANGE + 1, 9
_GROUND_AREA, _THING_AREA, _COARSE_AREA = _GROUND_SIDE**2, _THING_SIDE**2, _COARSE_SIDE**2
_LEVELS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)

CLOSER, FARTHER, BLOCKED, DEADLY, FINISHES, OTHER_PLACE = range(6)
THREAT = 6
"""Then, for each kind of adversary, whether one is 0, 1 or 2 steps from where the move ends."""
PER_MOVE = THREAT + 4 * 3

# Where each group of bits begins.
MOVE_BITS = 0
GROUND_BITS = MOVE_BITS + 4 * PER_MOVE
THING_BITS = GROUND_BITS + 4 * _GROUND_AREA
DISTANT_CHASER_BITS = THING_BITS + 5 * _THING_AREA
CHERRY_BITS = DISTANT_CHASER_BITS + _COARSE_AREA
TARGET_BITS = CHERRY_BITS + _COARSE_AREA
GUARD_BITS = TARGET_BITS + _COARSE_AREA
DISTANCE_BITS = GUARD_BITS + 3 * 25
POWER_BITS = DISTANCE_BITS + len(_LEVELS) + 1
SLACK_BITS = POWER_BITS + len(_LEVELS) + 1
FRAME_BITS = SLACK_BITS + len(_LEVELS) + 1
SIZE = FRAME_BITS + 8


def level(value: int) -> int:
    """A roughly logarithmic scale from 0 to 12."""
    result = 0
    for threshold in _LEVELS:
        result += value >= threshold
    return result


def coarse(ahead: int, aside: int) -> int:
    """An offset's square on a 9 by 9 grid whose squares double in size away from the agent."""
    row = (ahead > 0) + (ahead > 1) + (ahead > 3) + (ahead > 7) - (ahead < 0) - (ahead < -1) - (ahead < -3)
    column = (aside > 0) + (aside > 1) + (aside > 3) + (aside > 7) - (aside < 0) - (aside < -1) - (aside < -3)
    return (row - (ahead < -7) + 4) * _COARSE_SIDE + column - (aside < -7) + 4


def choose_frame(field: np.ndarray, here: int, width: int, to_row: int, to_column: int) -> tuple[int, int]:
    """Forward, along a shortest way and as straight at the target as can be, and the side that the target is on."""
    forward, best = 0, 2**62
    for way in range(4):
        along = ROW_STEP[way] * to_row + COLUMN_STEP[way] * to_column
        rank = int(field[here + ROW_STEP[way] * width + COLUMN_STEP[way]]) * 2**20 - along
        if rank < best:
            forward, best = way, rank
    side = (forward + 1) % 4
    if ROW_STEP[side] * to_row + COLUMN_STEP[side] * to_column < 0:
        side = (side + 2) % 4
    return forward, side


def write_features(
    bits: np.ndarray,
    moves: np.ndarray,
    ground: np.ndarray,
    field: np.ndarray,
    width: int,
    here: int,
    to_row: int,
    to_column: int,
    things: np.ndarray,
    power: int,
    steps_left: int,
) -> None:
    """Set the features in `bits`, which is `SIZE` zeros, and the world's action for each of the policy's in `moves`.

    The agent is at index `here` of a patch `width` cells wide, and its target `to_row` rows and `to_column` columns
    away. The policy's actions are forward, toward the target's side, back, and away from that side.
    """
    forward, side = choose_frame(field, here, width, to_row, to_column)
    mirrored = side != (forward + 1) % 4
    moves[0], moves[1], moves[2], moves[3] = forward, side, (forward + 2) % 4, (side + 2) % 4
    ahead_row, ahead_column = ROW_STEP[forward], COLUMN_STEP[forward]
    aside_row, aside_column = ROW_STEP[side], COLUMN_STEP[side]
    ahead_step, aside_step = ahead_row * width + ahead_column, aside_row * width + aside_column
    distance = int(field[here])

    square = GROUND_BITS - _GROUND_AREA
    for ahead in range(-GROUND_RANGE, GROUND_RANGE + 1):
        for aside in range(-GROUND_RANGE, GROUND_RANGE + 1):
            kind = int(ground[here + ahead * ahead_step + aside * aside_step])
            if kind != OPEN:
                bits[square + kind * _GROUND_AREA] = 1
            square += 1

    for thing in range(len(things)):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        ahead, aside = row * ahead_row + column * ahead_column, row * aside_row + column * aside_column
        if kind == CHERRY:
            bits[CHERRY_BITS + coarse(ahead, aside)] = 1
            continue
        if max(abs(row), abs(column)) <= THING_RANGE:
            # Patrollers keep the wall on one hand, so their mirror image is a kind of its own.
            channel = 4 if kind == PATROLLER and mirrored else kind
            square = (ahead + THING_RANGE) * _THING_SIDE + aside + THING_RANGE
            bits[THING_BITS + channel * _THING_AREA + square] = 1
        elif kind == CHASER:
            bits[DISTANT_CHASER_BITS + coarse(ahead, aside)] = 1
        row, column = row - to_row, column - to_column
        if kind != VEHICLE and max(abs(row), abs(column)) <= 2:
            ahead, aside = row * ahead_row + column * ahead_column, row * aside_row + column * aside_column
            bits[GUARD_BITS + kind * 25 + (ahead + 2) * 5 + aside + 2] = 1

    for move in range(4):
        write_move(bits, MOVE_BITS + move * PER_MOVE, int(moves[move]), ground, field, width, here, things, power)

    ahead, aside = to_row * ahead_row + to_column * ahead_column, to_row * aside_row + to_column * aside_column
    bits[TARGET_BITS + coarse(ahead, aside)] = 1
    bits[DISTANCE_BITS + level(distance)] = 1
    bits[POWER_BITS + level(power)] = 1
    bits[SLACK_BITS + level((steps_left - distance) // 2)] = 1
    bits[FRAME_BITS + 2 * forward + mirrored] = 1


def write_move(
    bits: np.ndarray,
    first: int,
    way: int,
    ground: np.ndarray,
    field: np.ndarray,
    width: int,
    here: int,
    things: np.ndarray,
    power: int,
) -> None:
    """The `PER_MOVE` bits from `first` on, about the cell where a move in direction `way` ends."""
    row, column = ROW_STEP[way], COLUMN_STEP[way]
    there = here + row * width + column
    if ground[there] == LAVA:
        bits[first + DEADLY] = 1
    elif field[there] == FAR:
        bits[first + BLOCKED] = 1
        there, row, column = here, 0, 0
    else:
        bits[first + (CLOSER if field[there] < field[here] else FARTHER)] = 1
        if field[there] == 0:
            bits[first + FINISHES] = 1
        elif ground[there] == PLACE:
            bits[first + OTHER_PLACE] = 1
    for thing in range(len(things)):
        kind, rows, columns = int(things[thing, 0]), int(things[thing, 1]) - row, int(things[thing, 2]) - column
        steps = abs(rows) + abs(columns)
        if steps > 2 or kind == CHERRY or (power > 0 and kind != VEHICLE):
            continue
        if steps == 2:
            down, right = (rows > 0) - (rows < 0), (columns > 0) - (columns < 0)
            by_row = down != 0 and ground[there + down * width] != WALL
            if not (by_row or (right != 0 and ground[there + right] != WALL)):
                continue
        bits[first + THREAT + 3 * kind + steps] = 1
