"""The agent's surroundings, as the features are computed from them. It needs numpy alone, as they do.

A *patch* is a rectangle of the map around one room, flattened row by row. `ground` holds its kinds of cell, and
`field` the walking distance from each cell to the target. A *thing* is a row (kind, rows away, columns away).
"""

from typing import NamedTuple

import numpy as np

OPEN, WALL, DOOR, LAVA, PLACE = range(5)
PATROLLER, CHASER, WANDERER, VEHICLE, CHERRY = range(5)
FAR = 2**30
"""The distance from a cell that the agent cannot use."""

ROW_STEP = (0, 1, 0, -1)
COLUMN_STEP = (1, 0, -1, 0)


class Scene(NamedTuple):
    """The agent is at index `here` of a patch `width` cells wide, and the target so many rows and columns away."""

    ground: np.ndarray
    free: np.ndarray
    """For each cell, a bit for each direction in which no wall stops an adversary."""
    field: np.ndarray
    width: int
    here: int
    to_row: int
    to_column: int
    things: np.ndarray
    power: int
    place: int
    """A number that no other pair of target and cell has."""


class Frame(NamedTuple):
    """The world's directions that are ahead and aside."""

    forward: int
    side: int


def cell(scene: Scene, row: int, column: int) -> int:
    """An offset's index in the patch. The mask tells a compiler that it is not negative, which saves it a check."""
    return scene.here + row * scene.width + column & 2**62 - 1


def choose_frame(scene: Scene) -> Frame:
    """Forward is along a shortest way, and as straight at the target as can be. The target is on the side."""
    forward, best = 0, 2**62
    for way in range(4):
        distance = int(scene.field[cell(scene, ROW_STEP[way], COLUMN_STEP[way])])
        rank = distance * 2**20 - along(way, scene.to_row, scene.to_column)
        if rank < best:
            forward, best = way, rank
    side = (forward + 1) % 4
    return Frame(forward, side if along(side, scene.to_row, scene.to_column) >= 0 else (side + 2) % 4)


def direction(frame: Frame, move: int) -> int:
    """The world's direction for a policy's move: forward, toward the target's side, back, or away from that side."""
    return (frame.side if move & 1 else frame.forward) ^ move & 2


def along(way: int, row: int, column: int) -> int:
    return (row if way & 1 else column) * (1 - (way & 2))
