"""Runs compiled rules for a batch of episodes. A slot is an episode's index in the batch."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rooms.errors import suggestion
from roomwise.scenarios.compiler.tables import (
    NOT_REQUESTED,
    CompiledRules,
    SyncTable,
    compile_rules,
    misuse,
    write_requests,
)
from roomwise.scenarios.language.program import Named, Program
from roomwise.scenarios.language.scenario import ScenarioError, Sensor, Thread, failure

_OWN_STREAM = 0x5CE7A2105
"""Keeps the choice of events apart from a world that draws from the same seed."""


class Compliance(NamedTuple):
    """bool [slot, scenario]: which scenarios had blocked each action, and which had requested it."""

    broken: np.ndarray
    followed: np.ndarray


class Engine:
    """Every call ends with a super step (internal events until none is enabled), so between calls none is enabled.

    `rows` [scenario, slot] holds each scenario's state as a row of `table`. An interpreted scenario has a row for each
    slot, rewritten whenever it wakes. `listener(slots, events)` is called for every event.
    """

    def __init__(
        self, rules: CompiledRules, size: int, listener: Callable[[np.ndarray, np.ndarray], None] | None = None
    ) -> None:
        self.rules, self.size, self.listener = rules, size, listener
        self.slots = np.arange(size)
        shared, interpreted = len(rules.table.after), list(rules.interpreted)
        self.table = SyncTable.join(rules.table, SyncTable.blank(len(interpreted) * size, len(rules.events), shared))
        self._starts = rules.starts.repeat(size).reshape(-1, size)
        self._starts[interpreted] = shared + np.arange(len(interpreted) * size).reshape(-1, size)
        self.rows = self._starts.copy()
        self._memory = np.pad(rules.memory, ((0, len(interpreted) * size), (0, 0)))
        self._failed = np.isin(np.arange(len(self.table.after)), list(rules.errors))
        self._threads: dict[tuple[int, int], Thread] = {}
        self._streams = np.zeros(size, np.uint64)
        self._saved_rows, self._saved_streams = self.rows.copy(), self._streams.copy()
        self._saved_lengths: dict[tuple[int, int], int] = {}

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self.rows[:, slots] = self._starts[:, slots]
        self._streams[slots] = np.asarray(seeds).astype(np.uint64) ^ np.uint64(_OWN_STREAM)
        for key in self._thread_keys(slots):
            self._start(key, [])
        self._super_step(slots)

    def act(self, slots: np.ndarray, events: np.ndarray) -> Compliance:
        """Trigger the `events` [n] of the agent's actions in `slots` [n], blocked or not."""
        cells = self.rows[:, slots] * len(self.rules.events) + events
        compliance = Compliance(self.table.blocks.take(cells).T, self.table.order.take(cells).T != NOT_REQUESTED)
        self._advance(slots, events, cells)
        self._super_step(slots)
        return compliance

    def signal(self, slots: np.ndarray, event: str) -> None:
        """Trigger an event of the world in `slots`."""
        if len(slots):
            self._advance(slots, np.full(len(slots), self.rules.events.index(event)))
            self._super_step(slots)

    def sense(self, slots: np.ndarray, observations: Any, *, only_slots: bool = False) -> None:
        """Trigger, in `slots`, the event of each sensor that holds.

        `observations` has a row for every slot of the engine or, with `only_slots`, for each of `slots`.
        """
        sensors, count = self.rules.program.sensors, len(slots) if only_slots else self.size
        readings = [_read(sensor, observations, count) for sensor in sensors]
        for sensor, reading in zip(sensors, readings, strict=True):
            self.signal(slots[reading if only_slots else reading[slots]], sensor.name)

    def blocked(self) -> np.ndarray:
        """bool [slot, action's event]."""
        return self.table.blocks.take(self.rows, 0).max(0)[:, : self.rules.n_actions]

    def requested(self) -> np.ndarray:
        """bool [slot, action's event], blocked or not."""
        return self.table.order.take(self.rows, 0).min(0)[:, : self.rules.n_actions] != NOT_REQUESTED

    def features(self, moves: np.ndarray | None = None) -> np.ndarray:
        """uint8 [slot, bit]: what a policy observes of the rules, which is `blocked`, `requested` and `memory`.

        `moves` [slot, action] gives the event of each of the policy's actions, if the policy has a frame of its own.
        """
        flags = [self.blocked(), self.requested()]
        if moves is not None:
            flags = [part[self.slots[:, None], moves] for part in flags]
        return np.concatenate([*flags, self.memory()], axis=1, dtype=np.uint8)

    def memory(self) -> np.ndarray:
        """uint8 [slot, bit]: the compiled scenarios' states."""
        return self._memory.take(self.rows, 0).max(0)

    def blockers(self, slot: int) -> list[str]:
        """The names of the scenarios that block some action."""
        blocking = self.table.blocks[self.rows[:, slot], : self.rules.n_actions].max(1, initial=False)
        return [name for name, blocks in zip(self.rules.names, blocking, strict=True) if blocks]

    def checkpoint(self, slots: np.ndarray) -> None:
        self._saved_rows[:, slots], self._saved_streams[slots] = self.rows[:, slots], self._streams[slots]
        self._saved_lengths |= {key: len(self._threads[key].history) for key in self._thread_keys(slots)}

    def rollback(self, slots: np.ndarray) -> None:
        """Undo all that happened since `checkpoint`."""
        self.rows[:, slots], self._streams[slots] = self._saved_rows[:, slots], self._saved_streams[slots]
        for key in self._thread_keys(slots):
            if len(self._threads[key].history) > self._saved_lengths[key]:
                self._start(key, self._threads[key].history[1 : self._saved_lengths[key]])

    def _super_step(self, slots: np.ndarray) -> None:
        rules = self.rules
        if len(rules.events) == rules.external:
            return
        last: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=6)
        for count in range(rules.program.super_step_limit + 1):
            candidates = rules.candidates(self.table, self.rows[:, slots])
            going = candidates.any(1)
            slots, candidates = slots[going], candidates[going]
            if not len(slots):
                return
            if count < rules.program.super_step_limit:
                events = candidates.argmax(1)
                if rules.program.selection == "random":
                    from roomwise.scenarios.runtime.draws import draw

                    events = draw(self._streams, slots, candidates)
                last.append((slots, events))
                self._advance(slots, events)
        requesting = (self.table.order[self.rows[:, slots[0]]] != NOT_REQUESTED)[:, candidates[0]].any(1)
        raise ScenarioError(
            f"a super step did not end within {rules.program.super_step_limit:,} events (SUPER_STEP_LIMIT). The last "
            f"were {', '.join(rules.events[events[among == slots[0]][0]] for among, events in last)}, and scenario "
            f"{rules.names[requesting.argmax()]} requests more",
            rules.program.file,
        )

    def _advance(self, slots: np.ndarray, events: np.ndarray, cells: np.ndarray | None = None) -> None:
        cells = self.rows[:, slots] * len(self.rules.events) + events if cells is None else cells
        if self.listener:
            self.listener(slots, events)
        self.rows[:, slots] = rows = self.table.after.take(cells)
        if self.rules.errors and self._failed[rows].any():
            raise ScenarioError(self.rules.errors[rows[self._failed[rows]][0]])
        for scenario in self.rules.interpreted:
            for slot, event in zip(slots.tolist(), events.tolist(), strict=True):
                self._wake((scenario, slot), self.rules.events[event])

    def _thread_keys(self, slots: np.ndarray) -> list[tuple[int, int]]:
        return [(scenario, slot) for scenario in self.rules.interpreted for slot in slots.tolist()]

    def _start(self, key: tuple[int, int], history: list) -> None:
        self._threads[key] = Thread(self.rules.program.scenarios[key[0]], history)
        self._write(key)

    def _wake(self, key: tuple[int, int], event: str) -> None:
        thread = self._threads[key]
        before = thread.statement
        if _guarded(thread, before.wakes, event):
            thread.wake(event)
            if thread.statement != before or callable(before.block):
                self._write(key)

    def _write(self, key: tuple[int, int]) -> None:
        rules, thread, row = self.rules, self._threads[key], self.rows[key]
        if fault := misuse(thread.statement, rules.events, rules.events[rules.n_actions : rules.external]):
            raise ScenarioError(f"scenario {thread.scenario.name} {fault}", rules.program.file, thread.line)
        self.table.blocks[row] = [_guarded(thread, thread.statement.blocks, event) for event in rules.events]
        self.table.order[row] = NOT_REQUESTED
        write_requests(self.table, row, thread.statement, rules.events, key[0])


