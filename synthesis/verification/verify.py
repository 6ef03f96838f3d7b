"""Verification of each room and exit, from random walks over the map: fit to one sample, check on another."""

import math
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

import networkx as nx
import numpy as np

from latent.policies import Policies
from latent.protocol import Label
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import NONE, Enterable, World
from rooms.seeds import Purpose, episode_seeds
from synthesis.intervals import mean_upper_bound
from synthesis.results import Figures, PolicyCheck, RoomCheck, Verification
from synthesis.settings import SynthesisSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import MAX_TRACE, Rollouts, grouped, join, means, select
from synthesis.simulation.rollouts import RandomWalk, Watch, run_episodes
from synthesis.verification.chains import LegModels
from synthesis.verification.pac import RoomBounds, room_bounds, stationary_steps
from synthesis.verification.policy_chains import PolicyChains
from synthesis.verification.traces import TracedRollouts, commonest_loop, prediction_errors

SHORT_WALK = 4
"""Crossings in a walk that can begin anywhere. Those after the first meet whatever follows an agent through doors."""
LONGEST_WALK = 200
CROSSINGS_PER_ORIGIN = 100
"""Where the budget does not cover the map, walks begin at fewer entrances, so that some legs are sampled well."""


def verify(
    world: World,
    policies: Policies,
    settings: SynthesisSettings,
    *,
    seed: int,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Verification, LegModels]:
    """Sample every leg, fit its latent Markov chain, and check it. Returns the checks, and the models to plan with."""
    legs = Legs.of(world.graph, policies)
    samples = sample_walks(world, policies, legs, settings, seed=seed, executor=executor, watch=watch)
    fitting, held_out = (TracedRollouts.of(legs, sample) for sample in samples)
    planner = settings.planner
    leg_models = LegModels.fit(legs, fitting.sample, planner.discount)
    by_policy = PolicyChains.of(legs, policies, fitting, settings.verify.codes)
    checker = _Checker(by_policy, policies, held_out, settings, seed)
    steps = sum(sample.steps for sample in samples)
    verification = Verification(
        checker.rooms(leg_models), checker.policies(), len(legs), settings.certificate.confidence, steps
    )
    return verification, leg_models if planner.refit else replace(
        leg_models, estimates=by_policy.estimates(planner.discount)
    )


def sample_walks(
    world: World,
    policies: Policies,
    legs: Legs,
    settings: SynthesisSettings,
    *,
    seed: int,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Rollouts, Rollouts]:
    """Random walks with traces: a training sample, and a held-out one of as many episodes. `watch` gets percent."""
    if not len(legs):
        raise InputError("none of the policies serves an exit of this map")
    wanted = math.ceil(min(settings.verify.per_leg * len(legs), settings.verify.crossings) / 2)
    with closing(world.simulator(1)) as simulator:
        anywhere = isinstance(simulator, Enterable)
    walk = SHORT_WALK if anywhere else min(SHORT_WALK * len(legs.graph.rooms), LONGEST_WALK)
    random = np.random.default_rng([seed, Purpose.VERIFY])
    origins = _origins(legs, math.ceil(wanted / CROSSINGS_PER_ORIGIN), random)

    def sample(episodes: int, stream: int, percent: tuple[int, int]) -> Rollouts:
        def relay(done: int, total: int) -> None:
            if watch:
                watch(percent[0] + (percent[1] - percent[0]) * done // total, 100)

        return run_episodes(
            world,
            policies,
            RandomWalk(legs),
            episode_seeds(seed, Purpose.VERIFY, episodes, stream=stream),
            settings.sampling,
            entrances=random.choice(len(origins), episodes, p=origins) if anywhere else None,
            traces=True,
            crossings=walk,
            executor=executor,
            watch=relay,
        )

    episodes = math.ceil(wanted / walk)
    fitting = sample(episodes, 0, (0, 40))
    # Walks that failed early left the sample short.
    taken = max(len(fitting.crossings.steps), episodes)
    if taken < 0.9 * wanted:
        fitting = join([fitting, sample(math.ceil(episodes * (wanted - taken) / taken), 1, (40, 50))])
    return fitting, sample(len(fitting.episodes.start), 2, (50, 100))


def _origins(legs: Legs, most: int, random: np.random.Generator) -> np.ndarray:
    """The chance of beginning a walk at each exit: the starts, and up to `most` others that they lead to."""
    graph = legs.graph
    reached = nx.descendants(graph.network(), OUTSIDE)
    choices = np.diff(legs.first)
    doors = random.permutation([index for index, exit in enumerate(graph.exits) if exit.room in reached]).astype(int)
    doors, starts = doors[choices[doors] > 0][:most], list(graph.starts)
    weights = np.zeros(len(graph.exits))
    # No walk passes a start on its way, so starts get all their crossings here.
    weights[doors], weights[starts] = choices[doors], SHORT_WALK * choices[starts]
    if not weights.any():
        raise InputError("none of the policies serves an exit that can be reached from the start")
    return weights / weights.sum()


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

    def rooms(self, leg_models: LegModels) -> tuple[RoomCheck, ...]:
        fitting, held_out, count = self.fitting, self.held_out, len(self.legs)
        crossings, steps = held_out.sample.crossings, held_out.steps
        arrived = crossings.exit == crossings.target
        values = arrived * self.discount**crossings.steps
        clean = steps.outcome[held_out.first] == Label.GOAL
        refitted = np.array(leg_models.estimates.on_target(self.legs))
        learned = self.by_policy.figures(self.discount)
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
                crossings=int(leg_models.crossings[leg]),
                refitted=Figures(*refitted[:, leg].tolist()),
                learned=_figures(learned[:, leg]) if self.by_policy.chains[self.legs.policy[leg]].learned else None,
                held_out=int(kept[leg]),
                measured=_figures(measured[:, leg]),
                first_life=_figures(first_life[:, leg]),
                gap=tuple(gaps[:, leg].tolist()) if kept[leg] else None,
                transition_loss=float(loss[leg]) if kept[leg] else None,
                loss_bound=self.if_valid(self.legs.policy[leg], loss_bound[leg]) if kept[leg] else None,
                timeouts=float(timeouts[leg]),
                loop=loops.get(leg, ()),
            )
            for leg in np.flatnonzero(leg_models.crossings).tolist()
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
