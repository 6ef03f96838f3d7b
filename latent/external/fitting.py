"""Policies that do not act on latent bits, and fitting a latent model to each: users' own, and continuous ones."""

import copy
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from latent.external.box import BoxNetwork, BoxPolicy
from latent.external.cloning import clone
from latent.external.policies import PREFIX, ExternalPolicy, ExternalPolicySettings, FittedPolicy
from latent.external.teaching import Instructor, TaughtWorld
from latent.inputs import pack, to_inputs
from latent.learned import LatentPolicy
from latent.policies import Point, Policies, Progress, Trained, group_of
from latent.protocol import Decision, RoomPolicy
from latent.settings import LearningSettings
from latent.training.schedule import check, isolated_torch, train
from rooms.errors import Breach, InputError, require_portable, suggestion
from rooms.graph import Exit, RoomGraph
from rooms.protocol import NONE, Enterable, Observation, World, box_of, slots_for
from rooms.registry import Source
from rooms.seeds import Purpose, episode_seeds

_TRUST = 1000.0
"""So high that the fitted network's choice is the imitated one, whatever the values say."""

_FITTING_STEPS = 30_000
_PROBE_SLOTS, _PROBE_STEPS = 16, 20


@dataclass(frozen=True)
class _Unfitted:
    """A network with continuous actions that has no latent model yet."""

    network: BoxNetwork

    @torch.inference_mode()
    def decide(self, observation: Observation) -> Decision:
        actions = self.network(to_inputs(pack(observation, self.network.space))).numpy()
        return Decision(np.zeros(len(actions), np.int64), actions)


def _pairs(graph: RoomGraph) -> list[tuple[int, int]]:
    return [(entrance, target) for entrance in range(len(graph.exits)) for target in graph.targets(entrance)]


