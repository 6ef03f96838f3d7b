"""Policy evaluation: what the latent models of the legs predict for a frozen plan."""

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
from synthesis.planning.running import within_budget
from synthesis.planning.search import Search
from synthesis.results import Cost, LegFigures, Pac, Predicted
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.rollouts import Watch, run_episodes
from synthesis.verification.chains import LegModels
from synthesis.verification.forecasts import stored_model
from synthesis.verification.pac import lifted_bound
from synthesis.verification.traces import without_classes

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
    """Evaluate the plan in the model that it was made in. No episode of the frozen plan changes that model.

    Some are run for the lifted PAC bound, where the map was verified. The returned models have the search's estimates.
    """
    plan, planner, legs = search.plan, settings.planner, Legs.of(world.graph, policies)
    models = leg_models or replace(
        LegModels.unsampled(legs, search.estimates), model=stored_model(world, legs, policies)
    )
    crossings = models.crossings + search.crossings
    predicted = replace(evaluate(plan, legs, search.estimates, planner, crossings), steps=search.steps)
    pac, on_bits = None, all(policies.members[figures.leg.policy].on_bits for figures in predicted.legs)
    # The chains between codes know no risk class, so they cannot follow a plan that reacts to one.
    if on_bits and models.crossings.any() and not plan.reactions:
        episodes = within_budget(planner.predict_episodes, legs, search.estimates, plan, planner)
        seeds = episode_seeds(seed, Purpose.PREDICT, episodes)
        sampling, confidence = settings.sampling, settings.certificate.confidence
        held_out = run_episodes(world, policies, plan, seeds, sampling, traces=True, executor=executor, watch=watch)
        if not held_out.shortened.any():
            pac = lifted_bound(legs, models.chains, without_classes(policies, held_out), planner.discount, confidence)
    return predicted, pac, replace(models, estimates=search.estimates)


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
