"""Which room an environment's state is in, by the user's functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rooms.errors import Breach, InputError, breach_from, refusing_exit
from rooms.gym.pool import EnvStep
from rooms.gym.uncut.schema import GOAL, UncutMap
from rooms.plugins import is_reference
from rooms.protocol import row_of
from rooms.registry import Source

Function = Callable[[Any, Mapping[str, Any]], Any]


def _name(room: Any) -> str:
    """A room's name: the text or number itself, or a tuple's parts with commas between."""
    if isinstance(room, np.ndarray | np.generic):
        room = room.tolist()
    if isinstance(room, tuple | list) and room:
        return ",".join(map(_name, room))
    if isinstance(room, float) and room.is_integer():
        room = int(room)
    if not isinstance(room, str | int | float) or not (name := str(room).strip()) or len(name) > 200 or room != room:
        raise Breach(f"the room function returned {room!r:.60}", "Return a short text, a number or a tuple of them")
    return name


@dataclass(frozen=True)
class RoomNamer:
    """Names the room of each state. None stands for a bad state."""

    room: Function
    goal: tuple[Function, ...]
    bad: tuple[Function, ...]
    goal_rooms: frozenset[str]
    bad_rooms: frozenset[str]
    by_reward: bool
    goal_by_name: bool
    """Whether the map says that the room which the room function calls `GOAL` is the goal."""
    stacked: bool
    """Whether observations are stacks of frames, of which the functions get the last."""
    digest: tuple[str, ...]
    """Hashes of the files that define the functions."""

    @classmethod
    def of(cls, map: UncutMap, source: Source, stacked: bool) -> "RoomNamer":
        references = [map.room, *filter(is_reference, (*map.goal, *map.bad))]
        found = {name: source.code.load(name, source.folder) for name in references}
        for name, function in found.items():
            if not callable(function):
                raise InputError(f"{name} is not a function of an observation and its info", source.map)
        goal, bad = (tuple(found[name] for name in names if name in found) for names in (map.goal, map.bad))
        digest = tuple(source.code.hashes[name.rpartition(":")[0]] for name in references)
        rooms = frozenset(map.goal_rooms), frozenset(map.bad)
        return cls(found[map.room], goal, bad, *rooms, map.outcome == "reward", GOAL in map.goal, stacked, digest)

    def first(self, observation: Any, info: Mapping[str, Any]) -> str | None:
        """The room in which an episode begins."""
        return self.after(EnvStep(observation, 0.0, False, False, info), "")

    def _latest(self, observation: Any) -> Any:
        return row_of(observation, -1) if self.stacked else observation

    @refusing_exit("the room function")
    def named(self, step: EnvStep) -> str:
        """What the room function calls a bad state, or "" where it has no name for it."""
        try:
            return _name(self.room(self._latest(step.observation), step.info))
        except Exception:  # It need not be defined in a bad state, where `after` does not call it.
            return ""

    @refusing_exit("the room function")
    def after(self, step: EnvStep, before: str) -> str | None:
        """The room that `step` led to from the room `before`. A termination that is not in the goal is bad."""
        observation, info = self._latest(step.observation), step.info
        try:
            if info.get("bad") or any(bad(observation, info) for bad in self.bad):
                return None
            room = self.room(observation, info)
            reached = any(goal(observation, info) for goal in self.goal)
        except Exception as error:
            raise breach_from(error, "a function of the map") from error
        if room is None and not before:
            raise Breach("the room function returned None at the start", "Name the room in which an episode begins")
        name = before if room is None else _name(room)
        if name in self.bad_rooms:
            return None
        if reached or (self.by_reward and step.terminated and step.reward > 0):
            return GOAL
        if name == GOAL and GOAL in self.goal_rooms and not self.goal_by_name:
            raise Breach(
                f"the room function returned {GOAL!r} where the map's goal is not reached",
                "Give that room another name, since this one stands for the goal itself",
            )
        return None if step.terminated and name not in self.goal_rooms else name
