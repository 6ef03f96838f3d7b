"""The shortest way past the nearest chasers, were they to chase at every step. It needs numpy alone.

A chaser that stands between the agent and the target copies each sidestep, so no dodge gets by. It must be led around
a wall, which takes tens of steps. A* finds that way over the positions of the agent and the chasers together.

A *spot* is an offset from the agent in 12 bits, and a *pack* is a few spots in one integer.
"""

from typing import NamedTuple

import numpy as np

from .scene import CHASER, CHERRY, COLUMN_STEP, DOOR, FAR, LAVA, ROW_STEP, Frame, Scene, along, cell, direction

NOTICE = 16
"""Things that are more steps away than this are left out."""
BUDGET = 1000
"""The most positions that one search looks at."""

_CHASERS, _CHERRIES = 3, 2
_HORIZON = 24
"""In a large room, a way that has gained so many cells has got past."""
SPOT_BITS, _SIDE, _MIDDLE = 12, 64, 32
_SPOT_MASK = (1 << SPOT_BITS) - 1
_CAUGHT = -(2**60)
_UNSIGNED = 2**62 - 1
"""Masking an index with this tells a compiler that it is not negative, which saves it a check."""

_STAY, _OUTCOMES = 4, 5
_REACH, _WINDOW = 3, 7
"""To a chaser, an agent that is more rows or columns away is as one that is so many away."""
_APART = np.arange(-_SIDE, _SIDE).clip(-_REACH, _REACH) + _REACH
_SECTORS = np.add.outer(_WINDOW * _APART, _APART).astype(np.uint8).ravel()


def _gains() -> np.ndarray:
    """What a position gains in a step, by chaser, sector of the agent from it, its free moves, and the agent's way.

    Of the free moves that get closer, a chaser takes the first of right, down, left and up. The agent's own move is
    counted with the first chaser's.
    """
    number, rows, columns, free, way = np.indices((_CHASERS, _WINDOW, _WINDOW, 16, _OUTCOMES), np.int64)
    down, right = np.array([(*ROW_STEP, 0), (*COLUMN_STEP, 0)], np.int64)
    rows, columns, steps = rows - _REACH + down[way], columns - _REACH + right[way], _SIDE * down + right
    closer = [(free >> one & 1) * along(one, rows, columns) > 0 for one in range(4)]
    gains = (np.select(closer, steps[:4]) << SPOT_BITS * (number + 1)) + steps[way] * (number == 0)
    return np.where(abs(rows) + abs(columns) <= 1, _CAUGHT, gains).ravel()


_GAINS = _gains()

# A workspace is an int64 array that begins as zeros. It holds these parts, and what is in it changes no answer.
_VISITED, _STACK, _ANSWERS = 8191, 4 * BUDGET + 4, 262_139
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


class Nearest(NamedTuple):
    """The packs of the nearest few of each."""

    chasers: int
    cherries: int


def find_way(scene: Scene, frame: Frame, near: Nearest, workspace: np.ndarray) -> ChaseRoute:
    """Answers are kept, since the dearest searches are those of a stand-off, which comes up again and again."""
    chasers, cherries = near
    if chasers == 0 or is_safe_from_chasers(scene):
        return ChaseRoute(-1, 0, 0, 0)
    question = chasers << _CHERRIES * SPOT_BITS | cherries
    at = _ANSWERS_AT + 2 * ((question + 7919 * scene.place) % _ANSWERS)
    if workspace[at] != question or workspace[at + 1] >> 24 != scene.place:
        way = search(scene, frame, chasers, cherries, workspace)
        answer = way.tried << 12 | way.detour << 4 | way.by_cherry << 3 | way.move + 1
        workspace[at], workspace[at + 1] = question, scene.place << 24 | answer
    answer = int(workspace[at + 1])
    return ChaseRoute((answer & 7) - 1, answer >> 4 & 255, answer >> 3 & 1, answer >> 12 & 4095)


def is_safe_from_chasers(scene: Scene) -> bool:
    """Whether the agent's power lasts until it has passed the target."""
    return scene.power > int(scene.field[scene.here]) + 2


def spot(row: int, column: int) -> int:
    return (row + _MIDDLE) * _SIDE + column + _MIDDLE


def bucket(position: int) -> int:
    return (position & _UNSIGNED) % _VISITED


