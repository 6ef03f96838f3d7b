"""What the planner believes of each leg: the latent model's forecast, refined by the crossings sampled on this map.

A *cell* is a row of `LanedLegs` with a latent class at its entrance. Arrays over cells are [row, class].
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from latent.crossings.forecast import End, Forecast
from rooms.graph import OUTSIDE
from rooms.protocol import NONE
from synthesis.planning.lanes import LanedLegs
from synthesis.planning.pooling import Grouping, PooledOdds, dispersion
from synthesis.settings import PlannerSettings
from synthesis.simulation.estimates import CLASS_BITS, Estimates
from synthesis.simulation.records import Crossings, distinct, select, spread, stack

_FLAT_RISK = 0.02
_LEAST_RISK = 1e-9
_DURATION_WEIGHT, _CLASS_WEIGHT = 3.0, 10.0
"""As how many crossings a forecast counts: of the duration, and of the next class."""
_QUANTILES = 8
"""The durations that stand for a forecast's under a deadline."""
_RARE_CLASS = 2e-3
"""A next class that is less likely is left out, which keeps the product sparse."""
_LAPS = 3
_DISPERSIONS = 0.4, 1.5
"""In log-odds: the least and the most by which a leg is expected to differ from what the prior says."""


class Sampled(IntEnum):
    """How a crossing came about. What follows the agent through doors depends on it."""

    ON_PLAN = 0
    """In a whole episode of a plan."""
    OTHERWISE = 1
    """In a random walk, or in an episode that began at a door."""


class CrossingLog(NamedTuple):
    """One entry for each crossing that counts as evidence."""

    row: np.ndarray
    before: np.ndarray
    """The latent class at its entrance."""
    sampled: np.ndarray
    exit: np.ndarray
    """`NONE` for a failure."""
    hit: np.ndarray
    steps: np.ndarray
    after: np.ndarray
    """The latent class at the next entrance, or `NONE`."""

    @classmethod
    def empty(cls) -> "CrossingLog":
        return cls(*np.zeros((len(cls._fields), 0), np.int64))

    @classmethod
    def of(
        cls,
        laned: LanedLegs,
        crossings: Crossings,
        classes: np.ndarray,
        sampled: Sampled,
        circled: np.ndarray | None = None,
        won: np.ndarray | None = None,
    ) -> "CrossingLog":
        """From `crossings` and their `classes` [crossing]. `circled` and `won` are bool [episode].

        An episode that went round in circles has only its first laps counted, as the rest would look like successes.
        Unless it was won, it fails where it begins one lap too many: the model does not know that what it was waiting
        out could stay for ever.
        """
        episode, exit = crossings.episode, crossings.exit
        opening = np.diff(episode, prepend=-1) != 0
        # An episode that begins at a wide door does so in a lane that nobody knows.
        kept = ~(opening & (laned.counts[crossings.entrance] > 1))
        if circled is not None and circled.any():
            lap = np.empty(len(episode), np.int64)
            repeats = distinct(episode, crossings.entrance, crossings.target)[1]
            lap[np.argsort(repeats, kind="stable")] = spread(np.bincount(repeats))[1]
            spare, saved = circled[episode] & (lap >= _LAPS), False if won is None else won[episode]
            circling = np.cumsum(spare & np.logical_not(saved))
            circling -= np.append(0, circling)[np.maximum.accumulate(np.where(opening, np.arange(len(lap)), 0))]
            kept &= ((circling == 0) | opening | (np.roll(circling, 1) == 0)) & ~(spare & saved)
            exit = np.where(circling > 0, NONE, exit)
        after = np.where(np.roll(opening, -1) | (exit == NONE), NONE, np.roll(classes, -1))
        sampled_as = np.full(len(episode), sampled)
        return select(
            cls(laned.taken(crossings), classes, sampled_as, exit, crossings.hits > 0, crossings.steps, after), kept
        )


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known of each cell before this map's samples."""

    risk: np.ndarray
    collision: np.ndarray
    steps: np.ndarray
    discounted: np.ndarray
    """The mean of γ^steps."""
    following: np.ndarray
    """[row, class, next class]"""
    first: np.ndarray
    """The chance of each class at the row's entrance."""
    quantiles: np.ndarray | None
    """[row, class, quantile]: equally likely durations, under a deadline."""
    learned: bool

    @classmethod
    def of(cls, forecast: Forecast, discount: float, timed: bool) -> "Prior":
        collision = forecast.endings[..., End.HIT]
        durations = forecast.mean_steps(), forecast.discounted(discount)
        quantiles = forecast.quantiles(_QUANTILES) if timed else None
        risk = collision + forecast.endings[..., End.TIMEOUT]
        return cls(risk, collision, *durations, forecast.following, forecast.first, quantiles, True)

    @classmethod
    def flat(cls, laned: LanedLegs, discount: float) -> "Prior":
        """For policies with no model: a small risk everywhere, and shortest walks."""
        ones, steps = np.ones((len(laned), 1)), laned.shortest[:, None].astype(np.float64)
        return cls(_FLAT_RISK * ones, _FLAT_RISK * ones, steps, discount**steps, ones[..., None], ones, None, False)

    @property
    def classes(self) -> int:
        return self.risk.shape[1]


