"""Straight cuts that divide halls, aisles and long corridors."""

import math

import numpy as np
from scipy import ndimage

from rooms.floorplans.walking import farthest_pair

# What a line costs, in doors. Each door multiplies the planner's choices.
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
