"""Walking distances over free cells."""

import numpy as np
from numba import njit

from rooms.grid.layout import Cell


def walking_distances(free: np.ndarray, start: Cell) -> np.ndarray:
    """The steps from `start` to each cell, or -1 where it cannot be reached."""
    unseen = np.ascontiguousarray(np.pad(free, 1))
    distances = np.full(unseen.shape, -1, np.int32)
    width = unseen.shape[1]
    _spread(unseen.ravel(), distances.ravel(), width, (start[0] + 1) * width + start[1] + 1)
    return distances[1:-1, 1:-1]


@njit(cache=True)
def _spread(unseen: np.ndarray, distances: np.ndarray, width: int, start: int) -> None:
    queue = np.empty(len(unseen), np.int32)
    queue[0], distances[start], unseen[start] = start, 0, False
    head, tail = 0, 1
    while head < tail:
        here = queue[head]
        head += 1
        for there in (here + 1, here + width, here - 1, here - width):
            if unseen[there]:
                queue[tail], distances[there], unseen[there] = there, distances[here] + 1, False
                tail += 1


def farthest(free: np.ndarray, among: np.ndarray, start: Cell) -> tuple[Cell, int]:
    """The cell of `among` that is the longest walk from `start`, and that walk's steps."""
    distances = np.where(among, walking_distances(free, start), -1)
    return divmod(int(distances.argmax()), free.shape[1]), int(distances.max())


def farthest_pair(free: np.ndarray, among: np.ndarray) -> tuple[Cell, Cell, int]:
    """Two cells of `among` that are far apart, by two sweeps, and the steps between them."""
    one, _ = farthest(free, among, divmod(int(among.argmax()), free.shape[1]))
    other, steps = farthest(free, among, one)
    return other, one, steps
