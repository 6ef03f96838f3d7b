"""Episode seeds, in disjoint ranges by purpose, so that no certificate reuses an episode from training or planning."""

from enum import IntEnum

import numpy as np

_LOW_BITS = 56


class Purpose(IntEnum):
    """What an episode is for. It is the seed's top byte, so two purposes never share a seed."""

    TRAIN = 1
    VERIFY = 2
    PLAN = 3
    PREDICT = 4
    PILOT = 5
    CERTIFY = 6
    SHOW = 7


def episode_seeds(seed: int, purpose: Purpose, count: int, *, stream: int = 0, first: int = 0) -> np.ndarray:
    """The int64 seeds of episodes `first` to `first + count - 1` in one stream, such as a round or an attempt."""
    base = np.random.SeedSequence([seed, purpose, stream]).generate_state(1, np.uint64)[0]
    low = (base + np.arange(first, first + count, dtype=np.uint64)) & np.uint64(2**_LOW_BITS - 1)
    return low.astype(np.int64) | (int(purpose) << _LOW_BITS)


def draw_seeds(random: np.random.Generator, purpose: Purpose, count: int) -> np.ndarray:
    """int64 [count]: random seeds for episodes that need no fixed numbering."""
    return random.integers(2**_LOW_BITS, size=count) | (int(purpose) << _LOW_BITS)
