"""Verification of each room and exit, from episodes in which the policies roam the map."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from latent.policies import Policies
from latent.protocol import Label
from rooms.protocol import NONE, World
from synthesis.attempts import Steps, commonest_loop
from synthesis.crossings import Sample, locate, offsets, select
from synthesis.estimates import distinct
from synthesis.intervals import mean_upper_bound
from synthesis.learned import PolicyChain, foresight
from synthesis.legs import Legs
from synthesis.pac import RoomBounds, room_bounds, stationary_steps
from synthesis.results import Figures, PolicyCheck, RoomCheck, Verification
from synthesis.roaming import roam
from synthesis.rollouts import Watch
from synthesis.settings import SynthesisSettings
from synthesis.survey import Survey


class _Half(NamedTuple):
    """The crossings that models are fitted to, or those that they are judged on."""

    sample: Sample
    steps: Steps
    leg: np.ndarray
    """For each crossing, as is `first`."""
    first: np.ndarray
    """Where its steps begin."""

    @classmethod
    def of(cls, legs: Legs, sample: Sample) -> "_Half":
        return cls(sample, Steps.of(sample), legs.taken(sample.crossings), offsets(sample.crossings.steps)[:-1])

    def independent(self, groups: np.ndarray) -> np.ndarray:
        """Each episode's first crossing in each group. Later ones depend on it."""
        episode = self.sample.crossings.episode
        return np.unique(distinct(episode, groups)[1], return_index=True)[1]


def verify(
    world: World,
    policies: Policies,
    settings: SynthesisSettings,
    *,
    seed: int,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Verification, Survey]:
    legs = Legs.of(world.graph, policies)
    samples = roam(world, policies, legs, settings, seed=seed, executor=executor, watch=watch)
    return check(legs, policies, *samples, settings, seed=seed)


def check(
    legs: Legs, policies: Policies, fitting: Sample, held_out: Sample, settings: SynthesisSettings, *, seed: int
) -> tuple[Verification, Survey]:
    """Fit latent chains to one sample, and judge them on another of independent episodes."""
    assert fitting.traces is not None
    survey = Survey.fit(legs, fitting.crossings, fitting.traces, settings.planner.discount)
    checker = _Checker(legs, policies, _Half.of(legs, fitting), _Half.of(legs, held_out), settings, seed)
    members = checker.policies()
    steps = fitting.steps + held_out.steps
    return Verification(checker.rooms(survey), members, len(legs), settings.certificate.confidence, steps), survey


