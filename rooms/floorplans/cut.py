"""Cutting free space into rooms: doors across narrow gaps first, then straight lines across large halls."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from skimage.segmentation import watershed

from rooms.grid.layout import Cell
from rooms.grid.segmentation import STEPS
from rooms.grid.walking import farthest_pair

# What a line across a hall costs, in doors. Each door multiplies the planner's choices.
OFF_CENTRE = 4.0
"""For missing the even division by a whole room."""
PER_CELL = 0.05
PER_GRAZE = 0.6
"""For a cell with a wall right before or behind it, which leads nowhere."""
PER_SHALLOW = 0.15
"""For a cell that lands the robot with its face to a wall."""
PER_AVOIDED = 10.0
"""For a cell that would block a doorway, or cover a start, goal or place."""
LONGEST_WALK = 3
"""In room sizes, so that a winding room can be crossed well within the step limit."""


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
    _prune_doors(free, doors, smallest_room)
    doors |= cut_halls(free & ~doors, kept | ndimage.binary_dilation(doors), room_size) & ~kept
    _prune_doors(free, doors, min(smallest_room, room_size**2 // 8))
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


def _prune_doors(free: np.ndarray, doors: np.ndarray, smallest_room: int) -> None:
    """Turn door cells back into floor until none is useless, no room is tiny and nothing is cut off."""
    while True:
        sides = _sides(free, doors)
        spare = _useless(doors, sides)
        if not spare.any():
            spare = _beside_tiny_rooms(sides, smallest_room)
        if not spare.any():
            spare = _disconnecting(free, sides)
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


def _disconnecting(free: np.ndarray, sides: _Sides) -> np.ndarray:
    """The cells that separate two groups of rooms which no door joins."""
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


def find_doorways(free: np.ndarray, width: int) -> np.ndarray:
    """A straight line of cells across each gap that is at most `width` cells wide and about as deep."""
    if not width:
        return np.zeros_like(free)
    breadth = _breadth(free, width + 1)
    across = _row_doorways(free, breadth, width)
    upright = _row_doorways(free.T, breadth.T, width).T
    # A diagonal gap is found both ways, and needs one door.
    gaps, _ = ndimage.label(upright)
    return across | (upright & ~np.isin(gaps, gaps[upright & ndimage.binary_dilation(across)]))


def _breadth(free: np.ndarray, most: int) -> np.ndarray:
    """The side of the largest free square that covers each cell, up to `most`."""
    cells = free.astype(np.uint8)
    breadth = cells.copy()
    for side in range(2, most + 1):
        breadth += ndimage.grey_opening(cells, size=side, mode="constant")
    return breadth


def _row_doorways(free: np.ndarray, breadth: np.ndarray, width: int) -> np.ndarray:
    """The doorways that lie along a row."""
    depth = width
    free, breadth = np.pad(free, depth + 1), np.pad(breadth, depth + 1)
    rows, edges = np.nonzero(free[:, 1:] != free[:, :-1])
    rows, firsts, lengths = rows[::2], edges[::2] + 1, edges[1::2] - edges[::2]
    rows, firsts, lengths = (values[lengths <= width] for values in (rows, firsts, lengths))
    middles = firsts + lengths // 2

    def steps_to_space(way: int) -> np.ndarray:
        along = rows[:, None] + way * np.arange(1, depth + 1), middles[:, None]
        wider = (breadth[along] > lengths[:, None]) & np.logical_and.accumulate(free[along], axis=1)
        return np.where(wider.any(1), wider.argmax(1) + 1, 0)

    above, below = steps_to_space(-1), steps_to_space(1)
    found = np.flatnonzero((above > 0) & (below > 0) & (above + below <= depth + 1))
    found = found[np.lexsort((np.abs(above - below)[found], lengths[found]))]

    def drawn(runs: np.ndarray) -> np.ndarray:
        lines = np.zeros_like(free)
        for offset in range(width):
            lines[rows[runs], firsts[runs] + np.minimum(offset, lengths[runs] - 1)] = True
        return lines

    # A gap in a thick wall has a line in every row. Keep the narrowest, and of those the most central.
    gaps, _ = ndimage.label(drawn(found))
    _, best = np.unique(gaps[rows[found], firsts[found]], return_index=True)
    return drawn(found[best])[depth + 1 : -depth - 1, depth + 1 : -depth - 1]


def cut_halls(floor: np.ndarray, avoid: np.ndarray, size: int) -> np.ndarray:
    """Lines of cells that leave no piece of `floor` more than `size` cells across."""
    lines = np.zeros_like(floor)
    pending = _pieces(floor, 0, 0)
    while pending:
        room, top, left = pending.pop()
        height, width = room.shape
        if max(height, width) <= size and not _winds(room, LONGEST_WALK * size):
            continue
        box = np.s_[top : top + height, left : left + width]
        views = room, avoid[box], lines[box]
        turned, avoided, drawn = views if height >= width else (view.T for view in views)
        row = _best_row(turned, avoided, size)
        drawn[row] |= turned[row]
        turned[row] = False
        pending += _pieces(room, top, left)
    return lines


def _pieces(floor: np.ndarray, top: int, left: int) -> list[tuple[np.ndarray, int, int]]:
    """Each connected piece as a mask of its own box, with the box's corner."""
    labels, _ = ndimage.label(floor)
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return [(labels[box] == label, top + box[0].start, left + box[1].start) for label, box in boxes]


def _winds(room: np.ndarray, limit: int) -> bool:
    """Whether some walk in the room is longer than `limit`."""
    padded = np.pad(room, 1)
    outline = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    return bool(outline // 2 > limit and farthest_pair(room, room)[2] > limit)


def _best_row(room: np.ndarray, avoid: np.ndarray, size: int) -> int:
    height = len(room)
    parts = max(2, math.ceil((height + 1) / (size + 1)))
    even = (height + 1) * (parts // 2) / parts - 1
    reach = min(size // 2, height // 4)
    first, last = max(round(even) - reach, 1), min(round(even) + reach, height - 2)
    band = np.pad(room[max(first - 2, 0) : last + 3], ((first < 2, last + 3 > height), (1, 0)))
    line = band[2:-2]
    through = line & band[1:-3] & band[3:-1]
    deep = through & band[:-4] & band[4:]
    cost = (
        (line[:, 1:] & ~line[:, :-1]).sum(1)
        + OFF_CENTRE * np.abs(np.arange(first, last + 1) - even) / size
        + PER_CELL * line.sum(1)
        + PER_GRAZE * (line & ~through).sum(1)
        + PER_SHALLOW * (through & ~deep).sum(1)
        + PER_AVOIDED * (line[:, 1:] & avoid[first : last + 1]).sum(1)
    )
    return first + int(cost.argmin())
