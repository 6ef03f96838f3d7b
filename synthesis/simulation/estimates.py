"""Estimates of how each leg ends, and the frequencies in a sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rooms.protocol import NONE
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Crossings, distinct, select

CLASS_BITS = 8
"""The *context* of a crossing is how it begins: `lane << CLASS_BITS | latent class`. It is 0 where neither counts."""


def class_of(contexts: np.ndarray) -> np.ndarray:
    return contexts % 2**CLASS_BITS


class Estimates(NamedTuple):
    """One row for each leg, context and outcome. What the chances of a leg in a context lack of 1 is its failing.

    Rows of leg -1, if there are any, give the chance of each context `after` the start `exit`.
    """

    leg: np.ndarray
    exit: np.ndarray
    steps: np.ndarray
    """The agent's own steps, at least 1."""
    chance: np.ndarray
    value: np.ndarray
    """The chance, discounted by those steps."""
    before: np.ndarray
    """The context of the crossing."""
    after: np.ndarray
    """The context of the next one."""

    @classmethod
    def plain(
        cls, leg: np.ndarray, exit: np.ndarray, steps: np.ndarray, chance: np.ndarray, value: np.ndarray
    ) -> "Estimates":
        """Estimates in which every crossing has the context 0."""
        return cls(leg, exit, steps, chance, value, *np.zeros((2, len(leg)), np.int64))

    def averaged(self, leg: np.ndarray, before: np.ndarray, weights: np.ndarray) -> "Estimates":
        """Plain estimates, in which the contexts `before` [n] of the legs `leg` [n] count by their `weights` [n].

        The contexts of a leg that has no weight count alike.
        """
        rows = select(self, self.leg >= 0)
        first, case = distinct(np.append(rows.leg, leg), np.append(rows.before, before))
        case, weighted = np.split(case, [len(rows.leg)])
        owner = np.append(rows.leg, leg)[first]
        share = np.bincount(weighted, weights, len(first)) + 1e-100
        share = (share / np.bincount(owner, share)[owner])[case]
        return Estimates.plain(rows.leg, rows.exit, rows.steps, rows.chance * share, rows.value * share).merged()

    def scaled(self, factors: np.ndarray) -> "Estimates":
        """With each leg's chances multiplied by its factor."""
        return self._replace(chance=self.chance * factors[self.leg], value=self.value * factors[self.leg])

    def merged(self) -> "Estimates":
        """With one row for each leg, context, exit, next context and duration, in that order."""
        rows, group = distinct(self.leg, self.before, self.exit, self.after, self.steps)
        return select(self, rows)._replace(chance=np.bincount(group, self.chance), value=np.bincount(group, self.value))

    def on_target(self, legs: Legs) -> tuple[np.ndarray, np.ndarray]:
        """For each leg of plain estimates, the chance of reaching its target, and the discounted one."""
        rows = select(self, self.exit == legs.target[self.leg])
        return np.bincount(rows.leg, rows.chance, len(legs)).clip(0, 1), np.bincount(rows.leg, rows.value, len(legs))

    def durations(self, legs: Legs) -> np.ndarray:
        """For each leg, the mean steps of the crossings that pass an exit; 0 if none does."""
        rows = select(self, self.leg >= 0)
        chances = np.bincount(rows.leg, rows.chance, len(legs))
        return np.bincount(rows.leg, rows.chance * rows.steps, len(legs)) / np.where(chances > 0, chances, 1)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Observed frequencies, with each leg's effective sample size in `crossings` [leg]."""

    estimates: Estimates
    crossings: np.ndarray

    @classmethod
    def of(cls, legs: Legs, crossings: Crossings, discount: float) -> "Evidence":
        """The frequencies in a sample's `crossings`, with values discounted by `discount` per step."""
        leg = legs.taken(crossings)
        counts = np.bincount(leg, minlength=len(legs))
        share = 1 / counts[leg]
        rows = Estimates.plain(leg, crossings.exit, crossings.steps, share, share * discount**crossings.steps)
        return cls(select(rows, crossings.exit != NONE).merged(), counts)
