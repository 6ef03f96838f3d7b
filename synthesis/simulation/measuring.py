"""Adding up what a controller did, chunk by chunk, in memory that does not grow with the episodes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from latent.policies import Policies
from rooms.protocol import Costly, Physical, Ruled, World
from synthesis.plan import Plan
from synthesis.results import Failures, LegFigures, Measured
from synthesis.settings import SynthesisSettings
from synthesis.simulation.driving import DrivingTally
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending, Rollouts, distinct
from synthesis.simulation.rollouts import Chunk, Watch, crossing_limit, stream_chunks

EXAMPLES = 200
"""The most seeds that are kept for each way of failing."""
SUCCESSFUL_EXAMPLES = 3
_CHUNKS, _LONGEST = 32, 32


def measure(
    world: World,
    policies: Policies,
    plan: Plan,
    seeds: np.ndarray,
    settings: SynthesisSettings,
    *,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> Measured:
    """Run one whole episode of the controller for each of `seeds` [episodes], and add up what happened."""

    def given(first: int, count: int) -> np.ndarray:
        return seeds[first : first + count]

    return next(measure_prefixes(world, policies, plan, given, [len(seeds)], settings, executor=executor, watch=watch))


def measure_prefixes(
    world: World,
    policies: Policies,
    plan: Plan,
    seeds: Callable[[int, int], np.ndarray],
    sizes: Sequence[int],
    settings: SynthesisSettings,
    *,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> Iterator[Measured]:
    """What the first n episodes did, for each n of the rising `sizes`. None runs before it is asked for.

    `seeds(first, count)` gives the seeds [count] of the episodes from number `first` on.
    """
    sampling = settings.sampling
    blank = Chunk(world, policies, plan, np.zeros(0, np.int64), sampling.slots, crossing_limit(plan), coded=False)
    rules = world.rule_names if isinstance(world, Ruled) else None
    measurement = _Measurement(Legs.of(world.graph, policies), settings.planner.discount, rules)
    driving = DrivingTally(world) if isinstance(world, Physical) else None
    done = 0
    for end in sizes:
        # A chunk's slots stand idle while its last episodes end, so many episodes go in longer chunks.
        longer = 0 if isinstance(world, Costly) else min((end - done) // _CHUNKS, _LONGEST * sampling.chunk)
        size = max(sampling.chunk, longer)
        chunks = (replace(blank, seeds=seeds(first, min(size, end - first))) for first in range(done, end, size))
        for chunk, sample in stream_chunks(chunks, executor):
            measurement.add(chunk.seeds, sample)
            if driving:
                driving.add(chunk.seeds, sample.episodes)
            done += len(chunk.seeds)
            if watch:
                watch(done, sizes[-1])
        yield replace(measurement.result(), driving=driving.result() if driving else None)


class _Measurement:
    def __init__(self, legs: Legs, discount: float, rules: tuple[str, ...] | None) -> None:
        self.legs, self.discount, self.rules = legs, discount, rules
        self.rooms = np.array([exit.to for exit in legs.graph.exits])
        self.endings = np.zeros((len(legs.graph.rooms), len(Ending)), np.int64)
        self.crossings, self.arrivals, self.values, self.leg_failures = np.zeros((4, len(legs)))
        self.violations = np.zeros(len(rules or ()), np.int64)
        self.examples: dict[str, tuple[int, ...]] = {}
        self.first_seeds = np.zeros(self.endings.shape, np.uint64)
        self.value = 0.0
        self.collisions = self.cut_unharmed = self.compliant = self.steps = 0

    def add(self, seeds: np.ndarray, sample: Rollouts) -> None:
        episodes, crossings = sample.episodes, sample.crossings
        success = episodes.ending == Ending.SUCCESS
        self.value += float((self.discount ** episodes.elapsed[success]).sum())
        self.collisions += int((episodes.hits > 0).sum())
        self.cut_unharmed += int(((episodes.hits == 0) & (episodes.ending == Ending.CUT)).sum())
        self.compliant += int((success & (episodes.broken == 0)).sum())
        self.violations += (episodes.broken[:, None] >> np.arange(len(self.violations)) & 1).sum(axis=0)
        self.steps += sample.steps
        entrance, last = episodes.start.copy(), np.diff(crossings.episode, append=-1) != 0
        entrance[crossings.episode[last]] = crossings.entrance[last]
        rooms = self.rooms[entrance]
        first = np.unique(distinct(rooms, episodes.ending)[1], return_index=True)[1]
        first = first[self.endings[rooms[first], episodes.ending[first]] == 0]
        self.first_seeds[rooms[first], episodes.ending[first]] = seeds[first]
        np.add.at(self.endings, (rooms, episodes.ending), 1)
        leg, arrived = self.legs.taken(crossings), crossings.exit == crossings.target
        np.add.at(self.crossings, leg, 1.0)
        np.add.at(self.leg_failures, leg[last & ~success[crossings.episode]], 1.0)
        np.add.at(self.arrivals, leg[arrived], 1.0)
        np.add.at(self.values, leg[arrived], self.discount ** crossings.steps[arrived])
        for ending in np.unique(episodes.ending):
            most = SUCCESSFUL_EXAMPLES if ending == Ending.SUCCESS else EXAMPLES
            name, found = Ending(ending).name.lower(), seeds[episodes.ending == ending][:most].tolist()
            self.examples[name] = (*self.examples.get(name, ()), *found)[:most]

    def failures(self, room: int) -> Failures:
        counts = self.endings[room].tolist()
        seen = {ending.name.lower(): ending for ending in Ending if ending != Ending.SUCCESS and counts[ending]}
        return Failures(
            room=self.legs.graph.rooms[room].name,
            hit=counts[Ending.HIT],
            timeout=counts[Ending.TIMEOUT],
            other=sum(counts[Ending.LATE :]),
            endings={name: counts[ending] for name, ending in seen.items()},
            examples={name: int(self.first_seeds[room, ending]) for name, ending in seen.items()},
        )

    def result(self) -> Measured:
        totals = self.endings.sum(axis=0).tolist()
        episodes = sum(totals)
        legs = tuple(
            LegFigures(
                self.legs.named(leg),
                probability=float(self.arrivals[leg] / count),
                value=float(self.values[leg] / count),
                crossings=int(count),
                failure=float(self.leg_failures[leg] / count),
            )
            for leg, count in enumerate(self.crossings.tolist())
            if count
        )
        failures = tuple(map(self.failures, np.flatnonzero(self.endings[:, Ending.HIT :].any(axis=1)).tolist()))
        return Measured(
            probability=totals[Ending.SUCCESS] / episodes,
            value=self.value / episodes,
            episodes=episodes,
            successes=totals[Ending.SUCCESS],
            timeouts=totals[Ending.TIMEOUT] + totals[Ending.LATE] + totals[Ending.CUT],
            collisions=self.collisions,
            cut_unharmed=self.cut_unharmed,
            steps=self.steps,
            compliant=None if self.rules is None else self.compliant,
            violations=None if self.rules is None else dict(zip(self.rules, self.violations.tolist(), strict=True)),
            legs=legs,
            failures=failures,
            examples=dict(self.examples),
        )