def _probe(world: World, policy: ExternalPolicy) -> list[Observation]:
    """What the policy sees in the first steps of a few crossings."""
    graph, size = world.graph, slots_for(world, _PROBE_SLOTS)
    pairs = np.array([pair for pair in _pairs(graph) if policy.serves(graph.exits[pair[1]])], np.int32)
    slots, seeds = np.arange(size), episode_seeds(0, Purpose.SHOW, size)
    seen: list[Observation] = []
    with closing(TaughtWorld(world, [Instructor(policy, policy.serves)]).simulator(size)) as simulator:
        if isinstance(simulator, Enterable):
            entrances, targets = pairs[slots * len(pairs) // size].T.copy()
            simulator.reset_at(slots, seeds, entrances)
        else:
            served = dict(pairs.tolist())
            targets = np.array([served.get(start, NONE) for start in simulator.reset(slots, seeds)], np.int32)
        while len(seen) < _PROBE_STEPS and (targets != NONE).any():
            seen.append({key: rows[targets != NONE] for key, rows in simulator.observe(targets).items()})
            step = simulator.step(np.maximum(simulator.advise(targets), 0), targets)
            targets = np.where(step.failed | (step.exit != NONE), NONE, targets)
    return seen


def _require_separate_episodes(policy: ExternalPolicy, seen: list[Observation]) -> None:
    """One function serves many episodes at once, so a hidden memory or generator would tie them together."""

    def answer(index: int) -> list[Any]:
        policy.reseed(index)
        return policy(seen[index]).tolist()

    order = range(len(seen))
    if [answer(index) for index in order] != [answer(index) for index in reversed(order)][::-1]:
        raise Breach(
            f"the policy {policy.name!r} gave different actions for the same observations",
            "Keep what it remembers in a parameter `memory`, or give the object a method reset(). For random choices, "
            "give it a parameter `random` and draw from that numpy Generator. Call eval() on a network",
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
        _require_separate_episodes(policy, _probe(world, policy))
    return policies


def _to_learn(policies: list[ExternalPolicy], world: World, settings: LearningSettings) -> set[str]:
    """The groups with an exit for which no policy of the user's stands in."""
    sharing, _ = check(world, settings)
    exits = {world.graph.exits[target] for _, target in _pairs(world.graph)}
    replacing = [policy for policy in policies if not policy.settings.compete]
    return {group_of(exit, sharing) for exit in exits if not any(policy.serves(exit) for policy in replacing)}


def check_learner(policies: list[ExternalPolicy], world: World, settings: LearningSettings) -> None:
    """Raise `InputError` if continuous actions must be learned, and cannot be."""
    if not (box_of(world) and _to_learn(policies, world, settings)):
        return
    if not find_spec("stable_baselines3"):
        raise InputError(
            "learning continuous actions needs Stable-Baselines3: in the checkout, run pip install '.[sb3]'"
        )
    if settings.rainbow.name != "rainbow":
        raise InputError("a learner of your own needs discrete actions; give its policy under [policies] instead")


def _teaching(taught: TaughtWorld, settings: LearningSettings, steps: int, follow: float) -> LearningSettings:
    """The settings under which training imitates the world's teacher for `steps` steps at most."""
    whole = all(exit.direction == "own" for exit in taught.graph.exits if exit.targetable and exit.room >= 0)
    training = {
        "steps": min(steps, settings.training.steps),
        "sharing": "all" if whole else "direction",
        "advice": 1.0,
        "follow": follow,
    }
    tables = {"training": settings.training.model_copy(update=training)}
    tables["rainbow"] = settings.rainbow.model_copy(update={"trust": _TRUST, "epsilon": 0.0})  # type: ignore[assignment]
    return settings.model_copy(update=tables)


def _imitate(
    taught: TaughtWorld, settings: LearningSettings, seed: int, **options: Any
) -> tuple[LatentPolicy, Trained]:
    """The networks that training with the world's teacher gives, and the record of that training."""
    fitted = train(taught, settings, seed=seed, only={"all", "direction:own"}, **options)
    (networks,) = fitted.policies.members.values()
    assert isinstance(networks, LatentPolicy)
    return networks, fitted


def _fit(
    policy: ExternalPolicy,
    others: Sequence[Instructor],
    world: World,
    settings: LearningSettings,
    seed: int,
    **options: Any,
) -> Trained:
    """Fit a latent model to a user's policy. `others` take it through the rooms that it does not serve."""
    distil, box = policy.settings.distil, box_of(world)
    taught = TaughtWorld(world, [Instructor(policy, policy.serves), *others])
    steps = policy.settings.steps or (settings.training.steps if distil else _FITTING_STEPS)
    # A distilled network must also learn to recover from its own errors, so it takes over as training goes on.
    teaching = _teaching(taught, settings, steps, 0.5 if distil else 1.0)
    policy.reseed(seed)
    member: RoomPolicy
    if distil and box:
        with isolated_torch():
            torch.manual_seed(seed)
            clone(
                taught,
                network := BoxNetwork.within(world.observation_space, box, settings.sb3.width),
                teaching.training,
                seed,
            )
        taught = TaughtWorld(world, [Instructor(_Unfitted(network), policy.serves), *others])
        networks, fitted = _imitate(
            taught, _teaching(taught, settings, min(steps, _FITTING_STEPS), 1.0), seed, **options
        )
        member = BoxPolicy.of(networks, network)
    else:
        networks, fitted = _imitate(taught, teaching, seed, **options)
        member = networks if distil else FittedPolicy(policy, networks)
    name = PREFIX + policy.name
    curves = tuple(point | {"policy": name} for point in fitted.curves)
    return Trained(Policies({name: member}, {name: policy.group}), fitted.steps, fitted.seconds, curves)


def _learn_continuous(
    world: World,
    settings: LearningSettings,
    *,
    seed: int,
    start: Trained,
    only: set[str],
    checkpoint: Callable[[Trained], None],
    watch: Callable[[Progress], None] | None = None,
    focus: Any = None,
    **options: Any,
) -> Trained:
    """As `train`, for continuous actions: PPO learns each group's policy, and a latent model is then fitted to it."""
    from latent.external import ppo

    (sharing, _), box, budget, trained = check(world, settings), box_of(world), settings.training, start
    assert box is not None
    share = -(-budget.steps // len(only))
    waiting = [group for group in sorted(only) if start.spent_by_policy.get(group, 0) < share]
    for number, group in enumerate(waiting):

        def serves(exit: Exit, group: str = group) -> bool:
            return group_of(exit, sharing) == group

        began, earlier = time.monotonic(), trained.policies.members.get(group)
        done = max((int(point["steps"]) for point in trained.curves if point["policy"] == group), default=0)
        seconds = budget.seconds and max(budget.seconds - trained.seconds, 1e-3) / (len(waiting) - number)
        own_seed, curve = (
            int(np.random.SeedSequence([seed, zlib.crc32(group.encode()), done]).generate_state(1)[0]),
            list[Point](),
        )
        with isolated_torch():
            warm = isinstance(earlier, BoxPolicy)
            network = (
                copy.deepcopy(earlier.control)
                if isinstance(earlier, BoxPolicy)
                else BoxNetwork.within(world.observation_space, box, settings.sb3.width)
            )
            for point in ppo.learn(
                world,
                serves,
                network,
                settings,
                seed=own_seed,
                steps=share - done,
                seconds=seconds,
                focus=focus or {},
                warm=warm,
            ):
                steps, elapsed = int(point["steps"]), trained.seconds + float(point["seconds"])
                curve.append(point | {"policy": group, "steps": done + steps, "seconds": elapsed})
                if watch:
                    watch(
                        Progress(
                            min(trained.steps + steps, budget.steps), budget.steps, elapsed, float(point["success"])
                        )
                    )
        taught = TaughtWorld(world, [Instructor(_Unfitted(network), serves)])
        networks, _ = _imitate(taught, _teaching(taught, settings, _FITTING_STEPS, 1.0), own_seed, **options)
        curve[-1]["budget"] = max(share, done + steps)
        policies = Policies({group: BoxPolicy.of(networks, network)}, {group: group})
        checkpoint(trained := _join(trained, Trained(policies, steps, time.monotonic() - began, tuple(curve))))
    return trained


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
    """Learn policies for the exits that the user's leave, and then fit a latent model to each of the user's."""
    fitted, learned = _split(start)
    if groups := _to_learn(policies, world, settings):
        learn: Any = _learn_continuous if box_of(world) else train
        given = {"start": learned, "only": groups, "checkpoint": lambda part: checkpoint(_join(fitted, part))}
        learned = learn(world, settings, seed=seed, **options | given)
    others: list[Instructor] = []
    with closing(world.simulator(1)) as simulator:
        if not isinstance(simulator, Enterable):
            others = [Instructor(policy, policy.serves) for policy in policies]
            others += [Instructor(learned.policies.members["all"], lambda exit: True)] if groups else []
    for policy in policies:
        if PREFIX + policy.name not in fitted.policies.members:
            fitted = _join(fitted, _fit(policy, others, world, settings, seed, **options))
            checkpoint(_join(fitted, learned))
    return _join(fitted, learned)
