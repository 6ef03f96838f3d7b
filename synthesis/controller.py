"""The controller: a plan's memory and the room policies, run together."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np

from latent.policies import Policies
from latent.protocol import Decision
from latent.team import Team
from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.protocol import ALLOWED, CLOCK, NONE, Observation, world_actions
from synthesis.logic.goals import ACCEPTED, VIOLATED, Goal
from synthesis.plan import Reactions
from synthesis.simulation.records import Ending


class Guide(Protocol):
    """A high-level policy, which picks targets: a `Plan`, or a random walk."""

    @property
    def graph(self) -> RoomGraph: ...

    @property
    def goal(self) -> Goal: ...

    @property
    def policies(self) -> tuple[str, ...]: ...

    @property
    def reactions(self) -> Reactions | None: ...

    def choose(
        self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray, classes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]: ...


class Controller:
    """Runs one episode, or a batch with one in each slot. It sees observations and the exits passed, nothing else.

    Call `reset`. Then, while it is `running`: observe with its `targets`, `act`, and `advance` it by any exit passed.
    Advance it after every step, exit or not: a plan with reactions may change the target after a crossing's first.
    """

    def __init__(self, plan: Guide, policies: Policies) -> None:
        if missing := [name for name in plan.policies if name not in policies.members]:
            raise InputError(f"the plan needs the policy {missing[0]!r}, which is not among those given")
        self.plan, self.policies = plan, policies
        self._members = [policies.members[name] for name in plan.policies]
        self._delays = np.array([exit.delay for exit in plan.graph.exits], np.int64)
        self._single, self._team = False, Team(self._members, 0)
        self.open(0)

    def open(self, size: int) -> None:
        """Make `size` idle slots."""
        self.targets = np.full(size, NONE, np.int32)
        """The exit that each slot aims for, or `NONE` once its episode is over."""
        self.entrances = np.full(size, NONE, np.int32)
        self.members = np.zeros(size, np.int32)
        """The policy in charge, as an index into the plan's names."""
        self.states = np.zeros(size, np.int64)
        self.elapsed = np.zeros(size, np.int64)
        self.ending = np.full(size, NONE, np.int8)
        """Each slot's `Ending`, or `NONE` while it runs."""
        self.crossed = np.zeros(size, np.int64)
        """The crossings that each episode has finished."""
        self.began = np.zeros(size, np.int64)
        """What `elapsed` was when the crossing began."""
        self.clock = np.zeros(size, np.int32)
        """The steps since the crossing began or a life was lost, for observations that do not tell them."""
        self.first_codes, self.first_members = np.zeros((2, size), np.int64)
        """The latent code of the crossing's first step, or its class's bits alone, and the policy that gave it."""
        self._unread = np.zeros(size, np.bool_)
        # A new team compiles its policies' reflexes, which takes as long as many actions.
        if self._team.size != size:
            self._team = Team(self._members, size)

    def reset(self, starts: Any = None, slots: np.ndarray | None = None) -> None:
        """Begin one episode at a start, by name or index, or a batch at an array of them, in all or the given slots.

        A map with one start needs no argument.
        """
        if starts is None:
            if len(self.plan.graph.starts) > 1:
                raise InputError("the map has several starts, so reset() needs the one at which the episode begins")
            starts = self.plan.graph.starts[0]
        entrances = self._indices(starts)
        if slots is None:
            self._single = np.ndim(starts) == 0
            self.open(len(entrances))
            slots = np.arange(len(entrances))
        self.states[slots], self.elapsed[slots], self.crossed[slots] = self.plan.goal.initial, 0, 0
        self._team.begin(np.asarray(slots))
        self._enter(np.asarray(slots), entrances)

    def act(self, observation: Observation) -> Any:
        """The world's action for each slot, or for the one episode. Each call counts as a step."""
        if not self.running.any():
            raise InputError("the controller has no episode running: call reset() first")
        if self._single:
            observation = {key: np.asarray(value)[None] for key, value in observation.items()}
        actions = world_actions(observation, self.choose(observation))
        return actions if not self._single else actions[0] if actions.ndim > 1 else int(actions[0])

    def decide(self, observation: Observation) -> Decision:
        """As `act`, for a batch, but giving the latent codes and the policies' own actions. Idle slots get 0."""
        self.react()
        running = self.running
        seen = observation if CLOCK in observation else {**observation, CLOCK: self.clock}
        decision = self._team.decide(seen, self.members, running)
        first = running & (self.elapsed == self.began)
        self.first_codes[first] = decision.codes[first]
        self._count_step(running, first)
        return decision

    def choose(self, observation: Observation, coded: bool = False) -> np.ndarray:
        """The actions [slot] of `decide`, more quickly. Classes are kept if `coded` or if the plan reads them."""
        if not self.quick or ALLOWED in observation:
            return self.decide(observation).actions
        self.react()
        running = self.running
        first = running & (self.elapsed == self.began)
        self._count_step(running, first)
        classed = first if coded or self.plan.reactions else np.zeros_like(first)
        return self._team.act(observation, self.members, running, classed, self.first_codes)

    @property
    def quick(self) -> bool:
        """Whether every policy is compiled, and so takes `PACKED` observations too."""
        return self._team.quick

    def _count_step(self, running: np.ndarray, first: np.ndarray) -> None:
        np.copyto(self.first_members, self.members, where=first)
        self._unread = first
        self.elapsed += running
        self.clock = self.clock + running

    def react(self) -> None:
        """Apply the plan's reactions to the crossings whose first step was the last one taken. `advance` calls it."""
        reactions = self.plan.reactions
        if reactions is None or not self._unread.any():
            return
        slots = np.flatnonzero(self._unread & self.running & (self.crossed < reactions.limit))
        self._unread[:] = False
        classes = self.first_codes[slots] >> reactions.shifts[self.first_members[slots]]
        situation = self.entrances[slots], self.states[slots], self.began[slots]
        self.targets[slots], self.members[slots] = self.plan.choose(*situation, classes)

    def advance(self, exits: Any, failed: Any = False, touched: Any = NONE, lost: Any = False) -> None:
        """Take note of the exit that each slot passed (`NONE` or None for no exit), and of those with no life left.

        `touched` is the place on which a slot lost a life. That can violate the goal, but never counts toward it.
        `lost` says which slots lost a life and begin the room again, which restarts their clocks.
        """
        exits = self._indices(exits)
        self.clock[self.running & lost] = 0
        self.react()
        self.stop(np.flatnonzero(self.running & failed), Ending.HIT)
        self.stop(np.flatnonzero(self.violates(touched)), Ending.VIOLATED)
        slots = np.flatnonzero(self.running & (exits != NONE))
        if len(slots):
            self.crossed[slots] += 1
            self._team.pass_exit(slots)
            self._enter(slots, exits[slots])

    def violates(self, touched: Any) -> np.ndarray:
        """The running slots whose goal is violated by touching these places."""
        places = self._indices(touched)
        return self.running & (places != NONE) & (self.plan.goal.after(self.states, places) == VIOLATED)

    def stop(self, slots: np.ndarray, ending: Ending) -> None:
        """End the episodes in `slots`, an array of indices, with this `ending`."""
        self.targets[slots], self.ending[slots] = NONE, ending

    @property
    def running(self) -> np.ndarray:
        return self.targets != NONE

    @property
    def succeeded(self) -> np.ndarray:
        return self.ending == Ending.SUCCESS

    @property
    def off_plan(self) -> np.ndarray:
        """Where an exit led to a place from which the plan has no way on. Nothing is promised there: stop."""
        return self.ending == Ending.OFF_PLAN

    @property
    def target(self) -> str | None:
        """The name of the exit that the one episode aims for, or None once it is over."""
        return self.plan.graph.exits[self.targets[0]].name if self.running.any() else None

    def _enter(self, slots: np.ndarray, entrances: np.ndarray) -> None:
        goal = self.plan.goal
        self.entrances[slots] = entrances
        self.states[slots] = states = goal.after(self.states[slots], entrances)
        self.clock[slots] = 0
        self.began[slots] = self.elapsed[slots] = elapsed = self.elapsed[slots] + self._delays[entrances]
        self._unread[slots] = False
        targets, members = self.plan.choose(entrances, states, elapsed)
        ending = np.where(targets == NONE, Ending.OFF_PLAN, NONE)
        ending[states == ACCEPTED] = Ending.SUCCESS
        if goal.deadline is not None:
            ending[elapsed + (states != ACCEPTED) > goal.deadline] = Ending.LATE
        ending[states == VIOLATED] = Ending.VIOLATED
        self.ending[slots], self.members[slots] = ending, members
        self.targets[slots] = np.where(ending == NONE, targets, NONE)

    @cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {None: NONE, **{exit.name: index for index, exit in enumerate(self.plan.graph.exits)}}

    def _indices(self, exits: Any) -> np.ndarray:
        given = np.atleast_1d(exits)
        if given.dtype.kind in "iu":
            return given
        try:
            return np.array([self._numbers[name] for name in given.tolist()], np.int64)
        except KeyError as error:
            raise InputError(f"the map has no exit or start named {error}") from None
