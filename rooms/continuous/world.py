"""The continuous rooms as a world. The point where a door is passed carries over, so rooms are not independent."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from gymnasium import spaces
from pydantic import field_validator

from rooms.config import Settings
from rooms.continuous import layouts
from rooms.continuous.layouts import ACTIONS, HALF_DOOR, HALF_ROOM, LAYOUTS, PITCH, room_graph, rooms_per_side
from rooms.graph import Position, RoomGraph
from rooms.protocol import Script, Sharing
from rooms.registry import WorldType

if TYPE_CHECKING:
    from rooms.continuous.simulator import ContinuousSimulator

_WALL, _FLOOR, _DOOR, _PLACE = (52, 58, 70), (244, 243, 238), (222, 196, 140), (176, 204, 232)


class ContinuousSettings(Settings):
    layout: Literal["9", "16", "16-blocked"] = "9"
    """The benchmark's layout: 9 rooms, 16 rooms, or 16 with some doors blocked."""

    @field_validator("layout", mode="before")
    @classmethod
    def _allow_numbers(cls, layout: object) -> str:
        return str(layout)


def _square(centre: Position | None, half_side: float) -> tuple[slice, ...]:
    assert centre is not None
    return tuple(slice(round(middle + 0.5 - half_side), round(middle + 0.5 + half_side)) for middle in centre)


@dataclass(frozen=True)
class ContinuousRooms:
    settings: ContinuousSettings = ContinuousSettings()
    actions = ACTIONS
    sharing: ClassVar[Sharing] = "all"

    @property
    def deadline(self) -> int:
        return 150 if self.settings.layout == "9" else 180

    @property
    def graph(self) -> RoomGraph:
        return room_graph(self.settings.layout)

    @property
    def observation_space(self) -> spaces.Dict:
        return spaces.Dict({"point": spaces.MultiBinary(layouts.SIZE)})

    def fingerprint(self) -> str:
        return hashlib.sha256(repr(("continuous", LAYOUTS[self.settings.layout], ACTIONS)).encode()).hexdigest()

    def simulator(self, size: int) -> "ContinuousSimulator":
        """A crossing may take as long as a whole episode, and no longer."""
        from rooms.continuous.simulator import ContinuousSimulator

        return ContinuousSimulator(size, self.graph, self.deadline)

    def baselines(self) -> dict[str, Script]:
        return {"square": layouts.square_route}

    def zones(self) -> np.ndarray:
        zones = np.full((round(PITCH * rooms_per_side(self.settings.layout)),) * 2, -1, np.int32)
        for index, room in enumerate(self.graph.rooms):
            zones[_square(room.position, HALF_ROOM)] = index
        return zones

    def backdrop(self) -> np.ndarray:
        picture = np.where(self.zones()[..., None] < 0, _WALL, _FLOOR).astype(np.uint8)
        for exit in self.graph.exits:
            picture[_square(exit.position, HALF_DOOR)] = _DOOR if exit.door else _PLACE
        return picture


WORLD = WorldType(
    lambda source, settings: ContinuousRooms(settings),
    ContinuousSettings,
    defaults={"training": {"steps": 150_000, "slots": 64, "batch": 256, "reuse": 4.0}},
    revision="continuous 1",
    conditions=lambda world: {
        "layout": f"{len(world.graph.rooms)} rooms (layout {world.settings.layout})",
        "step limit": f"{world.deadline:,} steps in each room",
    },
)
