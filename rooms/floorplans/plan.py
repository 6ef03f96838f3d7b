"""A floor plan as a grid of cells, and the transform between that grid and metres."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rooms.errors import InputError
from rooms.grid.layout import FLOOR, MAX_SIDE, WALL

MAX_CELLS = 4096**2
LIMIT = f"the limit is {MAX_CELLS:,} cells and {MAX_SIDE:,} a side"
OPEN_YAW = (
    "the map's origin has a yaw, which Nav2's costmap and AMCL ignore and other tools apply; say which is meant with "
    "--set world.apply_yaw=false (as Nav2) or --set world.apply_yaw=true"
)


@dataclass(frozen=True)
class MapFrame:
    """Row 0 is the top of the grid, while y grows upwards from `origin`."""

    cell_size: float
    """Metres."""
    origin: tuple[float, float, float]
    """The grid's lower-left corner: x and y in metres, and its yaw in radians."""
    rows: int

    @property
    def matrix(self) -> np.ndarray:
        """[2, 3]: times (x, y, 1) it gives (row, column), where a cell's centre has whole numbers."""
        x, y, yaw = self.origin
        cos, sin = math.cos(yaw), math.sin(yaw)
        linear = np.array([[sin, -cos], [cos, sin]]) / self.cell_size
        return np.column_stack([linear, np.array([self.rows - 0.5, -0.5]) - linear @ (x, y)])

    def to_grid(self, points: ArrayLike) -> np.ndarray:
        """The fractional (row, column) of each (x, y)."""
        matrix = self.matrix
        return np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]

    def to_metres(self, positions: ArrayLike) -> np.ndarray:
        """The (x, y) of each (row, column)."""
        matrix = self.matrix
        return (np.asarray(positions, float) - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T


@dataclass(frozen=True, eq=False)
class FloorPlan:
    cells: np.ndarray
    """uint8 [rows, columns]: symbols of the grid world's text maps."""
    source: str
    frame: MapFrame | None = None
    """None where the map has no scale."""
    robot_radius: float = 0.5
    """What the walls were grown by: in metres, or in cells where there is no frame."""
    open_yaw: bool = False
    """Whether the frame has a yaw that may or may not be meant, so that no point can be put in metres."""
    is_cut: bool = False
    """Whether its doors are already drawn."""
    counts: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the user should know about how it was read."""

    @classmethod
    def of_floor(cls, free: np.ndarray, source: str | Path) -> "FloorPlan":
        if not free.any():
            raise InputError("the map has no free cell", source)
        return cls(np.where(free, np.uint8(FLOOR), np.uint8(WALL)), str(source))


def fits(rows: int, columns: int) -> bool:
    return rows * columns <= MAX_CELLS and max(rows, columns) <= MAX_SIDE


def is_turned(yaw: float) -> bool:
    """Whether a yaw in radians is more than rounding: over a millimetre in 100 m."""
    return abs(math.remainder(yaw, math.tau)) > 1e-5
