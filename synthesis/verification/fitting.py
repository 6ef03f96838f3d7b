"""Fitting the latent model last: the policies are frozen, and walk the map and the worlds that it offers for practice.

The risk encoders are fitted first, then the crossing model on their classes. Both are stored with the policies.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from latent.crossings import risk
from latent.crossings.forecast import End, Observed, Ways
from latent.crossings.model import CrossingModel
from latent.early_stopping import HELD_OUT, seeded
from latent.external.policies import FittedPolicy
from latent.learned import LatentPolicy
from latent.policies import Policies
from latent.protocol import RoomPolicy
from latent.settings import LearningSettings
from latent.training.collecting import toward_goal
from rooms.protocol import NONE, Described, Observation, Practising, Simulator, Step, Varied, World
from rooms.seeds import Purpose, episode_seeds
from rooms.wrappers import SimulatorWrapper, WorldWrapper
from synthesis.settings import SamplingSettings, SynthesisSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Rollouts, join, stack
from synthesis.simulation.rollouts import Chunk, RandomWalk, run_chunk, run_episodes
from synthesis.verification.forecasts import observations
from synthesis.verification.walks import origins, walk_length

WALK = 8
"""Crossings in a walk, so that most of them meet what has followed the agent through several rooms."""
CROSSINGS_PER_LEG, FEWEST_CROSSINGS = 200, 4000
"""A world is walked until it has both, or its share of the steps is spent."""
FEWEST_PRACTICE_STEPS = 20_000
"""A smaller budget goes to the given map alone."""
STEPS_PER_VARIANT = 250_000
"""Few enough that most legs of a made-up world are taken a few times only: more legs teach more than more repeats."""
VARIANT_WALK, VARIANT_HASTE = 14, 5.0
"""There a walk stands for a plan. It begins at a start, is this long, and prefers the way to the goal by this much."""
_OWN_SHARE = 0.2
HORIZONS = 3
"""A risk class is trained to tell failure on this crossing and the next two."""
FEWEST_FAILURES = 100
"""With fewer for each policy, classes would be noise."""
_PILOT_EPISODES = 32
_TURNING_BACK = 0.25


class OnwardWalk(RandomWalk):
    """A random walk that draws legs by their `weights` [leg], so that it can go about as a plan does."""

    def __init__(self, legs: Legs, weights: np.ndarray, seed: int = 0) -> None:
        super().__init__(legs, seed)
        self._weights, self._cumulative = weights, np.append(0, np.cumsum(weights))

    @classmethod
    def of(cls, legs: Legs, haste: float = 1.0) -> "OnwardWalk":
        """It seldom turns back through a door, and is `haste` times as likely to go toward the goal as elsewhere."""
        doors, toward = np.array([exit.door for exit in legs.graph.exits]), toward_goal(legs.graph)
        back = (doors[legs.target] == doors[legs.entrance]) & (doors[legs.entrance] != "")
        onward = np.array([pair in toward for pair in zip(legs.entrance.tolist(), legs.target.tolist(), strict=True)])
        return cls(legs, np.where(back, _TURNING_BACK, np.where(onward, haste, 1)))

    def reseeded(self, seed: int) -> "OnwardWalk":
        return OnwardWalk(self.legs, self._weights, seed)

    def choose(
        self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray, classes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        first, end = self.legs.first[entrances], self.legs.first[entrances + 1]
        drawn = self._random.uniform(self._cumulative[first], self._cumulative[end])
        legs = np.where(first < end, np.minimum(np.searchsorted(self._cumulative, drawn, "right"), end) - 1, -1)
        return self._targets[legs], self._members[legs]


class _EntranceLog(SimulatorWrapper):
    """Keeps the first observation of every crossing, with its episode's seed."""

    def __init__(self, inner: Simulator, size: int, log: list[tuple[np.ndarray, Observation]]) -> None:
        super().__init__(inner)
        self.log, self.seeds, self.entered = log, np.zeros(size, np.int64), np.zeros(size, np.bool_)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self.seeds[slots], self.entered[slots] = seeds, True
        return self.inner.reset(slots, seeds)

    def wrap_reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        self.seeds[slots], self.entered[slots] = seeds, True
        self.inner.reset_at(slots, seeds, entrances)

    def observe(self, targets: np.ndarray) -> Observation:
        observation = self.inner.observe(targets)
        if (rows := np.flatnonzero(self.entered & (targets != NONE))).size:
            self.log.append((self.seeds[rows], {key: value[rows] for key, value in observation.items()}))
        return observation

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step = self.inner.step(actions, targets)
        self.entered = step.exit != NONE
        return step


