"""Trying frozen copies of the policy while it trains, to keep the best and to stop when training gains no more.

These episodes are training data too. They choose a policy and say nothing of its certificate, which has its own.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from latent.inputs import to_inputs
from latent.learned import LatentPolicy
from latent.policies import Point
from latent.protocol import ActorAware, Label
from rooms.protocol import NONE

_FEWEST_CROSSINGS, _STALLED_CROSSINGS, _SOLVED_CROSSINGS = 16, 64, 500
_PROMISING_CROSSINGS = 30
"""A policy that has not failed in this many is tried in every slot, and not just in a quarter of them."""
_PATIENT_STEPS = 100_000
"""Training is neither stalled nor hopeless before this many steps, or a quarter of its budget."""
_COOLING = 0.25
"""Stalled training goes on for this share of its steps, over which the learning rate falls to its last value."""
_PLAY_OFF_CROSSINGS, _PLAY_OFF_SHARE = 500, 0.1
"""A last trial ends after this many crossings, or this share of the steps of training."""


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
        self.actor_decides = isinstance(policy.model, ActorAware) and policy.model.encodes_action
        """Whether the latent model only repeats the actor's choice."""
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

    @torch.inference_mode()
    def overrule(self, packed: dict[str, np.ndarray], actions: np.ndarray) -> np.ndarray:
        """`actions` [slots], with this policy's in the slots that have joined, for observations from `pack`."""
        if not self.active.any():
            return actions
        inputs, actions = to_inputs({key: value[self.active] for key, value in packed.items()}), actions.copy()
        chosen = self.policy.actor(inputs)[1].argmax(1) if self.actor_decides else self.policy.choose(inputs)[1]
        actions[self.active] = chosen.numpy()
        return actions

    def record(self, labels: np.ndarray) -> None:
        """Take note of the `Label` in which each slot's step ended, or `NONE`."""
        ended = labels != NONE
        self.steps, self.own_steps = self.steps + len(ended), self.own_steps + int(self.active.sum())
        for slot in np.flatnonzero(ended & self.active):
            self._outcomes[self._numbers[slot]] = bool(labels[slot] == Label.GOAL)
        self.active &= ~ended
        successes, crossings = self.score
        while crossings < len(self._outcomes) and (outcome := self._outcomes[crossings]) is not None:
            successes, crossings = successes + outcome, crossings + 1
        self.score = Score(successes, crossings)


