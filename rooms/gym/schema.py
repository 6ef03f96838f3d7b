"""The schema of a graph map, whatever its file format."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, field_validator, model_validator

from rooms.config import Settings
from rooms.protocol import MAX_LABELS, Sharing

MAX_ROOMS = 100_000
MAX_DOORS = 400_000
_RESERVED = ("goal", "bad", "timeout", "fail", "done", "init", "deadlock")


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def named_rooms(rooms: Any) -> Any:
    """A list of names stands for a table of rooms with no keys."""
    if isinstance(rooms, list) and all(isinstance(name, str | int) for name in rooms):
        return {name: {} for name in rooms}
    return rooms


Name = Annotated[str, Field(min_length=1, max_length=500)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]


class MapTable(Settings):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)


class EnvConfig(MapTable):
    """How to make a room's environment and read its steps. A room inherits what it leaves out from the map."""

    env: Name | None = None
    arguments: dict[str, JsonValue] = {}
    outcome: Literal["info", "reward"] = "info"
    """With "reward", a termination with a positive reward passes the room's only exit, and any other is bad."""
    reward_scale: float = Field(0.0, ge=0)


_ENV_KEYS = tuple(EnvConfig.model_fields)


class Common(EnvConfig):
    """The keys at the top of every map of environments."""

    actions: Names = ()
    """The names of the actions, in order, as scenarios know them."""
    labels: Names = Field((), max_length=MAX_LABELS)
    """The names that `info["labels"]` may hold, for queries."""

    @field_validator("labels")
    @classmethod
    def _free_labels(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        for label in labels:
            if not (label.isascii() and label.isidentifier()) or label in _RESERVED or labels.count(label) > 1:
                raise ValueError(f"{label!r} must be an identifier, listed once, and none of {', '.join(_RESERVED)}")
        return labels


class _NestedTable(MapTable):
    @model_validator(mode="before")
    @classmethod
    def _not_the_maps(cls, table: Any) -> Any:
        for key in ("start", "goal", "sharing", "independent", "actions"):
            if isinstance(table, dict) and key in table:
                raise ValueError(f"{key!r} is a key of the whole map; in TOML it goes above the first [table]")
        return table


class RoomEntry(EnvConfig, _NestedTable):
    labels: Names = ()
    """They hold on entering the room."""
    position: tuple[float, float] | None = None


class DoorEntry(_NestedTable):
    room: Name = Field(alias="from")
    to: Name | None = None
    """None leads off the map, and the door's own room makes it a named place."""
    name: Name | None = None
    exit: Name | None = None
    """What the environment of `room` calls it."""
    entrance: Name | None = None
    """What the environment of `to` calls it."""
    one_way: bool = False
    labels: Names = ()


class StartEntry(MapTable):
    room: Name
    entrance: Name = "start"
    weight: float = Field(1.0, gt=0, le=1e12)


class GraphMap(Common):
    rooms: dict[Name, RoomEntry] = Field(min_length=1, max_length=MAX_ROOMS)
    doors: tuple[DoorEntry, ...] = Field(min_length=1, max_length=MAX_DOORS)
    start: tuple[StartEntry, ...] = Field(min_length=1, max_length=MAX_ROOMS)
    goal: Names = ()
    """Rooms to enter or doors to pass. They get the label "goal"."""
    sharing: Sharing = "direction"
    independent: bool = False

    _named_rooms = field_validator("rooms", mode="before")(named_rooms)

    @field_validator("start", mode="before")
    @classmethod
    def _starting_rooms(cls, start: Any) -> Any:
        return [entry if isinstance(entry, dict) else {"room": entry} for entry in listed(start)]

    @cached_property
    def _common(self) -> EnvConfig:
        return EnvConfig.model_construct(**{key: getattr(self, key) for key in _ENV_KEYS})

    def config(self, room: str) -> EnvConfig:
        """How to make a room's environment. A room that names its own does not inherit the map's arguments."""
        entry = self.rooms[room]
        if entry.model_fields_set.isdisjoint(_ENV_KEYS):
            return self._common
        fields = {key: getattr(entry if key in entry.model_fields_set else self, key) for key in _ENV_KEYS}
        fields["arguments"] = (self.arguments if entry.env in (None, self.env) else {}) | entry.arguments
        return EnvConfig.model_construct(**fields)
