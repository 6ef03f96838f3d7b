"""Collecting experience: the curriculum of entrances and targets, the rewards, and the parallel environments."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack

import networkx as nx
import numpy as np

from latent.dqn.replay import CUT, RECORD
from latent.inputs import pack
from latent.policies import group_of
from latent.protocol import Label
from latent.settings import TrainingSettings
from rooms.errors import InputError
from rooms.graph import OUTSIDE, Exit, RoomGraph
from rooms.protocol import (
    MOVES,
    NONE,
    Advising,
    Enterable,
    Hinting,
    Observation,
    Practising,
    Sharing,
    Streamlined,
    World,
    slots_for,
    world_actions,
)
from rooms.seeds import Purpose, draw_seeds

Focus = Mapping[tuple[int, int], float]
"""Weights on pairs of entrance and target that deserve more training."""

_FROM_START = 0.3
_TURNING_BACK, _TOWARD_GOAL, _FOCUSED = 0.2, 3.0, 30.0


class Curriculum:
    """Draws entrances and targets. Any crossing that the policy serves can come up, those toward a goal more often."""

    def __init__(self, graph: RoomGraph, serves: Callable[[Exit], bool], focus: Focus, direct: bool = False) -> None:
        """If `direct`, only crossings that are in `focus` or on a route of the fewest rooms come up."""
        hops = _hops_to_goal(graph)
        nearest = _on_shortest_routes(graph, hops)
        most = max(focus.values(), default=0) or 1
        entrances, targets, weights = [], [], []
        for entrance, passed in enumerate(graph.exits):
            for target in graph.targets(entrance):
                exit = graph.exits[target]
                on_route = (entrance in nearest and target in nearest) or (entrance, target) in focus
                if serves(exit) and (on_route or not direct):
                    onward = _is_onward(exit, hops)
                    weight = _TURNING_BACK if exit.door and exit.door == passed.door else _TOWARD_GOAL if onward else 1
                    entrances.append(entrance)
                    targets.append(target)
                    weights.append(weight + _FOCUSED * focus.get((entrance, target), 0) / most)
        self._entrances, self._targets = np.array(entrances, np.int32), np.array([*targets, NONE], np.int32)
        self._cumulative = np.cumsum([0, *weights])
        self._bounds = np.searchsorted(self._entrances, np.arange(len(graph.exits) + 1))
        self.empty = not entrances

    def entrances(self, count: int, random: np.random.Generator) -> np.ndarray:
        return self._entrances[self._between(0, len(self._entrances), random.random(count))]

    def targets(self, entrances: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A target for each of `entrances` [n], as exit indices [n], or `NONE` where the policy serves none."""
        first, last = self._bounds[entrances], self._bounds[entrances + 1]
        return self._targets[np.where(first < last, self._between(first, last, random.random(len(entrances))), -1)]

    def _between(self, first: np.ndarray | int, last: np.ndarray | int, uniforms: np.ndarray) -> np.ndarray:
        low, high = self._cumulative[first], self._cumulative[last]
        return np.minimum(np.searchsorted(self._cumulative, low + uniforms * (high - low), "right"), last) - 1


def toward_goal(graph: RoomGraph) -> Focus:
    """Equal weights on every crossing that leads to a goal through the fewest rooms from where it begins."""
    hops = _hops_to_goal(graph)
    pairs = ((entrance, target) for entrance in range(len(graph.exits)) for target in graph.targets(entrance))
    return {pair: 1.0 for pair in pairs if _is_onward(graph.exits[pair[1]], hops)}


def _hops_to_goal(graph: RoomGraph) -> dict[int, int]:
    network = graph.network().reverse(copy=False).subgraph(range(len(graph.rooms)))
    goals = {exit.room for exit in graph.exits if "goal" in exit.labels} - {OUTSIDE}
    return {room: hops for hops, layer in enumerate(nx.bfs_layers(network, list(goals))) for room in layer}


def _is_onward(exit: Exit, hops: Mapping[int, int]) -> bool:
    return "goal" in exit.labels or hops.get(exit.to, np.inf) < hops.get(exit.room, np.inf)


