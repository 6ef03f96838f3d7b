"""Running many episodes, in fixed seeded chunks that any number of workers may share."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from latent.policies import Policies
from latent.protocol import Decision, Randomised, RoomPolicy
from latent.threads import one_thread
from rooms.errors import InputError
from rooms.protocol import (
    NONE,
    Enterable,
    Labelling,
    Simulator,
    Step,
    Streamlined,
    Touching,
    World,
    slots_for,
    world_actions,
)
from synthesis.controller import Controller, Guide
from synthesis.logic.goals import ACCEPTED, VIOLATED, Goal
from synthesis.plan import Plan
from synthesis.settings import SamplingSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import MAX_TRACE, Crossings, Ending, Episodes, Rollouts, Traces, join, select, stack

_ASSUMED_WORKERS = 64

Watch = Callable[[int, int], None]
"""A progress callback, given the work done and the total."""

Spectator = Callable[[Simulator, np.ndarray, Step | None], None]
"""Shown the simulator, the targets and the last step; the step is None after the reset."""


class RandomWalk:
    """The uniformly random high-level policy: at each entrance it draws one of the legs from there."""

    reactions = None

    def __init__(self, legs: Legs, seed: int = 0) -> None:
        self.legs, self.graph, self.policies = legs, legs.graph, legs.policies
        table = np.array([[ACCEPTED], [VIOLATED], [2]])
        self.goal = Goal("roam", None, ("true", "false", "roam"), 2, table, np.zeros(len(legs.graph.exits), np.int64))
        self._targets, self._members = np.append(legs.target, NONE), np.append(legs.policy, NONE)
        self._random = np.random.default_rng(seed)

    def reseeded(self, seed: int) -> "RandomWalk":
        return RandomWalk(self.legs, seed)

    def choose(
        self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray, classes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        first = self.legs.first[entrances]
        count = self.legs.first[entrances + 1] - first
        legs = np.where(count > 0, first + self._random.integers(np.maximum(count, 1)), -1)
        return self._targets[legs], self._members[legs]


@dataclass(frozen=True)
class Chunk:
    """A task for one worker. Its result depends on nothing else."""

    world: World
    policies: Policies
    guide: Guide
    seeds: np.ndarray
    slots: int
    crossings: int
    """The most that an episode may take. Each crossing ends, so with this every episode does."""
    traces: bool = False
    entrances: np.ndarray | None = None
    """Where the episodes begin if the simulator is `Enterable`. Otherwise they begin at the world's starts."""
    openings: np.ndarray | None = None
    """[episode, 2]: the target and policy of the first crossing, in place of the guide's."""
    coded: bool = True
    """Whether the class in the crossings' `first_code` is wanted."""

    def cut(self, size: int) -> list["Chunk"]:
        """The same episodes as chunks of at most `size`."""

        def part(rows: slice) -> "Chunk":
            entrances, openings = (None if each is None else each[rows] for each in (self.entrances, self.openings))
            return replace(self, seeds=self.seeds[rows], entrances=entrances, openings=openings)

        return [part(slice(first, first + size)) for first in range(0, len(self.seeds), size)]


def crossing_limit(plan: Plan) -> int:
    """The crossings after which a simulated episode counts as failed, though the controller would go on."""
    reacting = plan.reactions.limit if plan.reactions else 0
    return 100 + reacting + 10 * max(map(len, plan.routes()))


