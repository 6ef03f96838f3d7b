"""From Nav2's map and masks to the rasters of a site, which lie along the axes of the map frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from rooms.errors import InputError
from rooms.files import refuse_image
from rooms.floorplans.occupancy import OCCUPIED, OccupancyGrid, read_occupancy, unexplored_note
from rooms.floorplans.plan import OPEN_YAW, is_turned
from rooms.registry import Source
from rooms.robot.floor import FAR_WALL, Floor
from rooms.robot.settings import RobotSettings

MAX_PIXELS = 32_000_000
FINEST, USUAL, COARSE, COARSEST = 0.025, 0.05, 0.07, 0.1
"""Pixel sizes in metres. A map's own are kept from `FINEST` to `COARSE`, and else joined or split towards `USUAL`."""
BORDER = 0.3
"""The metres of wall that are kept around the free space."""


class RasterFrame(NamedTuple):
    left: float
    bottom: float
    resolution: float
    rows: int
    columns: int


@dataclass(frozen=True, eq=False)
class Rasters:
    frame: RasterFrame
    blocked: np.ndarray
    """bool [rows, columns]: walls and unknown space."""
    keepout: np.ndarray
    """bool [rows, columns]: where the masks forbid the robot."""
    floor: Floor
    counts: Mapping[str, int]
    notes: tuple[str, ...]