class Trials:
    """One trial after another, each of the policy as it then stands. `freeze` makes that copy."""

    def __init__(self, freeze: Callable[[], LatentPolicy], slots: int, done: int, budget: int) -> None:
        """`done` steps were taken by earlier training, and `budget` is the most to have taken at the end."""
        self.freeze, self.slots, self.done, self.budget = freeze, slots, done, budget
        self.current = Trial(freeze(), slots)
        self.best: Trial | None = None
        self.history: list[tuple[int, Score]] = []
        """The steps at the end of each trial, and its score."""
        self.steps, self.found, self.lost, self.timeouts = 0, False, 0, 0
        self.stopped: str | None = None
        """Why training ended before its budget did."""
        self._beginning = np.ones(slots, np.bool_)
        self._quarter = np.arange(slots) < slots / 4
        self._cooling: tuple[int, float] | None = None

    @property
    def promising(self) -> bool:
        """Whether the policy on trial may be the last, so that learning can wait."""
        return self.current.score.crossings >= _PROMISING_CROSSINGS and self.current.flawless

    @property
    def solved(self) -> bool:
        """Whether the policy on trial has long gone without a failure. Training that is resumed asks for longer."""
        trial, steps = self.current, max(self.budget / 20, self.done)
        return trial.score.crossings >= _SOLVED_CROSSINGS and trial.steps >= steps and trial.flawless

    @property
    def stalled(self) -> bool:
        """Whether the trials in the last half of the steps had successes, but no more than in the quarter before."""
        late, early = self._pooled(self.steps / 2, self.steps), self._pooled(self.steps / 4, self.steps / 2)
        return (
            late.crossings >= _STALLED_CROSSINGS and min(late.successes, early.crossings) > 0 and not late.beats(early)
        )

    def _pooled(self, after: float, until: float) -> Score:
        scores = [score for steps, score in self.history if after < steps <= until]
        return Score(sum(score.successes for score in scores), sum(score.crossings for score in scores))

    def hasten(self, progress: float) -> float:
        """Training's `progress` from 0 to 1, moved on as far as the trials justify. At 1, `stopped` says why."""
        patience_over = self.steps >= max((self.budget - self.done) / 4, _PATIENT_STEPS)
        if self._cooling is None and patience_over and self.stalled:
            self._cooling = self.steps, progress
        if self._cooling:
            steps, reached = self._cooling
            progress = max(progress, reached + (1 - reached) * (self.steps / steps - 1) / _COOLING)
        reasons = {"solved": self.solved, "no success": patience_over and not self.found, "stalled": progress >= 1}
        self.stopped = next((reason for reason, holds in reasons.items() if holds), None)
        return 1.0 if self.stopped else progress

    def overrule(self, packed: dict[str, np.ndarray], actions: np.ndarray) -> np.ndarray:
        """As `Trial.overrule`, once the slots that are due have joined."""
        trial = self.current
        if self.promising:
            trial.join(self._beginning)
        elif self.slots >= 4 or trial.own_steps <= trial.steps / 4:
            trial.join(self._beginning & self._quarter)
        return trial.overrule(packed, actions)

    def record(self, records: np.ndarray) -> None:
        """Take note of a step's `RECORD`s [slots], and begin the next trial when this one has told enough."""
        trial, labels = self.current, records["label"]
        trial.record(labels)
        self._beginning, self.found = labels != NONE, self.found or Label.GOAL in labels
        self.steps += self.slots
        if not self.found:
            self.lost += int((labels == Label.BAD).sum())
            self.timeouts += int(records["timeout"].sum())
        long_enough = trial.steps >= max((self.budget - self.done) / 200, self.steps / 10)
        if long_enough and trial.score.crossings >= _FEWEST_CROSSINGS and not trial.flawless:
            self.history.append((self.steps, trial.score))
            if self.best is None or trial.score.low >= self.best.score.low:
                self.best = trial
            self.current = Trial(self.freeze(), self.slots)

    def play_off(self, step: Callable[[Trial], np.ndarray]) -> Trial:
        """The trial of the policy to keep. `step` steps every slot under a trial, and returns the labels [slots].

        The best of many trials has had luck, so it must beat the last policy in fresh crossings.
        """
        kept = self.current
        if not self.solved:
            earlier = self.current if self.promising or self.best is None else self.best
            kept = self._play(self.freeze(), step)
            if earlier.score.successes or self.done:
                again = self._play(earlier.policy, step)
                kept = again if again.score.beats(kept.score) or again.score.mean == 1 else kept
        self.history.append((self.steps, kept.score))
        return kept

    def _play(self, policy: LatentPolicy, step: Callable[[Trial], np.ndarray]) -> Trial:
        trial = Trial(policy, self.slots)
        while trial.score.crossings < _FEWEST_CROSSINGS or (
            trial.score.crossings < _PLAY_OFF_CROSSINGS and trial.steps < _PLAY_OFF_SHARE * self.steps
        ):
            trial.join(self._beginning)
            trial.record(labels := step(trial))
            self._beginning = labels != NONE
        return trial

    def report(self, last: bool) -> Point:
        """What the trials add to a point of the learning curve, which may be the `last`."""
        point: Point = {"trial": self.history[-1][1].mean} if self.history else {}
        if self.stopped:
            point |= {"stopped": self.stopped, "budget": self.budget}
        if last and self.lost and not self.found:
            point["failure"] = "timeout" if self.timeouts > self.lost / 2 else "bad"
        return point
