"""ROS maps as floor plans: choosing the cells that stand for an occupancy grid."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from numba import njit
from scipy import ndimage

from rooms.errors import InputError
from rooms.floorplans.occupancy import OccupancyGrid, read_occupancy, unexplored_note
from rooms.floorplans.plan import LIMIT, MAX_CELLS, FloorPlan, MapFrame, fits, is_turned
from rooms.grid.layout import MAX_SIDE

CELL_SIZE = 0.25
"""Metres."""

FINER = (0.8, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
"""The shares of the cell size that are tried, before that of one pixel, where cells close a narrow passage."""

SHIFTS = 5
"""The most positions of the cells that are tried along each axis. A very large image gets two."""

FINEST_BY_DEFAULT = 0.4
"""The smallest of those shares that is used to connect areas in which the user gave no point."""

POCKET_AREA, POCKET_SHARE = 4.0, 0.05
"""Sealed free space is a pocket below this many square metres, or this share of the largest."""

Point = tuple[float, float]


@dataclass(frozen=True)
class _Alignment:
    """The size and offset of a grid of cells over an image."""

    size: float
    """Metres."""
    shift: Point = (0.0, 0.0)
    """Pixels left of and below the image's corner."""

    def fits(self, grid: OccupancyGrid) -> bool:
        return fits(*grid_shape(grid, self.size / grid.resolution, self.shift))

    def lay(self, grid: OccupancyGrid, radius: float) -> tuple[np.ndarray, MapFrame]:
        cells = free_cells(grid, self.size / grid.resolution, radius / grid.resolution, self.shift)
        return cells, MapFrame(self.size, _moved(grid, -self.shift[0], -self.shift[1]), len(cells))


def read_ros(
    path: Path,
    find: Callable[[str], Path],
    cell_size: float | None = None,
    robot_radius: float | None = None,
    enter_unexplored: bool = False,
    apply_yaw: bool | None = None,
    points: Sequence[Point] = (),
    fit_cells: bool = True,
) -> FloorPlan:
    """The cells that the robot's centre may stand on. `find` gives the path of the image that the YAML names.

    Lengths are in metres. With `fit_cells`, where the cells would part large areas or `points` that the robot can
    drive between, they are moved, and if no `cell_size` is given, made smaller.
    """
    grid = read_occupancy(path, find, enter_unexplored)
    counts, (x, y, yaw) = grid.counts(), grid.origin
    open_yaw = apply_yaw is None and is_turned(yaw)
    if apply_yaw is False:
        grid = replace(grid, origin=(x, y, 0.0))
    size = cell_size or max(CELL_SIZE, grid.resolution)
    if size < grid.resolution:
        raise InputError(f"cell_size {size:g} m is finer than the map's {grid.resolution:g} m pixels", path)
    notes = []
    if robot_radius is None:
        robot_radius = size / 2
        notes.append(f"No robot_radius was given, so the robot is one cell wide: radius {robot_radius:g} m.")
    if grid.unexplored:
        notes.append(unexplored_note(grid))
    if counts["free_pixels"] and not _Alignment(size).fits(grid):
        grid = _cropped(grid, size, path, keep_corner=open_yaw)
        notes.append("The image is too large to use whole, so rows and columns count from the box of its free space.")

    nothing = InputError(f"no {size:g} m cell is free for a robot of radius {robot_radius:g} m", path)
    if not counts["free_pixels"]:
        raise nothing
    alignment = _Alignment(size)
    cells, frame = alignment.lay(grid, robot_radius)
    if fit_cells:
        # The ends come last, so that they change the cells only where they must.
        least = size if cell_size else max(round(FINEST_BY_DEFAULT * size, 6), grid.resolution)
        for ends, finest in ((_large_areas(cells, frame), least), (() if open_yaw else points, grid.resolution)):
            alignments = list(_alignments(grid, size, finest, movable=not open_yaw))
            if better := _joining(grid, robot_radius, ends, _regions(cells, frame, ends), alignments):
                alignment, (cells, frame) = better, better.lay(grid, robot_radius)
    if alignment != _Alignment(size):
        closed = f"{size:g} m cells from the map's origin close a passage that the robot fits through"
        if cell_size and alignment.size != size:
            raise InputError(f"{closed}; set cell_size = {alignment.size:g}, or leave it out", path)
        notes.append("{}, so {:g} m cells are laid from {:g},{:g}.".format(closed, alignment.size, *frame.origin))
    if not cells.any():
        raise nothing
    plan = FloorPlan.of_floor(cells, path)
    return replace(plan, frame=frame, robot_radius=robot_radius, open_yaw=open_yaw, counts=counts, notes=tuple(notes))