class _LoggedWorld(WorldWrapper):
    def __init__(self, inner: World) -> None:
        super().__init__(inner)
        self.log: list[tuple[np.ndarray, Observation]] = []

    def simulator(self, size: int) -> Simulator:
        return _EntranceLog(self.inner.simulator(size), size, self.log)


def coder_of(policy: RoomPolicy) -> LatentPolicy | None:
    """The networks that give the policy's codes, if they were learned here."""
    network = policy.fitted if isinstance(policy, FittedPolicy) else policy
    return network if isinstance(network, LatentPolicy) else None


def _with_encoder(policy: RoomPolicy, encoder: risk.RiskEncoder | None) -> RoomPolicy:
    if isinstance(policy, FittedPolicy):
        return replace(policy, fitted=_with_encoder(policy.fitted, encoder))
    return replace(policy, risk=encoder) if isinstance(policy, LatentPolicy) else policy


class _Walked(NamedTuple):
    sample: Rollouts
    summaries: dict[int, np.ndarray]
    """For each policy with an actor, `risk.summarise` of the first step of its crossings, in their order."""


def _walk(chunk: Chunk) -> _Walked:
    """A task for one worker."""
    world = _LoggedWorld(chunk.world)
    sample, summaries = run_chunk(replace(chunk, world=world)), {}
    if world.log:
        seeds, seen = zip(*world.log, strict=True)
        by_seed = np.argsort(chunk.seeds)
        order = np.argsort(by_seed[np.searchsorted(chunk.seeds[by_seed], np.concatenate(seeds))], kind="stable")
        whole = {key: np.concatenate([part[key] for part in seen]) for key in seen[0]}
        for index in np.unique(sample.crossings.policy).tolist():
            if network := coder_of(chunk.policies.members[chunk.guide.policies[index]]):
                rows = order[sample.crossings.policy == index]
                summaries[index] = network.summarise({key: value[rows] for key, value in whole.items()})
    return _Walked(sample, summaries)


@dataclass
class _Walker:
    """Walks one world after another. The latest walks tell how many episodes the next budget pays for."""

    policies: Policies
    sampling: SamplingSettings
    seed: int
    executor: Executor | None
    episodes: int = 0
    latest: Rollouts | None = None

    def walk(self, world: World, legs: Legs, steps: float, made_up: bool) -> list[_Walked]:
        """Walks of about `steps` steps, or fewer if they give enough crossings."""
        walked = [] if self.latest else self.run(world, legs, _PILOT_EPISODES, made_up)
        assert self.latest is not None
        wanted = max(CROSSINGS_PER_LEG * len(legs), FEWEST_CROSSINGS)
        share = max(self.latest.steps / steps, len(self.latest.crossings.steps) / wanted, 1 / wanted)
        episodes = math.ceil(len(self.latest.episodes.start) / share) - _PILOT_EPISODES * bool(walked)
        return walked + (self.run(world, legs, episodes, made_up) if episodes > 0 else [])

    def run(self, world: World, legs: Legs, episodes: int, made_up: bool) -> list[_Walked]:
        random, (length, anywhere) = np.random.default_rng([self.seed, self.episodes]), walk_length(world, WALK)
        exits = len(legs.graph.exits)
        entrances = random.choice(exits, episodes, p=origins(legs, exits, random, False)) if anywhere else None
        guide = OnwardWalk.of(legs, VARIANT_HASTE if made_up else 1)
        if made_up:
            length, entrances = VARIANT_WALK, None
        seeds = episode_seeds(self.seed, Purpose.TRAIN, episodes, first=self.episodes)
        whole = Chunk(world, self.policies, guide, seeds, self.sampling.slots, length, False, entrances)
        walked = list((self.executor.map if self.executor else map)(_walk, whole.cut(self.sampling.chunk)))
        self.episodes, self.latest = self.episodes + episodes, join([part.sample for part in walked])
        return walked