class _Checker:
    def __init__(
        self, legs: Legs, policies: Policies, fitting: _Half, held_out: _Half, settings: SynthesisSettings, seed: int
    ) -> None:
        self.legs, self.fitting, self.held_out = legs, fitting, held_out
        self.members = [policies.members[name] for name in legs.policies]
        self.most_codes, self.discount = settings.verify.codes, settings.planner.discount
        self.delta, self.random = 1 - settings.certificate.confidence, np.random.default_rng(seed)
        self.losses = np.ones(len(held_out.steps.code))
        self.learned = np.full((2, len(fitting.leg)), np.nan)
        """The learned network's figures from the first code of each fitting crossing."""

    def policies(self) -> tuple[PolicyCheck, ...]:
        """It also fills in `losses` and `learned`."""
        fitting, held_out, count = self.fitting, self.held_out, len(self.legs.policies)
        judged = {}
        by_policy = (_grouped(half.sample.crossings.policy[half.steps.crossing], count) for half in (fitting, held_out))
        for index, (fitted, kept) in enumerate(zip(*by_policy, strict=True)):
            if not len(fitted):
                continue
            known, unseen = select(fitting.steps, fitted), select(held_out.steps, kept)
            chain = PolicyChain.of(self.members[index], known, self.most_codes)
            if chain.learned:
                crossings = np.flatnonzero(fitting.sample.crossings.policy == index)
                codes = fitting.steps.code[fitting.first[crossings]]
                listed = locate(chain.codes, codes) >= 0
                self.learned[:, crossings[listed]] = chain.figures(codes[listed], self.discount)
            if len(kept):
                self.losses[kept] = chain.losses(unseen)
                foretold = [foresight(known, unseen, discount, self.random) for discount in (1.0, self.discount)]
                judged[index] = (chain.learned, len(np.unique(known.code)), self.losses[kept].mean(), *foretold)
        bounds = self.bounds(fitting.sample.crossings.policy, held_out.sample.crossings.policy, count)
        useful = np.minimum(bounds.average_gap, bounds.start_gap) < 1
        return tuple(
            PolicyCheck(
                policy=self.legs.policies[index],
                model="learned" if learned else "counts",
                codes=codes,
                samples=int(bounds.samples[index]),
                transition_loss=float(loss),
                loss_bound=self.claim(index, bounds.loss[index]),
                average_gap=self.claim(index, bounds.average_gap[index]),
                start_gap=self.claim(index, bounds.start_gap[index]),
                vacuous=not (self.members[index].on_bits and useful[index]),
                outcome=outcome,
                value=value,
            )
            for index, (learned, codes, loss, outcome, value) in judged.items()
        )

    def claim(self, policy: int, bound: float) -> float | None:
        """A PAC bound is given only where the policy that is checked is the policy that runs."""
        return float(bound) if self.members[policy].on_bits else None

    def bounds(self, fitted_groups: np.ndarray, groups: np.ndarray, count: int) -> RoomBounds:
        """For groups of crossings. A group's horizon is the longest first attempt in its fitting half."""
        horizons = np.ones(count, np.int64)
        np.maximum.at(horizons, fitted_groups, self.fitting.steps.left[self.fitting.first])
        chosen = self.held_out.independent(groups)
        first = self.held_out.first[chosen]
        lengths = self.held_out.steps.left[first]
        steps = stationary_steps(groups[chosen], first, lengths, self.losses, horizons, self.random)
        return room_bounds(steps, count, self.discount, self.delta)

    def rooms(self, survey: Survey) -> tuple[RoomCheck, ...]:
        fitting, held_out, count = self.fitting, self.held_out, len(self.legs)
        crossings, steps = held_out.sample.crossings, held_out.steps
        arrived = crossings.exit == crossings.target
        values = arrived * self.discount**crossings.steps
        clean = steps.outcome[held_out.first] == Label.GOAL
        refitted = np.array(survey.estimates.on_target(self.legs))
        known = ~np.isnan(self.learned[0])
        learned = _means(fitting.leg[known], count, *self.learned[:, known])
        measured = _means(held_out.leg, count, arrived, values)
        first_life = _means(held_out.leg, count, clean, clean * values)
        loss = _means(held_out.leg[steps.crossing], count, self.losses)[0]
        loss_bound = self.bounds(fitting.leg, held_out.leg, count).loss
        gaps = refitted[1] - self.true_values(values)[::-1]
        timeouts = _means(fitting.leg, count, fitting.sample.crossings.timeouts > 0)[0]
        kept, loops = np.bincount(held_out.leg, minlength=count), self.loops()
        return tuple(
            RoomCheck(
                leg=self.legs.named(leg),
                crossings=int(survey.crossings[leg]),
                refitted=Figures(*refitted[:, leg].tolist()),
                learned=_figures(learned[:, leg]),
                held_out=int(kept[leg]),
                measured=_figures(measured[:, leg]),
                first_life=_figures(first_life[:, leg]),
                gap=tuple(gaps[:, leg].tolist()) if kept[leg] else None,
                transition_loss=float(loss[leg]) if kept[leg] else None,
                loss_bound=self.claim(self.legs.policy[leg], loss_bound[leg]) if kept[leg] else None,
                timeouts=float(timeouts[leg]),
                loop=loops.get(leg, ()),
            )
            for leg in np.flatnonzero(survey.crossings).tolist()
        )

    def true_values(self, values: np.ndarray) -> np.ndarray:
        """[2, leg]: a confidence interval on the true value, given each held-out crossing's."""
        chosen = self.held_out.independent(self.held_out.leg)
        leg, count = self.held_out.leg[chosen], len(self.legs)
        mean, samples = np.nan_to_num(_means(leg, count, values[chosen])[0]), np.bincount(leg, minlength=count)
        below, above = (mean_upper_bound(side, samples, self.delta / 2) for side in (1 - mean, mean))
        return np.array([1 - below, above])

    def loops(self) -> dict[int, tuple[int, ...]]:
        steps = self.fitting.steps
        stuck = np.flatnonzero(steps.stuck & (steps.label == NONE))
        legs, group = np.unique(self.fitting.leg[steps.crossing[stuck]], return_inverse=True)
        return {
            leg: commonest_loop(steps.code[stuck[rows]], steps.code[stuck[rows] + 1])
            for leg, rows in zip(legs.tolist(), _grouped(group, len(legs)), strict=True)
        }


def _grouped(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of each group, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=count)))[:count]


def _means(groups: np.ndarray, count: int, *columns: np.ndarray) -> np.ndarray:
    """[column, group], with NaN for an empty group."""
    sizes = np.bincount(groups, minlength=count)
    return np.array([np.bincount(groups, column, count) / np.where(sizes > 0, sizes, np.nan) for column in columns])


def _figures(pair: np.ndarray) -> Figures | None:
    return None if np.isnan(pair[0]) else Figures(*pair.tolist())
