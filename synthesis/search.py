"""Planning and sampling in turns, until the plan settles.

What a crossing meets depends on the way that led to it, so the legs are sampled by running plans. Each round draws a
few plausible sets of estimates and runs the best plan for each (Thompson sampling), which spends episodes only on
legs that might be worth taking.
"""

import math
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from latent.policies import Policies
from rooms.errors import InputError
from rooms.protocol import World
from rooms.seeds import Purpose, episode_seeds
from synthesis.crossings import join
from synthesis.estimates import Belief, Estimates, Evidence
from synthesis.goals import ACCEPTED, Goal
from synthesis.legs import Legs
from synthesis.plan import Plan
from synthesis.planner import best_plan, worth
from synthesis.rollouts import Chunk, Watch, patience, run_chunks
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.stitching import stitch
from synthesis.survey import Survey

DRAWS = 4
"""Plans tried in a round."""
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
    """What the plan is best for."""
    rounds: int
    steps: int


def find_plan(
    world: World,
    policies: Policies,
    goal: Goal,
    settings: SynthesisSettings,
    *,
    seed: int,
    survey: Survey | None = None,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> Search:
    """`survey` is verification's, of this world and these policies."""
    legs, planner, sampling = Legs.of(world.graph, policies), settings.planner, settings.sampling
    draft = planner.model_copy(update={"ticks": min(planner.ticks, DRAFT_TICKS)})
    evidence = Evidence(survey.estimates, survey.crossings).capped(ROAMING_WORTH) if survey else Evidence.none(legs)
    if survey and not planner.refit:
        # The learned network's figures are taken as they are, and no episode's outcome corrects them.
        evidence = Evidence(survey.estimates, survey.crossings * CERTAIN)
    belief = Belief(legs, evidence, planner.discount)
    plan = best_plan(legs, belief.mean(), goal, draft)
    _require_way(plan)
    random = np.random.default_rng([seed, Purpose.PLAN])
    rounds = steps = calm = 0
    while planner.refit and rounds < planner.rounds:
        draws = [belief.draw(random) for _ in range(DRAWS)]
        rivals = [best_plan(legs, draw, goal, draft) for draw in draws]
        calm = calm + 1 if rounds and _settled(legs, plan, rivals, draws, draft) else 0
        if calm == 2:
            break
        episodes = affordable(planner.episodes, legs, belief.mean(), plan, planner)
        shares = np.array_split(episode_seeds(seed, Purpose.PLAN, episodes, stream=rounds), DRAWS)
        wholes = [
            Chunk(world, policies, rival, seeds, sampling.slots, patience(rival))
            for rival, seeds in zip([plan, *rivals[1:]], shares, strict=True)
        ]
        sample = join(list(run_chunks([part for whole in wholes for part in whole.cut(sampling.chunk)], executor)))
        evidence += Evidence.of(legs, sample.crossings, planner.discount)
        belief = Belief(legs, evidence, planner.discount)
        plan = best_plan(legs, belief.mean(), goal, draft)
        rounds, steps = rounds + 1, steps + sample.steps
        if watch:
            watch(rounds, planner.rounds)
    if watch:
        watch(planner.rounds, planner.rounds)
    if goal.deadline is not None:
        plan = best_plan(legs, belief.mean(), goal, planner)
    return Search(plan, belief.mean(), rounds, steps)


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
