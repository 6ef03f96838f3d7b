"""Planning and sampling in turns, until the plan settles.

What a crossing meets depends on the way that led to it, so the legs are sampled by running plans. Each round draws a
few plausible sets of estimates and runs the best plan for each (Thompson sampling), which spends episodes only on
legs that might be worth taking. Roaming can make every leg look worse than it is on a route, which would lock in the
first route that is run, so the draws give untried legs the benefit of the doubt.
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
from synthesis.planning.product import best_plan, stitch, worth
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Belief, Estimates, Evidence
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending, Rollouts, join
from synthesis.simulation.rollouts import Chunk, Watch, crossing_limit, run_chunks
from synthesis.verification.chains import LegModels

DOUBTS = (0.7, 0.4, 0.2)
"""For each rival plan in a round, the share of an untried leg's risk that it believes in."""
ROAMING_WORTH = 40
"""The most crossings that a leg's roaming sample counts as, since no plan led up to them."""
CERTAIN = 1e6
DRAFT_TICKS = 32
SETTLED = 0.05
"""A plan has settled when the draws expect to gain less than this share of its failures, or of its successes."""
NEGLIGIBLE = 2e-4


@dataclass(frozen=True)
class Search:
    plan: Plan
    estimates: Estimates
    """What was believed of each leg at the end, with no `collision_cost`."""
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
    """`leg_models` is verification's, of this world and these policies."""
    legs, planner, sampling = Legs.of(world.graph, policies), settings.planner, settings.sampling
    draft = planner.model_copy(update={"ticks": min(planner.ticks, DRAFT_TICKS)})
    evidence = (
        Evidence(leg_models.estimates, leg_models.crossings).capped(ROAMING_WORTH)
        if leg_models
        else Evidence.none(legs)
    )
    if leg_models and not planner.refit:
        # The learned network's figures are taken as they are, and no episode's outcome corrects them.
        evidence = Evidence(leg_models.estimates, leg_models.crossings * CERTAIN)
    belief = Belief(legs, evidence, planner.discount)
    plan = best_plan(legs, belief.mean(), goal, draft)
    _require_way(plan)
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
        untried = ROAMING_WORTH / (ROAMING_WORTH + tried)
        draws = [belief.draw(random, 1 - (1 - doubt) * untried) for doubt in DOUBTS]
        rivals = [best_plan(legs, draw, goal, draft) for draw in draws]
        if rounds > 1 and _settled(legs, plan, rivals, draws, draft):
            break
        plans = [plan, *rivals]
        samples = run(plans, math.ceil(affordable(planner.episodes, legs, belief.mean(), plan, planner) / len(plans)))
        for one, sample in zip(plans, samples, strict=True):
            race.record(one, sample)
        crossings = join(samples).crossings
        news = Evidence.of(legs, crossings, planner.discount)
        collisions += np.bincount(legs.taken(crossings), crossings.hits > 0, len(legs))
        evidence, tried, rounds = evidence + news, tried + news.crossings, rounds + 1
        belief = Belief(legs, evidence.with_losses(planner.collision_cost * collisions), planner.discount)
        plan = best_plan(legs, belief.mean(), goal, draft)
        if watch:
            watch(rounds, planner.rounds + 1)
    if goal.deadline is not None:
        plan = best_plan(legs, belief.mean(), goal, planner)
    plan = race.winner(plan, partial(run, episodes=affordable(planner.episodes, legs, belief.mean(), plan, planner)))
    if watch:
        watch(planner.rounds + 1, planner.rounds + 1)
    return Search(plan, Belief(legs, evidence, planner.discount).mean(), rounds, steps)


def affordable(episodes: int, legs: Legs, estimates: Estimates, plan: Plan, settings: PlannerSettings) -> int:
    """As many of `episodes` as the budget in steps allows, if each runs the plan's whole route."""
    steps = estimates.durations(legs)[legs.along(plan.route())].sum()
    return min(episodes, math.ceil(settings.steps / max(steps, 1)))


def _settled(legs: Legs, plan: Plan, rivals: list[Plan], draws: list[Estimates], settings: PlannerSettings) -> bool:
    worths = []
    for rival, draw in zip(rivals, draws, strict=True):
        stitched = stitch(legs, draw, plan.goal, settings)
        worths.append([worth(stitched, rival, settings), worth(stitched, plan, settings)])
    best, ours = np.mean(worths, axis=0)
    return best - ours <= min(max(SETTLED * (1 - best), NEGLIGIBLE), SETTLED * best / 4)


def _require_way(plan: Plan) -> None:
    graph, goal = plan.graph, plan.goal
    if not len(plan.rules.target) and not any(goal.after(goal.initial, start) == ACCEPTED for start in graph.starts):
        raise InputError("the policies do not serve enough exits for any way through the map to meet the goal")


CHALLENGERS = 2
MARGIN = 1.0
"""The standard errors by which a challenger must win."""

Route = tuple[tuple[int, int, int], ...]


class Race:
    """The scores of the episodes run so far, by route, and the last plan that took each route."""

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
        own = tuple(favourite.route())
        others = sorted(self.scores.keys() - {own}, key=lambda route: (-self.scores[route].mean(), route))
        close = [route for route in others if own not in self.scores or _lead(self.scores[route], self.scores[own]) > 0]
        if not close:
            return favourite
        plans = [favourite, *(self.plans[route] for route in close[:CHALLENGERS])]
        scores = [self._scores(sample) for sample in run(plans)]
        best = int(np.argmax([score.mean() for score in scores]))
        return plans[best] if _lead(scores[best], scores[0]) > MARGIN else favourite

    def _scores(self, sample: Rollouts) -> np.ndarray:
        episodes = sample.episodes
        won = (episodes.ending == Ending.SUCCESS) * self.discount**episodes.elapsed
        return won - self.collision_cost * (episodes.hits > 0)


def _lead(one: np.ndarray, other: np.ndarray) -> float:
    """In standard errors, allowing for one failure that neither has shown yet."""
    scale = max(one.max(), other.max(), 1e-100)
    variance = sum((scores.var() + scale**2 / len(scores)) / len(scores) for scores in (one, other))
    return float((one.mean() - other.mean()) / np.sqrt(variance))
