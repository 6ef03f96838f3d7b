"""ROS maps as floor plans: choosing the cells that stand for an occupancy grid."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from rooms.errors import InputError
from rooms.floorplans.cells import free_cells, grid_shape
from rooms.floorplans.frame import Frame
from rooms.floorplans.occupancy import UNEXPLORED, OccupancyGrid, read_occupancy
from rooms.floorplans.plan import LIMIT, MAX_CELLS, FloorPlan, fits, is_turned
from rooms.grid.layout import MAX_SIDE

CELL_SIZE = 0.25
"""Metres."""

FINER = (0.8, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
"""The shares of the cell size that are tried, before that of one pixel, where cells close a narrow passage."""

SHIFTS = 5
"""The most positions of the cells that are tried along each axis."""

Point = tuple[float, float]


@dataclass(frozen=True)
class _Laying:
    """One way to lay cells over an image."""

    size: float
    """Metres."""
    shift: Point = (0.0, 0.0)
    """Pixels left of and below the image's corner."""

    def fits(self, grid: OccupancyGrid) -> bool:
        return fits(*grid_shape(grid, self.size / grid.resolution, self.shift))

    def lay(self, grid: OccupancyGrid, radius: float) -> tuple[np.ndarray, Frame]:
        cells = free_cells(grid, self.size / grid.resolution, radius / grid.resolution, self.shift)
        return cells, Frame(self.size, _moved(grid, -self.shift[0], -self.shift[1]), len(cells))


def read_ros(
    path: Path,
    find: Callable[[str], Path],
    cell_size: float | None = None,
    robot_radius: float | None = None,
    enter_unexplored: bool = False,
    apply_yaw: bool | None = None,
    points: Sequence[Point] = (),
) -> FloorPlan:
    """The cells that the robot's centre may stand on. `find` gives the path of the image that the YAML names.

    Lengths are in metres. Where the cells would part `points` that the robot can drive between, they are moved,
    and if no `cell_size` is given, made smaller.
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
        notes.append(
            f"{grid.unexplored:,} pixels of grey {UNEXPLORED} are free by free_thresh, but mapping tools write that "
            "grey for unexplored space, so they are blocked. Set enter_unexplored = true to free them."
        )
    if counts["free_pixels"] and not _Laying(size).fits(grid):
        grid = _cropped(grid, size, path, keep_corner=open_yaw)
        notes.append("The image is too large to use whole, so rows and columns count from the box of its free space.")

    cells, frame = _Laying(size).lay(grid, robot_radius) if counts["free_pixels"] else (np.zeros((1, 1), bool), None)
    if frame and not open_yaw and (laying := _joining(grid, size, robot_radius, points, cells, frame)):
        closed = f"Cells of {size:g} m from the map's origin close a passage that the robot fits through"
        if cell_size and laying.size != size:
            raise InputError(f"{closed.lower()}; set cell_size = {laying.size:g}, or leave it out", path)
        cells, frame = laying.lay(grid, robot_radius)
        notes.append("{}, so cells of {:g} m are laid from {:g},{:g}.".format(closed, laying.size, *frame.origin))
    if not cells.any():
        raise InputError(f"no {size:g} m cell is free for a robot of radius {robot_radius:g} m", path)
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
    if not _Laying(size).fits(grid):
        rows, columns = grid_shape(grid, size / grid.resolution)
        enough = 1.01 * size * max(math.sqrt(rows * columns / MAX_CELLS), max(rows, columns) / MAX_SIDE)
        cause = f"its free space spans {columns:,} x {rows:,} cells of {size:g} m, and {LIMIT}"
        raise InputError(f"{cause}; set cell_size = {math.ceil(enough * 100) / 100:g} or more", path)
    return replace(grid, values=np.ascontiguousarray(values))


def _regions(cells: np.ndarray, frame: Frame, points: Sequence[Point]) -> np.ndarray:
    """For each point, the number of its connected free space, or 0 if it is not on a free cell."""
    rows, columns = np.floor(frame.to_grid(points) + 0.5).clip(-1, cells.shape).astype(int).T + 1
    return ndimage.label(np.pad(cells, 1))[0][rows, columns]


def _joining(
    grid: OccupancyGrid, size: float, radius: float, points: Sequence[Point], cells: np.ndarray, frame: Frame
) -> _Laying | None:
    """The coarsest laying that joins the first point to all those that a way leads to, if `cells` do not."""
    if len(points) < 2:
        return None
    found = _regions(cells, frame, points)
    if not found.all() or (found == found[0]).all():
        return None  # a point off the free cells is refused by name, with the nearest one

    def joined(laying: _Laying) -> np.ndarray:
        regions = _regions(*laying.lay(grid, radius), points)
        return (regions == regions[0]) & regions.all()

    finest = _Laying(grid.resolution)
    wanted = joined(finest) if finest.fits(grid) else np.ones(len(points), bool)
    if (found == found[0])[wanted].all():
        return None
    return next((laying for laying in _layings(grid, size) if laying.fits(grid) and joined(laying)[wanted].all()), None)


def _layings(grid: OccupancyGrid, size: float) -> Iterator[_Laying]:
    finer = [round(share * size, 6) for share in FINER]
    for one in [size, *(one for one in finer if one > grid.resolution)]:
        pixels = one / grid.resolution
        count = min(SHIFTS, math.ceil(pixels - 1e-9))
        for right, up in sorted(product(range(count), repeat=2), key=sum):
            yield _Laying(one, (right * pixels / count, up * pixels / count))
    yield _Laying(grid.resolution)
