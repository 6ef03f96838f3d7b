"""Compiles each scenario's generator to a minimal automaton: one row per state, one column per event.

A scenario whose states cannot be enumerated exactly is interpreted: the engine runs its generator instead.
"""

import hashlib
import io
import marshal
from collections.abc import Hashable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rooms.errors import suggestion
from roomwise.scenarios.compiler.snapshot import Snapshot, sees_value_stack
from roomwise.scenarios.language.program import Actions, Program
from roomwise.scenarios.language.scenario import ENDED, Scenario, ScenarioError, Statement, Thread

UNKNOWN = 0
"""The row after a transition that was not explored. Only interpreted scenarios lead there."""

NOT_REQUESTED = 2**40
MAX_STATES = 5_000
MAX_REPLAYED = 1_000_000
"""A generator cannot be copied, so each trial replays the events that lead to its state. This bounds their sum."""
MAX_INTERPRETED_STATES = 100
"""A scenario that will be interpreted is explored only to find its events and its shallow faults."""
MAX_EVENTS = 1024
MAX_ONE_HOT = 32
"""The state of a scenario with more states is observed in binary, not one-hot."""


class SyncTable(NamedTuple):
    """A row for each synchronisation point. `priority` is [row]; the other arrays are [row, event]."""

    after: np.ndarray
    blocks: np.ndarray
    order: np.ndarray
    """Requests rank by scenario and then by their place in its list. Other events have `NOT_REQUESTED`."""
    priority: np.ndarray

    @classmethod
    def blank(cls, rows: int, events: int, first: int = 0) -> "SyncTable":
        """Rows, numbered from `first`, in which nothing happens."""
        after = np.arange(first, first + rows).repeat(events).reshape(rows, events)
        return cls(after, np.zeros((rows, events), np.bool_), np.full((rows, events), NOT_REQUESTED), np.zeros(rows))

    @classmethod
    def join(cls, *parts: "SyncTable") -> "SyncTable":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class CompiledRules:
    """A program compiled for one set of actions. `events` lists the actions', the world's and the scenarios' own."""

    program: Program
    actions: Actions
    events: tuple[str, ...]
    external: int
    """How many events come from the agent and the world. Super steps trigger only the rest."""
    table: SyncTable
    starts: np.ndarray
    """Each scenario's first row."""
    interpreted: Mapping[int, str]
    """The interpreted scenarios, by index, each with the reason. Their rows serve only `check`."""
    errors: Mapping[int, str]
    """The rows in which a scenario has failed."""
    memory: np.ndarray
    """uint8 [row, bit]: the state of a compiled scenario as an agent sees it, in bits of that scenario's own."""
    fingerprint: str

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(scenario.name for scenario in self.program.scenarios)

    @cached_property
    def n_actions(self) -> int:
        """How many events stand for actions."""
        return len(self.actions.events)

    @cached_property
    def penalties(self) -> np.ndarray:
        return np.array([scenario.penalty for scenario in self.program.scenarios], np.float64)

    @cached_property
    def rewards(self) -> np.ndarray:
        return np.array([scenario.reward for scenario in self.program.scenarios], np.float64)

    @property
    def bits(self) -> int:
        """The number of bits that the rules add to an observation."""
        return 2 * self.n_actions + self.memory.shape[1]

    def candidates(self, table: SyncTable, rows: np.ndarray) -> np.ndarray:
        """bool [slot, event]: what a super step may trigger next, given the `rows` [scenario, slot] of `table`."""
        order = table.order[rows]
        enabled = (order != NOT_REQUESTED) & ~table.blocks[rows].any(0)
        enabled[:, :, : self.external] = False
        if self.program.selection == "random":
            return enabled.any(0)
        if self.program.selection == "priority":
            priority = np.where(enabled, table.priority[rows][:, :, None], -np.inf)
            enabled &= priority == priority.max((0, 2))[:, None]
        rank = np.where(enabled, order, NOT_REQUESTED).min(0)
        return (rank == rank.min(1, keepdims=True)) & (rank != NOT_REQUESTED)


@dataclass
class ExploredState:
    history: tuple[str, ...]
    statement: Statement
    line: int | None = None
    error: str | None = None
    after: dict[str, int] = field(default_factory=dict)
    """The next state for each event that has been tried."""
    blocked: set[str] = field(default_factory=set)