class Posterior:
    """Chances of failing are pooled over legs that are alike. The rest are means, with the prior as pseudo-counts."""

    def __init__(
        self, laned: LanedLegs, prior: Prior, log: CrossingLog, settings: PlannerSettings, timed: bool
    ) -> None:
        self.laned, self.prior, self.log, self.settings, self.timed = laned, prior, log, settings, timed
        self._odds = self._pooled(prior.risk, log.exit == NONE)
        self.risk = self._on_plan(self._odds.chances)
        self.collision = np.zeros_like(self.risk)
        if settings.collision_cost:
            self.collision = self._on_plan(self._pooled(prior.collision, log.hit > 0).chances)
        self.tried = np.bincount(log.row[log.sampled == Sampled.ON_PLAN], minlength=len(laned))
        """[row]: its crossings in whole episodes of plans."""
        self._classes, self._row_classes = self._class_chances()
        goes_on = select(log, log.after != NONE)
        counts = np.zeros(prior.following.shape)
        np.add.at(counts, (goes_on.row, goes_on.before, goes_on.after), 1)
        self._following = counts + _CLASS_WEIGHT * prior.following
        self._outcomes = self._given_survival()

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """From the posterior: chances of failing [row, class], and weights of the next classes [row, class, next]."""
        return self._on_plan(self._odds.draw(random)), random.gamma(self._following) + 1e-9 * self._following

    def doubt(self) -> np.ndarray:
        """[row]: about the standard deviation of its chance of failing."""
        return (self._on_plan(self._odds.doubt()) * self._classes[self.laned.entrance]).sum(1)

    def estimates(
        self, read: np.ndarray, survival: np.ndarray | None = None, following: np.ndarray | None = None
    ) -> Estimates:
        """Estimates that tell classes apart at the entrances `read` (bool [exit]), and average over them elsewhere.

        `survival` [row, class] takes the place of the chance of passing some exit, and `following`, as from `draw`,
        that of the next classes'.
        """
        laned, rows, count = self.laned, self._outcomes, self.prior.classes
        survival = 1 - self.risk if survival is None else survival
        entrance = laned.entrance[rows.leg]
        share = survival[rows.leg, rows.before] * np.where(read[entrance], 1, self._row_classes[rows.leg, rows.before])
        following = _normalised(self._following if following is None else following)
        following = np.where(read[rows.exit, None], following[rows.leg, rows.before], np.eye(1, count))
        following = _normalised(following * (following >= _RARE_CLASS))
        row, after = np.nonzero(following)
        rows, share = select(rows, row), share[row] * following[row, after]
        before = laned.lane[rows.leg] << CLASS_BITS | rows.before * read[entrance[row]]
        after = rows.after << CLASS_BITS | after
        crossings = Estimates(
            laned.leg[rows.leg], rows.exit, rows.steps, rows.chance * share, rows.value * share, before, after
        )
        starts = np.array(laned.legs.graph.starts)
        start, after = np.nonzero(self._classes[starts] * read[starts, None])
        chance, zeros = self._classes[starts[start], after], np.zeros_like(start)
        return stack([Estimates(zeros - 1, starts[start], zeros, chance, chance, zeros, after), crossings])

    def _pooled(self, prior: np.ndarray, happened: np.ndarray) -> PooledOdds:
        """Its cases are all cells as a plan meets them, and then the cells that were `Sampled.OTHERWISE`."""
        laned, log, count = self.laned, self.log, self.prior.classes
        cells, on_plan = log.row * count + log.before, log.sampled == Sampled.ON_PLAN
        others = np.unique(cells[~on_plan])
        case = np.where(on_plan, cells, prior.size + np.searchsorted(others, cells))
        cell = np.append(np.arange(prior.size), others)
        row, planned = cell // count, np.arange(len(cell)) < prior.size
        leg = laned.leg[row]
        rooms = np.array([exit.room for exit in laned.legs.graph.exits])[laned.legs.target[leg]] - OUTSIDE
        counts = np.bincount(case, minlength=len(cell)), np.bincount(case, happened, len(cell))
        logits = logit(prior.ravel().clip(_LEAST_RISK, 1 - _LEAST_RISK))[cell]
        common = [
            Grouping(np.zeros_like(row), 0.5 if self.prior.learned else 1.0),
            Grouping(laned.legs.policy[leg] * count + cell % count, 0.3),
            Grouping(np.where(planned, 0, -1), 0.5),
        ]
        # How far single legs depart from the prior is learned from the map: far if it is crowded, little if it is bare.
        judged = planned if on_plan.any() else ~planned
        chances = PooledOdds(logits, common, *counts).chances
        scale = float(np.clip(dispersion(chances, leg, *(one * judged for one in counts)), *_DISPERSIONS))
        single = [
            Grouping(laned.kind[row], 0.5 * scale),
            Grouping(rooms, 0.4 * scale),
            Grouping(distinct(laned.entrance, laned.target)[1][row], 0.4 * scale),
            Grouping(leg, 0.4 * scale),
            Grouping(cell, 0.5 * scale),
            Grouping(np.where(planned, leg, -1), 0.5 * scale),
        ]
        return PooledOdds(logits, common + single, *counts)

    def _on_plan(self, cases: np.ndarray) -> np.ndarray:
        return cases[: self.prior.risk.size].reshape(self.prior.risk.shape)

    def _class_chances(self) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each class where plans come in [exit, class], and where they take a leg [row, class].

        They differ since a class is read from an observation that is made for the leg's target.
        """
        laned, log = self.laned, select(self.log, self.log.sampled == Sampled.ON_PLAN)
        counts = np.full((len(laned.counts), self.prior.classes), 1e-9)
        np.add.at(counts, laned.entrance, self.prior.first)
        counts = _CLASS_WEIGHT * _normalised(counts)
        np.add.at(counts, (laned.entrance[log.row], log.before), 1)
        by_entrance = _normalised(counts)
        by_row = _CLASS_WEIGHT * by_entrance[laned.entrance]
        np.add.at(by_row, (log.row, log.before), 1)
        return by_entrance, _normalised(by_row)

    def _given_survival(self) -> Estimates:
        """Exits and durations given that an exit is passed, with a row for `leg` and a lane for `after`."""
        laned, count, discount = self.laned, self.prior.classes, self.settings.discount
        passed = select(self.log, self.log.exit != NONE)
        arrived = passed.exit == laned.target[passed.row]
        survivals = np.bincount(passed.row, minlength=len(laned))
        # A pseudo-count keeps every target possible. It vanishes fast, so that plans give up on one never reached.
        total = survivals + 1 / (1 + survivals) ** 2
        astray = select(passed, ~arrived)
        kept, group = distinct(astray.row, astray.exit, astray.steps * self.timed)
        sizes, steps, values = (np.bincount(group, weights) for weights in (None, astray.steps, discount**astray.steps))
        row, totals = astray.row[kept], total[astray.row[kept]]
        others = Estimates.plain(
            row, astray.exit[kept], np.rint(steps / sizes).astype(np.int64), sizes / totals, values / totals
        )
        on_target = 1 - np.bincount(astray.row, minlength=len(laned)) / total
        rows = stack([self._arrivals(select(passed, arrived)).scaled(on_target), _for_every_class(others, count)])
        return rows._replace(after=laned.lane_after(rows.leg, rows.exit))

    def _arrivals(self, log: CrossingLog) -> Estimates:
        """The durations of the crossings that reach their target: the mean, or under a deadline their distribution."""
        laned, prior, discount = self.laned, self.prior, self.settings.discount
        count, size = prior.classes, prior.steps.size
        steps, discounted, weight = prior.steps.ravel(), prior.discounted.ravel(), _DURATION_WEIGHT
        if not prior.learned:
            steps = steps * (log.steps.sum() + 1) / (steps[log.row].sum() + 1)
            discounted, weight = discount**steps, 1e-3
        cells, seen = np.arange(size), log.row * count + log.before
        total = np.bincount(seen, minlength=size) + weight
        if self.timed:
            usual = (
                np.rint(steps).astype(np.int64)[:, None]
                if prior.quantiles is None
                else prior.quantiles.reshape(size, -1)
            )
            cells, steps = np.append(np.repeat(cells, usual.shape[1]), seen), np.append(usual, log.steps).clip(1)
            chance = np.append(np.full(usual.size, weight / usual.shape[1]), np.ones(len(seen))) / total[cells]
            value = chance * discount**steps
        else:
            steps = np.rint((weight * steps + np.bincount(seen, log.steps, size)) / total).astype(np.int64).clip(1)
            chance, value = np.ones(size), (weight * discounted + np.bincount(seen, discount**log.steps, size)) / total
        row, before = np.divmod(cells, count)
        return Estimates(row, laned.target[row], steps, chance, value, before, np.zeros_like(row)).merged()


def _for_every_class(rows: Estimates, count: int) -> Estimates:
    row, before = np.divmod(np.arange(len(rows.leg) * count), count)
    return select(rows, row)._replace(before=before)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)
