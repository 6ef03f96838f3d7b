"""The shortest way past the nearest chasers, were they to chase at every step. It needs numpy alone.

A chaser that stands between the agent and the target copies each sidestep, so no dodge gets by. It must be led around
a wall, which takes tens of steps. A* finds that way over the positions of the agent and the chasers together.

A *spot* is an offset from the agent in 12 bits, and a *pack* is a few spots in one integer.
"""

from typing import NamedTuple

import numpy as np

from .scene import CHASER, CHERRY, COLUMN_STEP, DOOR, FAR, LAVA, ROW_STEP, WALL, Frame, Scene, cell, direction

NOTICE = 16
"""Things that are more steps away than this are left out."""
BUDGET = 1000
"""The most positions that one search looks at."""

_CHASERS, _CHERRIES = 3, 2
_HORIZON = 24
"""In a large room, a way that has gained so many cells has got past."""
SPOT_BITS, _SIDE, _MIDDLE = 12, 64, 32
_SPOT_MASK = (1 << SPOT_BITS) - 1
CAUGHT = -1

# A workspace is an int64 array that begins as zeros. It holds these parts, and what is in it changes no answer.
_VISITED, _STACK, _ANSWERS = 8191, 4 * BUDGET + 4, 65521
_TOUCHED_AT = _VISITED
STACKS_AT = _TOUCHED_AT + BUDGET
_ANSWERS_AT = STACKS_AT + 3 * _STACK
WORKSPACE = _ANSWERS_AT + 2 * _ANSWERS


class ChaseRoute(NamedTuple):
    move: int
    """The policy's first move, or -1 if no way was found."""
    detour: int
    """The steps that it takes beyond a shortest walk, up to 255."""
    by_cherry: int
    """1 if it leads to a cherry, after which chasers are no matter."""
    tried: int
    """The positions looked at: few where the agent is cornered, and 0 where no chaser matters."""


def find_way(scene: Scene, frame: Frame, workspace: np.ndarray) -> ChaseRoute:
    """Answers are kept, since the dearest searches are those of a stand-off, which comes up again and again."""
    chasers = nearest(scene, CHASER, _CHASERS)
    if chasers == 0 or scene.power > int(scene.field[scene.here]) + 2:
        return ChaseRoute(-1, 0, 0, 0)
    cherries = nearest(scene, CHERRY, _CHERRIES)
    question = chasers << _CHERRIES * SPOT_BITS | cherries
    at = _ANSWERS_AT + 2 * ((question + 7919 * scene.place) % _ANSWERS)
    if workspace[at] != question or workspace[at + 1] >> 24 != scene.place:
        way = search(scene, frame, chasers, cherries, workspace)
        answer = way.tried << 12 | way.detour << 4 | way.by_cherry << 3 | way.move + 1
        workspace[at], workspace[at + 1] = question, scene.place << 24 | answer
    answer = int(workspace[at + 1])
    return ChaseRoute((answer & 7) - 1, answer >> 4 & 255, answer >> 3 & 1, answer >> 12 & 4095)


def spot(row: int, column: int) -> int:
    return (row + _MIDDLE) * _SIDE + column + _MIDDLE


def bucket(position: int) -> int:
    return (position & 2**62 - 1) % _VISITED


