"""Coarsening an occupancy grid to the cells that a round robot's centre may stand on. Lengths are in pixels."""

import math

import numpy as np
from numba import njit

from rooms.floorplans.occupancy import OccupancyGrid


def grid_shape(grid: OccupancyGrid, size: float, shift: tuple[float, float] = (0, 0)) -> tuple[int, int]:
    """The rows and columns of cells that cover the image."""
    height, width = grid.values.shape
    return math.ceil((height + shift[1]) / size - 1e-9), math.ceil((width + shift[0]) / size - 1e-9)


def free_cells(grid: OccupancyGrid, size: float, radius: float, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    """bool [rows, columns]: the cells of `size` that keep `radius` from every blocked pixel, with row 0 at the top.

    They are laid from a corner that is `shift` left of and below the image's. A point at least
    hypot(radius, size / 2) from two neighbouring centres is at least `radius` from the line between them, so moves
    are clear too. No radius is so small that a pixel inside the cell is missed.
    """
    cells = np.zeros(grid_shape(grid, size, shift), np.bool_)
    reach = math.hypot(max(radius, size / 2), size / 2) + 1e-9
    if 2 * reach <= min(grid.values.shape) + 1:
        first_x, first_y = (size / 2 - 0.5 - way for way in shift)
        _mark_free(cells, grid.values.view(np.uint8), grid.free_up_to, float(size), reach, first_x, first_y)
    return cells[::-1]


@njit(cache=True)
def _mark_free(
    cells: np.ndarray, pixels: np.ndarray, free_up_to: int, size: float, reach: float, first_x: float, first_y: float
) -> None:
    """Cell (0, 0) is the lower-left one, with its centre at (`first_x`, `first_y`) from that pixel's centre."""
    height, width = pixels.shape
    rows, columns = cells.shape

    def is_free(x: int, y: int) -> bool:
        return 0 <= x < width and 0 <= y < height and pixels[height - 1 - y, x] <= free_up_to

    def span(centre: float, half: float, count: int) -> range:
        return range(max(math.ceil((centre - half) / size), 0), min(math.floor((centre + half) / size) + 1, count))

    for row in range(rows):
        for column in range(columns):
            cells[row, column] = is_free(round(first_x + column * size), round(first_y + row * size))
    # From free space, the nearest blocked pixel is one beside a free pixel. All off the image is blocked.
    for y in range(-1, height + 1):
        for x in range(-1, width + 1):
            if not is_free(x, y) and (is_free(x - 1, y) or is_free(x + 1, y) or is_free(x, y - 1) or is_free(x, y + 1)):
                for row in span(y - first_y, reach, rows):
                    half = math.sqrt(max(reach**2 - (first_y + row * size - y) ** 2, 0.0))
                    for column in span(x - first_x, half, columns):
                        cells[row, column] = False
