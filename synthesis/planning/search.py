"""Planning by Thompson sampling: plan, run episodes, update the posterior, until the expected regret is small.

What a crossing meets depends on the route that led to it, so legs are sampled by running plans. Each round runs the
best plan for each of a few draws from the posterior, which spends episodes only on promising legs. Verification's
random walks can make every leg look worse than it is on a route, which would lock in the first route that is run, so
the draws are optimistic about untried legs.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from latent.policies import Policies
from rooms.errors import InputError
from rooms.protocol import World
from rooms.seeds import Purpose, episode_seeds
from synthesis.logic.goals import ACCEPTED, Goal
from synthesis.plan import Plan
from synthesis.planning.product import best_plan, objective_value, product_mdp
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Estimates, Evidence, Posterior
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending, Rollouts, join
from synthesis.simulation.rollouts import Chunk, Watch, crossing_limit, run_chunks
from synthesis.verification.chains import LegModels

RISK_FACTORS = (0.7, 0.4, 0.2)
"""Optimism: for each draw of a round, the factor on an untried leg's probability of failing."""
WALK_WEIGHT = 40
"""The most crossings that a leg's sample from random walks counts as, since no plan led up to them."""
EXACT_WEIGHT = 1e6
DRAFT_TICKS = 32
RELATIVE_REGRET = 0.05
"""The search stops when the expected regret is below this share of the plan's failures, or of its successes."""
MIN_REGRET = 2e-4
CHALLENGERS = 2
MARGIN = 1.0
"""The standard errors by which a challenger must win."""
Route = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Search:
    plan: Plan
    estimates: Estimates
    """The posterior mean for each leg at the end, with no `collision_cost`."""
    rounds: int
    steps: int