def read_rasters(source: Source, settings: RobotSettings, frame: RasterFrame | None = None) -> Rasters:
    """The map in `source` with its masks, on `frame`, or by default on the box around its free space."""
    path = source.map
    if path is None:
        raise InputError("a robot needs a ROS map: give its .yaml file")
    refuse_image(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError("a robot needs a ROS map, which has a scale: give its .yaml file", path)
    given = read_occupancy(path, source.beside_map, settings.enter_unexplored)
    if settings.apply_yaw is None and is_turned(given.origin[2]):
        raise InputError(OPEN_YAW, path)
    grid = given if settings.apply_yaw else replace(given, origin=(*given.origin[:2], 0.0))
    if not (free := grid.free).any():
        raise InputError("the map has no free pixel", path)
    frame = frame or _frame_around(grid, free, path)
    blocked = _resampled(replace(grid, values=(~free).view(np.int8)), frame, outside=1) > 0
    blocked[[0, -1]] = blocked[:, [0, -1]] = True

    def mask(key: str) -> np.ndarray:
        if (name := getattr(settings, key)) is None:
            return np.zeros(blocked.shape, np.int8)
        found = _read_mask(source, key, name, given)
        return _resampled(replace(found, origin=(*found.origin[:2], grid.origin[2])), frame, outside=0)

    slowed = mask("speed_mask")
    zones = (mask("keepout") > 0) & ~blocked
    keepout = (zones | (slowed == OCCUPIED)) & ~blocked
    clearance = distances_to(blocked, frame.resolution)
    leeway = distances_to(blocked | keepout, frame.resolution) if keepout.any() else clearance
    floor = Floor(*frame[:3], clearance, leeway, (100 - slowed).view(np.uint8))
    notes = [unexplored_note(grid)] if grid.unexplored else []
    if settings.keepout and not zones.any():
        notes.append(f"The mask {settings.keepout} forbids no floor; only pixels past its occupied_thresh do.")
    if settings.speed_mask and not slowed[~blocked].any():
        notes.append(f"The mask {settings.speed_mask} limits the speed nowhere.")
    if frame.resolution > grid.resolution * (1 + 1e-9):
        notes.append(f"The map's pixels are joined into ones of {frame.resolution:g} m, blocked if any part is.")
    return Rasters(frame, blocked, keepout, floor, grid.counts(), tuple(notes))


def _read_mask(source: Source, key: str, name: str, site: OccupancyGrid) -> OccupancyGrid:
    """A mask, whose values are the percentage of the top speed that is forbidden. As in Nav2, unknown is no limit."""
    path = source.file(name)
    refuse_image(path, key)
    mask = read_occupancy(path, lambda image: source.file(str(Path(name).parent / image)), enter_unexplored=True)
    slack = max(mask.resolution, site.resolution)
    sizes = [np.multiply(grid.values.shape[::-1], grid.resolution) for grid in (mask, site)]
    moved = math.dist(mask.origin[:2], site.origin[:2]) > slack / 2 or is_turned(mask.origin[2] - site.origin[2])
    if moved or np.abs(sizes[0] - sizes[1]).max() > slack:
        spans = [
            "{:g} x {:g} m from the origin {:g},{:g} with yaw {:g}".format(*size, *grid.origin)
            for size, grid in zip(sizes, (mask, site), strict=True)
        ]
        cause = f"this mask is of another frame than the map: it covers {spans[0]}, and the map {spans[1]}"
        raise InputError(f"{cause}; draw it on a copy of the map's image, with the same resolution and origin", path)
    if key == "keepout":
        return replace(mask, values=(mask.values >= mask.occupied_from).view(np.int8))
    if mask.mode == "trinary":
        raise InputError("a speed mask needs `mode: scale`, since in mode trinary its greys give no limits", path)
    return replace(mask, values=mask.values.clip(0))


def _to_metres(grid: OccupancyGrid, right: np.ndarray, up: np.ndarray) -> np.ndarray:
    """[2, n]: x and y of the points that lie so many pixels from the image's lower-left corner."""
    x, y, yaw = grid.origin
    cos, sin = grid.resolution * math.cos(yaw), grid.resolution * math.sin(yaw)
    return np.array([x + right * cos - up * sin, y + right * sin + up * cos])


def _frame_around(grid: OccupancyGrid, free: np.ndarray, path: Path) -> RasterFrame:
    ups, rights = (np.flatnonzero(free[::-1].any(axis))[[0, -1]] + (0, 1) for axis in (1, 0))
    corners = _to_metres(grid, rights.repeat(2), np.tile(ups, 2)) - np.array(grid.origin[:2])[:, None]
    own = grid.resolution
    split = math.ceil(own / USUAL - 1e-6) if own > COARSE else 1
    joined = math.floor(USUAL / own + 1e-6) if own < FINEST else 1
    sizes = [own / parts for parts in range(split, 1, -1)] + [own * (joined + more) for more in range(1000)]
    for size in (size for size in sizes if size <= COARSEST + 1e-9):
        low, high = np.floor((corners.min(1) - BORDER) / size + 1e-6), np.ceil((corners.max(1) + BORDER) / size - 1e-6)
        columns, rows = (high - low).astype(int).tolist()
        if rows * columns <= MAX_PIXELS:
            left, bottom = (grid.origin[:2] + low * size).tolist()
            return RasterFrame(left, bottom, size, rows, columns)
    span = "{:,.0f} x {:,.0f} m".format(*np.ptp(corners, axis=1))
    limit = f"{MAX_PIXELS:,} pixels of at most {COARSEST:g} m"
    raise InputError(f"its free space spans {span}, and the limit is {limit}; check `resolution`, or crop it", path)


def _resampled(grid: OccupancyGrid, frame: RasterFrame, outside: int) -> np.ndarray:
    """For each pixel of `frame`, the greatest of the grid's values that it overlaps. Off the grid that is `outside`."""
    values = np.pad(grid.values[::-1], 1, constant_values=outside)
    found = np.empty((frame.rows, frame.columns), np.int8)
    x, y, yaw = grid.origin
    corner = (frame.left - x) / grid.resolution, (frame.bottom - y) / grid.resolution
    _take_greatest(found, values, *corner, frame.resolution / grid.resolution, math.cos(yaw), math.sin(yaw))
    return found


@njit(cache=True)
def _take_greatest(
    found: np.ndarray, values: np.ndarray, left: float, bottom: float, size: float, cos: float, sin: float
) -> None:
    """Lengths are in pixels of `values`, which has a rim of one. A turned pixel counts as the box around it."""
    half = size * (abs(cos) + abs(sin)) / 2 - 1e-4
    top, right = values.shape[0] - 1, values.shape[1] - 1
    for row in range(found.shape[0]):
        for column in range(found.shape[1]):
            x, y = left + (column + 0.5) * size, bottom + (row + 0.5) * size
            along, up = 1 + x * cos + y * sin, 1 + y * cos - x * sin
            greatest = 0
            for i in range(min(max(int(up - half), 0), top), min(max(int(up + half), 0), top) + 1):
                for j in range(min(max(int(along - half), 0), right), min(max(int(along + half), 0), right) + 1):
                    greatest = max(greatest, values[i, j])
            found[row, column] = greatest


def distances_to(blocked: np.ndarray, resolution: float) -> np.ndarray:
    """float32: the exact distance from each pixel's centre to the nearest blocked square, up to `FAR_WALL`."""
    found = np.empty(blocked.shape, np.float32)
    _squared_distances(found, np.empty_like(found), blocked, math.ceil(FAR_WALL / resolution) + 1)
    np.sqrt(found, out=found)
    found *= resolution * (1 - 1e-6)  # so that rounding errs low
    return np.minimum(found, FAR_WALL, out=found)


@njit(cache=True)
def _squared_distances(found: np.ndarray, along: np.ndarray, blocked: np.ndarray, far: int) -> None:
    """In pixels: first to the nearest square of each row, in `along`, and then over the rows within `far`."""
    rows, columns = blocked.shape
    for row in range(rows):
        gap = far
        for column in range(columns):
            gap = 0 if blocked[row, column] else min(gap + 1, far)
            along[row, column] = gap
        for column in range(columns - 1, -1, -1):
            gap = min(gap + 1, int(along[row, column]))
            along[row, column] = max(gap - 0.5, 0.0) ** 2
    for row in range(rows):
        least = found[row]
        for column in range(columns):
            least[column] = along[row, column]
        for other in range(max(row - far, 0), min(row + far + 1, rows)):
            across, there = np.float32(max(abs(other - row) - 0.5, 0.0) ** 2), along[other]
            for column in range(columns):
                least[column] = min(least[column], there[column] + across)
