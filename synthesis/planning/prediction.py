"""Policy evaluation: what the latent models of the legs predict for a frozen plan."""

import math
from collections import Counter
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from latent.policies import Policies
from rooms.graph import RoomGraph
from rooms.protocol import World
from rooms.seeds import Purpose, episode_seeds
from synthesis.mdp import storm
from synthesis.plan import Plan
from synthesis.planning.product import BEGIN, ProductMdp, product_mdp
from synthesis.planning.search import Search, within_budget
from synthesis.results import Cost, LegFigures, Pac, Predicted
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Rollouts, select, stack
from synthesis.simulation.rollouts import Watch, run_episodes
from synthesis.verification.chains import LegModels
from synthesis.verification.pac import lifted_bound
from synthesis.verification.policy_chains import PolicyChains
from synthesis.verification.traces import TracedRollouts

HELD_OUT = 8
"""One more episode in this many is held out, for the PAC bound."""
MAX_COSTS = 1000
_NO_COST = 1e-9


def predict(
    world: World,
    policies: Policies,
    search: Search,
    settings: SynthesisSettings,
    *,
    seed: int,
    leg_models: LegModels | None = None,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Predicted, Pac | None, LegModels]:
    """Refit the latent chains to fresh episodes of the plan, and evaluate the plan on them.

    Legs that those episodes never take keep the search's estimates, and their chains in `leg_models`.
    There is a PAC bound only if the policies that ran act on their bits alone, and the chains saw every step.
    """
    plan, planner, sampling, legs = search.plan, settings.planner, settings.sampling, Legs.of(world.graph, policies)
    episodes = within_budget(planner.predict_episodes, legs, search.estimates, plan, planner)

    def sample(count: int, stream: int, watch: Watch | None) -> Rollouts:
        seeds = episode_seeds(seed, Purpose.PREDICT, count, stream=stream)
        return run_episodes(world, policies, plan, seeds, sampling, traces=True, executor=executor, watch=watch)

    fitted = sample(episodes, 0, watch)
    fresh, by_policy = LegModels.fit(legs, fitted, planner.discount), None
    if not planner.refit:
        by_policy = PolicyChains.of(legs, policies, TracedRollouts.of(legs, fitted), settings.verify.codes)
        fresh = replace(fresh, estimates=by_policy.estimates(planner.discount))
    pac, steps = None, fitted.steps
    on_bits = all(policies.members[plan.policies[policy]].on_bits for policy in np.unique(fitted.crossings.policy))
    if on_bits and not fitted.shortened.any():
        held_out = sample(math.ceil(episodes / HELD_OUT), 1, None)
        pac = lifted_bound(legs, fresh.chains, held_out, planner.discount, settings.certificate.confidence, by_policy)
        steps += held_out.steps
    others = select(search.estimates, fresh.crossings[search.estimates.leg] == 0)
    estimates = stack([fresh.estimates, others]).merged()
    predicted = evaluate(plan, legs, estimates, planner, fresh.crossings)
    whole = replace(fresh.over(leg_models) if leg_models else fresh, estimates=estimates)
    return replace(predicted, steps=steps), pac, whole


def evaluate(
    plan: Plan, legs: Legs, estimates: Estimates, settings: PlannerSettings, crossings: np.ndarray | None = None
) -> Predicted:
    """The plan's figures, from the Markov chain that it induces. `crossings` [leg] are the estimates' sample sizes."""
    product = product_mdp(legs, estimates, plan.goal, settings)
    chain = product.follow(plan)
    probability = float(storm.reach(chain.model(chain.transitions.chance))[BEGIN])
    value = float(storm.reach(chain.model(chain.transitions.value))[BEGIN])
    optimum = float(storm.reach(product.model(product.transitions.chance))[BEGIN])
    estimates = estimates.averaged(chain.leg[1:], chain.context[1:], chain.visits()[1:])
    chances, values = estimates.on_target(legs)
    durations = estimates.durations(legs)
    timed = plan.goal.deadline is not None
    route = legs.along(plan.route(steps=(lambda *leg: durations[legs.along([leg])[0]]) if timed else None))
    counts = np.zeros(len(legs)) if crossings is None else crossings
    visits, failed = _visits_and_failures(chain)
    # A leg of the route that the chain never comes to fails where it passes no exit.
    passed = np.bincount(estimates.leg, estimates.chance, len(legs))
    failures = np.divide(failed, visits, out=1.0 - passed, where=visits > 0).clip(0, 1)

    def figures(some: np.ndarray) -> tuple[LegFigures, ...]:
        return tuple(
            LegFigures(legs.named(n), float(chances[n]), float(values[n]), int(counts[n]), float(failures[n]))
            for n in some
        )

    costliest = np.argsort(-failed, kind="stable")[: min(MAX_COSTS, (failed > _NO_COST).sum())]
    costs = tuple(Cost(legs.named(leg), float(failed[leg])) for leg in costliest)
    rooms: Counter[str] = Counter()
    for cost in costs:
        rooms.update({cost.leg.room: cost.loss})
    weakest = rooms.most_common(1)[0][0] if rooms else None
    taken = figures(np.unique(chain.leg[1:]))
    return Predicted(probability, value, max(optimum, probability), figures(route), costs, weakest, taken)


def focus(predicted: Predicted, graph: RoomGraph) -> dict[tuple[int, int], float]:
    """Weights over entrances and targets, adding up to 1, for training where the plan loses most.

    If it loses nowhere, they are even along its route.
    """
    numbers = {exit.name: index for index, exit in enumerate(graph.exits)}
    costs = predicted.costs or [Cost(figures.leg, 1.0) for figures in predicted.route]
    total = sum(cost.loss for cost in costs)
    weights: dict[tuple[int, int], float] = {}
    for cost in costs:
        key = (numbers[cost.leg.entrance], numbers[cost.leg.target])
        weights[key] = weights.get(key, 0) + cost.loss / total
    return weights


def _visits_and_failures(chain: ProductMdp) -> tuple[np.ndarray, np.ndarray]:
    """For each leg, the expected crossings of it in an episode, and the chance that the episode is lost on it."""
    model, visits = chain.model(chain.transitions.chance), chain.visits()
    lost = 1 - model.matrix.sum(axis=1) - model.win
    failed = visits * np.where(lost > _NO_COST, lost, 0)
    leg, size = chain.leg[1:], len(chain.legs)
    return np.bincount(leg, visits[1:], size), np.bincount(leg, failed[1:], size)
