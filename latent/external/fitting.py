"""Fitting latent models to users' own policies by imitation: the usual training, with that policy as the teacher."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from latent.external.policies import PREFIX, ExternalPolicy, ExternalPolicySettings, FittedPolicy
from latent.policies import Policies, Trained, group_of
from latent.protocol import RoomPolicy
from latent.settings import LearningSettings
from latent.training.schedule import check, train
from rooms.errors import Breach, InputError, require_portable, suggestion
from rooms.graph import RoomGraph
from rooms.protocol import NONE, Enterable, Observation, Patient, Practising, Simulator, World, slots_for, world_actions
from rooms.registry import Source
from rooms.seeds import Purpose, episode_seeds
from rooms.wrappers import SimulatorWrapper, WorldWrapper

_TRUST = 1000.0
"""So high that the fitted network's choice is the imitated one, whatever the values say."""

_FITTING_STEPS = 30_000
_PROBE_SLOTS, _PROBE_STEPS = 16, 20


def _rows(observation: Observation, rows: np.ndarray) -> Observation:
    return {key: value[rows] for key, value in observation.items()}


class _TaughtSimulator(SimulatorWrapper):
    def __init__(self, inner: Simulator, policy: ExternalPolicy) -> None:
        super().__init__(inner)
        self.policy = policy

    def observe(self, targets: np.ndarray) -> Observation:
        self.seen = self.inner.observe(targets)
        return self.seen

    def advise(self, targets: np.ndarray) -> np.ndarray:
        advice = np.full(len(targets), NONE)
        if (rows := np.flatnonzero(targets != NONE)).size:
            seen = _rows(self.seen, rows)
            actions = self.policy(seen)
            advice[rows] = np.where(actions == NONE, NONE, world_actions(seen, actions))
        return advice


class _TaughtWorld(WorldWrapper):
    """The exits that the policy serves have the direction "own", so that one network is fitted for them all."""

    sharing = "all"
    hides = (Practising, Patient)

    def __init__(self, inner: World, policy: ExternalPolicy) -> None:
        super().__init__(inner)
        exits = (replace(exit, direction="own" if policy.serves(exit) else "other") for exit in inner.graph.exits)
        self.policy, self._graph = policy, RoomGraph(inner.graph.rooms, tuple(exits))

    @property
    def graph(self) -> RoomGraph:
        return self._graph

    def simulator(self, size: int) -> _TaughtSimulator:
        return _TaughtSimulator(self.inner.simulator(size), self.policy)


def _pairs(graph: RoomGraph) -> list[tuple[int, int]]:
    return [(entrance, target) for entrance in range(len(graph.exits)) for target in graph.targets(entrance)]


