"""The true walls, which are the squares of a map's occupied pixels, and exact distances and rays among them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rooms.robot.compiling import helper

_SOLID = -1.0


class Walls(NamedTuple):
    clearance: np.ndarray
    """float32 [row, column]: at most the metres from any point of the pixel to a wall, and negative in a wall."""
    left: float
    bottom: float
    """With `left`, the corner of pixel (0, 0). Columns grow with x and rows with y."""
    resolution: float

    @classmethod
    def of(cls, solid: np.ndarray, left: float, bottom: float, resolution: float) -> "Walls":
        """From bool `solid` [row, column], laid out as `clearance`. All that lies off the map is wall."""
        solid = np.pad(solid, 1, constant_values=True)
        # Two squares are as far apart as the centre of one is from the nearest centre that touches the other.
        apart = ndimage.distance_transform_edt(~ndimage.maximum_filter(solid, 3)) * resolution * (1 - 1e-6)
        clearance = np.where(solid, _SOLID, apart).astype(np.float32)
        return cls(clearance, float(left - resolution), float(bottom - resolution), float(resolution))


@helper
def pixel_at(walls: Walls, x: float, y: float) -> tuple[int, int]:
    """The row and column that hold (x, y), or the nearest on the map."""
    rows, columns = walls.clearance.shape
    per_metre = 1 / walls.resolution
    row, column = int((y - walls.bottom) * per_metre), int((x - walls.left) * per_metre)
    return min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)


@helper
def clearance_at(walls: Walls, x: float, y: float) -> float:
    """A lower bound on the distance from (x, y) to a wall, which is short by at most a pixel's diagonal."""
    row, column = pixel_at(walls, x, y)
    return float(walls.clearance[row, column])


@helper
def nearest_wall(walls: Walls, x: float, y: float, reach: float) -> tuple[float, float, float]:
    """The exact distance from (x, y) to a wall, and that wall's nearest point. With none in `reach`, it is `reach`."""
    (low, left), (high, right) = pixel_at(walls, x - reach, y - reach), pixel_at(walls, x + reach, y + reach)
    side, least, best_x, best_y = walls.resolution, reach * reach, x, y
    for row in range(low, high + 1):
        near_y = min(max(y, walls.bottom + row * side), walls.bottom + (row + 1) * side)
        for column in range(left, right + 1):
            if walls.clearance[row, column] < 0:
                near_x = min(max(x, walls.left + column * side), walls.left + (column + 1) * side)
                squared = (near_x - x) ** 2 + (near_y - y) ** 2
                if squared < least:
                    least, best_x, best_y = squared, near_x, near_y
    return math.sqrt(least), best_x, best_y


@helper
def first_wall(walls: Walls, x: float, y: float, dx: float, dy: float, length: float) -> tuple[int, int]:
    """The first wall pixel on a ray from (x, y) along the unit vector (dx, dy), or (-1, -1) if none is in `length`."""
    side, gone = walls.resolution, 0.0
    while gone < length:
        row, column = pixel_at(walls, x + gone * dx, y + gone * dy)
        clear = float(walls.clearance[row, column])
        if clear < 0:
            return row, column
        if clear > side:
            gone += clear
            continue
        # The clearance holds all over the pixel, so it counts from where the ray leaves it.
        across = (walls.left + (column + (dx > 0)) * side - x) / dx if dx != 0 else math.inf
        up = (walls.bottom + (row + (dy > 0)) * side - y) / dy if dy != 0 else math.inf
        # Rounding can leave a ray that runs along a border on the side that it has already left.
        leaves = min(across if across >= gone else math.inf, up if up >= gone else math.inf)
        gone = (leaves if leaves < math.inf else gone) + clear + 1e-9
    return -1, -1