def _on_shortest_routes(graph: RoomGraph, hops: Mapping[int, int]) -> set[int]:
    """The starts, and the exits that lead from them to a goal through the fewest rooms."""
    found, waiting = set(graph.starts), list(graph.starts)
    while waiting:
        onward = {target for target in graph.targets(waiting.pop()) if _is_onward(graph.exits[target], hops)}
        waiting += onward - found
        found |= onward
    return found


class Collector:
    """A vectorised environment of `size` slots in one world, which restarts episodes and computes the rewards."""

    def __init__(
        self, world: World, size: int, curriculum: Curriculum, settings: TrainingSettings, random: np.random.Generator
    ) -> None:
        self.simulator, self.size, self.curriculum = world.simulator(size), size, curriculum
        self.settings, self.random = settings, random
        self.advised = isinstance(self.simulator, Advising) and settings.advice > 0
        self.enterable = isinstance(self.simulator, Enterable)
        simulator = self.simulator
        self.streamlined = isinstance(simulator, Streamlined)
        self._observe = simulator.observe_packed if isinstance(simulator, Streamlined) else simulator.observe
        self._hints = self.simulator.hints if isinstance(self.simulator, Hinting) else None
        self._is_door = np.array([bool(exit.door) and settings.through_doors for exit in world.graph.exits])
        self._targets = np.full(size, NONE, np.int32)
        self._crossings = np.zeros(size, np.int64)

    def restart(self) -> None:
        """Begin a new episode in each slot whose last has ended."""
        while (idle := np.flatnonzero(self._targets == NONE)).size:
            self._begin(idle)

    def observe(self) -> Observation:
        return self._observe(self._targets)

    def _begin(self, slots: np.ndarray) -> None:
        self._crossings[slots] = 0
        anywhere = self.enterable & (self.random.random(len(slots)) >= _FROM_START)
        if (chosen := slots[anywhere]).size:
            entrances = self.curriculum.entrances(len(chosen), self.random)
            self.simulator.reset_at(chosen, draw_seeds(self.random, Purpose.TRAIN, len(chosen)), entrances)  # type: ignore[attr-defined]
            self._targets[chosen] = self.curriculum.targets(entrances, self.random)
        if (chosen := slots[~anywhere]).size:
            starts = self.simulator.reset(chosen, draw_seeds(self.random, Purpose.TRAIN, len(chosen)))
            self._targets[chosen] = self.curriculum.targets(starts, self.random)

    def step(self, observation: Observation, actions: np.ndarray, follow: float) -> np.ndarray:
        """Take `actions` [size], or with probability `follow` the teacher's. Returns the `RECORD`s [size]."""
        records = np.zeros(self.size, RECORD)
        cut = self._crossings >= self.settings.crossings
        targets = np.where(cut, NONE, self._targets)
        advice = self._advice(observation, targets) if self.advised else np.full(self.size, NONE)
        if self.advised:
            actions = np.where((advice != NONE) & (self.random.random(self.size) < follow), advice, actions)
        step = self.simulator.step(world_actions(observation, actions), targets)

        lost = step.hit | step.timeout | step.failed
        records["action"], records["advice"] = np.where(cut, CUT, actions), advice
        truncated = step.failed & step.timeout & ~step.hit & self.settings.truncate
        records["terminal"], records["timeout"] = lost & ~truncated, step.timeout & ~step.hit
        records["reward"] = step.reward - np.float32(self.settings.life_cost) * records["terminal"]
        records["hint"] = self._hints() if self._hints else 0
        records["label"] = np.where(lost, Label.BAD, NONE)
        if (passed := np.flatnonzero(step.exit != NONE)).size:
            exits, unhurt = step.exit[passed], ~lost[passed]
            reached = exits == targets[passed]
            # Were a wrong door worth the crossings after it, it would pay better than a place, which ends the return.
            goes_on = self._is_door[exits] & self._is_door[targets[passed]]
            goes_on &= reached | self.settings.through_wrong_doors
            targets[passed] = self.curriculum.targets(exits, self.random)
            self._crossings[passed] += 1
            worth = np.where(reached, 1, -self.settings.life_cost)
            records["reward"][passed] += worth * unhurt * self.settings.exit_reward
            records["terminal"][passed] |= ~goes_on | (targets[passed] == NONE)
            records["label"][passed[unhurt]] = np.where(reached, Label.GOAL, Label.RESET)[unhurt]
        self._targets = np.where(step.failed & ~truncated, NONE, targets)
        self._crossings[truncated] = self.settings.crossings
        return records

    def cut_now(self) -> np.ndarray:
        """End the episodes that the next step would cut, for a learner with no use for `CUT` records. Returns which."""
        due = self._crossings >= self.settings.crossings
        self._targets[due] = NONE
        return due

    def _advice(self, observation: Observation, targets: np.ndarray) -> np.ndarray:
        advice = self.simulator.advise(targets)  # type: ignore[attr-defined]
        if MOVES not in observation:
            return advice
        return np.where(advice == NONE, NONE, (observation[MOVES] == advice[:, None]).argmax(1))