def offset(pack: int) -> tuple[int, int]:
    """The row and column of a pack's first spot."""
    return (pack >> SPOT_BITS // 2 & _SIDE - 1) - _MIDDLE, (pack & _SIDE - 1) - _MIDDLE


def nearest(scene: Scene, kind: int, count: int) -> int:
    """The pack of up to `count` cells of the patch with things of a kind. Ties go by position."""
    things, pack, last = scene.things, 0, -1
    for number in range(count):
        best = NOTICE + 1 << SPOT_BITS
        for thing in range(len(things)):
            row, column = int(things[thing, 1]), int(things[thing, 2])
            rank = (abs(row) + abs(column) << SPOT_BITS) + spot(row, column)
            if things[thing, 0] == kind and last < rank < best and is_on_patch(scene, row, column):
                best = rank
        if best >> SPOT_BITS > NOTICE:
            break
        pack, last = pack | (best & _SPOT_MASK) << SPOT_BITS * number, best
    return pack


def is_on_patch(scene: Scene, row: int, column: int) -> bool:
    within_rows = 0 <= scene.here + row * scene.width < len(scene.field)
    return within_rows and 0 <= scene.here % scene.width + column < scene.width


def holds(pack: int, one: int) -> bool:
    while pack and pack & _SPOT_MASK != one:
        pack >>= SPOT_BITS
    return pack != 0


def pursue(scene: Scene, chasers: int, row: int, column: int) -> int:
    """The pack after each chaser has moved toward the agent at an offset, or `CAUGHT`."""
    moved, shift, caught = 0, 0, False
    while chasers:
        r, c = offset(chasers)
        caught |= abs(r - row) + abs(c - column) <= 1
        down, right = (row > r) - (row < r), (column > c) - (column < c)
        down *= int(scene.ground[cell(scene, r + down, c)] != WALL)
        right *= int(scene.ground[cell(scene, r, c + right)] != WALL)
        # Of the free moves that get closer it takes the first of right, down, left and up.
        across = (right > 0) | (right < 0) & (down <= 0)
        moved |= (chasers & _SPOT_MASK) + (right if across else down * _SIDE) << shift
        chasers, shift = chasers >> SPOT_BITS, shift + SPOT_BITS
    return CAUGHT if caught else moved


def follow(scene: Scene, position: int, way: int) -> int:
    """The position after a move, or `CAUGHT`. A position is a pack of the agent and then the chasers."""
    row, column = offset(position)
    down, right = ROW_STEP[way], COLUMN_STEP[way]
    there = cell(scene, row + down, column + right)
    moves = int(scene.field[there] != FAR)
    chasers = pursue(scene, position >> SPOT_BITS, row + moves * down, column + moves * right)
    if chasers == CAUGHT or scene.ground[there] == LAVA:
        return CAUGHT
    forced = scene.field[there] == 0 and scene.ground[there] == DOOR
    if forced and pursue(scene, chasers, row + 2 * down, column + 2 * right) == CAUGHT:
        return CAUGHT
    return chasers << SPOT_BITS | spot(row + moves * down, column + moves * right)


def search(scene: Scene, frame: Frame, chasers: int, cherries: int, workspace: np.ndarray) -> ChaseRoute:
    """A move adds 0, 1 or 2 to the detour, so three stacks serve as the queue.

    An entry is a position, the first move on the way there, and a direction to go on in. Most entries are never
    taken off, so the chasers move only then.
    """
    enough = max(int(scene.field[scene.here]) - _HORIZON, 0)
    bottoms = (STACKS_AT, STACKS_AT + _STACK, STACKS_AT + 2 * _STACK)
    now, soon, later = bottoms
    position, first, detour, by_cherry, tried = chasers << SPOT_BITS | spot(0, 0), -1, 0, 0, 0
    while position != CAUGHT:
        workspace[bucket(position)] = position
        workspace[_TOUCHED_AT + tried], tried = bucket(position), tried + 1
        row, column = offset(position)
        distance, by_cherry = int(scene.field[cell(scene, row, column)]), int(holds(cherries, position & _SPOT_MASK))
        if first >= 0 and (by_cherry or distance <= enough):
            break
        for move in range(3, -1, -1):
            way = direction(frame, move)
            after = int(scene.field[cell(scene, row + ROW_STEP[way], column + COLUMN_STEP[way])])
            workspace[now] = workspace[soon] = workspace[later] = (
                position << 4 | (move if first < 0 else first) << 2 | way
            )
            now, soon, later = now + (after < distance), soon + (after == FAR), later + (after == distance + 1)

        position = CAUGHT
        while position == CAUGHT and tried < BUDGET and (now, soon, later) != bottoms:
            if now == bottoms[0]:
                now, soon, later, bottoms, detour = soon, later, now, (bottoms[1], bottoms[2], bottoms[0]), detour + 1
                continue
            now -= 1
            entry = int(workspace[now])
            position, first = follow(scene, entry >> 4, entry & 3), entry >> 2 & 3
            row, column = offset(position)
            if workspace[bucket(position)] == position or max(abs(row), abs(column)) >= _MIDDLE - 1:
                position = CAUGHT
    for touched in range(tried):
        workspace[workspace[_TOUCHED_AT + touched]] = 0
    return ChaseRoute(-1, 0, 0, tried) if position == CAUGHT else ChaseRoute(first, min(detour, 255), by_cherry, tried)