def fit_model(
    world: World,
    policies: Policies,
    settings: LearningSettings,
    sampling: SamplingSettings,
    *,
    steps: int,
    seed: int,
    executor: Executor | None = None,
) -> Policies:
    """The same policies with risk encoders and a crossing model, from walks of about `steps` steps in all."""
    worlds = _worlds(world, steps if settings.training.practice else 0, seed)
    tables, summaries, episodes = [], dict[int, list[np.ndarray]](), 0
    walker = _Walker(policies, sampling, seed, executor)
    for one, share, made_up in worlds:
        if not len(legs := Legs.of(one.graph, policies)):
            continue
        walked = walker.walk(one, legs, steps * share, made_up)
        sample = join([part.sample for part in walked])
        ways, seen = observations(one, legs, sample, np.zeros(len(sample.crossings.steps), np.int64))
        ways = ways if one is world else ways._replace(leg=np.full(len(ways.leg), -1))
        tables.append((ways, seen._replace(episode=seen.episode + episodes)))
        episodes += len(sample.episodes.start)
        for part in walked:
            for index, rows in part.summaries.items():
                summaries.setdefault(index, []).append(rows)
    if not sum(len(ways.leg) for ways, _ in tables):
        return policies
    ways, seen = stack([ways for ways, _ in tables]), stack([seen for _, seen in tables])
    names = sorted(policies.members)
    with seeded(seed):
        joined = {index: torch.from_numpy(np.concatenate(parts)) for index, parts in summaries.items()}
        encoders = _risk_encoders(ways, seen, joined, settings.latent.classes) if len(joined) == len(names) else {}
        for index, encoder in encoders.items():
            seen.before[ways.policy == index] = encoder(joined[index]).numpy()
        seen = seen._replace(after=np.where(seen.after < 0, -1, np.roll(seen.before, -1)))
        classes = settings.latent.classes if encoders else 1
        model = CrossingModel.fitted(ways, seen, len(names), classes, world.fingerprint())
    members = {name: _with_encoder(one, encoders.get(names.index(name))) for name, one in policies.members.items()}
    return Policies(members, policies.groups, model)


def _worlds(world: World, steps: int, seed: int) -> Iterator[tuple[World, float, bool]]:
    """The worlds to walk, each with its share of the `steps` and whether it is a `variant`. The given one is first."""
    if steps >= STEPS_PER_VARIANT and isinstance(world, Varied):
        count = round(steps * (1 - _OWN_SHARE) / STEPS_PER_VARIANT)
        variants = map(world.variant, np.random.SeedSequence([seed, Purpose.TRAIN]).generate_state(count).tolist())
        if first := next(variants):
            yield world, _OWN_SHARE, False
            yield from ((one, (1 - _OWN_SHARE) / count, True) for one in chain([first], variants) if one)
            return
    worlds = [world]
    if steps >= FEWEST_PRACTICE_STEPS and isinstance(world, Practising) and isinstance(world, Described):
        # Each is from a draw of its own, for as many different rooms as can be had.
        offered = [world.practice(seed + number)[number] for number in range(len(world.practice(seed)))]
        worlds += [one for one in offered if one.graph != world.graph]
    yield from ((one, 1 / len(worlds), False) for one in worlds)


def _risk_encoders(
    ways: Ways, seen: Observed, summaries: dict[int, torch.Tensor], classes: int
) -> dict[int, risk.RiskEncoder]:
    """One for each policy, or none if there is too little to learn from."""
    lost = seen.end >= End.HIT
    if classes == 1 or lost.sum() < FEWEST_FAILURES * len(summaries):
        return {}
    ahead = [np.where(np.roll(seen.episode, -n) == seen.episode, np.roll(lost, -n), -1) for n in range(HORIZONS)]
    known = np.column_stack([ways.features - ways.features.mean(0), ways.start, ways.dropped])
    columns = known.astype(np.float32), np.column_stack(ahead), seen.episode % HELD_OUT == HELD_OUT - 1
    encoders = {}
    for index, rows in summaries.items():
        legs, failed, held_out = (torch.from_numpy(column[ways.policy == index]) for column in columns)
        encoders[index] = risk.fit_encoder(rows, legs, failed, held_out, classes)
    risk.set_thresholds(list(encoders.values()), list(summaries.values()))
    return encoders


def walks_from_start(
    world: World, policies: Policies, legs: Legs, settings: SynthesisSettings, *, seed: int, executor: Executor | None
) -> Rollouts:
    """Walks as on made-up maps, but long enough to cross this one, of up to `verify.crossings` crossings in all."""
    length = max(VARIANT_WALK, math.ceil(3 * len(world.graph.rooms) ** 0.5))
    seeds = episode_seeds(seed, Purpose.VERIFY, math.ceil(settings.verify.crossings / length), stream=3)
    guide = OnwardWalk.of(legs, VARIANT_HASTE)
    return run_episodes(world, policies, guide, seeds, settings.sampling, crossings=length, executor=executor)


def refine_model(world: World, policies: Policies, ways: Ways, seen: Observed, seed: int) -> CrossingModel:
    """The policies' model fine-tuned on crossings of this map, or a new one if they have none that suits it."""
    stored = policies.model
    with seeded(seed):
        if stored is not None and stored.features == ways.features.shape[1]:
            return stored.refined(ways, seen, world.fingerprint())
        return CrossingModel.fitted(ways, seen, len(policies.members), policies.classes, world.fingerprint())
