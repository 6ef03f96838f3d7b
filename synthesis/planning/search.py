"""Planning in the latent model, and then by Thompson sampling: run plans, update the posterior, and plan again.

What a crossing meets depends on the route that led to it, so legs are sampled by running plans. Each round runs the
best plan for each of a few draws from the posterior, which spends episodes only on legs that may be worth taking.
"""

import math
from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from latent.policies import Policies
from latent.protocol import class_shift
from rooms.errors import InputError
from rooms.protocol import Described, Separable, Varied, World
from rooms.seeds import Purpose
from synthesis.logic.goals import ACCEPTED, Goal
from synthesis.mdp import storm
from synthesis.plan import Plan
from synthesis.planning.lanes import LanedLegs
from synthesis.planning.posterior import CrossingLog, Posterior, Prior, Sampled
from synthesis.planning.product import BEGIN, product_mdp, state_keys
from synthesis.planning.racing import Race
from synthesis.planning.running import PlanRunner, within_budget
from synthesis.planning.solving import Reacting, best_plan, objective_value
from synthesis.results import Leg
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending, Rollouts, join, stack
from synthesis.simulation.rollouts import Watch
from synthesis.verification.chains import LegModels
from synthesis.verification.forecasts import classes_of, forecast, suits, ways_of

RISK_FACTORS = (0.7, 0.4, 0.2)
"""Optimism: for each draw of a round, the factor on the chance of failing of a leg that no plan has taken.

Random walks can make every leg look worse than it is on a route, which would lock in the first route that is run.
"""
FAMILIAR = 40
"""The crossings in whole episodes that halve the optimism about a leg. With fewer it is in doubt."""
SPOT_EPISODES = 8
"""For each leg of a route that is in doubt, about this many short episodes begin on the route."""
READ_TRANSITIONS = 300_000
"""Classes are read at the entrances nearest to the route, as far as the product MDP stays about this small."""
TURN_COST = 2e-3
"""The share of its probability that a plan must gain to turn back through a door. Less is the model's noise."""
MISAIM_COST, _RARELY = 0.02, 0.05
"""The same for a leg that nearly always leaves by another exit than its target, whose route would read falsely."""
SHUN_COST = 0.5
USUAL_ROOMS = 100
"""On a larger map the limit on rounds grows with the root of the rooms, as a route does."""
DRAFT_TICKS = 32
RELATIVE_REGRET = 0.05
"""The search stops when the expected regret is below this share of the plan's failures, or of its successes."""
MIN_REGRET = 3e-4
PILOT, FIRST_ROUND, RACE = 0.25, 0.5, 0.5
"""Shares of `planner.episodes`: for the first plan alone, for the first round, and for each plan in the last race."""


@dataclass(frozen=True)
class Search:
    plan: Plan
    estimates: Estimates
    """What is believed of each leg at the end, with no `collision_cost`."""
    rounds: int
    steps: int
    crossings: np.ndarray
    """[leg]: how often the plans that were sampled took it."""


