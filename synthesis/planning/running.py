"""Running the episodes from which the planner learns."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing
from itertools import chain, islice

import numpy as np

from latent.policies import Policies
from rooms.protocol import Enterable, World
from rooms.seeds import Purpose, episode_seeds
from synthesis.plan import Plan
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Rollouts, join
from synthesis.simulation.rollouts import Chunk, crossing_limit, run_chunks

SPOT_CROSSINGS = 3
"""The length of an episode that begins at a door."""


class PlanRunner:
    """Runs plans, each time on new seeds, and counts the steps."""

    def __init__(
        self, world: World, policies: Policies, settings: SynthesisSettings, seed: int, executor: Executor | None
    ) -> None:
        self.world, self.policies, self.sampling = world, policies, settings.sampling
        self.seed, self.executor = seed, executor
        self.streams = self.steps = 0

    def run(self, plans: Sequence[Plan], episodes: int) -> list[Rollouts]:
        """That many whole episodes of each plan."""
        return self._run([self._chunk(plan, episodes, crossing_limit(plan)) for plan in plans])

    def run_from(self, plans: Sequence[Plan], entrances: Sequence[np.ndarray]) -> Rollouts | None:
        """A short episode of each plan from each of its `entrances`. None if there is none, or the world cannot."""
        wanted = [(plan, some) for plan, some in zip(plans, entrances, strict=True) if len(some)]
        if not wanted:
            return None
        with closing(self.world.simulator(1)) as simulator:
            if not isinstance(simulator, Enterable):
                return None
        return join(self._run([self._chunk(plan, len(some), SPOT_CROSSINGS, some) for plan, some in wanted]))

    def _chunk(self, plan: Plan, episodes: int, crossings: int, entrances: np.ndarray | None = None) -> Chunk:
        seeds = episode_seeds(self.seed, Purpose.PLAN, episodes, stream=self.streams)
        self.streams += 1
        return Chunk(self.world, self.policies, plan, seeds, self.sampling.slots, crossings, False, entrances)

    def _run(self, wholes: list[Chunk]) -> list[Rollouts]:
        cuts = [whole.cut(self.sampling.chunk) for whole in wholes]
        parts = run_chunks(list(chain(*cuts)), self.executor)
        samples = [join(list(islice(parts, len(cut)))) for cut in cuts]
        self.steps += sum(sample.steps for sample in samples)
        return samples


def within_budget(episodes: int, legs: Legs, estimates: Estimates, plan: Plan, settings: PlannerSettings) -> int:
    """As many of `episodes` as the budget in steps allows, if each runs the whole route from its start."""
    steps = estimates.durations(legs)[legs.along(chain(*plan.routes()))].sum() / len(plan.graph.starts)
    return min(episodes, math.ceil(settings.steps / max(steps, 1)))