def run_episodes(
    world: World,
    policies: Policies,
    plan: Guide,
    seeds: np.ndarray,
    settings: SamplingSettings,
    *,
    entrances: np.ndarray | None = None,
    traces: bool = False,
    crossings: int | None = None,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> Rollouts:
    """One whole episode for each seed. A guide that is not a plan needs a limit on `crossings`."""
    if crossings is None:
        assert isinstance(plan, Plan)
        crossings = crossing_limit(plan)
    whole = Chunk(world, policies, plan, seeds, settings.slots, crossings, traces, entrances)
    return join(list(run_chunks(whole.cut(settings.chunk), executor, watch)))


def run_legs(
    world: World,
    policies: Policies,
    entrances: np.ndarray,
    targets: np.ndarray,
    members: np.ndarray,
    seeds: np.ndarray,
    settings: SamplingSettings,
    *,
    executor: Executor | None = None,
) -> Rollouts:
    """One crossing for each row of the four arrays [n]. `members` index the sorted names. It needs `Enterable`."""
    guide, openings = RandomWalk(Legs.of(world.graph, policies)), np.column_stack([targets, members])
    whole = Chunk(world, policies, guide, seeds, settings.slots, 1, False, entrances, openings)
    return join(list(run_chunks(whole.cut(settings.chunk), executor)))


def replay(world: World, policies: Policies, plan: Plan, seeds: np.ndarray, watch: Spectator) -> Rollouts:
    """Run the episode of seed i in slot i, in this process, and show every step to `watch`."""
    return run_chunk(Chunk(world, policies, plan, seeds, len(seeds), crossing_limit(plan)), watch)


def run_chunks(chunks: Sequence[Chunk], executor: Executor | None, watch: Watch | None = None) -> Iterator[Rollouts]:
    """The chunks' samples in the order given, whichever finishes first."""
    done, total = 0, sum(len(chunk.seeds) for chunk in chunks)
    for chunk, sample in stream_chunks(chunks, executor):
        done += len(chunk.seeds)
        if watch:
            watch(done, total)
        yield sample


def stream_chunks(chunks: Iterable[Chunk], executor: Executor | None) -> Iterator[tuple[Chunk, Rollouts]]:
    """Each chunk with its sample, in order. Only a few for each of the executor's `workers` are under way at once."""
    if executor is None:
        yield from ((chunk, run_chunk(chunk)) for chunk in chunks)
        return
    sent, most = deque[tuple[Chunk, Future[Rollouts]]](), 3 * getattr(executor, "workers", _ASSUMED_WORKERS)
    try:
        for chunk in chunks:
            # The crossing model is no part of a controller.
            sent.append(
                (chunk, executor.submit(run_chunk, replace(chunk, policies=replace(chunk.policies, model=None))))
            )
            if len(sent) >= most:
                yield sent[0][0], sent.popleft()[1].result()
        while sent:
            yield sent[0][0], sent.popleft()[1].result()
    finally:
        for _, future in sent:
            future.cancel()


def run_chunk(chunk: Chunk, spectator: Spectator | None = None) -> Rollouts:
    """Run the chunk's episodes in a simulator of its own. Its first seed also seeds any random policy or guide."""
    size = slots_for(chunk.world, min(chunk.slots, len(chunk.seeds)))
    names = sorted(chunk.policies.members)
    *seeds, guide_seed = np.random.SeedSequence(int(chunk.seeds[0])).generate_state(len(names) + 1).tolist()
    members = {name: _reseeded(chunk.policies.members[name], seed) for name, seed in zip(names, seeds, strict=True)}
    guide = chunk.guide.reseeded(guide_seed) if isinstance(chunk.guide, RandomWalk) else chunk.guide
    controller = Controller(guide, replace(chunk.policies, members=members))
    with one_thread(), closing(chunk.world.simulator(size)) as simulator:
        return _EpisodeSlots(chunk, simulator, controller, size).run(spectator)


def _reseeded(policy: RoomPolicy, seed: int) -> RoomPolicy:
    """A randomised policy is copied first, as chunks on threads would otherwise share its generator."""
    if isinstance(policy, Randomised):
        policy = copy.deepcopy(policy)
        policy.reseed(seed)
    return policy


class _EpisodeSlots:
    """The slots of one simulator, each refilled with the next episode when its own is over."""

    def __init__(self, chunk: Chunk, simulator: Simulator, controller: Controller, size: int) -> None:
        self.chunk, self.simulator, self.controller = chunk, simulator, controller
        controller.open(size)
        self.begun = 0
        self.episodes = Episodes(*np.zeros((5, len(chunk.seeds)), np.int64))
        # Per slot: its episode, and the tallies of the current crossing.
        self.episode, self.hits, self.timeouts, self.broken, self.entries = np.zeros((5, size), np.int64)
        self.crossings = [Crossings(*np.zeros((len(Crossings._fields), 0), np.int64))]
        self.traces = [Traces(*(np.zeros(0, kind) for kind in (np.int32, np.int16, np.bool_, np.bool_, np.uint8)))]
        self.labels = np.zeros(size, np.uint8)
        self.traced = [np.zeros(0, np.int64)]

    def run(self, spectator: Spectator | None) -> Rollouts:
        simulator, controller = self.simulator, self.controller
        touches = simulator.touched if isinstance(simulator, Touching) else None
        labels = simulator.labels if self.chunk.traces and isinstance(simulator, Labelling) else None
        observe = simulator.observe
        if isinstance(simulator, Streamlined):
            if not spectator:
                simulator.skip_rewards()
            observe = simulator.observe_packed if controller.quick else observe
        self.refill(np.arange(len(self.episode)))
        if spectator:
            spectator(simulator, controller.targets.copy(), None)
        while (running := controller.running).any():
            targets = controller.targets.copy()
            observation = observe(targets)
            if labels:
                self.labels = labels().astype(np.uint8)
            decision = controller.decide(observation) if self.chunk.traces else None
            actions = decision.actions if decision else controller.choose(observation, self.chunk.coded)
            step = simulator.step(world_actions(observation, actions), targets)
            controller.react()
            self.hits += step.hit
            self.timeouts += step.timeout
            self.broken |= step.broken
            touched = touches() if touches and step.hit.any() else NONE
            ended = (step.exit != NONE) | step.failed | controller.violates(touched)
            if decision:
                self.trace(running & ((self.entries < MAX_TRACE) | ended | step.hit | step.timeout), decision, step)
            if spectator:
                spectator(simulator, targets, step)
            if ended.any():
                self.end_crossings(np.flatnonzero(ended), step, touched)
        return self.sample()

    def trace(self, kept: np.ndarray, decision: Decision, step: Step) -> None:
        if kept.any():
            # The latent model of a policy with continuous actions has one action.
            actions = decision.actions if decision.actions.ndim == 1 else np.zeros_like(decision.codes)
            trace = Traces(
                decision.codes.astype(np.int32), actions.astype(np.int16), step.hit, step.timeout, self.labels
            )
            self.traces.append(select(trace, kept))
            self.traced.append(self.episode[kept])
            self.entries += kept

    def end_crossings(self, slots: np.ndarray, step: Step, touched: np.ndarray | int) -> None:
        controller, episode, began = self.controller, self.episode[slots], self.controller.began[slots]
        self.crossings.append(
            Crossings(
                episode=episode,
                entrance=controller.entrances[slots],
                target=controller.targets[slots],
                policy=controller.members[slots],
                exit=step.exit[slots],
                began=began,
                steps=controller.elapsed[slots] - began,
                hits=self.hits[slots],
                timeouts=self.timeouts[slots],
                broken=self.broken[slots],
                traced=self.entries[slots],
                first_code=controller.first_codes[slots],
                first_policy=controller.first_members[slots],
            )
        )
        self.episodes.hits[episode] += self.hits[slots]
        self.episodes.broken[episode] |= self.broken[slots]
        self.hits[slots] = self.timeouts[slots] = self.broken[slots] = self.entries[slots] = 0
        controller.stop(slots[step.failed[slots] & ~step.hit[slots]], Ending.TIMEOUT)
        controller.advance(step.exit, step.failed, touched)
        used_up = controller.running[slots] & (controller.crossed[slots] >= self.chunk.crossings)
        controller.stop(slots[used_up], Ending.CUT)
        self.refill(self.settle(slots))

    def settle(self, slots: np.ndarray) -> np.ndarray:
        """Record the episodes in these slots that are over, and give their slots."""
        controller = self.controller
        over = slots[~controller.running[slots]]
        self.episodes.ending[self.episode[over]] = controller.ending[over]
        self.episodes.elapsed[self.episode[over]] = controller.elapsed[over]
        return over

    def refill(self, slots: np.ndarray) -> None:
        chunk, controller = self.chunk, self.controller
        # It loops because an episode can be over at its start.
        while len(slots := slots[: len(chunk.seeds) - self.begun]):
            episodes = self.begun + np.arange(len(slots))
            self.begun += len(slots)
            if chunk.entrances is not None and isinstance(self.simulator, Enterable):
                starts = chunk.entrances[episodes]
                self.simulator.reset_at(slots, chunk.seeds[episodes], starts)
            elif chunk.openings is None:
                starts = self.simulator.reset(slots, chunk.seeds[episodes])
            else:
                raise InputError("this world cannot begin an episode at a door, so its rooms cannot be sampled alone")
            controller.reset(starts, slots)
            if chunk.openings is not None:
                controller.targets[slots], controller.members[slots] = chunk.openings[episodes].T
            self.episodes.start[episodes], self.episode[slots] = starts, episodes
            slots = self.settle(slots)

    def sample(self) -> Rollouts:
        crossings = stack(self.crossings)
        crossings = select(crossings, np.argsort(crossings.episode, kind="stable"))
        if not self.chunk.traces:
            return Rollouts(self.episodes, crossings)
        order = np.argsort(np.concatenate(self.traced), kind="stable")
        return Rollouts(self.episodes, crossings, select(stack(self.traces), order))
