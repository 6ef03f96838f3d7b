"""Verification of each room and exit, from random walks over the map: fit to one sample, check on another."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from latent.policies import Policies
from latent.protocol import Label
from rooms.protocol import NONE, World
from synthesis.results import Figures, PolicyCheck, RoomCheck, Verification
from synthesis.settings import SynthesisSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import MAX_TRACE, grouped, join, means, select
from synthesis.simulation.rollouts import Watch
from synthesis.verification.chains import LegModels
from synthesis.verification.fitting import refine_model, walks_from_start
from synthesis.verification.forecasts import classes_of, ends_of, observations
from synthesis.verification.gaps import leg_figures, leg_gaps, skill
from synthesis.verification.labels import LabelCounts, label_names
from synthesis.verification.pac import RoomBounds, room_bounds, stationary_steps
from synthesis.verification.policy_chains import PolicyChains
from synthesis.verification.traces import TracedRollouts, commonest_loop, prediction_errors, without_classes
from synthesis.verification.walks import sample_walks


def verify(
    world: World,
    policies: Policies,
    settings: SynthesisSettings,
    *,
    seed: int,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Verification, LegModels]:
    """Sample every leg, refine the latent models, and check them. Returns the checks, and the models to plan with."""
    legs, discount = Legs.of(world.graph, policies), settings.planner.discount
    samples = sample_walks(world, policies, legs, settings, seed=seed, executor=executor, watch=watch)
    known, unseen = (observations(world, legs, sample, classes_of(policies, sample.crossings)) for sample in samples)
    model = refine_model(world, policies, *known, seed)
    steps = sum(sample.steps for sample in samples)
    if not settings.planner.refit:
        # No episode of a plan will correct the networks, so they must see what gathers in the course of a whole route.
        onward = walks_from_start(world, policies, legs, settings, seed=seed, executor=executor)
        seen, steps = observations(world, legs, onward, classes_of(policies, onward.crossings)), steps + onward.steps
        model = refine_model(world, replace(policies, model=model), *seen, seed)
    fitting, held_out = (TracedRollouts.of(legs, without_classes(policies, sample)) for sample in samples)
    leg_models = replace(LegModels.fit(legs, fitting.sample, discount), model=model, sample=samples[0].crossings)
    if names := label_names(world):
        both = join(samples)
        labels = LabelCounts.of(both, legs.taken(both.crossings), ends_of(both))
        leg_models = replace(leg_models, label_names=names, labels=labels)
    by_policy = PolicyChains.of(legs, policies, fitting, settings.verify.codes)
    checker = _Checker(by_policy, policies, held_out, settings, seed)
    learned = leg_figures(model, *known, len(legs), discount)
    verification = Verification(
        rooms=checker.rooms(leg_models, learned),
        policies=checker.policies(),
        legs=len(legs),
        confidence=settings.certificate.confidence,
        steps=steps,
        skill=skill(model, known[1], *unseen, learned, discount),
    )
    return verification, leg_models


class _Checker:
    """Judges the models that were fitted to one sample on another of independent episodes."""

    def __init__(
        self,
        by_policy: PolicyChains,
        policies: Policies,
        held_out: TracedRollouts,
        settings: SynthesisSettings,
        seed: int,
    ) -> None:
        self.by_policy, self.legs, self.fitting, self.held_out = by_policy, by_policy.legs, by_policy.fitted, held_out
        self.members = [policies.members[name] for name in by_policy.legs.policies]
        self.discount, self.delta = settings.planner.discount, 1 - settings.certificate.confidence
        self.random = np.random.default_rng(seed)
        self.losses = by_policy.losses(held_out)

    def policies(self) -> tuple[PolicyCheck, ...]:
        fitting, held_out, legs = self.fitting, self.held_out, self.legs
        bounds = self.bounds(fitting.sample.crossings.policy, held_out.sample.crossings.policy, len(legs.policies))
        useful = np.minimum(bounds.average_gap, bounds.start_gap) < 1
        fitted, kept = fitting.steps_by_policy(legs), held_out.steps_by_policy(legs)

        def check(index: int) -> PolicyCheck:
            known, unseen = select(fitting.steps, fitted[index]), select(held_out.steps, kept[index])
            return PolicyCheck(
                policy=legs.policies[index],
                model="learned" if self.by_policy.chains[index].learned else "counts",
                codes=len(np.unique(known.code)),
                samples=int(bounds.samples[index]),
                transition_loss=float(self.losses[kept[index]].mean()),
                loss_bound=self.if_valid(index, bounds.loss[index]),
                average_gap=self.if_valid(index, bounds.average_gap[index]),
                start_gap=self.if_valid(index, bounds.start_gap[index]),
                vacuous=not (self.members[index].on_bits and useful[index]),
                outcome=prediction_errors(known, unseen, 1.0, self.random),
                value=prediction_errors(known, unseen, self.discount, self.random),
                information=self.by_policy.chains[index].information(known, unseen),
            )

        return tuple(check(index) for index in self.by_policy.chains if len(kept[index]))

    def if_valid(self, policy: int, bound: float) -> float | None:
        """A PAC bound is given only where the policy that is checked is the policy that runs."""
        return float(bound) if self.members[policy].on_bits else None

    def bounds(self, fitted_groups: np.ndarray, groups: np.ndarray, count: int) -> RoomBounds:
        """For groups of crossings. A group's horizon is the longest first segment traced in the training sample."""
        horizons = np.ones(count, np.int64)
        np.maximum.at(horizons, fitted_groups, self.fitting.steps.left[self.fitting.first].clip(max=MAX_TRACE))
        chosen = self.held_out.independent(groups)
        first = self.held_out.first[chosen]
        lengths = self.held_out.steps.left[first]
        steps = stationary_steps(groups[chosen], first, lengths, self.losses, horizons, self.random)
        return room_bounds(steps, count, self.discount, self.delta)

    def rooms(self, leg_models: LegModels, learned: np.ndarray) -> tuple[RoomCheck, ...]:
        """`learned` [2, leg] is the crossing model's chance of the target, and its value."""
        fitting, held_out, count = self.fitting, self.held_out, len(self.legs)
        crossings, steps = held_out.sample.crossings, held_out.steps
        arrived = crossings.exit == crossings.target
        values = arrived * self.discount**crossings.steps
        clean = steps.outcome[held_out.first] == Label.GOAL
        refitted = np.array(leg_models.estimates.on_target(self.legs))
        stepwise = self.by_policy.figures(self.discount)
        measured = means(held_out.leg, count, arrived, values)
        first_life = means(held_out.leg, count, clean, clean * values)
        loss = means(held_out.leg[steps.crossing], count, self.losses)[0]
        loss_bound = self.bounds(fitting.leg, held_out.leg, count).loss
        chosen = held_out.independent(held_out.leg)
        gaps = leg_gaps(learned, held_out.leg[chosen], arrived[chosen], values[chosen], self.delta)
        timeouts = means(fitting.leg, count, fitting.sample.crossings.timeouts > 0)[0]
        kept, loops = np.bincount(held_out.leg, minlength=count), self.loops()
        return tuple(
            RoomCheck(
                leg=self.legs.named(leg),
                crossings=int(leg_models.crossings[leg]),
                refitted=Figures(*refitted[:, leg].tolist()),
                learned=_figures(learned[:, leg]),
                stepwise=_figures(stepwise[:, leg]) if self.by_policy.chains[self.legs.policy[leg]].learned else None,
                held_out=int(kept[leg]),
                measured=_figures(measured[:, leg]),
                first_life=_figures(first_life[:, leg]),
                gap=tuple(gaps[1, :, leg].tolist()) if kept[leg] else None,
                probability_gap=tuple(gaps[0, :, leg].tolist()) if kept[leg] else None,
                transition_loss=float(loss[leg]) if kept[leg] else None,
                loss_bound=self.if_valid(self.legs.policy[leg], loss_bound[leg]) if kept[leg] else None,
                timeouts=float(timeouts[leg]),
                loop=loops.get(leg, ()),
            )
            for leg in np.flatnonzero(leg_models.crossings).tolist()
        )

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
