"""Estimates of how each leg ends: frequencies, and the posterior that planning samples from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rooms.protocol import NONE
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Crossings, distinct, select, stack

_PRIOR_STRENGTH = (2.0, 200.0)
"""The least and the greatest pseudo-count of the prior, in crossings."""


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

    @classmethod
    def none(cls, legs: Legs) -> "Evidence":
        whole, real = np.zeros(0, np.int64), np.zeros(0)
        return cls(Estimates.plain(whole, whole, whole, real, real), np.zeros(len(legs)))

    def __add__(self, other: "Evidence") -> "Evidence":
        total = self.crossings + other.crossings
        parts = [part.estimates.scaled(part.crossings / np.where(total > 0, total, 1)) for part in (self, other)]
        return Evidence(stack(parts).merged(), total)

    def with_losses(self, losses: np.ndarray) -> "Evidence":
        """As if each leg had been crossed so many more times, and had failed in all of them."""
        return self + Evidence(select(self.estimates, np.zeros(0, np.int64)), losses) if losses.any() else self


class Posterior:
    """A Beta distribution over each leg's chance of surviving, from the evidence and a prior fitted to all legs.

    The prior (empirical Bayes) covers legs that were never sampled, and keeps sampling noise from making one of two
    similar legs look better.
    """

    def __init__(self, legs: Legs, evidence: Evidence, discount: float) -> None:
        seen, crossings = evidence.estimates, evidence.crossings
        survived = np.minimum(np.bincount(seen.leg, seen.chance, len(legs)), 1) * crossings
        # Legs that are sampled most are the best ones, so their weight in the prior is capped.
        sampled = crossings > 0
        weight = np.minimum(crossings[sampled], _PRIOR_STRENGTH[1] * 2)
        mean, strength = _prior(survived[sampled] / crossings[sampled] * weight, weight)
        self.survived, self.lost = survived + strength * mean, crossings - survived + strength * (1 - mean)
        weights = seen.chance * crossings[seen.leg]
        steps = np.full(len(legs), round(np.average(seen.steps, weights=weights)) if weights.any() else 1)
        # A pseudo-count keeps every target possible. It vanishes fast, so that plans give up on one never reached.
        pseudo = 1 / (1 + survived) ** 2
        pseudo_rows = Estimates.plain(np.arange(len(legs)), legs.target, steps, pseudo, pseudo * discount**steps)
        self.given_survival = stack([seen.scaled(crossings), pseudo_rows]).scaled(1 / (survived + pseudo)).merged()

    def mean(self) -> Estimates:
        return self.given_survival.scaled(self.survived / (self.survived + self.lost))

    def draw(self, random: np.random.Generator, risks: np.ndarray) -> Estimates:
        """A sample from the posterior, with each leg's chance of failing multiplied by `risks` [leg]."""
        return self.given_survival.scaled((1 - risks * random.beta(self.lost, self.survived)).clip(1e-9, 1))


def _prior(survived: np.ndarray, crossings: np.ndarray) -> tuple[float, float]:
    """The mean and strength of a Beta distribution with the legs' spread, less what sampling alone explains."""
    total, others = crossings.sum(), len(crossings) - 1
    mean = float((survived.sum() + 0.5) / (total + 1))
    if others < 1 or total <= len(crossings):
        return mean, _PRIOR_STRENGTH[0]
    scatter = (crossings * (survived / crossings - mean) ** 2).sum() / (mean * (1 - mean))
    correlation = (scatter - others) / max(total - (crossings**2).sum() / total - others, 1e-9)
    return mean, float(np.clip(1 / max(correlation, 1e-9) - 1, *_PRIOR_STRENGTH))
