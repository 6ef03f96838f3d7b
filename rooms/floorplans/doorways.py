"""Doorways: short, narrow gaps with wider space on both sides."""

import numpy as np
from scipy import ndimage


def find_doorways(free: np.ndarray, width: int) -> np.ndarray:
    """A straight line of cells across each gap that is at most `width` cells wide and about as deep."""
    if not width:
        return np.zeros_like(free)
    breadth = _breadth(free, width + 1)
    across = _level_doorways(free, breadth, width)
    upright = _level_doorways(free.T, breadth.T, width).T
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


def _level_doorways(free: np.ndarray, breadth: np.ndarray, width: int) -> np.ndarray:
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
