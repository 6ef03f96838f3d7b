"""The seeded choice among enabled events. It is apart so that only programs that draw import numba."""

import numpy as np
from numba import njit

from rooms.chance import begin, uniform


@njit(cache=True)
def draw(streams: np.ndarray, slots: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """One of each row's candidates, evenly."""
    events = np.empty(len(slots), np.int64)
    for row, slot in enumerate(slots):
        begin(streams, slot, streams[slot])
        choices = np.flatnonzero(candidates[row])
        events[row] = choices[int(uniform(streams, slot) * len(choices))]
    return events
