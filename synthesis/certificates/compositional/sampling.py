"""Adaptive sampling for the store: crossings are allocated where they raise the bound most per simulator step."""

import hashlib
from collections.abc import Sequence

import numpy as np

from rooms.protocol import NONE
from rooms.seeds import Purpose, episode_seeds
from synthesis.certificates.compositional.bounds import BoundQuery, bounds_of, fill_row
from synthesis.certificates.compositional.model import Catalogue, PlanChain, chain_of
from synthesis.certificates.compositional.robust import worst_case
from synthesis.certificates.compositional.store import FAILED, MAX_STEPS, CrossingOutcome, Tally
from synthesis.certificates.protocol import Attempt
from synthesis.plan import Plan
from synthesis.simulation.records import distinct
from synthesis.simulation.rollouts import run_legs

_CROSSINGS_PER_EPISODE = 16
"""A worker's chunk holds this many more crossings than it would episodes."""
_MIN_GAIN_SHARE = 0.4
"""A round samples each choice whose gain per step is at least this share of the best one's."""


class Sampler:
    """Adds crossings to `tallies`, which are in the order of the catalogue's choices.

    `stream` keeps this store's seeds apart from those of any other.
    """

    def __init__(self, attempt: Attempt, catalogue: Catalogue, tallies: Sequence[Tally], stream: str) -> None:
        self.attempt, self.catalogue, self.tallies, self.stream = attempt, catalogue, tallies, stream
        self.settings, self.watch = attempt.settings.compositional, attempt.watcher("certify")
        self.steps = 0

    def sample_for(self, plan: Plan, query: BoundQuery, target: float | None) -> None:
        """Sample each choice of the plan, fill the stock for other plans, then tighten this plan's bound."""
        self._cover(plan)
        self._fill_stock()
        while choices := self._allocate(self._cover(plan), plan.goal.deadline, query, target):
            self._sample(choices)
        if self.watch:
            self.watch(self.steps, self.steps)

    def _cover(self, plan: Plan) -> PlanChain:
        """The plan's chain, once each choice in it has its first crossings."""
        while True:
            chain = chain_of(plan, self.catalogue, self.tallies)
            new = [choice for choice in chain.used.tolist() if not self.tallies[choice].crossings]
            if not new or self.steps >= self.settings.steps:
                return chain
            self._sample(new)

    def _fill_stock(self) -> None:
        while (fewest := min((tally.crossings for tally in self.tallies), default=np.inf)) < self.settings.stock:
            choices = [choice for choice, tally in enumerate(self.tallies) if tally.crossings == fewest]
            if self.steps + self._costs(choices).sum() >= self.settings.steps / 2:
                return
            self._sample(choices)

    def _allocate(self, chain: PlanChain, deadline: int | None, query: BoundQuery, target: float | None) -> list[int]:
        """The choices whose sample size to double next; none once the bound is tight or the steps are spent."""
        used = [self.tallies[choice] for choice in chain.used]
        bounds = bounds_of(used, query)
        bound = worst_case(chain, bounds, deadline)
        estimate = worst_case(chain, bounds_of(used, query._replace(delta=None)), deadline)
        if estimate - bound <= self.settings.tolerance and not (target and bound < target < estimate):
            return []
        costs, left = self._costs(chain.used.tolist()), self.settings.steps - self.steps
        rows = np.flatnonzero((costs > 0) & (costs <= left))
        gains = np.zeros(len(used))
        for row in rows.tolist():
            fill_row(bounds, row, used[row], query, scale=2)
            gains[row] = max(worst_case(chain, bounds, deadline) - bound, 0) / costs[row]
            fill_row(bounds, row, used[row], query)
        # Where no single choice raises the bound, all are taken.
        rows = rows[np.argsort(-gains[rows], kind="stable")]
        rows = rows[(gains[rows] >= _MIN_GAIN_SHARE * gains.max()) & (np.cumsum(costs[rows]) <= left)]
        return chain.used[rows].tolist()

    def _costs(self, choices: list[int]) -> np.ndarray:
        """The expected steps to each choice's next sample size. One with no crossings is taken as average."""
        usual = sum(tally.spent for tally in self.tallies) / max(sum(tally.crossings for tally in self.tallies), 1)
        tallies = [self.tallies[choice] for choice in choices]
        return np.array([tally.wanted * (tally.spent / tally.crossings if tally.spent else usual) for tally in tallies])

    def _sample(self, choices: list[int]) -> None:
        """Take each choice to its next sample size."""
        attempt, legs, tallies = self.attempt, self.catalogue.legs, self.tallies
        choice = np.repeat(choices, [tallies[index].wanted for index in choices])
        leg, seeds = self.catalogue.example[choice], np.concatenate([self._seeds(index) for index in choices])
        sampling = attempt.settings.sampling
        sampling = sampling.model_copy(update={"chunk": sampling.chunk * _CROSSINGS_PER_EPISODE})
        chosen = (legs.entrance[leg], legs.target[leg], legs.policy[leg])
        sample = run_legs(attempt.world, attempt.policies, *chosen, seeds, sampling, executor=attempt.executor)
        crossings = sample.crossings
        steps = crossings.steps + legs.delays[crossings.exit]
        column = np.where((crossings.exit == NONE) | (steps > MAX_STEPS), NONE, self.catalogue.column[crossings.exit])
        hit, broke = np.array([crossings.hits, crossings.broken], np.bool_).astype(np.int64)
        rows, group = distinct(choice, column, steps, hit, broke)
        for row, count, spent in zip(rows, np.bincount(group), np.bincount(group, crossings.steps), strict=True):
            tally = tallies[choice[row]]
            passed = CrossingOutcome(tally.exits[column[row]], int(steps[row]), bool(hit[row]), bool(broke[row]))
            tally.counts[FAILED if column[row] == NONE else passed] += int(count)
            tally.spent += int(spent)
        self.steps += int(crossings.steps.sum())
        if self.watch:
            self.watch(self.steps, max(self.settings.steps, self.steps))

    def _seeds(self, choice: int) -> np.ndarray:
        """Each choice has a stream of its own, and goes on where it left off."""
        name, tally = repr((self.stream, *self.catalogue.choices[choice])), self.tallies[choice]
        stream = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
        return episode_seeds(self.attempt.seed, Purpose.CERTIFY, tally.wanted, stream=stream, first=tally.crossings)