class Explorer:
    """Breadth-first search of one scenario. `states` (0 is initial) is its exact automaton unless `fallback` is set."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.closure = Snapshot(scenario.body)
        self.fallback = self.closure.fallback if sees_value_stack() else "runs on a Python that hides its state"
        self.states: list[ExploredState] = []
        self._numbers: dict[Hashable, int] = {}
        self._threads: dict[int, Thread] = {}
        self._replayed = 0
        self._reach(())
        if error := self.states[0].error:
            raise ScenarioError(error)

    def explore(self, events: Sequence[str]) -> None:
        """Try each of `events` that has not been tried, in every state."""
        for number, state in enumerate(self.states):
            for event in events:
                if event in state.after:
                    continue
                wakes = self._read(number, event)
                if wakes and self._exhausted():
                    self.fallback = self.fallback or "has too many states, or endlessly many"
                else:
                    state.after[event] = self._reach((*state.history, event)) if wakes else number

    def _exhausted(self) -> bool:
        limit = MAX_INTERPRETED_STATES if self.fallback else MAX_STATES
        return len(self.states) >= limit or self._replayed > MAX_REPLAYED

    def _read(self, number: int, event: str) -> bool:
        """Note whether the state blocks the event, and return whether it wakes. Either may run the user's test."""
        state = self.states[number]
        try:
            if state.statement.blocks(event):
                state.blocked.add(event)
            return state.statement.wakes(event)
        except Exception as error:
            raise self._threads[number].failure(error) from error
        finally:
            if callable(state.statement.wait) or callable(state.statement.block):
                self._undo_effects()

    def _reach(self, history: tuple[str, ...]) -> int:
        self._replayed += len(history)
        try:
            thread = Thread(self.scenario, history)
        except ScenarioError as error:
            key: Hashable = str(error)
            state = ExploredState(history, ENDED, error=str(error))
        else:
            snapshot = Snapshot(thread.generator, thread.statement)
            self.fallback = self.fallback or snapshot.fallback
            key, state = snapshot.key, ExploredState(history, thread.statement, thread.line)
            if key not in self._numbers:
                self._threads[len(self.states)] = thread
        self._undo_effects()
        if key not in self._numbers:
            self._numbers[key] = len(self.states)
            self.states.append(state)
        return self._numbers[key]

    def _undo_effects(self) -> None:
        if self.closure.writes and Snapshot(self.scenario.body).key != self.closure.key:
            self.fallback = self.fallback or "changes data outside itself"
            self.closure.restore()


def compile_rules(
    program: Program, actions: Actions | None = None, signals: Sequence[str] = (), *, tables: bool = True
) -> CompiledRules:
    """Compile `program` for `actions`, by default its own. With `tables=False` every scenario is interpreted.

    `signals` are the events that the world causes besides the sensors'.
    """
    actions = actions or program.action_events
    sensed = [*signals, *(sensor.name for sensor in program.sensors)]
    external = [*actions.events, *sensed]
    if twice := [event for index, event in enumerate(external) if event in external[:index]]:
        raise ScenarioError(f"the event {twice[0]!r} has two causes; rename the sensor or the action", program.file)
    with redirect_stdout(io.StringIO()):
        explorers = [Explorer(scenario) for scenario in program.scenarios]
        events = _explore(explorers, external, program)
    for explorer in explorers:
        for state in explorer.states:
            if fault := misuse(state.statement, events, sensed):
                raise ScenarioError(f"scenario {explorer.scenario.name} {fault}", program.file, state.line)
    interpreted = _fallbacks(explorers, program) if tables else dict.fromkeys(range(len(explorers)), "was not compiled")

    parts, starts = [SyncTable.blank(1, len(events))], [1]
    errors: dict[int, str] = {}
    memory = [np.zeros((1, 0), np.uint8)]
    for index, explorer in enumerate(explorers):
        states = explorer.states if index in interpreted else _minimise(explorer.states, events)
        parts.append(_sync_table(states, events, index, starts[-1]))
        errors |= {starts[-1] + number: state.error for number, state in enumerate(states) if state.error}
        memory.append(np.zeros((len(states), 0), np.uint8) if index in interpreted else _memory(len(states)))
        starts.append(starts[-1] + len(states))
    exact = [part for index, part in enumerate(parts[1:]) if index not in interpreted]
    fingerprint = _fingerprint(program, actions, events, exact)
    table, first, bits = SyncTable.join(*parts), np.array(starts[:-1]), _block_diagonal(memory)
    return CompiledRules(program, actions, events, len(external), table, first, interpreted, errors, bits, fingerprint)