def _read(sensor: Sensor, observations: Any, count: int) -> np.ndarray:
    try:
        reading = np.asarray(sensor.test(observations))
        if reading.shape != (count,):
            raise ValueError(f"it got {count} observations and must answer for each, not in shape {reading.shape}")
        return reading.astype(np.bool_)
    except Exception as error:
        raise failure(f"sensor {sensor.name}", sensor.test, error) from error


def _guarded(thread: Thread, test: Callable[[str], bool], event: str) -> bool:
    try:
        return test(event)
    except Exception as error:
        raise thread.failure(error) from error


def play(program: Program, events: Iterable[str] = (), *, seed: int = 0, tables: bool = True) -> list[str]:
    """Run a program with no agent, so that super steps trigger all that is requested, and return every event.

    `events` are external, and each follows the super step of the one before. `seed` is for random selection.
    """
    events, log = list(events), []
    for event in events if program.sensors else ():
        if event not in (known := [*(sensor.name for sensor in program.sensors), *program.events]):
            raise ScenarioError(f"{event!r} is no sensor or entry of EVENTS{suggestion(event, known)}", program.file)
    outside = list(dict.fromkeys([*(sensor.name for sensor in program.sensors), *events]))
    alone = replace(program, sensors=(), events=[*program.events, *program.action_events.events])
    rules = compile_rules(alone, Named(()), outside, tables=tables)
    engine = Engine(rules, 1, lambda slots, happened: log.append(rules.events[happened[0]]))
    engine.reset(engine.slots, np.array([seed]))
    for event in events:
        engine.signal(engine.slots, event)
    return log
