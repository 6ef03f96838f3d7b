"""The schema of an uncut map: an environment, a function that names its rooms, and the doors if they are known."""

from typing import Any

import tomlkit
from pydantic import Field, FiniteFloat, JsonValue, field_validator, model_validator

from rooms.gym.schema import Common, MapTable, Name, Names, listed, named_rooms
from rooms.plugins import is_reference

MAX_ROOMS = 500
MAX_DOORS = 4000
"""One policy serves all doors, and has an input for each."""

GOAL = "goal"
"""The room of the states in which a function `goal` holds, or which `outcome = "reward"` counts as a success."""


class FoundRoom(MapTable):
    labels: Names = ()
    """They hold on entering the room."""
    position: tuple[FiniteFloat, FiniteFloat] | None = None


class FoundDoor(MapTable):
    """One way from a room to another."""

    room: Name = Field(alias="from")
    to: Name
    avoid: bool = False
    """Whether no plan may aim for it."""
    at: tuple[FiniteFloat, ...] = ()
    """The mean of the observation's numbers just after passing it. The policy sees how far it is from there."""


class FoundStart(MapTable):
    room: Name
    weight: float = Field(1.0, gt=0, le=1e12)


class UncutMap(Common):
    env: Name
    options: dict[str, JsonValue] = {}
    """What `reset` is given."""
    room: Name
    """`file.py:name` of a function from an observation and its info to the name of a room."""
    goal: Names = ()
    """Names of rooms, or `file.py:name` of a function that says whether an observation and its info are the goal."""
    bad: Names = ()
    """The same for bad states."""
    rooms: dict[Name, FoundRoom] = Field({}, max_length=MAX_ROOMS)
    doors: tuple[FoundDoor, ...] = Field((), max_length=MAX_DOORS)
    """With none, they are found by exploring."""
    start: tuple[FoundStart, ...] = Field((), max_length=MAX_ROOMS)

    _named_rooms = field_validator("rooms", mode="before")(named_rooms)

    @field_validator("start", mode="before")
    @classmethod
    def _starting_rooms(cls, start: Any) -> Any:
        return [entry if isinstance(entry, dict) else {"room": entry} for entry in listed(start)]

    @model_validator(mode="after")
    def _whole(self) -> "UncutMap":
        if bool(self.doors) != bool(self.start):
            raise ValueError("give both `doors` and `start`, or neither to have them found")
        if both := set(self.goal) & set(self.bad):
            raise ValueError(f"{min(both)!r} is both the goal and bad")
        return self

    @property
    def goal_rooms(self) -> set[str]:
        rooms = {GOAL if is_reference(name) else name for name in self.goal}
        return rooms | {GOAL} if self.outcome == "reward" else rooms

    def toml(self) -> str:
        """The map as a file to edit, with a line for each start, door and room."""
        data = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        document = tomlkit.document()
        for key, value in data.items():
            if key in ("start", "doors"):
                document[key] = tomlkit.array().multiline(True)
                document[key].extend(map(_inline, value))  # type: ignore[union-attr]
            elif key != "rooms":
                document[key] = _inline(value) if isinstance(value, dict) else value
        document["rooms"] = {name: _inline(room) for name, room in data.get("rooms", {}).items()}
        return document.as_string()


def _inline(table: dict[str, Any]) -> Any:
    inline = tomlkit.inline_table()
    inline.update(table)
    return inline
