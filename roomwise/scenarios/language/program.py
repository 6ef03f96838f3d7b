"""A program of scenarios: how the agent's actions map to its events, and how it is read from a file."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

import numpy as np
from gymnasium import spaces

from rooms.errors import suggestion
from rooms.files import read_text
from rooms.plugins import Code, import_file
from roomwise.scenarios.language.scenario import Scenario, ScenarioError, Sensor

_SHIPPED_FOLDER = Path(str(resources.files("roomwise.scenarios.rules")))
SHIPPED = {path.stem.replace("_", "-"): path for path in sorted(_SHIPPED_FOLDER.glob("[!_]*.py"))}
MAX_SCENARIOS = 1000

Selection = Literal["priority", "order", "random"]


class Actions(Protocol):
    @property
    def events(self) -> tuple[str, ...]: ...

    def check(self, space: spaces.Space) -> None:
        """Raise `ScenarioError` unless these are the actions of `space`."""

    def classify(self, actions: np.ndarray) -> np.ndarray:
        """int [n]: the index in `events` of each of n actions."""

    def clean(self, actions: np.ndarray) -> np.ndarray:
        """A copy of the actions, snapped so that each does what its event says."""

    def replace(self, actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The shield's replacements for n blocked actions, given the allowed events, bool [n, event]."""


