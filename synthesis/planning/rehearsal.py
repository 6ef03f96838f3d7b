"""Fitting the crossing model to its own plans, on maps that the world makes up.

The model is first fitted to short random walks. A plan differs: it picks the legs and classes that the model overrates,
and it outruns what would catch up with a walk. Over a long route those small errors add up, so the model is fine-tuned
on episodes of the plans that it makes, as in DAgger (Ross et al., 2011).
"""

import math
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from latent.crossings.forecast import Observed, Ways
from latent.early_stopping import seeded
from latent.policies import Policies
from rooms.protocol import Varied, World
from rooms.seeds import Purpose, episode_seeds
from synthesis.logic.goals import compile_goal
from synthesis.planning.search import find_plan
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import stack
from synthesis.simulation.rollouts import Chunk, run_chunk
from synthesis.verification.forecasts import classes_of, observations

STEPS_PER_MAP = 40_000
_CROSSINGS, _STEPS_PER_EPISODE = 40, 250
"""The most crossings in an episode, and about the steps that one takes."""
_UNSAMPLED = SynthesisSettings(planner=PlannerSettings(sample=False))


def rehearse(world: World, policies: Policies, *, steps: int, seed: int, executor: Executor | None = None) -> Policies:
    """The same policies, with their model fine-tuned on about `steps` steps. It needs `Varied`, or changes nothing."""
    model, count = policies.model, steps // STEPS_PER_MAP
    if model is None or not isinstance(world, Varied):
        return policies
    seeds = np.random.SeedSequence([seed, Purpose.TRAIN]).generate_state(count).tolist()
    tables = (executor.map if executor else map)(_rehearsed, [world] * count, [policies] * count, seeds)
    if not (found := [table for table in tables if table]):
        return policies
    ways, seen = stack([ways for ways, _ in found]), stack([seen for _, seen in found])
    episode = np.cumsum(ways.start | ways.dropped)
    with seeded(seed):
        return replace(policies, model=model.refined(ways, seen._replace(episode=episode), model.home))


def _rehearsed(world: Varied, policies: Policies, seed: int) -> tuple[Ways, Observed] | None:
    """A task for one worker: the crossings of a plan for one map. They begin all over it, to take many legs."""
    other = world.variant(seed)
    if other is None or not all(policies.serving(exit) for exit in other.graph.exits if exit.door):
        return None
    plan = find_plan(other, policies, compile_goal("F goal", other.graph), _UNSAMPLED, seed=seed).plan
    episodes = math.ceil(STEPS_PER_MAP / _STEPS_PER_EPISODE)
    entrances = np.random.default_rng(seed).choice(plan.rules.entrance, episodes)
    entrances[::8] = other.graph.starts[0]
    seeds = episode_seeds(seed, Purpose.TRAIN, episodes)
    sample = run_chunk(Chunk(other, policies, plan, seeds, episodes, _CROSSINGS, entrances=entrances))
    ways, seen = observations(other, Legs.of(other.graph, policies), sample, classes_of(policies, sample.crossings))
    return ways._replace(leg=np.full(len(ways.leg), -1)), seen
