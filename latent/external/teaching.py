"""A world with given policies as its teacher, in which the usual training fits a latent model to them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latent.team import Team
from rooms.graph import Exit, RoomGraph
from rooms.protocol import NONE, Observation, Patient, Practising, Simulator, Step, World, box_of, world_actions
from rooms.wrappers import SimulatorWrapper, WorldWrapper


class Instructor(NamedTuple):
    policy: Any
    """A member of a `Team`."""
    serves: Callable[[Exit], bool]


class TaughtWorld(WorldWrapper):
    """The exits that an instructor serves have the direction "own", so that one network is fitted for them all.

    With continuous actions it has one action, which is to do as the teacher does: what is fitted is the closed loop.
    """

    sharing = "all"
    hides = (Practising, Patient)
    action_box = None

    def __init__(self, inner: World, instructors: Sequence[Instructor]) -> None:
        """Each exit is taught by the first of `instructors` that serves it."""
        super().__init__(inner)
        self.policies, self.closed_loop = [each.policy for each in instructors], box_of(inner) is not None
        exits = inner.graph.exits
        serving = ((index for index, each in enumerate(instructors) if each.serves(exit)) for exit in exits)
        self.taught_by = np.array([*(next(indices, NONE) for indices in serving), NONE])
        directions = np.where(self.taught_by == NONE, "other", "own").tolist()
        exits = tuple(replace(exit, direction=direction) for exit, direction in zip(exits, directions, strict=False))
        self._graph = RoomGraph(inner.graph.rooms, exits)

    @property
    def graph(self) -> RoomGraph:
        return self._graph

    @property
    def actions(self) -> tuple[str, ...]:
        return ("follow",) if self.closed_loop else super().actions

    def simulator(self, size: int) -> "TaughtSimulator":
        return TaughtSimulator(self.inner.simulator(size), self, size)


class TaughtSimulator(SimulatorWrapper):
    def __init__(self, inner: Simulator, world: TaughtWorld, size: int) -> None:
        super().__init__(inner)
        self.world, self.team = world, Team(world.policies, size)
        self.wanted: np.ndarray | None = None
        """The teacher's actions for the coming step. It is asked once, as that changes its memory."""

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self.team.begin(slots)
        return self.inner.reset(slots, seeds)

    def wrap_reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        self.team.begin(slots)
        self.inner.reset_at(slots, seeds, entrances)

    def observe(self, targets: np.ndarray) -> Observation:
        self.seen, self.targets = self.inner.observe(targets), targets
        return self.seen

    def teach(self, targets: np.ndarray) -> np.ndarray:
        """The teacher's own actions, [slot] or [slot, size], for what was last observed."""
        if self.wanted is None:
            teachers = self.world.taught_by[targets]
            self.wanted = self.team.decide(self.seen, teachers, teachers != NONE).actions
        return self.wanted

    def advise(self, targets: np.ndarray) -> np.ndarray:
        taught = self.world.taught_by[targets] != NONE
        if self.world.closed_loop:
            return np.where(taught, 0, NONE)
        actions = self.teach(targets)
        return np.where(taught & (actions != NONE), world_actions(self.seen, actions), NONE)

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        if (targets == NONE).all():
            return Step.quiet(len(targets))
        step = self.inner.step(self.teach(targets) if self.world.closed_loop else actions, targets)
        self.team.pass_exit(np.flatnonzero(step.exit != NONE))
        self.wanted = None
        return step
