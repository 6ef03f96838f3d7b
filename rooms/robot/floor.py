"""The site as rasters, and looking things up in them. An export ships this file, so it needs numpy alone.

Everything is in metres in the map frame. Pixel [row, column] is the square whose lower-left corner is
(left + column * resolution, bottom + row * resolution), so rows grow with y. The outermost pixels are blocked.
"""

import math
from typing import NamedTuple

import numpy as np

from .kinematics import norm

FAR_WALL = 4.0
"""Distances to walls are capped at this many metres."""


class Floor(NamedTuple):
    left: float
    bottom: float
    resolution: float
    clearance: np.ndarray
    """float32 [rows, columns]: the distance from each pixel's centre to the nearest blocked square; 0 if blocked."""
    leeway: np.ndarray
    """The same for walls and keep-out zones together, which is what binds the robot."""
    percent: np.ndarray
    """uint8 [rows, columns]: the percentage of its top speed that the robot may drive with its centre there."""


def _distance(table: np.ndarray, column: float, row: float, resolution: float) -> float:
    """A lower bound on the distance that `table` samples, at a position in pixels from its corner.

    For the distance d to any set, d(p)² - |p|² is a minimum of linear functions and so concave. Bilinear
    interpolation of it therefore errs low: by about a millimetre at 0.3 m from a wall, with 0.05 m pixels.
    """
    column, row = column - 0.5, row - 0.5
    if not (0.0 <= column < table.shape[1] - 1 and 0.0 <= row < table.shape[0] - 1):
        return 0.0
    i, j = int(row), int(column)
    up, right = row - i, column - j
    a, b, c, d = float(table[i, j]), float(table[i, j + 1]), float(table[i + 1, j]), float(table[i + 1, j + 1])
    squared = (1 - up) * ((1 - right) * a * a + right * b * b) + up * ((1 - right) * c * c + right * d * d)
    return math.sqrt(max(squared - resolution * resolution * (up * (1 - up) + right * (1 - right)), 0.0))


def wall_distance(floor: Floor, x: float, y: float) -> float:
    """A tight lower bound on the distance from (x, y) to the nearest wall, up to `FAR_WALL`. It is 0 off the map."""
    size = floor.resolution
    return _distance(floor.clearance, (x - floor.left) / size, (y - floor.bottom) / size, size)


def leeway_at(floor: Floor, x: float, y: float) -> float:
    """As `wall_distance`, for walls and keep-out zones together."""
    size = floor.resolution
    return _distance(floor.leeway, (x - floor.left) / size, (y - floor.bottom) / size, size)


def speed_share(floor: Floor, x: float, y: float) -> float:
    """The share of its top speed that the speed mask allows the robot at (x, y)."""
    column, row = (x - floor.left) / floor.resolution, (y - floor.bottom) / floor.resolution
    if not (0.0 <= column < floor.percent.shape[1] and 0.0 <= row < floor.percent.shape[0]):
        return 1.0
    return int(floor.percent[int(row), int(column)]) / 100


def line_is_clear(floor: Floor, x: float, y: float, to_x: float, to_y: float, margin: float) -> bool:
    """Whether a straight line keeps `margin` from walls and keep-out zones, to within a few millimetres."""
    length = max(norm(to_x - x, to_y - y), 1e-9)
    along = 0.0
    while True:
        share = min(along / length, 1.0)
        distance = leeway_at(floor, x + share * (to_x - x), y + share * (to_y - y))
        if distance < margin:
            return False
        if share == 1.0:
            return True
        along += max(distance - margin, 0.3 * margin, 0.02)
