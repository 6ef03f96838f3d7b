"""One latent Markov chain for each policy, over all rooms, in which every label is absorbing."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from latent.policies import Policies
from latent.protocol import Label, RoomPolicy
from rooms.protocol import NONE
from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import grouped, locate, means, select
from synthesis.verification.traces import LatentSteps, TracedRollouts

_NEGLIGIBLE = 1e-6
_SMOOTHING = 1e-3
"""The share of the plain frequencies in a likelihood, which keeps one impossible step from making it 0."""


@dataclass(frozen=True, eq=False)
class PolicyChain:
    codes: np.ndarray
    chances: np.ndarray
    """[code, each code and then each `Label`], given that the next code is a listed one."""
    learned: bool

    @classmethod
    def of(cls, policy: RoomPolicy, steps: LatentSteps, most_codes: int) -> "PolicyChain":
        """Over the commonest codes in `steps`: from the policy's network, or from counts if it has none."""
        seen, counts = np.unique(steps.code, return_counts=True)
        codes = np.sort(seen[np.argsort(-counts, kind="stable")[:most_codes]]).astype(np.int64)
        predicted = policy.predict(codes)
        if predicted is None:
            chances = np.zeros((len(codes), len(codes) + len(Label)))
            rows, columns = _cells(codes, steps)
            listed = (rows >= 0) & (columns >= 0)
            np.add.at(chances, (rows[listed], columns[listed]), 1.0)
        else:
            chances = np.where(predicted > _NEGLIGIBLE, predicted, 0).astype(np.float64)
        return cls(codes, chances / chances.sum(axis=1, keepdims=True).clip(_NEGLIGIBLE), predicted is not None)

    def figures(self, codes: np.ndarray, discount: float) -> np.ndarray:
        """[2, code]: the chance of the target and its discounted value, by Storm; NaN for a code that is not listed."""
        size, rows = len(self.codes), locate(self.codes, codes)
        model = MarkovModel(sparse.csr_array(self.chances[:, :size]), self.chances[:, size + Label.GOAL])
        return np.array([np.append(storm.reach(one), np.nan)[rows] for one in (model, model.discounted(discount))])

    def losses(self, steps: LatentSteps) -> np.ndarray:
        """[step]: the transition loss, 1 minus the probability that the chain gave to what followed."""
        rows, columns = _cells(self.codes, steps)
        return 1 - np.where((rows >= 0) & (columns >= 0), self.chances[rows, columns], 0)

    def information(self, fitted: LatentSteps, held_out: LatentSteps) -> float:
        """The bits that a code tells of what follows it, over the frequencies of what follows any step.

        It is measured on `held_out`. A constant code scores 0, though its transition loss is the least of all.
        """
        size = self.chances.shape[1]
        known, (rows, columns) = _cells(self.codes, fitted)[1], _cells(self.codes, held_out)
        frequencies = (np.bincount(known[known >= 0], minlength=size) + 0.5) / ((known >= 0).sum() + size / 2)
        listed = (rows >= 0) & (columns >= 0)
        ratios = self.chances[rows[listed], columns[listed]] / frequencies[columns[listed]]
        return float(np.log2(_SMOOTHING + (1 - _SMOOTHING) * ratios).sum() / max(len(rows), 1))


def _cells(codes: np.ndarray, steps: LatentSteps) -> tuple[np.ndarray, np.ndarray]:
    rows = locate(codes, steps.code)
    return rows, np.where(steps.label == NONE, np.roll(rows, -1), len(codes) + steps.label.astype(np.int64))


@dataclass(frozen=True, eq=False)
class PolicyChains:
    """The chains of the policies that ran in a sample, by their index."""

    legs: Legs
    fitted: TracedRollouts
    chains: dict[int, PolicyChain]

    @classmethod
    def of(cls, legs: Legs, policies: Policies, fitted: TracedRollouts, most_codes: int) -> "PolicyChains":
        chains = {
            index: PolicyChain.of(policies.members[legs.policies[index]], select(fitted.steps, rows), most_codes)
            for index, rows in enumerate(fitted.steps_by_policy(legs))
            if len(rows)
        }
        return cls(legs, fitted, chains)

    def figures(self, discount: float) -> np.ndarray:
        """[2, leg]: the chance of the target and its value, from the leg's entrance distribution; NaN with none."""
        fitted = self.fitted
        entered = np.full((2, len(fitted.leg)), np.nan)
        crossings = grouped(fitted.sample.crossings.policy, len(self.legs.policies))
        for index, chain in self.chains.items():
            entered[:, crossings[index]] = chain.figures(fitted.steps.code[fitted.first[crossings[index]]], discount)
        known = ~np.isnan(entered[0])
        return means(fitted.leg[known], len(self.legs), *entered[:, known])

    def losses(self, other: TracedRollouts) -> np.ndarray:
        """[step]: the transition loss of each step of another sample; 1 for a policy with no chain."""
        losses, rows = np.ones(len(other.steps.code)), other.steps_by_policy(self.legs)
        for index, chain in self.chains.items():
            losses[rows[index]] = chain.losses(select(other.steps, rows[index]))
        return losses
