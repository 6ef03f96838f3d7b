"""The rules of a batch of episodes, each in a slot."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rooms.errors import suggestion
from roomwise.scenarios.compiler.tables import (
    NOT_REQUESTED,
    CompiledRules,
    Points,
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
    """Every call ends with a super step, so between calls no event is enabled.

    `rows` [scenario, slot] holds each scenario's place in `points`. A scenario that runs as it is has a row of its own
    for each slot, which is rewritten whenever it wakes. `listener` is told the slots and events of all that happens.
    """

    def __init__(
        self, rules: CompiledRules, size: int, listener: Callable[[np.ndarray, np.ndarray], None] | None = None
    ) -> None:
        self.rules, self.size, self.listener = rules, size, listener
        self.slots = np.arange(size)
        shared, live = len(rules.points.after), list(rules.doubts)
        self.points = Points.join(rules.points, Points.blank(len(live) * size, len(rules.events), shared))
        self._starts = rules.starts.repeat(size).reshape(-1, size)
        self._starts[live] = shared + np.arange(len(live) * size).reshape(-1, size)
        self.rows = self._starts.copy()
        self._memory = np.pad(rules.memory, ((0, len(live) * size), (0, 0)))
        self._failed = np.isin(np.arange(len(self.points.after)), list(rules.errors))
        self._threads: dict[tuple[int, int], Thread] = {}
        self._streams = np.zeros(size, np.uint64)
        self._marked_rows, self._marked_streams = self.rows.copy(), self._streams.copy()
        self._marked_lengths: dict[tuple[int, int], int] = {}

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self.rows[:, slots] = self._starts[:, slots]
        self._streams[slots] = np.asarray(seeds).astype(np.uint64) ^ np.uint64(_OWN_STREAM)
        for key in self._live(slots):
            self._start(key, [])
        self._super_step(slots)

    def act(self, slots: np.ndarray, events: np.ndarray) -> Compliance:
        """The events of the agent's actions happen, blocked or not."""
        cells = self.rows[:, slots] * len(self.rules.events) + events
        verdict = Compliance(self.points.blocks.take(cells).T, self.points.order.take(cells).T != NOT_REQUESTED)
        self._advance(slots, events, cells)
        self._super_step(slots)
        return verdict

    def signal(self, slots: np.ndarray, event: str) -> None:
        """An event of the world happens."""
        if len(slots):
            self._trigger(slots, np.full(len(slots), self.rules.events.index(event)))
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
        return self.points.blocks.take(self.rows, 0).max(0)[:, : self.rules.width]

    def requested(self) -> np.ndarray:
        """bool [slot, action's event], blocked or not."""
        return self.points.order.take(self.rows, 0).min(0)[:, : self.rules.width] != NOT_REQUESTED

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
        blocking = self.points.blocks[self.rows[:, slot], : self.rules.width].max(1, initial=False)
        return [name for name, blocks in zip(self.rules.names, blocking, strict=True) if blocks]

    def mark(self, slots: np.ndarray) -> None:
        self._marked_rows[:, slots], self._marked_streams[slots] = self.rows[:, slots], self._streams[slots]
        self._marked_lengths |= {key: len(self._threads[key].history) for key in self._live(slots)}

    def rewind(self, slots: np.ndarray) -> None:
        """Undo all that happened since `mark`."""
        self.rows[:, slots], self._streams[slots] = self._marked_rows[:, slots], self._marked_streams[slots]
        for key in self._live(slots):
            if len(self._threads[key].history) > self._marked_lengths[key]:
                self._start(key, self._threads[key].history[1 : self._marked_lengths[key]])

    def _super_step(self, slots: np.ndarray) -> None:
        rules = self.rules
        if len(rules.events) == rules.external:
            return
        last: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=6)
        for count in range(rules.program.super_step_limit + 1):
            candidates = rules.candidates(self.points, self.rows[:, slots])
            going = candidates.any(1)
            slots, candidates = slots[going], candidates[going]
            if not len(slots):
                return
            if count < rules.program.super_step_limit:
                events = self._draw(slots, candidates) if rules.program.selection == "random" else candidates.argmax(1)
                last.append((slots, events))
                self._trigger(slots, events)
        requesting = (self.points.order[self.rows[:, slots[0]]] != NOT_REQUESTED)[:, candidates[0]].any(1)
        raise ScenarioError(
            f"a super step did not end within {rules.program.super_step_limit:,} events (SUPER_STEP_LIMIT). The last "
            f"were {', '.join(rules.events[events[among == slots[0]][0]] for among, events in last)}, and scenario "
            f"{rules.names[requesting.argmax()]} requests more",
            rules.program.file,
        )

    def _draw(self, slots: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        from roomwise.scenarios.runtime.draws import draw

        return draw(self._streams, slots, candidates)

    def _trigger(self, slots: np.ndarray, events: np.ndarray) -> None:
        self._advance(slots, events, self.rows[:, slots] * len(self.rules.events) + events)

    def _advance(self, slots: np.ndarray, events: np.ndarray, cells: np.ndarray) -> None:
        if self.listener:
            self.listener(slots, events)
        self.rows[:, slots] = rows = self.points.after.take(cells)
        if self.rules.errors and self._failed[rows].any():
            raise ScenarioError(self.rules.errors[rows[self._failed[rows]][0]])
        for scenario in self.rules.doubts:
            for slot, event in zip(slots.tolist(), events.tolist(), strict=True):
                self._wake((scenario, slot), self.rules.events[event])

    def _live(self, slots: np.ndarray) -> list[tuple[int, int]]:
        return [(scenario, slot) for scenario in self.rules.doubts for slot in slots.tolist()]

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
        if fault := misuse(thread.statement, rules.events, rules.events[rules.width : rules.external]):
            raise ScenarioError(f"scenario {thread.scenario.name} {fault}", rules.program.file, thread.line)
        self.points.blocks[row] = [_guarded(thread, thread.statement.blocks, event) for event in rules.events]
        self.points.order[row] = NOT_REQUESTED
        write_requests(self.points, row, thread.statement, rules.events, key[0])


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

    `events` come from outside, each after the super step of the one before.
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
