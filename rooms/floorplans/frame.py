"""Where a grid of cells lies in a ROS map frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Frame:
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