def find_plan(
    world: World,
    policies: Policies,
    goal: Goal,
    settings: SynthesisSettings,
    *,
    seed: int,
    leg_models: LegModels | None = None,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> Search:
    """The best plan found for `goal`. `leg_models`, from `verify` on this world and these policies, start it off."""
    legs, planner, sampling = Legs.of(world.graph, policies), settings.planner, settings.sampling
    draft = planner.model_copy(update={"ticks": min(planner.ticks, DRAFT_TICKS)})
    if leg_models is None:
        evidence = Evidence.none(legs)
    elif planner.refit:
        evidence = Evidence(leg_models.estimates, np.minimum(leg_models.crossings, WALK_WEIGHT))
    else:
        # The learned network's figures are taken as they are, and no episode's outcome corrects them.
        evidence = Evidence(leg_models.estimates, leg_models.crossings * EXACT_WEIGHT)
    posterior = Posterior(legs, evidence, planner.discount)
    plan = best_plan(legs, posterior.mean(), goal, draft)
    _require_route(plan)
    random, race = np.random.default_rng([seed, Purpose.PLAN]), Race(planner)
    (tried, collisions), rounds, steps = np.zeros((2, len(legs))), 0, 0

    def run(plans: Sequence[Plan], episodes: int) -> list[Rollouts]:
        nonlocal steps
        seeds = episode_seeds(seed, Purpose.PLAN, episodes * len(plans), stream=rounds).reshape(len(plans), -1)
        cuts = [
            Chunk(world, policies, one, share, sampling.slots, crossing_limit(one)).cut(sampling.chunk)
            for one, share in zip(plans, seeds, strict=True)
        ]
        parts = run_chunks([chunk for cut in cuts for chunk in cut], executor)
        samples = [join(list(islice(parts, len(cut)))) for cut in cuts]
        steps += sum(sample.steps for sample in samples)
        return samples

    while planner.refit and rounds < planner.rounds:
        untried = WALK_WEIGHT / (WALK_WEIGHT + tried)
        draws = [posterior.draw(random, 1 - (1 - factor) * untried) for factor in RISK_FACTORS]
        candidates = [best_plan(legs, draw, goal, draft) for draw in draws]
        if rounds > 1 and _converged(legs, plan, candidates, draws, draft):
            break
        plans = [plan, *candidates]
        episodes = within_budget(planner.episodes, legs, posterior.mean(), plan, planner)
        samples = run(plans, math.ceil(episodes / len(plans)))
        for one, sample in zip(plans, samples, strict=True):
            race.record(one, sample)
        crossings = join(samples).crossings
        observed = Evidence.of(legs, crossings, planner.discount)
        collisions += np.bincount(legs.taken(crossings), crossings.hits > 0, len(legs))
        evidence, tried, rounds = evidence + observed, tried + observed.crossings, rounds + 1
        posterior = Posterior(legs, evidence.with_losses(planner.collision_cost * collisions), planner.discount)
        plan = best_plan(legs, posterior.mean(), goal, draft)
        if watch:
            watch(rounds, planner.rounds + 1)
    if goal.deadline is not None:
        plan = best_plan(legs, posterior.mean(), goal, planner)
    episodes = within_budget(planner.episodes, legs, posterior.mean(), plan, planner)
    plan = race.winner(plan, partial(run, episodes=episodes))
    if watch:
        watch(planner.rounds + 1, planner.rounds + 1)
    return Search(plan, Posterior(legs, evidence, planner.discount).mean(), rounds, steps)


def within_budget(episodes: int, legs: Legs, estimates: Estimates, plan: Plan, settings: PlannerSettings) -> int:
    """As many of `episodes` as the budget in steps allows, if each runs the plan's whole route."""
    steps = estimates.durations(legs)[legs.along(plan.route())].sum()
    return min(episodes, math.ceil(settings.steps / max(steps, 1)))


def _converged(legs: Legs, plan: Plan, optima: list[Plan], draws: list[Estimates], settings: PlannerSettings) -> bool:
    """Whether the plan's mean regret is small, against the `optima` for the `draws` from the posterior."""
    values = []
    for optimum, draw in zip(optima, draws, strict=True):
        product = product_mdp(legs, draw, plan.goal, settings)
        values.append([objective_value(product, optimum, settings), objective_value(product, plan, settings)])
    best, ours = np.mean(values, axis=0)
    return best - ours <= min(max(RELATIVE_REGRET * (1 - best), MIN_REGRET), RELATIVE_REGRET * best / 4)


def _require_route(plan: Plan) -> None:
    graph, goal = plan.graph, plan.goal
    if not len(plan.rules.target) and not any(goal.after(goal.initial, start) == ACCEPTED for start in graph.starts):
        raise InputError("the policies do not serve enough exits for any way through the map to meet the goal")


class Race:
    """Racing among plans: the returns of the episodes run so far, by route, and the last plan that took each route."""

    def __init__(self, settings: PlannerSettings) -> None:
        self.discount = settings.discount if settings.objective == "value" else 1 - settings.haste
        self.collision_cost = settings.collision_cost
        self.plans: dict[Route, Plan] = {}
        self.scores: dict[Route, np.ndarray] = {}

    def record(self, plan: Plan, sample: Rollouts) -> None:
        route = tuple(plan.route())
        self.plans[route] = plan
        self.scores[route] = np.append(self.scores.get(route, []), self._scores(sample))

    def winner(self, favourite: Plan, run: Callable[[Sequence[Plan]], list[Rollouts]]) -> Plan:
        """The favourite, unless a plan that has looked as good so far beats it in fresh episodes."""
        current = tuple(favourite.route())
        others = sorted(self.scores.keys() - {current}, key=lambda route: (-self.scores[route].mean(), route))
        baseline = self.scores.get(current)
        close = [route for route in others if baseline is None or _z_score(self.scores[route], baseline) > 0]
        if not close:
            return favourite
        plans = [favourite, *(self.plans[route] for route in close[:CHALLENGERS])]
        scores = [self._scores(sample) for sample in run(plans)]
        best = int(np.argmax([score.mean() for score in scores]))
        return plans[best] if _z_score(scores[best], scores[0]) > MARGIN else favourite

    def _scores(self, sample: Rollouts) -> np.ndarray:
        episodes = sample.episodes
        won = (episodes.ending == Ending.SUCCESS) * self.discount**episodes.elapsed
        return won - self.collision_cost * (episodes.hits > 0)


def _z_score(one: np.ndarray, other: np.ndarray) -> float:
    """The difference of the mean returns in standard errors, allowing for one failure that neither has shown yet."""
    scale = max(one.max(), other.max(), 1e-100)
    variance = sum((scores.var() + scale**2 / len(scores)) / len(scores) for scores in (one, other))
    return float((one.mean() - other.mean()) / np.sqrt(variance))