def find_plan(
    world: World,
    policies: Policies,
    goal: Goal,
    settings: SynthesisSettings,
    *,
    seed: int,
    leg_models: LegModels | None = None,
    shunned: Collection[Leg] = (),
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> Search:
    """The best plan found for `goal`. `leg_models`, from `verify` on this world and these policies, start it off.

    It keeps off the legs that are `shunned`, wherever there is a way round.
    """
    options = settings.planner
    planner = _Planner(world, policies, goal, options, leg_models)
    planner.shun(shunned)
    runner = PlanRunner(world, policies, settings, seed, executor)
    plan = planner.first_plan()
    _require_route(plan)
    most = math.ceil(options.rounds * max(len(world.graph.rooms) / USUAL_ROOMS, 1) ** 0.5)
    most *= options.sample and options.refit
    random, race, rounds = np.random.default_rng([seed, Purpose.PLAN]), Race(options), 0

    def try_out(plans: list[Plan], share: float) -> None:
        samples = runner.run(plans, math.ceil(share * planner.episodes(plans[0]) / len(plans)))
        for one, sample in zip(plans, samples, strict=True):
            race.record(one, sample)
        planner.learn(join(samples), Sampled.ON_PLAN, np.concatenate(list(map(_circled, plans, samples))))

    if most:
        try_out([plan], PILOT)
    while most and not planner.suffices(plan, settings.certificate.target):
        plan = planner.next_plan(plan)
        draws = [planner.draw(random, factor) for factor in RISK_FACTORS if rounds < most]
        plans = [plan, *map(planner.solve, draws)]
        if not draws or (rounds and race.knows(plan) and planner.converged(plan, plans[1:], draws)):
            plan = planner.finished(plan)
            plan = race.winner(plan, partial(runner.run, episodes=math.ceil(RACE * planner.episodes(plan))))
            break
        try_out(plans := plans + planner.plain_plans(plan), 1 if rounds else FIRST_ROUND)
        if spots := runner.run_from(plans, [planner.doubtful_entrances(one, random) for one in plans]):
            planner.learn(spots, Sampled.OTHERWISE)
        rounds += 1
        if watch:
            watch(rounds, most + 1)
    else:
        plan = planner.finished(plan)
    if watch:
        watch(most + 1, most + 1)
    estimates = planner.posterior.estimates(planner.read | _reacts_at(plan))
    return Search(plan, estimates, rounds, runner.steps, planner.tried())


class _Planner:
    """The posterior, the entrances at which the class is read, and the plans that are best for them."""

    def __init__(
        self, world: World, policies: Policies, goal: Goal, settings: PlannerSettings, leg_models: LegModels | None
    ) -> None:
        self.policies, self.goal, self.settings = policies, goal, settings
        self.draft = settings.model_copy(update={"ticks": min(settings.ticks, DRAFT_TICKS)})
        self.legs = legs = Legs.of(world.graph, policies)
        self.laned = laned = LanedLegs.of(world, legs)
        model, timed = (leg_models and leg_models.model) or policies.model, goal.deadline is not None
        if model and len(legs) and suits(model, world, legs):
            prior = Prior.of(forecast(model, world, legs, laned.leg, laned.lane), settings.discount, timed)
        elif settings.sample:
            prior = Prior.flat(laned, settings.discount)
        else:
            raise InputError(
                "these policies have no latent model of this world's crossings, so planner.sample must be true"
            )
        log = CrossingLog.empty()
        if leg_models and leg_models.sample and settings.refit:
            log = CrossingLog.of(laned, leg_models.sample, classes_of(policies, leg_models.sample), Sampled.OTHERWISE)
        self._believe = partial(Posterior, laned, prior, settings=settings, timed=timed)
        self.posterior = self._believe(log)
        # Where rooms are independent a plan must suit the compositional certificate, which knows no class.
        independent = isinstance(world, Separable) and world.dependence() is None
        shifts = np.array([class_shift(policies.members[name]) for name in legs.policies])
        self.reacting = Reacting(shifts, _may_retarget(world, settings)) if settings.classes else None
        self.tracks = prior.classes > 1 and not independent
        self.reads = self.tracks and not timed
        self.read = np.zeros(len(legs.graph.exits), np.bool_)
        doors = np.array([exit.door for exit in legs.graph.exits])
        turns_back = (doors[laned.entrance] == doors[laned.target]) & (doors[laned.target] != "")
        self.kept = 1 - TURN_COST * turns_back[:, None]
        """[row, 1]: the share of a plan's worth that is left after the costs that are no risks."""

    def shun(self, legs: Collection[Leg]) -> None:
        exits = {exit.name: index for index, exit in enumerate(self.legs.graph.exits)}
        numbers = self.legs.along(
            (exits[one.entrance], exits[one.target], self.legs.policies.index(one.policy)) for one in legs
        )
        self.kept = self.kept * (1 - SHUN_COST * np.isin(self.laned.leg, numbers)[:, None])

    def first_plan(self) -> Plan:
        plan = self.solve(self.costed(self.posterior.risk))
        return self.next_plan(plan) if self.reads else plan

    def next_plan(self, last: Plan) -> Plan:
        """The best plan for the posterior, reading classes around the route of the `last` one."""
        if self.reads:
            self.read = self._around(last)
        return self.solve(self.costed(self.posterior.risk))

    def solve(self, estimates: Estimates, settings: PlannerSettings | None = None) -> Plan:
        return best_plan(self.legs, estimates, self.goal, settings or self.draft, self.reacting)

    def plain_plans(self, favourite: Plan) -> list[Plan]:
        """The best plan that reads neither class nor clock, as a rival, where the `favourite` reads either.

        The class is not all of the state, so reactions that the model likes can do harm. And a clock and the classes
        together make too large a product, so under a deadline a crossing gets no credit for what it gains the next.
        """
        if not self.tracks or (self.reads and not favourite.reactions):
            return []
        goal, read = replace(self.goal, deadline=None), self._around(favourite)
        estimates = self.posterior.estimates(read, self._survival(self.posterior.risk))
        return [replace(best_plan(self.legs, estimates, goal, self.draft), goal=self.goal)]

    def suffices(self, plan: Plan, target: float | None) -> bool:
        """Whether no plan can gain enough to matter, or this one fails at most half as often as `target` allows."""
        if self.settings.objective == "value" or self.settings.collision_cost:
            return False
        product = product_mdp(self.legs, self.posterior.estimates(self.read), self.goal, self.draft).follow(plan)
        failures = 1 - storm.reach(product.model(product.transitions.chance))[BEGIN]
        return bool(failures <= max(MIN_REGRET, (1 - target) / 2 if target else 0))

    def costed(self, risk: np.ndarray, following: np.ndarray | None = None) -> Estimates:
        """Estimates for the chances of failing `risk` [row, class], less the costs of collisions and odd legs."""
        rows = self.posterior.estimates(self.read, self._survival(risk), following)
        reached = (rows.leg < 0) | (rows.exit == self.legs.target[rows.leg])
        arrivals, exits = (np.bincount(rows.leg + 1, rows.chance * kept) for kept in (reached, 1))
        kept = 1 - MISAIM_COST * (arrivals < _RARELY * exits)[rows.leg + 1]
        return rows._replace(chance=rows.chance * kept, value=rows.value * kept)

    def _survival(self, risk: np.ndarray) -> np.ndarray:
        costs = self.settings.collision_cost * self.posterior.collision * risk / self.posterior.risk.clip(1e-300)
        return (1 - risk).clip(1e-9) / (1 + costs) * self.kept

    def draw(self, random: np.random.Generator, factor: float) -> Estimates:
        untried = FAMILIAR / (FAMILIAR + self.posterior.tried[:, None])
        risk, following = self.posterior.draw(random)
        # On the odds, so that a leg which always fails is not tried again and again.
        factors = 1 - (1 - factor) * untried
        return self.costed(factors * risk / (factors * risk + 1 - risk), following)

    def converged(self, plan: Plan, optima: list[Plan], draws: list[Estimates]) -> bool:
        """Whether the plan's mean regret is small, against the `optima` for the `draws` from the posterior."""
        values = []
        for optimum, draw in zip(optima, draws, strict=True):
            product = product_mdp(self.legs, draw, self.goal, self.draft)
            values.append([objective_value(product, one, self.draft) for one in (optimum, plan)])
        best, ours = np.mean(values, axis=0)
        return best - ours <= min(max(RELATIVE_REGRET * (1 - best), MIN_REGRET), RELATIVE_REGRET * best / 4)

    def finished(self, draft: Plan) -> Plan:
        """Under a deadline, the plan for the whole clock in place of a draft."""
        return draft if self.goal.deadline is None else self.solve(self.costed(self.posterior.risk), self.settings)

    def learn(self, sample: Rollouts, sampled: Sampled, circled: np.ndarray | None = None) -> None:
        """`circled` is as for `CrossingLog.of`."""
        classes = classes_of(self.policies, sample.crossings).clip(max=self.posterior.prior.classes - 1)
        won = sample.episodes.ending == Ending.SUCCESS
        log = CrossingLog.of(self.laned, sample.crossings, classes, sampled, circled, won)
        self.posterior = self._believe(stack([self.posterior.log, log]))

    def tried(self) -> np.ndarray:
        """[leg]: its crossings in whole episodes of plans."""
        return np.bincount(self.laned.leg, self.posterior.tried).astype(np.int64)

    def episodes(self, plan: Plan) -> int:
        """For a round."""
        estimates = self.posterior.estimates(np.zeros_like(self.read))
        return within_budget(self.settings.episodes, self.legs, estimates, plan, self.settings)

    def doubtful_entrances(self, plan: Plan, random: np.random.Generator) -> np.ndarray:
        """Where to begin episodes so that they try the legs of the plan's routes that whole episodes seldom come to."""
        leg, laned = np.unique(self.legs.along(chain(*plan.routes()))), self.laned
        leg = leg[self.tried()[leg] < FAMILIAR]
        if not len(leg):
            return leg
        doubt = np.maximum.reduceat(self.posterior.doubt(), laned.first[:-1])[leg] + 1e-12
        return self.legs.entrance[random.choice(leg, SPOT_EPISODES * len(leg), p=doubt / doubt.sum())]

    def _around(self, plan: Plan) -> np.ndarray:
        """bool [exit]: the entrances with the fewest crossings from the plan's routes, up to `READ_TRANSITIONS`."""
        legs, size = self.legs, len(self.read)
        states = np.bincount(state_keys(legs, self.goal) // len(self.goal.states), minlength=size)
        transitions = states * np.bincount(self.laned.entrance, minlength=size)
        network = sparse.csr_array((np.ones(len(legs)), (legs.entrance, legs.target)), shape=(size, size))
        on_route = np.union1d(legs.graph.starts, legs.entrance[legs.along(chain(*plan.routes()))])
        order = np.argsort(dijkstra(network, indices=on_route, unweighted=True, min_only=True), kind="stable")
        total = transitions.sum() + np.cumsum(transitions[order]) * (self.posterior.prior.classes**2 - 1)
        return np.isin(np.arange(size), order[total <= READ_TRANSITIONS])


def _may_retarget(world: World, settings: PlannerSettings) -> bool:
    """Going back to wait can be fatal in ways that a few walks never show, so it must have been tried.

    Plans try it in the rounds of sampling. Otherwise the model must have met it on made-up maps.
    """
    if not (isinstance(world, Described) and settings.refit):
        return False
    return settings.sample or (isinstance(world, Varied) and world.variant(0) is not None)


def _reacts_at(plan: Plan) -> np.ndarray:
    """bool [exit]: the entrances at which the plan has a reaction."""
    reacts = np.zeros(len(plan.graph.exits), np.bool_)
    for rules in plan.tables[1:]:
        reacts[rules.entrance] = True
    return reacts


def is_unfamiliar(world: World, policies: Policies) -> bool:
    """Whether the world has a rule or a kind of thing that the policies' model never saw, and so ignores."""
    legs, model = Legs.of(world.graph, policies), policies.model
    if model is None or not len(legs):
        return False
    features = ways_of(world, legs, np.arange(0, len(legs), math.ceil(len(legs) / 1000))).features
    low, high = model.ranges.numpy()
    return features.shape[1] == len(low) and bool((np.abs(features - low) > 1e-3)[:, low == high].any())


def _circled(plan: Plan, sample: Rollouts) -> np.ndarray:
    """bool [episode]: those that were cut, or used up the plan's reactions."""
    episodes = sample.episodes
    crossings = np.bincount(sample.crossings.episode, minlength=len(episodes.start))
    return (episodes.ending == Ending.CUT) | (crossings > (plan.reactions.limit if plan.reactions else np.inf))


def _require_route(plan: Plan) -> None:
    graph, goal = plan.graph, plan.goal
    if not len(plan.rules.target) and not any(goal.after(goal.initial, start) == ACCEPTED for start in graph.starts):
        raise InputError("the policies do not serve enough exits for any way through the map to meet the goal")
