"""Clopper-Pearson intervals on a choice's outcomes. docs/compositional.md proves that they all hold together."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from synthesis.certificates import budget
from synthesis.certificates.compositional.store import MAX_STEPS, SAMPLE_SIZES, CrossingOutcome, Tally
from synthesis.intervals import lower_bound, upper_bound

_HARMONIC = 1 + np.log(MAX_STEPS)
"""At least the sum of 1 / d over every duration d."""


class Claim(Enum):
    """The event that a bound is about, valued by its share of δ. It says which crossings count as good."""

    SUCCESS = budget.SUCCESS.store_share
    UNHARMED = budget.COLLISION.store_share
    COMPLIANT = budget.COMPLIANCE.store_share

    def allows(self, outcome: CrossingOutcome) -> bool:
        spoiled = {Claim.SUCCESS: False, Claim.UNHARMED: outcome.hit, Claim.COMPLIANT: outcome.broke_rule}[self]
        return outcome.exit is not None and not spoiled


class BoundQuery(NamedTuple):
    claim: Claim
    delta: float | None
    """The store's error budget, or None for the observed frequencies in place of intervals."""
    timed: bool


class Intervals(NamedTuple):
    """One row for each choice, and one column for each exit of its kind, padded with zeros.

    When timed, the figures are about crossings that take at most `longest` steps.
    """

    low: np.ndarray
    high: np.ndarray
    any_exit: np.ndarray
    """[choice]: a lower bound on passing any exit at all."""
    longest: np.ndarray
    """[choice]: the longest crossing seen, or 0 when not timed."""
    increments: np.ndarray
    """[choice, exit, d]: the sum up to d is a lower bound on passing the exit within d steps."""


def bounds_of(tallies: Sequence[Tally], query: BoundQuery) -> Intervals:
    """The intervals for `query`, with one row for each of `tallies`."""
    width = max((len(tally.exits) for tally in tallies), default=0)
    longest = [max((end.steps for end in tally.counts), default=0) * query.timed for tally in tallies]
    low, high = np.zeros((2, len(tallies), width))
    increments = np.zeros((len(tallies), width, max(longest, default=0) + 1))
    bounds = Intervals(low, high, np.zeros(len(tallies)), np.array(longest, np.int64), increments)
    for row, tally in enumerate(tallies):
        fill_row(bounds, row, tally, query)
    return bounds


def fill_row(bounds: Intervals, row: int, tally: Tally, query: BoundQuery, scale: int = 1) -> None:
    """Set one choice's intervals. `scale` shows what they would be with that many times the same crossings."""
    size, width, longest = tally.crossings * scale, len(tally.exits), bounds.longest[row]
    if not size:
        return
    counts = np.zeros((width, longest + 1), np.int64)
    for outcome, count in tally.counts.items():
        if query.claim.allows(outcome):
            counts[tally.exits.index(outcome.exit), outcome.steps * query.timed] += count * scale
    within = counts.cumsum(axis=1)
    totals = within[:, -1]
    if query.delta is None:
        low, high, any_exit = within / size, totals / size, totals.sum() / size
    else:
        # Half goes to the untimed events, and the rest to each duration d in proportion to 1 / d.
        weights = 0.5 / (np.arange(longest + 1).clip(1) * _HARMONIC) if query.timed else np.array([0.5])
        deltas = weights * query.delta * query.claim.value * tally.share / (len(SAMPLE_SIZES) * (2 * width + 1))
        seen = np.nonzero(counts)
        low = np.zeros(counts.shape)
        low[seen] = lower_bound(within[seen], size, deltas[seen[1]])
        low = np.maximum.accumulate(low, axis=1)
        high, any_exit = upper_bound(totals, size, deltas[-1]), lower_bound(totals.sum(), size, deltas[-1])
    bounds.low[row, :width], bounds.high[row, :width], bounds.any_exit[row] = low[:, -1], high, any_exit
    bounds.increments[row, :width, : longest + 1] = np.diff(low, prepend=0.0)
