"""Cutting free space into rooms and doors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from skimage.segmentation import watershed

from rooms.floorplans.doorways import find_doorways
from rooms.floorplans.halls import cut_halls
from rooms.grid.layout import Cell
from rooms.grid.survey import STEPS


def find_cut(
    free: np.ndarray, room_size: int, door_width: int, smallest_room: int, points: Sequence[Cell] = ()
) -> np.ndarray:
    """The free cells that become doors, none of them among `points`. Whatever was connected stays connected.

    All three sizes are in cells, and `smallest_room` is an area.
    """
    kept = np.zeros_like(free)
    for point in points:
        kept[point] = True
    doors = find_doorways(free, door_width) & ~kept
    _tidy(free, doors, smallest_room)
    doors |= cut_halls(free & ~doors, kept | ndimage.binary_dilation(doors), room_size) & ~kept
    _tidy(free, doors, min(smallest_room, room_size**2 // 8))
    return doors


class _Sides(NamedTuple):
    """The rooms, numbered from 1, and for each door cell those beside it."""

    room_of: np.ndarray
    rooms: int
    rows: np.ndarray
    columns: np.ndarray
    near: np.ndarray
    """[door cells, 4]: the neighbours' rooms in rising order, with 0 for none."""
    distinct: np.ndarray
    """How many different rooms those are."""
    low: np.ndarray
    high: np.ndarray


def _around(grid: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[cells, 4]: the values beside each cell, in the order of `STEPS`. Off the grid they are 0."""
    padded = np.pad(grid, 1)
    return np.stack([padded[rows + 1 + dr, columns + 1 + dc] for dr, dc in STEPS], 1)


def _sides(free: np.ndarray, doors: np.ndarray) -> _Sides:
    room_of, rooms = ndimage.label(free & ~doors)
    rows, columns = np.nonzero(doors)
    near = np.sort(_around(room_of, rows, columns), 1)
    distinct = (np.diff(near, axis=1, prepend=0) > 0).sum(1)
    low = np.where(near > 0, near, near[:, -1:]).min(1)
    return _Sides(room_of, rooms, rows, columns, near, distinct, low, near[:, -1])


def _tidy(free: np.ndarray, doors: np.ndarray, smallest_room: int) -> None:
    """Turn door cells back into floor until none is useless, no room is tiny and nothing is cut off."""
    while True:
        sides = _sides(free, doors)
        spare = _useless(doors, sides)
        if not spare.any():
            spare = _beside_tiny_rooms(sides, smallest_room)
        if not spare.any():
            spare = _severing(free, sides)
        if not spare.any():
            return
        doors[sides.rows[spare], sides.columns[spare]] = False


def _useless(doors: np.ndarray, sides: _Sides) -> np.ndarray:
    """Cells that touch one room alone, except where two lines meet."""
    useless = (sides.distinct == 1) & (_around(doors, sides.rows, sides.columns).sum(1) <= 2)
    # Two such cells side by side may touch different rooms, and one of them must stay between those.
    touched = np.zeros_like(sides.room_of)
    touched[sides.rows, sides.columns] = sides.high * useless
    later = _around(touched, sides.rows, sides.columns)[:, :2]
    return useless & ((later == 0) | (later == sides.high[:, None])).all(1)


def _beside_tiny_rooms(sides: _Sides, smallest_room: int) -> np.ndarray:
    """The cells between each tiny room and its smallest neighbour, or all around one that has no door."""
    areas = np.bincount(sides.room_of.ravel())
    tiny = areas < smallest_room
    tiny[0] = False
    between = sides.distinct == 2
    room, other = np.concatenate(
        [(sides.low[between], sides.high[between]), (sides.high[between], sides.low[between])], 1
    )
    order = np.lexsort((other, areas[other]))
    merging, first = np.unique(room[order], return_index=True)
    into = np.zeros(len(areas), np.int32)
    into[merging] = other[order][first] * tiny[merging]
    joins = between & ((into[sides.low] == sides.high) | (into[sides.high] == sides.low))
    return joins | (tiny & (into == 0))[sides.near].any(1)


def _severing(free: np.ndarray, sides: _Sides) -> np.ndarray:
    """The cells that part two groups of rooms which no door joins."""
    between = sides.distinct == 2
    links = sparse.coo_array(
        (np.ones(between.sum()), (sides.low[between], sides.high[between])), (sides.rooms + 1,) * 2
    )
    groups, group_of = csgraph.connected_components(links, directed=False)
    if groups - 1 == ndimage.label(free)[1]:
        return np.zeros_like(between)
    cuts = np.zeros_like(free)
    cuts[sides.rows, sides.columns] = True
    spread = watershed(cuts, group_of[sides.room_of], mask=free & ndimage.binary_dilation(cuts))
    near = _around(spread, sides.rows, sides.columns)
    return ((near > 0) & (near != spread[sides.rows, sides.columns, None])).any(1)