@dataclass(frozen=True)
class Named:
    """A name for each action of a `Discrete` space. Several actions may share a name, and so an event."""

    names: tuple[str, ...]
    start: int = 0

    @property
    def events(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.names))

    @cached_property
    def event_of(self) -> np.ndarray:
        return np.array([self.events.index(name) for name in self.names], np.intp)

    def check(self, space: spaces.Space) -> None:
        if not isinstance(space, spaces.Discrete) or space.n != len(self.names):
            raise ScenarioError(f"ACTIONS names {len(self.names)} actions, but the environment's are {space}")
        if space.start != self.start:
            raise ScenarioError(f"the actions begin at {space.start}: write ACTIONS = Named(names, {space.start})")

    def classify(self, actions: np.ndarray) -> np.ndarray:
        return self.event_of[actions - self.start]

    def clean(self, actions: np.ndarray) -> np.ndarray:
        return actions.copy()

    def replace(self, actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        return allowed[:, self.event_of].argmax(1) + self.start


@dataclass(frozen=True)
class Signs:
    """Three events for one component of a continuous action.

    An action inside the dead zone is carried out as exactly 0. So no small step escapes a count, and none passes for
    a step the other way.
    """

    negative: str
    zero: str
    positive: str
    dead_zone: float
    index: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.dead_zone < math.inf or len(set(self.events)) < 3:
            raise ScenarioError("Signs needs three different names and a positive dead zone")

    @property
    def events(self) -> tuple[str, ...]:
        return self.negative, self.zero, self.positive

    def check(self, space: spaces.Space) -> None:
        if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and 0 <= self.index < space.shape[0]):
            raise ScenarioError(f"Signs needs a flat Box of actions with a component {self.index}, not {space}")
        if not space.low[self.index] <= -self.dead_zone < self.dead_zone <= space.high[self.index]:
            raise ScenarioError(f"the dead zone of Signs does not fit in the actions {space}")

    def classify(self, actions: np.ndarray) -> np.ndarray:
        values = actions[:, self.index]
        return 1 + (values >= self.dead_zone).astype(np.intp) - (values <= -self.dead_zone)

    def clean(self, actions: np.ndarray) -> np.ndarray:
        cleaned = actions.astype(np.result_type(actions, np.float32))
        cleaned[np.abs(cleaned[:, self.index]) < self.dead_zone, self.index] = 0
        return cleaned

    def replace(self, actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The nearest allowed action."""
        edges = np.array([-self.dead_zone, 0, self.dead_zone])
        distances = np.where(allowed, np.abs(edges - actions[:, self.index, None]), np.inf)
        replaced = actions.copy()
        replaced[:, self.index] = edges[distances.argmin(1)]
        return replaced


@dataclass(frozen=True)
class Classified:
    """Any actions: `event_of` names one action's event, and `examples` holds an action for each event."""

    event_of: Callable[[Any], str]
    examples: Mapping[str, Any]

    @property
    def events(self) -> tuple[str, ...]:
        return tuple(self.examples)

    def check(self, space: spaces.Space) -> None:
        if space.shape is None:
            raise ScenarioError(f"actions must be arrays or numbers, not {space}")
        for index, (event, example) in enumerate(self.examples.items()):
            action = np.asarray(example, space.dtype)
            if action not in space or self.classify(action[None])[0] != index:
                raise ScenarioError(f"the example of {event!r} is not an action of {space} with that event")

    def classify(self, actions: np.ndarray) -> np.ndarray:
        names, events = [self.event_of(action) for action in actions], self.events
        if unknown := [name for name in names if name not in events]:
            raise ScenarioError(f"an action was classified as {unknown[0]!r}, which has no example")
        return np.array([events.index(name) for name in names], np.intp)

    def clean(self, actions: np.ndarray) -> np.ndarray:
        return actions.copy()

    def replace(self, actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        return np.array(list(self.examples.values()))[allowed.argmax(1)]


@dataclass(frozen=True)
class Program:
    scenarios: Sequence[Scenario]
    sensors: Sequence[Sensor] = ()
    actions: Actions | Sequence[str] | None = None
    """The events of the agent's actions. A world of rooms names its own."""
    events: Sequence[str] = ()
    """Events that scenarios request of each other, where a trial run would not find them."""
    selection: Selection = "priority"
    """Which enabled event happens: the highest priority with ties by order, the first, or a uniform draw."""
    super_step_limit: int = 1000
    file: Path | None = None
    digest: str = ""
    """A hash of the file."""

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise ScenarioError(fault, self.file)

    def _fault(self) -> str | None:
        for name, parts, kind in (("scenarios", self.scenarios, Scenario), ("sensors", self.sensors, Sensor)):
            if not isinstance(parts, list | tuple) or not all(isinstance(part, kind) for part in parts):
                return f"the {name} must be a list of functions marked with @{name[:-1]}"
            if twice := [name for name, count in Counter(part.name for part in parts).items() if count > 1]:
                return f"two {name} are named {twice[0]!r}"
        if not 1 <= len(self.scenarios) <= MAX_SCENARIOS:
            return f"there must be 1 to {MAX_SCENARIOS:,} scenarios; mark each generator function with @scenario"
        if not (self.actions is None or isinstance(self.actions, Named | Signs | Classified) or _names(self.actions)):
            return "ACTIONS must be a list of names, Signs(...) or Classified(...)"
        if not _names(self.events):
            return "EVENTS must be a list of names"
        if self.selection not in get_args(Selection):
            return f"unknown SELECTION {self.selection!r}{suggestion(str(self.selection), list(get_args(Selection)))}"
        if not (isinstance(self.super_step_limit, int) and self.super_step_limit > 0):
            return "SUPER_STEP_LIMIT must be a positive whole number"
        return None

    @property
    def action_events(self) -> Actions:
        if self.actions is None or isinstance(self.actions, Sequence):
            return Named(tuple(self.actions or ()))
        return self.actions


def _names(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


def read_program(file: str | Path, code: Code | None = None, base: Path = Path()) -> Program:
    """Load shipped rules by name, or run the Python `file`, relative to `base`, if `code` permits it."""
    if str(file) in SHIPPED:
        module = import_file(SHIPPED[str(file)])
    elif Path(file).suffix.lower() == ".py":
        module = (code or Code()).module(str(file), base)
    else:
        raise ScenarioError(f"rules are a .py file or a shipped name{suggestion(str(file), list(SHIPPED))}", file)
    found, file = vars(module), Path(str(module.__file__))

    def marked(kind: type) -> list:
        return list({id(value): value for value in found.values() if isinstance(value, kind)}.values())

    options = {
        name.lower(): found[name] for name in ("ACTIONS", "EVENTS", "SELECTION", "SUPER_STEP_LIMIT") if name in found
    }
    return Program(
        found.get("SCENARIOS", marked(Scenario)),
        found.get("SENSORS", marked(Sensor)),
        file=file,
        digest=hashlib.sha256(read_text(file).encode()).hexdigest(),
        **options,
    )
