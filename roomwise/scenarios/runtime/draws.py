"""Seeded random event selection. It is a module of its own so that only programs that use it import numba."""

import numpy as np
from numba import njit

from rooms.chance import begin, uniform


@njit(cache=True)
def draw(streams: np.ndarray, slots: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """int64 [n]: a uniform draw from each row of `candidates`, bool [n, event]. Advances the `streams` of `slots`."""
    events = np.empty(len(slots), np.int64)
    for row, slot in enumerate(slots):
        begin(streams, slot, streams[slot])
        choices = np.flatnonzero(candidates[row])
        events[row] = choices[int(uniform(streams, slot) * len(choices))]
    return events