def offset(pack: int) -> tuple[int, int]:
    """The row and column of a pack's first spot."""
    return (pack >> SPOT_BITS // 2 & _SIDE - 1) - _MIDDLE, (pack & _SIDE - 1) - _MIDDLE


def nearest(scene: Scene) -> Nearest:
    """Only cells of the patch count, each once. Ties go by position."""
    things, none = scene.things, NOTICE + 1 << SPOT_BITS
    chasers = cherries = (none, none, none)
    for thing in range(len(things)):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        if (kind == CHASER) | (kind == CHERRY):  # noqa: SIM109
            rank = (abs(row) + abs(column) << SPOT_BITS) + spot(row, column)
            if rank < none and is_on_patch(scene, row, column):
                if kind == CHASER:
                    chasers = insert(chasers, rank)
                else:
                    cherries = insert(cherries, rank)
    return Nearest(to_pack(chasers, _CHASERS), to_pack(cherries, _CHERRIES))


def insert(ranks: tuple[int, int, int], rank: int) -> tuple[int, int, int]:
    """The three least of these rising `ranks` and one more."""
    first, second, third = ranks
    if (rank == first) | (rank == second):  # noqa: SIM109
        return ranks
    return min(first, rank), min(second, max(first, rank)), min(third, max(second, rank))


def to_pack(ranks: tuple[int, int, int], count: int) -> int:
    pack = 0
    for number in range(count):
        pack |= (ranks[number] & _SPOT_MASK) << SPOT_BITS * number
    return pack


def is_on_patch(scene: Scene, row: int, column: int) -> bool:
    within_rows = 0 <= scene.here + row * scene.width < len(scene.field)
    return within_rows and 0 <= scene.here % scene.width + column < scene.width


def holds(pack: int, one: int) -> bool:
    while pack and pack & _SPOT_MASK != one:
        pack >>= SPOT_BITS
    return pack != 0


def stance(scene: Scene, position: int, number: int) -> int:
    """Where `_GAINS` has what the chaser of that number does next."""
    (row, column), chaser = offset(position), position >> SPOT_BITS * (number + 1) & _SPOT_MASK
    r, c = offset(chaser)
    sector = int(_SECTORS[(row - r + _SIDE) * 2 * _SIDE + column - c + _SIDE & _UNSIGNED])
    free = int(scene.free[cell(scene, r, c)]) if chaser else 0
    return ((number * _WINDOW**2 + sector) * 16 + free) * _OUTCOMES


def stances(scene: Scene, position: int) -> tuple[int, int, int]:
    return stance(scene, position, 0), stance(scene, position, 1), stance(scene, position, 2)


def advance(position: int, chasers: tuple[int, int, int], way: int) -> int:
    """The position after the agent has moved or stayed, and then the chasers with these `stances`."""
    for at in chasers:
        position += int(_GAINS[at + way & _UNSIGNED])
    return position


def follow(scene: Scene, position: int, chasers: tuple[int, int, int], there: int, way: int) -> int:
    """The position after a move toward the cell `there`, or a negative number if the agent is caught.

    A position is a pack of the agent and then the chasers, whose `stances` are given.
    """
    after, ground = int(scene.field[there]), int(scene.ground[there])
    position = advance(position, chasers, way if after != FAR else _STAY)
    forced = after == 0 and ground == DOOR and position >= 0
    if ground == LAVA or (forced and advance(position, stances(scene, position), way) < 0):
        return _CAUGHT
    return position


def search(scene: Scene, frame: Frame, chasers: int, cherries: int, workspace: np.ndarray) -> ChaseRoute:
    """A move adds 0, 1 or 2 to the detour, so three stacks serve as the queue.

    An entry is a position and the first move on the way there. All four moves are followed at once, since they share
    most of the work.
    """
    enough = max(int(scene.field[scene.here]) - _HORIZON, 0)
    bottoms = (STACKS_AT, STACKS_AT + _STACK, STACKS_AT + 2 * _STACK)
    now, soon, later = bottoms
    position, first, detour, by_cherry, tried = chasers << SPOT_BITS | spot(0, 0), -1, 0, 0, 0
    while position >= 0:
        workspace[bucket(position)] = position
        workspace[_TOUCHED_AT + tried & _UNSIGNED], tried = bucket(position), tried + 1
        row, column = offset(position)
        here = cell(scene, row, column)
        distance, by_cherry = int(scene.field[here]), int(holds(cherries, position & _SPOT_MASK))
        if first >= 0 and (by_cherry or distance <= enough):
            break
        near = stances(scene, position)
        for move in (3, 2, 1, 0):
            way = direction(frame, move)
            there = here + along(way, scene.width, 1) & _UNSIGNED
            after, reached = int(scene.field[there]), follow(scene, position, near, there, way)
            alive, entry = reached >= 0, max(reached, 0) << 2 | (move if first < 0 else first)
            workspace[now & _UNSIGNED] = workspace[soon & _UNSIGNED] = workspace[later & _UNSIGNED] = entry
            now, soon = now + (alive & (after < distance)), soon + (alive & (after == FAR))
            later += alive & (after == distance + 1)

        position = _CAUGHT
        while position < 0 and tried < BUDGET and (now, soon, later) != bottoms:
            if now == bottoms[0]:
                now, soon, later, bottoms, detour = soon, later, now, (bottoms[1], bottoms[2], bottoms[0]), detour + 1
                continue
            now -= 1
            entry = int(workspace[now & _UNSIGNED])
            position, first = entry >> 2, entry & 3
            row, column = offset(position)
            if workspace[bucket(position)] == position or max(abs(row), abs(column)) >= _MIDDLE - 1:
                position = _CAUGHT
    for touched in range(tried):
        workspace[workspace[_TOUCHED_AT + touched] & _UNSIGNED] = 0
    return ChaseRoute(-1, 0, 0, tried) if position < 0 else ChaseRoute(first, min(detour, 255), by_cherry, tried)
