"""Trying frozen copies of the policy while it trains, to keep the best and to stop when training gains no more.

These episodes are training data too. They choose a policy and say nothing of its certificate, which has its own.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latent.learned import LatentPolicy

_FEWEST_CROSSINGS, _SOLVED_CROSSINGS = 16, 500
_PROMISING_CROSSINGS = 30
"""A policy that has not failed in this many is tried in every slot, and not just in a quarter of them."""
_PATIENT_STEPS = 100_000
"""Training is neither stalled nor hopeless before this many steps, or a quarter of its budget."""


class Score(NamedTuple):
    successes: int = 0
    crossings: int = 0

    @property
    def mean(self) -> float:
        return self.successes / max(self.crossings, 1)

    @property
    def variance(self) -> float:
        """Of the chance of success, under a uniform prior."""
        chance = (self.successes + 1) / (self.crossings + 2)
        return chance * (1 - chance) / (self.crossings + 3)

    @property
    def low(self) -> float:
        """One standard deviation below the mean."""
        return self.mean - math.sqrt(self.variance)

    def beats(self, other: "Score") -> bool:
        """Whether it is higher by more than one standard deviation of the difference."""
        return self.mean - other.mean > math.sqrt(self.variance + other.variance)


class Trial:
    """The crossings of one frozen policy. They count in the order in which they began, as failures may last longer.

    A slot joins only at the beginning of a crossing.
    """

    def __init__(self, policy: LatentPolicy, slots: int) -> None:
        self.policy, self.score = policy, Score()
        self.steps = self.own_steps = 0  # since it began: of all slots, and of those that it acted in
        self.active = np.zeros(slots, np.bool_)
        self._numbers = np.zeros(slots, np.int64)
        self._outcomes: list[bool | None] = []

    @property
    def flawless(self) -> bool:
        return self.score.successes == self.score.crossings and False not in self._outcomes[self.score.crossings :]

    def join(self, slots: np.ndarray) -> None:
        """Take over the crossings that begin now in `slots`, a bool mask."""
        count = int(slots.sum())
        self._numbers[slots] = len(self._outcomes) + np.arange(count)
        self._outcomes += [None] * count
        self.active |= slots

    def record(self, ended: np.ndarray, succeeded: np.ndarray) -> None:
        """Take note of a step, in which crossings `ended` and some of those `succeeded`. Both are bool [slots]."""
        self.steps, self.own_steps = self.steps + len(ended), self.own_steps + int(self.active.sum())
        for slot in np.flatnonzero(ended & self.active):
            self._outcomes[self._numbers[slot]] = bool(succeeded[slot])
        self.active &= ~ended
        successes, crossings = self.score
        while crossings < len(self._outcomes) and (outcome := self._outcomes[crossings]) is not None:
            successes, crossings = successes + outcome, crossings + 1
        self.score = Score(successes, crossings)


class Trials:
    """One trial after another, each of the policy as it then stands. `freeze` makes that copy."""

    def __init__(self, freeze: Callable[[], LatentPolicy], slots: int, done: int, budget: int) -> None:
        """`done` steps were taken by earlier training, and `budget` is the most to have taken at the end."""
        self.freeze, self.slots, self.done, self.budget = freeze, slots, done, budget - done
        self.current = Trial(freeze(), slots)
        self.best: Trial | None = None
        self.history: list[tuple[int, Score]] = []
        """The steps at the end of each trial, and its score."""
        self.steps, self.found = 0, False
        self._quarter = np.arange(slots) < slots / 4

    @property
    def promising(self) -> bool:
        return self.current.score.crossings >= _PROMISING_CROSSINGS and self.current.flawless

    @property
    def solved(self) -> bool:
        """Whether the policy on trial has long gone without a failure. Training that is resumed asks for longer."""
        trial = self.current
        enough = trial.score.crossings >= _SOLVED_CROSSINGS and trial.steps >= max(self.budget / 20, self.done)
        return enough and trial.flawless

    @property
    def _patience_over(self) -> bool:
        return self.steps >= max(self.budget / 4, _PATIENT_STEPS)

    @property
    def hopeless(self) -> bool:
        """Whether no crossing at all has succeeded, for so long that none is likely to."""
        return self._patience_over and not self.found

    @property
    def stalled(self) -> bool:
        """Whether the trials in the last half of the steps did no better than those in the quarter before."""
        if not self._patience_over:
            return False
        late, early = self._pooled(self.steps / 2, self.steps), self._pooled(self.steps / 4, self.steps / 2)
        return min(late.crossings, early.crossings) > 0 and not late.beats(early)

    def _pooled(self, after: float, until: float) -> Score:
        scores = [score for steps, score in self.history if after < steps <= until]
        return Score(sum(score.successes for score in scores), sum(score.crossings for score in scores))

    def join(self, beginning: np.ndarray) -> None:
        """Offer the slots in which a crossing is `beginning`, a bool mask."""
        if self.promising:
            self.current.join(beginning)
        elif self.slots >= 4 or self.current.own_steps <= self.current.steps / 4:
            self.current.join(beginning & self._quarter)

    def record(self, ended: np.ndarray, succeeded: np.ndarray) -> bool:
        """As `Trial.record`. Returns whether that ended a trial."""
        trial = self.current
        trial.record(ended, succeeded)
        self.steps, self.found = self.steps + self.slots, self.found or bool(succeeded.any())
        long_enough = trial.steps >= max(self.budget / 200, self.steps / 10)
        if not long_enough or trial.score.crossings < _FEWEST_CROSSINGS or trial.flawless:
            return False
        self.history.append((self.steps, trial.score))
        if self.best is None or trial.score.low >= self.best.score.low:
            self.best = trial
        self.current = Trial(self.freeze(), self.slots)
        return True
