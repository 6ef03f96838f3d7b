"""The synchronous product of the compiled scenarios: a search for its faults, and its export as one automaton."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import networkx as nx
import numpy as np

from roomwise.scenarios.compiler.tables import NOT_REQUESTED, UNKNOWN, CompiledRules
from roomwise.scenarios.language.scenario import ScenarioError

MAX_STATES = 200_000
MAX_CELLS = 20_000_000
"""A bound on states times scenarios times events."""
MAX_LISTED = 10

Fault = Literal["deadlock", "error", "endless", "asleep"]


@dataclass(frozen=True)
class Finding:
    kind: Fault
    events: tuple[str, ...]
    """A shortest counterexample."""
    cause: str
    certain: bool
    """False if it depends on events of the world, or on an interpreted scenario."""

    def __str__(self) -> str:
        events = self.events if len(self.events) <= 20 else (*self.events[:10], "...", *self.events[-10:])
        return f"{'after ' + ', '.join(events) if events else 'at the start'}: {self.cause}"


@dataclass(frozen=True)
class RuleCheck:
    states: int
    complete: bool
    """Whether every state was visited, so that having no findings is a proof."""
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class ProductAutomaton:
    """The rules as one table, with super steps folded in. It needs no Python to run."""

    events: tuple[str, ...]
    """The actions' events, and then the world's."""
    sensors: tuple[str, ...]
    start: int
    after: np.ndarray
    """int64 [state, event]."""
    blocked: np.ndarray
    """bool [state, action's event]."""
    requested: np.ndarray
    memory: np.ndarray
    """uint8 [state, bit]."""


class _Product:
    """A breadth-first search in which the world may cause any of its events whenever no super step is under way."""

    def __init__(self, rules: CompiledRules, shielded: bool) -> None:
        self.rules, self.complete = rules, not rules.interpreted
        limit = min(MAX_STATES, MAX_CELLS // (len(rules.starts) * max(1, len(rules.events))))
        states = [tuple(rules.starts.tolist())]
        numbers = {states[0]: 0}
        self.parents: list[tuple[int, int]] = [(0, 0)]
        self.edges: list[tuple[int, int, int]] = []
        done = 0
        while done < len(states) <= limit:
            rows = np.array(states[done : done + 4096]).T
            sources, events = np.nonzero(self._moves(rows, shielded))
            successors = map(tuple, rules.table.after[rows[:, sources], events].T.tolist())
            for source, event, state in zip((sources + done).tolist(), events.tolist(), successors, strict=True):
                if UNKNOWN in state:
                    continue
                if numbers.setdefault(state, len(states)) == len(states):
                    states.append(state)
                    self.parents.append((source, event))
                self.edges.append((source, event, numbers[state]))
            done += rows.shape[1]
        self.complete &= done == len(states)
        self.rows = np.array(states[:done]).T
        self.failed = np.isin(self.rows, list(rules.errors))
        self.inner = [edge for edge in self.edges if edge[1] >= rules.external]

    def _moves(self, rows: np.ndarray, shielded: bool) -> np.ndarray:
        rules = self.rules
        moves = rules.candidates(rules.table, rows)
        moves[~moves.any(1), : rules.external] = True
        if shielded:
            moves[:, : rules.n_actions] &= ~rules.table.blocks[rows].any(0)[:, : rules.n_actions]
        moves[np.isin(rows, list(rules.errors)).any(0)] = False
        return moves

    def finding(self, kind: Fault, state: int, cause: str) -> Finding:
        rules, trace = self.rules, []
        while state:
            state, event = self.parents[state]
            trace.append(event)
        from_world = any(rules.n_actions <= event < rules.external for event in trace)
        unsure = rules.interpreted or rules.program.sensors or from_world
        return Finding(kind, tuple(rules.events[event] for event in reversed(trace)), cause, not unsure)


def check(rules: CompiledRules, *, shielded: bool = False) -> RuleCheck:
    """Find deadlocks, errors, endless super steps and starved scenarios. If `shielded`, no blocked action is taken."""
    product = _Product(rules, shielded)
    rows, failed, findings = product.rows, product.failed, []
    blocks = rules.table.blocks[rows][:, :, : rules.n_actions]
    stuck = blocks.any(0).all(1) & ~failed.any(0) & ~rules.candidates(rules.table, rows).any(1) & (rules.n_actions > 0)
    for state in np.flatnonzero(stuck)[:MAX_LISTED]:
        names = compress(rules.names, blocks[:, state].any(1))
        findings.append(product.finding("deadlock", state, f"every action is blocked, by {' and '.join(names)}"))
    for row in np.unique(rows[failed])[:MAX_LISTED]:
        findings.append(product.finding("error", int((rows == row).any(0).argmax()), rules.errors[row]))
    # Under random selection a cycle with a way out ends with probability 1, so only closed ones are endless.
    steps = nx.DiGraph([(source, target) for source, _, target in product.inner])
    cycles = [min(part) for part in nx.attracting_components(steps) if steps.out_degree(min(part))]
    for state in sorted(cycles)[:MAX_LISTED]:
        names = compress(rules.names, (rules.table.order[rows[:, state], rules.external :] != NOT_REQUESTED).any(1))
        findings.append(product.finding("endless", state, f"a super step never ends, kept up by {' and '.join(names)}"))
    return RuleCheck(rows.shape[1], product.complete, (*findings, *_asleep(product)[:MAX_LISTED]))


def _asleep(product: _Product) -> list[Finding]:
    """Scenarios that only the rules' own events could wake, where no such event ever happens."""
    rules, rows = product.rules, product.rows
    if not product.complete:
        return []
    sources, _, targets = np.array(product.edges, np.int64).reshape(-1, 3).T
    # A state in which another scenario has failed has no successor, and that fault is reported by itself.
    sound = ~product.failed.any(0)
    findings = []
    for name, own in zip(rules.names, rows, strict=True):
        for row in np.setdiff1d(own[sound], own[sources][own[sources] != own[targets]]):
            waking = np.flatnonzero(rules.table.after[row] != row)
            if len(waking) and waking.min() >= rules.external:
                events = " or ".join(rules.events[event] for event in waking)
                cause = f"scenario {name} never wakes: {events} is always blocked, or never requested"
                findings.append(product.finding("asleep", int((own == row).argmax()), cause))
    return findings


def refuse_faults(rules: CompiledRules, *, shielded: bool) -> None:
    """Raise, before training, for a fault that the agent alone can cause. A deadlock counts only if shielded."""
    if not (shielded or rules.errors or len(rules.events) > rules.external):
        return
    for finding in check(rules, shielded=shielded).findings:
        if finding.certain and (shielded or finding.kind != "deadlock"):
            raise ScenarioError(str(finding), None if finding.kind == "error" else rules.program.file)


def automaton(rules: CompiledRules) -> ProductAutomaton:
    """The product as one deterministic automaton. Raises `ScenarioError` if the rules have none, or have a fault."""
    product = _Product(rules, shielded=False)
    inner = {source: target for source, _, target in product.inner}
    faults = [f"scenario {rules.names[index]} {reason}" for index, reason in rules.interpreted.items()]
    faults += ["together they have too many states"] * (not product.complete)
    faults += ["they choose events at random"] * (len(inner) < len(product.inner))
    faults = faults or [str(finding) for finding in check(rules).findings if finding.kind != "deadlock"]
    if faults:
        raise ScenarioError(f"these rules cannot be exported as a table: {faults[0]}", rules.program.file)

    # The start's super step is its only transition, so the state where it ends comes first.
    resting = np.array([state for state in range(product.rows.shape[1]) if state not in inner])
    settled = np.arange(product.rows.shape[1])
    settled[list(inner)] = list(inner.values())
    for _ in range(len(settled).bit_length()):
        settled = settled[settled]
    numbers = np.searchsorted(resting, settled)
    after = np.zeros((len(resting), rules.external), np.int64)
    for source, event, target in product.edges:
        if event < rules.external:
            after[numbers[source], event] = numbers[target]
    rows = product.rows[:, resting]
    return ProductAutomaton(
        rules.events[: rules.external],
        tuple(sensor.name for sensor in rules.program.sensors),
        int(numbers[0]),
        after,
        rules.table.blocks[rows].any(0)[:, : rules.n_actions],
        rules.table.order[rows].min(0)[:, : rules.n_actions] != NOT_REQUESTED,
        rules.memory[rows].max(0),
    )
