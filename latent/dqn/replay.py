"""Prioritised n-step replay (Schaul et al., 2016), with priority (|TD error| + ε)^α. Observations are kept packed."""

from typing import NamedTuple

import numpy as np
from numba import njit

RECORD = np.dtype(
    [
        ("reward", np.float32),
        ("hint", np.float32),
        ("action", np.int16),
        ("advice", np.int16),
        ("label", np.int8),
        ("terminal", np.bool_),
        ("timeout", np.bool_),
        ("random", np.bool_),
    ],
    align=True,
)
CUT = -1
"""The action of a record that only holds the last observation of a truncated episode."""

_ALPHA, _EPSILON = 0.5, 1e-3
_BLOCK = 32


class ReplaySample(NamedTuple):
    indices: np.ndarray
    later: np.ndarray
    """The indices of the observations to bootstrap from."""
    returns: np.ndarray
    discounts: np.ndarray
    weights: np.ndarray


@njit(cache=True, nogil=True)
def _n_step_returns(records: np.ndarray, stride: int, steps: int, discount: float, sample: ReplaySample) -> None:
    for row, index in enumerate(sample.indices):
        total, factor = 0.0, 1.0
        for step in range(steps):
            record = records[index]
            # What follows a random action says nothing of the policy's value (Watkins, 1989).
            if record.action == CUT or factor == 0 or (step and record.random):
                break
            total += factor * record.reward
            factor = 0.0 if record.terminal else factor * discount
            index = (index + stride) % len(records)
        sample.later[row], sample.returns[row], sample.discounts[row] = index, total, factor


@njit(cache=True, nogil=True, fastmath=True)
def _set_priorities(priorities: np.ndarray, sums: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for row, index in enumerate(indices):
        priorities[index] = values[row]
        block = index // _BLOCK
        sums[block] = priorities[block * _BLOCK : (block + 1) * _BLOCK].sum()


@njit(cache=True, nogil=True)
def _draw(priorities: np.ndarray, sums: np.ndarray, uniforms: np.ndarray, indices: np.ndarray) -> None:
    """Stratified sampling in proportion to priority, in one sweep over the blocks."""
    stretch = sums.sum() / len(indices)
    block, passed = 0, 0.0
    for row in range(len(indices)):
        point = (row + uniforms[row]) * stretch * (1 - 1e-9)
        while passed + sums[block] <= point:
            passed += sums[block]
            block += 1
        rest = point - passed
        for index in range(block * _BLOCK, (block + 1) * _BLOCK):
            if priorities[index] > 0:
                indices[row] = index
                rest -= priorities[index]
                if rest < 0:
                    break


class ReplayBuffer:
    """A ring of rounds, each with one record per slot, so that a record's successor is `slots` further on."""

    def __init__(self, capacity: int, slots: int, n_step: int, discount: float, prioritised: bool) -> None:
        self.slots, self.n_step, self.discount, self.prioritised = slots, n_step, discount, prioritised
        self.size = max(capacity // slots, n_step + 2) * slots
        self.rounds = 0
        self.observations: dict[str, np.ndarray] = {}
        self.records = np.zeros(self.size, RECORD)
        self._sums = np.zeros(-(-self.size // _BLOCK))
        self._priorities = np.zeros(len(self._sums) * _BLOCK, np.float32)
        self._new_priority = 1.0

    @property
    def ready(self) -> bool:
        return self.rounds > self.n_step and bool(self._sums.any())

    def _round(self, number: int) -> np.ndarray:
        return number * self.slots % self.size + np.arange(self.slots)

    def add(self, observations: dict[str, np.ndarray], records: np.ndarray) -> None:
        """Store one round: each slot's packed observation [slots, ...], and the `RECORD` [slots] of its step."""
        rows = self._round(self.rounds)
        span = slice(rows[0], rows[0] + self.slots)
        for key, value in observations.items():
            if key not in self.observations:
                self.observations[key] = np.zeros((self.size, *value.shape[1:]), value.dtype)
            self.observations[key][span] = value
        self.records[span] = records
        # A record can be drawn once the n rounds after it are in.
        _set_priorities(self._priorities, self._sums, rows, np.zeros(self.slots, np.float32))
        if self.rounds >= self.n_step:
            rows = self._round(self.rounds - self.n_step)
            values = (self.records["action"][rows] != CUT) * np.float32(self._new_priority)
            _set_priorities(self._priorities, self._sums, rows, values)
        self.rounds += 1

    def sample(self, count: int, random: np.random.Generator, beta: float = 1.0) -> ReplaySample:
        """Draw `count` transitions by priority. The importance weights undo the bias fully at `beta` 1, not at 0."""
        indices = np.zeros(count, np.int64)
        _draw(self._priorities, self._sums, random.random(count), indices)
        weights = self._priorities[indices] ** np.float32(-beta)
        return self._complete(indices, self.n_step, weights / weights.mean())

    def sample_steps(self, count: int, recent: int, random: np.random.Generator) -> ReplaySample:
        """Draw up to `count` single steps, uniformly from about the last `recent`."""
        newest = (self.rounds - 1) * self.slots
        indices = (newest - 1 - random.integers(min(recent, newest, self.size - self.slots), size=count)) % self.size
        indices = indices[self.records["action"][indices] != CUT]
        return self._complete(indices, 1, np.ones(len(indices), np.float32))

    def _complete(self, indices: np.ndarray, steps: int, weights: np.ndarray) -> ReplaySample:
        returns, discounts = np.empty((2, len(indices)), np.float32)
        sample = ReplaySample(indices, np.empty_like(indices), returns, discounts, weights)
        _n_step_returns(self.records, self.slots, steps, self.discount, sample)
        return sample

    def observed(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {key: value.take(indices, axis=0) for key, value in self.observations.items()}

    def reprioritise(self, indices: np.ndarray, errors: np.ndarray) -> None:
        if self.prioritised:
            values = (errors.astype(np.float32) + np.float32(_EPSILON)) ** np.float32(_ALPHA)
            _set_priorities(self._priorities, self._sums, indices, values)
            self._new_priority = 0.99 * self._new_priority + 0.01 * float(values.max())
