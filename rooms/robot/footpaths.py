"""Where people can walk, the spots that they walk between, and the way to each spot from anywhere."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from rooms.errors import InputError
from rooms.robot.compiling import helper
from rooms.robot.walls import Walls, clearance_at

_MOST_SPOTS, _FEWEST_SPOTS, _MOST_ENTRIES = 96, 24, 8_000_000
"""A large site has fewer spots, so that its table of ways grows no faster than the site."""
_STAY = 4
_LOOK_AHEAD = 48
"""Cells."""
_COMFORT = 0.25
"""The metres that people keep from walls where they can."""


class Footpaths(NamedTuple):
    """A grid of square cells that begins at the corner of the walls' raster. Cells are numbered row by row."""

    side: float
    columns: int
    walkable: np.ndarray
    """int32 [n]: the cells on whose centre a person can stand."""
    spots: np.ndarray
    """int32 [spot]: cells."""
    ways: np.ndarray
    """uint8 [spot, cell]: the next cell toward the spot, as 3 * (rows on + 1) + (columns on + 1)."""


def lay_footpaths(walls: Walls, room: float, within: tuple[float, float]) -> Footpaths:
    """The footpaths of people who keep their centres `room` metres from walls, on the floor joined to `within`."""
    pixels = max(1, int(min(0.8 * room, 0.21) / walls.resolution))
    side, clearance = pixels * walls.resolution, walls.clearance[pixels // 2 :: pixels, pixels // 2 :: pixels]
    parts, _ = ndimage.label(clearance >= room, np.ones((3, 3)))
    rows, columns = np.nonzero(parts)
    if not len(rows):
        raise InputError(f"the map has no floor wide enough for a person, who needs {2 * room:.2f} m")
    nearest = np.hypot(walls.left + columns * side - within[0], walls.bottom + rows * side - within[1]).argmin()
    free = parts == parts[rows[nearest], columns[nearest]]
    # A spare row and column keep every point of the raster inside the grid.
    free, clearance = (np.pad(each, ((0, 1), (0, 1))) for each in (free, clearance))
    width, walkable = free.shape[1], np.flatnonzero(free)

    toll = np.where(clearance < room + _COMFORT, 2.0, 1.0).ravel()
    starts, ends, costs = [], [], []
    for up, right in ((0, 1), (1, -1), (1, 0), (1, 1)):
        starts.append(walkable[free.ravel()[walkable + up * width + right]])
        ends.append(starts[-1] + up * width + right)
        costs.append(math.hypot(up, right) * (toll[starts[-1]] + toll[ends[-1]]))
    edges = np.concatenate(costs), (np.concatenate(starts), np.concatenate(ends))
    network = sparse.csr_matrix(edges, shape=(free.size, free.size))
    network = network + network.T

    count = min(max(_MOST_ENTRIES // free.size, _FEWEST_SPOTS), _MOST_SPOTS)
    spots, cells = np.random.default_rng(0).choice(walkable, count), np.arange(free.size)
    ways = np.empty((count, free.size), np.uint8)
    # Off the footpaths, the way leads back onto them.
    onto = np.ravel_multi_index(
        ndimage.distance_transform_edt(~free, return_distances=False, return_indices=True), free.shape
    ).ravel()
    for way, spot in zip(ways, spots, strict=True):
        after = csgraph.dijkstra(network, indices=spot, return_predecessors=True)[1]
        after = np.where(after < 0, onto, after)
        way[:] = 3 * np.sign(after // width - cells // width) + np.sign(after % width - cells % width) + _STAY
    return Footpaths(side, width, walkable.astype(np.int32), spots.astype(np.int32), ways)


NO_FOOTPATHS = Footpaths(1.0, 1, np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros((0, 0), np.uint8))


@helper
def centre_of(walls: Walls, paths: Footpaths, cell: int) -> tuple[float, float]:
    """The centre of the pixel by which a cell was judged walkable."""
    offset = (round(paths.side / walls.resolution) // 2 + 0.5) * walls.resolution
    row, column = divmod(cell, paths.columns)
    return walls.left + column * paths.side + offset, walls.bottom + row * paths.side + offset


@helper
def can_walk(walls: Walls, x: float, y: float, to_x: float, to_y: float, room: float) -> bool:
    """Whether a straight line keeps about `room` from walls. It guides people, and is not what stops them."""
    length, gone = math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2), 0.2
    while gone < length:
        spare = clearance_at(walls, x + gone / length * (to_x - x), y + gone / length * (to_y - y)) - room
        if spare < 0:
            return False
        gone += max(spare, 0.15)
    return True


@helper
def waypoint(walls: Walls, paths: Footpaths, spot: int, x: float, y: float, room: float) -> tuple[float, float]:
    """A point on the way from (x, y) to a spot, as far along as a straight line reaches."""
    cell = int((y - walls.bottom) / paths.side) * paths.columns + int((x - walls.left) / paths.side)
    best_x, best_y, tested = x, y, 3
    for hop in range(1, _LOOK_AHEAD + 1):
        way = int(paths.ways[spot, cell])
        cell += (way // 3 - 1) * paths.columns + way % 3 - 1
        if hop == tested:
            to_x, to_y = centre_of(walls, paths, cell)
            if hop > 3 and not can_walk(walls, x, y, to_x, to_y, room):
                break
            best_x, best_y, tested = to_x, to_y, 2 * tested
    return best_x, best_y