def _probe(world: World, policy: ExternalPolicy) -> list[Observation]:
    """What the policy sees in the first steps of a few crossings."""
    graph, size = world.graph, slots_for(world, _PROBE_SLOTS)
    pairs = np.array([pair for pair in _pairs(graph) if policy.serves(graph.exits[pair[1]])], np.int32)
    slots, seeds = np.arange(size), episode_seeds(0, Purpose.SHOW, size)
    seen: list[Observation] = []
    with closing(world.simulator(size)) as simulator:
        if isinstance(simulator, Enterable):
            entrances, targets = pairs[slots * len(pairs) // size].T.copy()
            simulator.reset_at(slots, seeds, entrances)
        else:
            served = dict(pairs.tolist())
            targets = np.array([served.get(start, NONE) for start in simulator.reset(slots, seeds)], np.int32)
        taught = _TaughtSimulator(simulator, policy)
        while len(seen) < _PROBE_STEPS and (targets != NONE).any():
            seen.append(_rows(taught.observe(targets), targets != NONE))
            step = simulator.step(np.maximum(taught.advise(targets), 0), targets)
            targets = np.where(step.failed | (step.exit != NONE), NONE, targets)
    return seen


def _require_memoryless(policy: ExternalPolicy, seen: list[Observation]) -> None:
    """One function serves many episodes at once, so any memory or generator of its own would tie them together."""

    def answer(index: int) -> list[int]:
        policy.reseed(index)
        return policy(seen[index]).tolist()

    order = range(len(seen))
    if [answer(index) for index in order] != [answer(index) for index in reversed(order)][::-1]:
        raise Breach(
            f"the policy {policy.name!r} gave different actions for the same observations",
            "Put what it must remember in the observation. For random choices, give it a parameter `random` and draw "
            "from that numpy Generator. Call eval() on a network",
        )


def open_policies(table: Mapping[str, ExternalPolicySettings], source: Source, world: World) -> list[ExternalPolicy]:
    """The user's policies, each tried for a few steps so that a fault shows before any training."""
    policies = [ExternalPolicy.open(name, settings, source, world) for name, settings in table.items()]
    targets = [world.graph.exits[target] for target in sorted({target for _, target in _pairs(world.graph)})]
    for policy in policies:
        for pattern in policy.settings.exits:
            alone = replace(policy, settings=policy.settings.model_copy(update={"exits": (pattern,)}))
            if not any(map(alone.serves, targets)):
                hint = suggestion(pattern, [exit.name for exit in targets[:40]])
                raise InputError(f"policies.{policy.name}.exits: no exit is called {pattern!r}{hint}")
        require_portable(policy.function, f"the policy {policy.name!r}")
        _require_memoryless(policy, _probe(world, policy))
    return policies


def _to_learn(policies: list[ExternalPolicy], world: World, settings: LearningSettings) -> set[str]:
    """The groups with an exit for which no policy of the user's stands in."""
    sharing, _ = check(world, settings)
    exits = {world.graph.exits[target] for _, target in _pairs(world.graph)}
    replacing = [policy for policy in policies if not policy.settings.compete]
    return {group_of(exit, sharing) for exit in exits if not any(policy.serves(exit) for policy in replacing)}


def _fit(policy: ExternalPolicy, world: World, settings: LearningSettings, seed: int, **options: Any) -> Trained:
    taught = _TaughtWorld(world, policy)
    whole = all(exit.direction == "own" for exit in taught.graph.exits)
    steps = policy.settings.steps or (settings.training.steps if policy.settings.distil else _FITTING_STEPS)
    # A distilled network must also learn to recover from its own errors, so it takes over as training goes on.
    training = {
        "steps": min(steps, settings.training.steps),
        "sharing": "all" if whole else "direction",
        "advice": 1.0,
        "follow": 0.5 if policy.settings.distil else 1.0,
    }
    tables = {"training": settings.training.model_copy(update=training)}
    tables["rainbow"] = settings.rainbow.model_copy(update={"trust": _TRUST, "epsilon": 0.0})  # type: ignore[assignment]
    policy.reseed(seed)
    fitted = train(taught, settings.model_copy(update=tables), seed=seed, only={"all", "direction:own"}, **options)
    (network,) = fitted.policies.members.values()
    name = PREFIX + policy.name
    member: RoomPolicy = network if policy.settings.distil else FittedPolicy(policy, network)
    curves = tuple(point | {"policy": name} for point in fitted.curves)
    return Trained(Policies({name: member}, {name: policy.group}), fitted.steps, fitted.seconds, curves)


def _split(trained: Trained | None) -> tuple[Trained, Trained]:
    """The user's policies, and the learned ones."""
    whole = trained or Trained(Policies({}, {}), 0, 0.0)

    def part(external: bool) -> Trained:
        members = {name: each for name, each in whole.policies.members.items() if name.startswith(PREFIX) == external}
        curves = tuple(point for point in whole.curves if point["policy"] in members)
        ends = {point["policy"]: point for point in curves}.values()
        seconds = sum(float(point["seconds"]) for point in ends)
        policies = Policies(members, {name: whole.policies.groups[name] for name in members})
        return Trained(policies, sum(int(point["steps"]) for point in ends), seconds, curves)

    fitted = part(True)
    return fitted, replace(part(False), seconds=max(whole.seconds - fitted.seconds, 0.0))


def _join(first: Trained, second: Trained) -> Trained:
    one, other = first.policies, second.policies
    policies = Policies({**one.members, **other.members}, {**one.groups, **other.groups})
    return Trained(policies, first.steps + second.steps, first.seconds + second.seconds, first.curves + second.curves)


def finished(policies: list[ExternalPolicy], world: World, settings: LearningSettings, trained: Trained) -> bool:
    """Whether `train_with` has nothing left to do."""
    (fitted, learned), budget = _split(trained), settings.training
    spent = learned.spent >= budget.steps or learned.seconds >= (budget.seconds or np.inf)
    return len(fitted.policies.members) == len(policies) and (spent or not _to_learn(policies, world, settings))


def train_with(
    policies: list[ExternalPolicy],
    world: World,
    settings: LearningSettings,
    *,
    seed: int,
    start: Trained | None = None,
    checkpoint: Callable[[Trained], None] = lambda trained: None,
    **options: Any,
) -> Trained:
    """Fit each of the user's policies, and then `train` for the exits that they leave."""
    fitted, learned = _split(start)
    for policy in policies:
        if PREFIX + policy.name not in fitted.policies.members:
            fitted = _join(fitted, _fit(policy, world, settings, seed, **options))
            checkpoint(_join(fitted, learned))
    if groups := _to_learn(policies, world, settings):
        options |= {"start": learned, "only": groups, "checkpoint": lambda part: checkpoint(_join(fitted, part))}
        learned = train(world, settings, seed=seed, **options)
    return _join(fitted, learned)
