"""Exact one-sided confidence bounds. Arguments broadcast, and `delta` is the error probability."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, rel_entr


def lower_bound(successes: ArrayLike, trials: ArrayLike, delta: ArrayLike) -> np.ndarray:
    """The Clopper-Pearson lower bound: it exceeds the true probability with probability at most `delta`."""
    successes = np.asarray(successes)
    return np.where(successes > 0, betaincinv(np.maximum(successes, 1), trials - successes + 1, delta), 0.0)


def upper_bound(successes: ArrayLike, trials: ArrayLike, delta: ArrayLike) -> np.ndarray:
    """The Clopper-Pearson upper bound: it is below the true probability with probability at most `delta`."""
    return 1 - lower_bound(np.subtract(trials, successes), trials, delta)


def mean_upper_bound(mean: ArrayLike, samples: ArrayLike, delta: float) -> np.ndarray:
    """An upper bound on the expectation of independent values in [0, 1], from Hoeffding's inequality in its
    relative-entropy form. It is at most the mean plus sqrt(ln(1 / delta) / (2 * samples)), and at most 1."""
    mean = np.clip(np.asarray(mean, np.float64), 0, 1)
    low, high = mean, np.ones_like(mean)
    for _ in range(50):
        middle = (low + high) / 2
        plausible = samples * np.minimum(rel_entr(mean, middle) + rel_entr(1 - mean, 1 - middle), 1e9) <= -np.log(delta)
        low, high = np.where(plausible, middle, low), np.where(plausible, high, middle)
    return high


def probability_interval(successes: ArrayLike, trials: ArrayLike, delta: float) -> np.ndarray:
    """[2, ...]: the two-sided Clopper-Pearson interval, which misses the truth with probability at most `delta`."""
    return np.array([lower_bound(successes, trials, delta / 2), upper_bound(successes, trials, delta / 2)])


def mean_interval(mean: ArrayLike, samples: ArrayLike, delta: float) -> np.ndarray:
    """[2, ...]: `mean_upper_bound` on both sides, which misses the expectation with probability at most `delta`."""
    below, above = (mean_upper_bound(side, samples, delta / 2) for side in (np.subtract(1, mean), mean))
    return np.array([1 - below, above])
