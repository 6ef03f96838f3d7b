"""Scenarios, their synchronisation points and sensors, and the threads (b-threads) that run scenarios."""

import inspect
import math
import sys
import traceback
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from rooms.errors import InputError

MAX_LINES = 2_000_000
"""Lines of Python that a scenario may run between two synchronisation points."""

EventSet = str | Iterable[str] | Callable[[str], bool]
"""One event's name, several names, or a test on a name."""


class ScenarioError(InputError):
    """A scenario or sensor failed, or the rules cannot go on."""


class Sync(NamedTuple):
    """A synchronisation point. Yield it, and receive the event that wakes the scenario."""

    request: str | Iterable[str] = ()
    wait: EventSet = ()
    block: EventSet = ()
    priority: float = 0


def sync(*, request: str | Iterable[str] = (), wait: EventSet = (), block: EventSet = (), priority: float = 0) -> Sync:
    """Sleep until an event in `request` or `wait` happens, and forbid those in `block` meanwhile."""
    return Sync(request, wait, block, priority)


def every_event(event: str) -> bool:
    return True


def all_except(*events: str) -> Callable[[str], bool]:
    return lambda event: event not in events


Body = Callable[[], Generator[Sync, Any, Any]]


@dataclass(frozen=True)
class Scenario:
    """Calling it gives its generator, so one scenario can `yield from` another."""

    name: str
    body: Body
    penalty: float = 1.0
    """The weight of the penalty for an action that it blocks."""
    reward: float = 0.0
    """The reward for an action that it requests."""

    def __post_init__(self) -> None:
        if not inspect.isgeneratorfunction(self.body):
            raise ScenarioError(f"scenario {self.name} never yields; write `yield sync(...)`")
        if not (0 <= self.penalty < math.inf and 0 <= self.reward < math.inf):
            raise ScenarioError(f"the penalty and reward of scenario {self.name} must be finite and not negative")

    def __call__(self) -> Generator[Sync, Any, Any]:
        return self.body()


def scenario(body: Body | None = None, *, name: str | None = None, penalty: float = 1.0, reward: float = 0.0) -> Any:
    """Make a `Scenario` of a generator function without arguments: `@scenario` or `@scenario(penalty=2)`."""

    def make(body: Body) -> Scenario:
        return Scenario(name or getattr(body, "__name__", "scenario"), body, penalty, reward)

    return make if body is None else make(body)


@dataclass(frozen=True)
class Sensor:
    """A test on a batch of observations. Where it holds, the event of its name happens before the next action."""

    name: str
    test: Callable[[Any], np.ndarray]


def sensor(name: str) -> Callable[[Callable[[Any], np.ndarray]], Sensor]:
    """Make a `Sensor`: `@sensor("WaterLow")`."""
    if not isinstance(name, str):
        raise ScenarioError('a sensor needs the name of its event: write @sensor("Name")')
    return lambda test: Sensor(name, test)


Members = frozenset[str] | Callable[[str], bool]


class Statement(NamedTuple):
    """A validated, hashable `Sync`."""

    request: tuple[str, ...] = ()
    wait: Members = frozenset()
    block: Members = frozenset()
    priority: float = 0.0

    def wakes(self, event: str) -> bool:
        return event in self.request or _holds(self.wait, event)

    def blocks(self, event: str) -> bool:
        return _holds(self.block, event)


ENDED = Statement()


def _holds(members: Members, event: str) -> bool:
    return bool(members(event)) if callable(members) else event in members


def _listed(events: object) -> tuple[str, ...]:
    names = (events,) if isinstance(events, str) or not isinstance(events, Iterable) else tuple(events)
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"an event is a string, not {wrong[0]!r}")
    # The order of a set of strings changes with PYTHONHASHSEED.
    return tuple(sorted(names) if isinstance(events, set | frozenset) else dict.fromkeys(names))


def _statement(point: object) -> Statement:
    if not isinstance(point, Sync):
        raise TypeError(f"it must yield sync(...), not {point!r}")
    if not math.isfinite(point.priority):
        raise ValueError("a priority must be finite")
    wait, block = (part if callable(part) else frozenset(_listed(part)) for part in (point.wait, point.block))
    return Statement(_listed(point.request), wait, block, float(point.priority))


class _Endless(BaseException):
    """Not an `Exception`, so that a scenario's own handlers let it pass."""


def failure(who: str, function: Callable, error: BaseException, line: int | None = None) -> ScenarioError:
    """Wrap an error of a user's `function`, located at the last line of its own file that ran, or else at `line`."""
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, _Endless):
        cause = f"it ran {MAX_LINES:,} lines without a yield"
    return ScenarioError(f"{who} failed: {cause}", file, lines[-1] if lines else line)


class Thread:
    """A running scenario, which has been resumed with each event of `history` in order."""

    def __init__(self, scenario: Scenario, history: Sequence[str] = ()) -> None:
        self.scenario, self.history = scenario, [None, *history]
        self.statement, self._lines = ENDED, 0
        try:
            self.generator = scenario.body()
            for event in self.history[:-1]:
                self.generator.send(event)
        except Exception as error:
            raise self.failure(error) from error
        self._resume()

    def wake(self, event: str) -> None:
        self.history.append(event)
        self._resume()

    def failure(self, error: BaseException) -> ScenarioError:
        return failure(f"scenario {self.scenario.name}", self.scenario.body, error, self.line)

    @property
    def line(self) -> int | None:
        frame = getattr(getattr(self, "generator", None), "gi_frame", None)
        return frame.f_lineno if frame else None

    def _resume(self) -> None:
        self._lines, tracer = 0, sys.gettrace()
        try:
            sys.settrace(self._count)
            try:
                point = self.generator.send(self.history[-1])
            finally:
                sys.settrace(tracer)
            self.statement = _statement(point)
        except StopIteration:
            self.statement = ENDED
        except (Exception, _Endless) as error:
            raise self.failure(error) from error

    def _count(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._lines += 1
        if self._lines > MAX_LINES:
            raise _Endless
        return self._count