def misuse(statement: Statement, events: Sequence[str], sensed: Sequence[str]) -> str | None:
    """What is wrong with the events that a statement names. A misspelt one would switch a rule off silently."""
    for verb, names in (("requests", statement.request), ("waits for", statement.wait), ("blocks", statement.block)):
        for name in () if callable(names) else sorted(names):
            if name not in events:
                known = "no action, sensor, first request or entry of EVENTS"
                return f"{verb} {name!r}, which {known} causes{suggestion(name, list(events))}"
            if name in sensed and verb != "waits for":
                return f"{verb} {name!r}, which only the world causes; block the actions that lead to it"
    return None


def _explore(explorers: list[Explorer], external: list[str], program: Program) -> tuple[str, ...]:
    """Explore until no scenario requests a new event, and return all events."""
    events: list[str] = []
    while True:
        requested = {event for one in explorers for state in one.states for event in state.statement.request}
        found = [*external, *sorted((requested | set(program.events)) - set(external))]
        if len(found) > MAX_EVENTS:
            raise ScenarioError(f"the rules use more than {MAX_EVENTS:,} events", program.file)
        if found == events:
            return tuple(events)
        events = found
        for explorer in explorers:
            explorer.explore(events)


def _fallbacks(explorers: list[Explorer], program: Program) -> dict[int, str]:
    """A table freezes the data that its scenario reads, so no code that still runs may be able to change that."""
    interpreted = {index: explorer.fallback for index, explorer in enumerate(explorers) if explorer.fallback}
    changing = set().union(*(Snapshot(sensor.test).writes for sensor in program.sensors))
    while True:
        changing = changing.union(*(explorers[index].closure.writes for index in interpreted))
        sharing = {index for index, explorer in enumerate(explorers) if explorer.closure.reads & changing}
        if sharing <= set(interpreted):
            return dict(sorted(interpreted.items()))
        interpreted = dict.fromkeys(sharing, "reads data that a sensor or another scenario can change") | interpreted


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _minimise(states: list[ExploredState], events: Sequence[str]) -> list[ExploredState]:
    """Merge the states that no sequence of events tells apart (Moore, 1956), and number them breadth first."""
    outputs = [(one.statement.request, frozenset(one.blocked), one.statement.priority, one.error) for one in states]
    classes, count = _numbered(outputs), 0
    while count != (count := max(classes) + 1):
        classes = _numbered(
            [(own, *(classes[one.after[e]] for e in events)) for own, one in zip(classes, states, strict=True)]
        )
    kept, numbers = [states[0]], {classes[0]: 0}
    for state in kept:
        for event in events:
            if numbers.setdefault(classes[state.after[event]], len(kept)) == len(kept):
                kept.append(states[state.after[event]])
    return [replace(one, after={event: numbers[classes[one.after[event]]] for event in events}) for one in kept]


def _sync_table(states: list[ExploredState], events: tuple[str, ...], scenario: int, first: int) -> SyncTable:
    table = SyncTable.blank(len(states), len(events))
    for row, state in enumerate(states):
        table.after[row] = [first + state.after[event] if event in state.after else UNKNOWN for event in events]
        table.blocks[row] = [event in state.blocked for event in events]
        write_requests(table, row, state.statement, events, scenario)
    return table


def write_requests(table: SyncTable, row: int, statement: Statement, events: tuple[str, ...], scenario: int) -> None:
    for place, event in enumerate(statement.request):
        table.order[row, events.index(event)] = scenario * len(events) + place
    table.priority[row] = statement.priority


def _memory(states: int) -> np.ndarray:
    if states <= MAX_ONE_HOT:
        return np.eye(states, states if states > 1 else 0, dtype=np.uint8)
    return (np.arange(states)[:, None] >> np.arange((states - 1).bit_length()) & 1).astype(np.uint8)


def _block_diagonal(blocks: list[np.ndarray]) -> np.ndarray:
    ends = np.cumsum([part.shape[1] for part in blocks])
    margins = [(end - part.shape[1], ends[-1] - end) for part, end in zip(blocks, ends, strict=True)]
    return np.concatenate([np.pad(part, ((0, 0), margin)) for part, margin in zip(blocks, margins, strict=True)])


def _fingerprint(program: Program, actions: Actions, events: tuple[str, ...], exact: list[SyncTable]) -> str:
    functions = [*(scenario.body for scenario in program.scenarios), *(sensor.test for sensor in program.sensors)]
    code = program.digest or [marshal.dumps(getattr(function, "__code__", None), 2) for function in functions]
    tables = [(part.after - part.after.min(), *part[1:]) for part in exact]
    about = code, [scenario.name for scenario in program.scenarios], actions.events, events, program.selection
    return hashlib.sha256(b"".join([repr(about).encode(), *(a.tobytes() for part in tables for a in part)])).hexdigest()