class Practice:
    """Collects in a world and in its practice worlds. Call `observe` and `step` in turn, then `close`."""

    def __init__(
        self,
        world: World,
        settings: TrainingSettings,
        random: np.random.Generator,
        sharing: Sharing = "all",
        group: str = "all",
        focus: Focus | None = None,
    ) -> None:
        worlds = [world]
        if settings.practice and sharing != "exit" and isinstance(world, Practising):
            worlds = list(world.practice(int(random.integers(2**32))))
        slots = slots_for(world, settings.slots)

        def curriculum(one: World, direct: bool = False) -> Curriculum:
            weights = focus if focus and one.graph == world.graph else {}
            return Curriculum(one.graph, lambda exit: group_of(exit, sharing) == group, weights, direct)

        direct = int(settings.route * slots)
        parts = [(world, direct, curriculum(world, direct=True))] if direct else []
        share = max((slots - direct) // len(worlds), 1)
        # A world that is listed several times gets one simulator with as many shares.
        for one in {id(one): one for one in worlds}.values():
            parts.append((one, share * sum(other is one for other in worlds), curriculum(one)))

        self.space, self.collectors = world.observation_space, list[Collector]()
        with ExitStack() as stack:
            for one, size, sampler in parts:
                if sampler.empty:
                    continue
                collector = Collector(one, size, sampler, settings, random)
                stack.callback(collector.simulator.close)
                if sharing != "all" and not collector.enterable:
                    raise InputError(f'sharing = "{sharing}" needs a world that can reset at an entrance')
                self.collectors.append(collector)
            self.close = stack.pop_all().close
        self.advised = any(collector.advised for collector in self.collectors)
        self.slots = sum(collector.size for collector in self.collectors)
        self._observed: list[Observation] = []

    def observe(self, helper: Executor | None = None) -> dict[str, np.ndarray]:
        """Every slot's observation, packed as [slots, ...] by `latent.inputs.pack`. Ended episodes restart first.

        `helper` is a thread that takes over compiled simulators, from the first on, if it has nothing else to do.
        """
        for collector in self.collectors:
            collector.restart()
        offered = {one: helper.submit(one.observe) for one in self.collectors[:-1] if helper and one.streamlined}
        own = {one: one.observe() for one in self.collectors[::-1] if one not in offered or offered[one].cancel()}
        self._observed = [own[one] if one in own else offered[one].result() for one in self.collectors]
        parts = [pack(observation, self.space) for observation in self._observed]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def step(self, actions: np.ndarray, follow: float = 0.0) -> np.ndarray:
        """Take `actions` [slots], or with probability `follow` the teacher's. Returns the `RECORD`s [slots]."""
        records, first = np.zeros(self.slots, RECORD), 0
        for collector, observation in zip(self.collectors, self._observed, strict=True):
            span = slice(first, first := first + collector.size)
            records[span] = collector.step(observation, actions[span], follow)
        return records

    def cut_now(self) -> np.ndarray:
        """End the episodes due for truncation, and return which as bool [slots]. Observe again afterwards."""
        return np.concatenate([collector.cut_now() for collector in self.collectors])
