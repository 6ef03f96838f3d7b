"""What the crossing model reads and what it says, as plain arrays."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

_EXACT_STEPS = 10
"""Durations are binned: single steps at first, and then bins that each add one part in this many."""
_BLOCK = 8192


class End(IntEnum):
    """How a crossing ends. `HIT` and `TIMEOUT` take the last life."""

    TARGET = 0
    ASTRAY = 1
    """Another exit was passed."""
    HIT = 2
    TIMEOUT = 3


class Ways(NamedTuple):
    """n legs as the model reads them. Columns are [n] but for `features`."""

    features: np.ndarray
    """float32 [n, d], as `rooms.protocol.Described` gives them; d is 0 in any other world."""
    shortest: np.ndarray
    """The steps of the shortest walk, or 1."""
    policy: np.ndarray
    leg: np.ndarray
    """The leg's number on the model's own map, which selects its embedding; -1 on any other map."""
    start: np.ndarray
    """Whether the episode begins with it, at a start."""
    dropped: np.ndarray
    """Whether the episode begins with it, at a door, so that nothing has followed the agent there."""


class Observed(NamedTuple):
    """What happened on n crossings. All columns are [n]."""

    episode: np.ndarray
    before: np.ndarray
    """The risk class at the entrance."""
    end: np.ndarray
    steps: np.ndarray
    after: np.ndarray
    """The class at the next entrance, or -1 where the episode did not go on."""


def bin_edges(longest: int) -> np.ndarray:
    """[bins + 1]: bin i holds the durations above `edges[i]`, up to `edges[i + 1]`. The last edge is `longest`."""
    edges = [0]
    while edges[-1] < longest:
        edges.append(min(edges[-1] + max(edges[-1] // _EXACT_STEPS, 1), longest))
    return np.array(edges)


class Durations(NamedTuple):
    """Distributions of steps: `least - 1` plus a binned mixture of log-logistics, which is uniform within a bin."""

    least: np.ndarray
    """[...]"""
    mixture: np.ndarray
    """[..., 3, components]: the logits of the weights, and the locations and inverse scales of the log of the steps."""
    longest: int
    """The last bin ends here, and takes the whole tail."""

    def at(self, *index: np.ndarray | int | slice) -> "Durations":
        return Durations(self.least[index], self.mixture[index], self.longest)

    def cumulative(self) -> np.ndarray:
        """[..., bins + 1]: the distribution function at `bin_edges`."""
        inner = np.log(bin_edges(self.longest)[1:-1] + 0.5).astype(np.float32)
        logits, location, sharpness = (self.mixture[..., part, :, None] for part in range(3))
        below = (softmax(logits, -2) * expit((inner - location) * sharpness)).sum(-2)
        return np.pad(below.clip(0, 1), [*[(0, 0)] * self.least.ndim, (1, 1)], constant_values=(0, 1))

    def expected(self, table: np.ndarray) -> np.ndarray:
        """[...]: the mean of `table` [longest], whose entry i is for a duration of `least + i`."""
        edges = bin_edges(self.longest)
        by_bin = np.add.reduceat(table, edges[:-1]) / np.diff(edges)
        flat = Durations(self.least.ravel(), self.mixture.reshape(-1, *self.mixture.shape[-2:]), self.longest)
        blocks = (flat.at(slice(low, low + _BLOCK)).cumulative() for low in range(0, len(flat.least) + 1, _BLOCK))
        return np.concatenate([np.diff(block.astype(np.float64)) @ by_bin for block in blocks]).reshape(
            self.least.shape
        )

    def mean(self) -> np.ndarray:
        return self.least + self.expected(np.arange(self.longest, dtype=np.float64))

    def discounted(self, discount: float) -> np.ndarray:
        """[...]: the mean of `discount ** steps`."""
        return discount**self.least * self.expected(discount ** np.arange(self.longest))

    def quantiles(self, count: int) -> np.ndarray:
        """int [..., count]: equally likely durations, at the middle of each share."""
        edges, below = bin_edges(self.longest), self.cumulative()
        found = []
        for level in (np.arange(count) + 0.5) / count:
            bins = (below[..., 1:] < level).sum(-1, keepdims=True)
            low, high = (np.take_along_axis(below, bins + side, -1) for side in (0, 1))
            found.append(edges[bins] + np.ceil((level - low) / (high - low) * np.diff(edges)[bins]) - 1)
        return np.concatenate(found, -1).astype(np.int64) + self.least[..., None]

    def chances(self) -> np.ndarray:
        """[..., longest]: entry i is the chance of `least + i` steps."""
        widths = np.diff(bin_edges(self.longest))
        return np.repeat(np.diff(self.cumulative().astype(np.float64)).clip(0) / widths, widths, -1)


class Forecast(NamedTuple):
    """For n legs, by the risk class at the entrance, of which there are K."""

    endings: np.ndarray
    """[n, K, End]"""
    following: np.ndarray
    """[n, K, K]: the class at the next entrance, given that an exit is passed."""
    first: np.ndarray
    """[n, K]: the entrance function, which is the distribution of the class at this entrance."""
    durations: Durations
    """[n, K]: of the crossings that reach the target."""

    def quantiles(self, count: int) -> np.ndarray:
        return self.durations.quantiles(count)

    def mean_steps(self) -> np.ndarray:
        return self.durations.mean()

    def discounted(self, discount: float) -> np.ndarray:
        return self.durations.discounted(discount)
