"""From a program to tables. A scenario is compiled only if its table is sure to be exact; the rest run as they are."""

import hashlib
import io
import marshal
from collections.abc import Hashable, Sequence
from contextlib import redirect_stdout

import numpy as np

from rooms.errors import suggestion
from roomwise.scenarios.actions import Actions
from roomwise.scenarios.explorer import ExploredState, Explorer
from roomwise.scenarios.language import ScenarioError
from roomwise.scenarios.program import Program
from roomwise.scenarios.snapshot import Snapshot
from roomwise.scenarios.tables import UNKNOWN, CompiledRules, Points
from roomwise.scenarios.threads import Statement

MAX_EVENTS = 1024
MAX_ONE_HOT = 32
"""A scenario with more states shows its state's number in binary."""


def compile_rules(
    program: Program, actions: Actions | None = None, signals: Sequence[str] = (), *, tables: bool = True
) -> CompiledRules:
    """`signals` are the events that the world causes besides the sensors'. Without `tables` all run as they are."""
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
    doubts = _doubts(explorers, program) if tables else dict.fromkeys(range(len(explorers)), "was not compiled")

    parts, starts = [Points.blank(1, len(events))], [1]
    errors: dict[int, str] = {}
    memory = [np.zeros((1, 0), np.uint8)]
    for index, explorer in enumerate(explorers):
        states = explorer.states if index in doubts else _minimise(explorer.states, events)
        parts.append(_points(states, events, index, starts[-1]))
        errors |= {starts[-1] + number: state.error for number, state in enumerate(states) if state.error}
        memory.append(np.zeros((len(states), 0), np.uint8) if index in doubts else _memory(len(states)))
        starts.append(starts[-1] + len(states))
    exact = [part for index, part in enumerate(parts[1:]) if index not in doubts]
    fingerprint = _fingerprint(program, actions, events, exact)
    points, first = Points.join(*parts), np.array(starts[:-1])
    return CompiledRules(
        program, actions, events, len(external), points, first, doubts, errors, _apart(memory), fingerprint
    )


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


def _doubts(explorers: list[Explorer], program: Program) -> dict[int, str]:
    """A table freezes the data that its scenario reads, so no code that still runs may be able to change that."""
    doubts = {index: explorer.doubt for index, explorer in enumerate(explorers) if explorer.doubt}
    changing = set().union(*(Snapshot(sensor.test).writes for sensor in program.sensors))
    while True:
        changing = changing.union(*(explorers[index].surroundings.writes for index in doubts))
        sharing = {index for index, explorer in enumerate(explorers) if explorer.surroundings.reads & changing}
        if sharing <= set(doubts):
            return dict(sorted(doubts.items()))
        doubts = dict.fromkeys(sharing, "reads data that a sensor or another scenario can change") | doubts


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _minimise(states: list[ExploredState], events: Sequence[str]) -> list[ExploredState]:
    """Merge the states that no sequence of events tells apart (Moore, 1956), and number them breadth first."""
    looks = [(one.statement.request, frozenset(one.blocked), one.statement.priority, one.error) for one in states]
    classes, count = _numbered(looks), 0
    while count != (count := max(classes) + 1):
        classes = _numbered(
            [(own, *(classes[one.after[e]] for e in events)) for own, one in zip(classes, states, strict=True)]
        )
    kept, numbers = [states[0]], {classes[0]: 0}
    for state in kept:
        for event in events:
            if numbers.setdefault(classes[state.after[event]], len(kept)) == len(kept):
                kept.append(states[state.after[event]])
    afters = [{event: numbers[classes[state.after[event]]] for event in events} for state in kept]
    return [
        ExploredState(one.history, one.statement, one.line, one.error, after, one.blocked)
        for one, after in zip(kept, afters, strict=True)
    ]


def _points(states: list[ExploredState], events: tuple[str, ...], scenario: int, first: int) -> Points:
    points = Points.blank(len(states), len(events))
    for row, state in enumerate(states):
        points.after[row] = [first + state.after[event] if event in state.after else UNKNOWN for event in events]
        points.blocks[row] = [event in state.blocked for event in events]
        write_requests(points, row, state.statement, events, scenario)
    return points


def write_requests(points: Points, row: int, statement: Statement, events: tuple[str, ...], scenario: int) -> None:
    for place, event in enumerate(statement.request):
        points.order[row, events.index(event)] = scenario * len(events) + place
    points.priority[row] = statement.priority


def _memory(states: int) -> np.ndarray:
    if states <= MAX_ONE_HOT:
        return np.eye(states, states if states > 1 else 0, dtype=np.uint8)
    return (np.arange(states)[:, None] >> np.arange((states - 1).bit_length()) & 1).astype(np.uint8)


def _apart(memories: list[np.ndarray]) -> np.ndarray:
    """The scenarios' rows one under another, each in columns of its own."""
    ends = np.cumsum([part.shape[1] for part in memories])
    margins = [(end - part.shape[1], ends[-1] - end) for part, end in zip(memories, ends, strict=True)]
    return np.concatenate([np.pad(part, ((0, 0), margin)) for part, margin in zip(memories, margins, strict=True)])


def _fingerprint(program: Program, actions: Actions, events: tuple[str, ...], exact: list[Points]) -> str:
    functions = [*(scenario.body for scenario in program.scenarios), *(sensor.test for sensor in program.sensors)]
    code = program.digest or [marshal.dumps(getattr(function, "__code__", None), 2) for function in functions]
    tables = [(part.after - part.after.min(), *part[1:]) for part in exact]
    about = code, [scenario.name for scenario in program.scenarios], actions.events, events, program.selection
    return hashlib.sha256(b"".join([repr(about).encode(), *(a.tobytes() for part in tables for a in part)])).hexdigest()
