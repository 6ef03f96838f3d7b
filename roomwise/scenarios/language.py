"""What a file of rules is written with: scenarios, their synchronisation points, and sensors."""

import inspect
import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rooms.errors import InputError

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
    """What an action that it requests earns."""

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
