"""One scenario's states, found by trying every event in each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from roomwise.scenarios.language import Scenario, ScenarioError
from roomwise.scenarios.snapshot import Snapshot, sees_value_stack
from roomwise.scenarios.threads import ENDED, Statement, Thread

MAX_STATES = 5_000
MAX_REPLAYED = 1_000_000
"""A generator cannot be copied, so each trial replays the events that lead to its state. This bounds their sum."""
MAX_DOUBTFUL_STATES = 100
"""A scenario that will run as it is gets explored only to find its events and its plainest faults."""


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
    """`states[0]` is the start. They are the scenario's exact automaton unless there is a `doubt`."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.surroundings = Snapshot(scenario.body)
        self.doubt = self.surroundings.doubt if sees_value_stack() else "runs on a Python that hides its state"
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
                    self.doubt = self.doubt or "has too many states, or endlessly many"
                else:
                    state.after[event] = self._reach((*state.history, event)) if wakes else number

    def _exhausted(self) -> bool:
        return len(self.states) >= (MAX_DOUBTFUL_STATES if self.doubt else MAX_STATES) or self._replayed > MAX_REPLAYED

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
            self.doubt = self.doubt or snapshot.doubt
            key, state = snapshot.key, ExploredState(history, thread.statement, thread.line)
            if key not in self._numbers:
                self._threads[len(self.states)] = thread
        self._undo_effects()
        if key not in self._numbers:
            self._numbers[key] = len(self.states)
            self.states.append(state)
        return self._numbers[key]

    def _undo_effects(self) -> None:
        if self.surroundings.writes and Snapshot(self.scenario.body).key != self.surroundings.key:
            self.doubt = self.doubt or "changes data outside itself"
            self.surroundings.restore()
