"""Bitboards of the cells near the agent. It needs numpy alone, as the features do.

A *board* is a set of the 61 cells within `REACH` steps of the agent, as the bits of one integer. The cell at
(row, column) from the agent is bit _CENTRE + _ROW_SHIFT * row + _COLUMN_SHIFT * column, which no two cells share.
"""

from typing import NamedTuple

from .scene import COLUMN_STEP, FAR, ROW_STEP, WALL, Scene, cell

REACH = 5
_ROW_SHIFT, _COLUMN_SHIFT, _CENTRE = REACH + 1, REACH, REACH * (REACH + 1)
_BOARD = [(r, c) for r in range(-REACH, REACH + 1) for c in range(-REACH, REACH + 1) if abs(r) + abs(c) <= REACH]
# The cells that have a neighbour on the board in each direction.
_RIGHT, _DOWN, _LEFT, _UP = (
    sum(1 << _CENTRE + _ROW_SHIFT * r + _COLUMN_SHIFT * c for r, c in _BOARD if (r + down, c + right) in _BOARD)
    for down, right in zip(ROW_STEP, COLUMN_STEP, strict=True)
)


class Boards(NamedTuple):
    passable: int
    """For adversaries."""
    usable: int
    """For the agent."""
    target: int
    ones: int
    twos: int
    """The two lowest bits of each cell's distance. Neighbours differ by one, so they tell the way down."""


def on_board(row: int, column: int) -> int:
    return 1 << _CENTRE + _ROW_SHIFT * row + _COLUMN_SHIFT * column


def around(board: int) -> int:
    """The cells one step from those of `board`."""
    sideways = (board & _RIGHT) << _COLUMN_SHIFT | (board & _LEFT) >> _COLUMN_SHIFT
    return sideways | (board & _DOWN) << _ROW_SHIFT | (board & _UP) >> _ROW_SHIFT


def read_boards(scene: Scene) -> Boards:
    passable = usable = target = ones = twos = 0
    for row in range(-REACH, REACH + 1):
        for column in range(abs(row) - REACH, REACH - abs(row) + 1):
            index = cell(scene, row, column)
            one, distance = on_board(row, column), int(scene.field[index])
            passable |= one * int(scene.ground[index] != WALL)
            usable |= one * (distance != FAR)
            target |= one * (distance == 0)
            ones |= one * (distance & 1)
            twos |= one * (distance >> 1 & 1)
    return Boards(passable, usable, target, ones, twos)
