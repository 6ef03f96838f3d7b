"""Verification of each room and exit, from episodes in which the policies roam the map."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from latent.policies import Policies
from latent.protocol import Label
from rooms.protocol import NONE, World
from synthesis.attempts import Traced, commonest_loop
from synthesis.crossings import MAX_TRACE, grouped, means, select
from synthesis.foresight import foresight
from synthesis.intervals import mean_upper_bound
from synthesis.learned import PolicyChains
from synthesis.legs import Legs
from synthesis.pac import RoomBounds, room_bounds, stationary_steps
from synthesis.results import Figures, PolicyCheck, RoomCheck, Verification
from synthesis.roaming import roam
from synthesis.rollouts import Watch
from synthesis.settings import SynthesisSettings
from synthesis.survey import Survey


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
    fitting, held_out = (Traced.of(legs, sample) for sample in samples)
    planner = settings.planner
    survey = Survey.fit(legs, fitting.sample, planner.discount)
    own = PolicyChains.of(legs, policies, fitting, settings.verify.codes)
    checker = _Checker(own, policies, held_out, settings, seed)
    steps = sum(sample.steps for sample in samples)
    verification = Verification(
        checker.rooms(survey), checker.policies(), len(legs), settings.certificate.confidence, steps
    )
    return verification, survey if planner.refit else replace(survey, estimates=own.estimates(planner.discount))


class _Checker:
    """Judges the models that were fitted to one sample on another of independent episodes."""

    def __init__(
        self, own: PolicyChains, policies: Policies, held_out: Traced, settings: SynthesisSettings, seed: int
    ) -> None:
        self.own, self.legs, self.fitting, self.held_out = own, own.legs, own.fitted, held_out
        self.members = [policies.members[name] for name in own.legs.policies]
        self.discount, self.delta = settings.planner.discount, 1 - settings.certificate.confidence
        self.random = np.random.default_rng(seed)
        self.losses = own.losses(held_out)

    def policies(self) -> tuple[PolicyCheck, ...]:
        fitting, held_out, legs = self.fitting, self.held_out, self.legs
        bounds = self.bounds(fitting.sample.crossings.policy, held_out.sample.crossings.policy, len(legs.policies))
        useful = np.minimum(bounds.average_gap, bounds.start_gap) < 1
        fitted, kept = fitting.steps_by_policy(legs), held_out.steps_by_policy(legs)

        def check(index: int) -> PolicyCheck:
            known, unseen = select(fitting.steps, fitted[index]), select(held_out.steps, kept[index])
            return PolicyCheck(
                policy=legs.policies[index],
                model="learned" if self.own.chains[index].learned else "counts",
                codes=len(np.unique(known.code)),
                samples=int(bounds.samples[index]),
                transition_loss=float(self.losses[kept[index]].mean()),
                loss_bound=self.claim(index, bounds.loss[index]),
                average_gap=self.claim(index, bounds.average_gap[index]),
                start_gap=self.claim(index, bounds.start_gap[index]),
                vacuous=not (self.members[index].on_bits and useful[index]),
                outcome=foresight(known, unseen, 1.0, self.random),
                value=foresight(known, unseen, self.discount, self.random),
            )

        return tuple(check(index) for index in self.own.chains if len(kept[index]))

    def claim(self, policy: int, bound: float) -> float | None:
        """A PAC bound is given only where the policy that is checked is the policy that runs."""
        return float(bound) if self.members[policy].on_bits else None

    def bounds(self, fitted_groups: np.ndarray, groups: np.ndarray, count: int) -> RoomBounds:
        """For groups of crossings. A group's horizon is the longest first attempt traced in its fitting half."""
        horizons = np.ones(count, np.int64)
        np.maximum.at(horizons, fitted_groups, self.fitting.steps.left[self.fitting.first].clip(max=MAX_TRACE))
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
        learned = self.own.figures(self.discount)
        measured = means(held_out.leg, count, arrived, values)
        first_life = means(held_out.leg, count, clean, clean * values)
        loss = means(held_out.leg[steps.crossing], count, self.losses)[0]
        loss_bound = self.bounds(fitting.leg, held_out.leg, count).loss
        gaps = refitted[1] - self.true_values(values)[::-1]
        timeouts = means(fitting.leg, count, fitting.sample.crossings.timeouts > 0)[0]
        kept, loops = np.bincount(held_out.leg, minlength=count), self.loops()
        return tuple(
            RoomCheck(
                leg=self.legs.named(leg),
                crossings=int(survey.crossings[leg]),
                refitted=Figures(*refitted[:, leg].tolist()),
                learned=_figures(learned[:, leg]) if self.own.chains[self.legs.policy[leg]].learned else None,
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
        mean, samples = np.nan_to_num(means(leg, count, values[chosen])[0]), np.bincount(leg, minlength=count)
        below, above = (mean_upper_bound(side, samples, self.delta / 2) for side in (1 - mean, mean))
        return np.array([1 - below, above])

    def loops(self) -> dict[int, tuple[int, ...]]:
        steps = self.fitting.steps
        stuck = np.flatnonzero(steps.stuck & (steps.label == NONE))
        legs, group = np.unique(self.fitting.leg[steps.crossing[stuck]], return_inverse=True)
        return {
            leg: commonest_loop(steps.code[stuck[rows]], steps.code[stuck[rows] + 1])
            for leg, rows in zip(legs.tolist(), grouped(group, len(legs)), strict=True)
        }


def _figures(pair: np.ndarray) -> Figures | None:
    return None if np.isnan(pair[0]) else Figures(*pair.tolist())