def _moved(grid: OccupancyGrid, right: float, up: float) -> tuple[float, float, float]:
    """The origin, moved by some pixels along the image's own axes."""
    x, y, yaw = grid.origin
    if not (right or up):
        return grid.origin
    cos, sin = grid.resolution * math.cos(yaw), grid.resolution * math.sin(yaw)
    return round(x + right * cos - up * sin, 9), round(y + right * sin + up * cos, 9), yaw


def _cropped(grid: OccupancyGrid, size: float, path: Path, keep_corner: bool) -> OccupancyGrid:
    """The box that holds every free pixel, if its cells are within the limit."""
    free = grid.free
    (top, bottom), (left, right) = (np.flatnonzero(free.any(axis))[[0, -1]].tolist() for axis in (1, 0))
    if keep_corner:
        bottom, left = len(free) - 1, 0
    values = grid.values[top : bottom + 1, left : right + 1]
    grid = replace(grid, values=values, origin=_moved(grid, left, len(free) - 1 - bottom))
    if not _Alignment(size).fits(grid):
        rows, columns = grid_shape(grid, size / grid.resolution)
        enough = 1.01 * size * max(math.sqrt(rows * columns / MAX_CELLS), max(rows, columns) / MAX_SIDE)
        cause = f"its free space spans {columns:,} x {rows:,} cells of {size:g} m, and {LIMIT}"
        raise InputError(f"{cause}; set cell_size = {math.ceil(enough * 100) / 100:g} or more", path)
    return replace(grid, values=np.ascontiguousarray(values))


def _regions(cells: np.ndarray, frame: MapFrame, points: Sequence[Point]) -> np.ndarray:
    """For each point, the number of its connected free space, or 0 if it is not on a free cell."""
    if not points:
        return np.zeros(0, int)
    rows, columns = np.floor(frame.to_grid(points) + 0.5).clip(-1, cells.shape).astype(int).T + 1
    return ndimage.label(np.pad(cells, 1))[0][rows, columns]


def find_pockets(cells: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's number of connected free space, and for each number its square metres and whether it is a pocket."""
    regions, _ = ndimage.label(cells)
    areas = np.bincount(regions.ravel()) * size**2
    areas[0] = 0
    return regions, areas, (areas > 0) & (areas < min(max(POCKET_AREA, POCKET_SHARE * areas.max()), areas.max()))


def _large_areas(cells: np.ndarray, frame: MapFrame) -> list[Point]:
    """A point deep inside each connected free space that is no pocket, if there are several."""
    regions, areas, pocket = find_pockets(cells, frame.cell_size)
    large = np.flatnonzero((areas > 0) & ~pocket)
    if len(large) < 2:
        return []
    depth = ndimage.distance_transform_cdt(np.pad(cells, 1))[1:-1, 1:-1]
    deepest = [np.unravel_index(np.where(regions == number, depth, 0).argmax(), cells.shape) for number in large]
    return [(x, y) for x, y in frame.to_metres(deepest).tolist()]


def _joining(
    grid: OccupancyGrid, radius: float, points: Sequence[Point], found: np.ndarray, alignments: Sequence[_Alignment]
) -> _Alignment | None:
    """The first of `alignments` that connects the most pairs of points, if that beats the regions `found`."""

    def pairs(regions: np.ndarray) -> int:
        return int((regions[:, None] == regions).sum()) if regions.all() else 0

    def joined(alignment: _Alignment) -> int:
        return pairs(_regions(*alignment.lay(grid, radius), points))

    # A point off the free cells is left to be refused by name, with the nearest one.
    if not found.all() or pairs(found) == len(points) ** 2:
        return None
    # Cells of one pixel close next to nothing, so they tell at once when there is no way to look for.
    pixels = _Alignment(grid.resolution)
    possible = joined(pixels) if pixels.fits(grid) else len(points) ** 2
    best, most = None, pairs(found)
    for alignment in alignments:
        if most >= possible:
            break
        if (count := joined(alignment)) > most:
            best, most = alignment, count
    return best


def _alignments(grid: OccupancyGrid, size: float, finest: float, movable: bool) -> Iterator[_Alignment]:
    """Those within the limit, from cells of `size` to those of `finest`, and the least moved first."""
    sizes = {size, finest, *(one for share in FINER if (one := round(share * size, 6)) > finest)}
    for one in sorted(sizes, reverse=True):
        pixels = one / grid.resolution
        count = min(SHIFTS if grid.values.size <= MAX_CELLS else 2, math.ceil(pixels - 1e-9)) if movable else 1
        for right, up in sorted(product(range(count), repeat=2), key=sum):
            if (alignment := _Alignment(one, (right * pixels / count, up * pixels / count))).fits(grid):
                yield alignment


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
