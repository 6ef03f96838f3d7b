"""Random walks over a map, which sample all its legs."""

import math
from concurrent.futures import Executor
from contextlib import closing

import networkx as nx
import numpy as np

from latent.policies import Policies
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import Enterable, World
from rooms.seeds import Purpose, episode_seeds
from synthesis.settings import SynthesisSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Rollouts, join
from synthesis.simulation.rollouts import RandomWalk, Watch, run_episodes
from synthesis.verification.labels import label_names

SHORT_WALK = 4
"""Crossings in a walk that can begin anywhere. Those after the first meet whatever follows an agent through doors."""
LONGEST_WALK = 200
LABELLED_CROSSINGS = 4000
"""The fewest crossings to aim for where the world has labels of its own, which are learned from these walks alone."""
CROSSINGS_PER_ORIGIN = 100
"""Where the budget does not cover the map, walks begin at fewer entrances, so that some legs are sampled well."""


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
    least = LABELLED_CROSSINGS if label_names(world) else 0
    wanted = math.ceil(min(max(settings.verify.per_leg * len(legs), least), settings.verify.crossings) / 2)
    walk, anywhere = walk_length(world, SHORT_WALK)
    random = np.random.default_rng([seed, Purpose.VERIFY])
    chances = origins(legs, math.ceil(wanted / CROSSINGS_PER_ORIGIN), random)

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
            entrances=random.choice(len(chances), episodes, p=chances) if anywhere else None,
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


def walk_length(world: World, crossings: int) -> tuple[int, bool]:
    """The crossings in a walk, and whether it can begin anywhere. If not, it is long enough to roam the map."""
    with closing(world.simulator(1)) as simulator:
        anywhere = isinstance(simulator, Enterable)
    return crossings if anywhere else min(SHORT_WALK * len(world.graph.rooms), LONGEST_WALK), anywhere


def origins(legs: Legs, most: int, random: np.random.Generator, reachable: bool = True) -> np.ndarray:
    """The chance of beginning a walk at each exit: the starts, and up to `most` others, if `reachable` from them."""
    graph = legs.graph
    reached = nx.descendants(graph.network(), OUTSIDE) if reachable else range(len(graph.rooms))
    choices = np.diff(legs.first)
    doors = random.permutation([index for index, exit in enumerate(graph.exits) if exit.room in reached]).astype(int)
    doors, starts = doors[choices[doors] > 0][:most], list(graph.starts)
    weights = np.zeros(len(graph.exits))
    # No walk passes a start on its way, so starts get all their crossings here.
    weights[doors], weights[starts] = choices[doors], SHORT_WALK * choices[starts]
    if not weights.any():
        raise InputError("none of the policies serves an exit that can be reached from the start")
    return weights / weights.sum()
