"""How an agent's actions become events."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from roomwise.scenarios.language import ScenarioError


class Actions(Protocol):
    @property
    def events(self) -> tuple[str, ...]: ...

    def check(self, space: spaces.Space) -> None:
        """Raise `ScenarioError` unless these are the actions of `space`."""

    def classify(self, actions: np.ndarray) -> np.ndarray:
        """Each action's index in `events`."""

    def clean(self, actions: np.ndarray) -> np.ndarray:
        """A copy of the actions in which each does what its event says."""

    def replace(self, actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Stand-ins for blocked actions, given which events are allowed [row, event]."""


@dataclass(frozen=True)
class Named:
    """A name for each action of a `Discrete` space. Several actions may share a name, and so an event."""

    names: tuple[str, ...]
    start: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "_event_of", np.array([self.events.index(name) for name in self.names], np.intp))

    @property
    def events(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.names))

    @property
    def event_of(self) -> np.ndarray:
        return vars(self)["_event_of"]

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
