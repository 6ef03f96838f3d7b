"""Random numbers for compiled simulators: one stream per slot, so that an episode depends on its seed alone."""

import numpy as np
from numba import njit

# SplitMix64 (Steele, Lea and Flood, 2014).
GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


@njit(cache=True, inline="always")
def mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * _FIRST
    word = (word ^ (word >> np.uint64(27))) * _SECOND
    return word ^ (word >> np.uint64(31))


@njit(cache=True, inline="always")
def unit(word: np.uint64) -> float:
    """A random word as a number from 0 up to but not including 1."""
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53


@njit(cache=True)
def begin(streams: np.ndarray, slot: int, seed: int) -> None:
    """Start the slot's stream in the uint64 array `streams`. Mixing keeps the streams of nearby seeds apart."""
    streams[slot] = mix(np.uint64(seed))


@njit(cache=True)
def uniform(streams: np.ndarray, slot: int) -> float:
    """The slot's next number, from 0 up to but not including 1."""
    streams[slot] += GAMMA
    return unit(mix(streams[slot]))
