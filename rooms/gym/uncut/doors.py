"""The room graph of an uncut map, and how an episode's moves from room to room become its exits."""

import re
from dataclasses import replace

import numpy as np

from rooms.errors import InputError, suggestion
from rooms.graph import OUTSIDE, Exit, Position, Room, RoomGraph
from rooms.gym.observations import Codec
from rooms.gym.uncut.schema import FoundRoom, UncutMap
from rooms.gym.wiring import require_route
from rooms.protocol import NONE, Observation

TARGET, OFFSET = "target", "offset"
"""The keys that tell the policy its door: one-hot, and as the door's place less the agent's."""

_RARE = 1e-9
"""The planner's chance for a start that exploring never saw."""


def _position(name: str, map: UncutMap) -> Position | None:
    """A room named by two whole numbers lies at that row and column, and a goal beside the room that leads to it."""
    if cell := re.fullmatch(r"(-?\d{1,6}),(-?\d{1,6})", name):
        return float(cell[1]), float(cell[2])
    before = (door.room for door in map.doors if door.to == name and door.room not in map.goal_rooms)
    near = _position(next(before, ""), map) if name in map.goal_rooms else None
    return near and (near[0] - 0.5, near[1] + 0.5)


class Doors:
    """The exits are the map's doors in order, then an unknown door into each room, the starts, and an unknown start."""

    def __init__(self, map: UncutMap, codec: Codec) -> None:
        """Raises `ValueError` for a map that is wrong."""
        self.codec, self.count = codec, len(map.doors)
        ends = (end for door in map.doors for end in (door.room, door.to))
        rooms = map.rooms or dict.fromkeys([*(start.room for start in map.start), *ends], FoundRoom())
        self.index = {name: number for number, name in enumerate(rooms)}
        for name in (
            *(start.room for start in map.start),
            *(end for door in map.doors for end in (door.room, door.to)),
        ):
            if name not in rooms:
                raise ValueError(f"the room {name!r} is not among `rooms`{suggestion(name, list(rooms))}")
        labels = {
            name: frozenset(room.labels) | ({"goal"} if name in map.goal_rooms else set())
            for name, room in rooms.items()
        }
        exits = [
            Exit(
                f"{door.room}:{door.to}",
                self.index[door.room],
                self.index[door.to],
                labels[door.to],
                direction=door.to,
                door=":".join(sorted((door.room, door.to))),
                targetable=not door.avoid and door.room not in map.goal_rooms,
            )
            for door in map.doors
        ]
        exits += [
            Exit(f"unknown door into {name}", room, room, labels[name], targetable=False)
            for name, room in self.index.items()
        ]
        total = sum(start.weight for start in map.start)
        starts = [
            Exit(
                f"start in {start.room}",
                OUTSIDE,
                self.index[start.room],
                labels[start.room],
                chance=start.weight / total * (1 - _RARE),
            )
            for start in map.start
        ]
        likeliest = max(starts, key=lambda start: start.chance)
        exits += [*starts, replace(likeliest, name="unknown start", labels=frozenset(), chance=_RARE)]
        if len({exit.name for exit in exits}) < len(exits) or any(door.room == door.to for door in map.doors):
            raise ValueError("a door or a start is listed twice, or a door leads back into its own room")
        drawn = [Room(name, room.position or _position(name, map)) for name, room in rooms.items()]
        # What is not a door is drawn in the middle of its room, so that an unknown start or goal adds no mark.
        exits = [
            exit if exit.door and "goal" not in exit.labels else replace(exit, position=drawn[exit.to].position)
            for exit in exits
        ]
        self.graph = RoomGraph(tuple(drawn), tuple(exits))
        if map.goal_rooms and not any("goal" in exit.labels and exit.targetable for exit in exits):
            raise ValueError("no door leads to the goal")
        require_route(replace(self.graph, exits=tuple(exit for exit in exits if exit.targetable)))
        self._between = {(exit.room, exit.to): number for number, exit in enumerate(exits[:-1])}
        size = codec.place(codec.blank(1)).shape[1]
        for door in map.doors:
            if len(door.at) not in (0, size):
                raise ValueError(f"`at` of the door {door.room}:{door.to} has {len(door.at)} numbers, and not {size}")
        self._places = np.array([door.at or [np.nan] * size for door in map.doors], np.float32).reshape(
            self.count, size
        )

    def begin(self, name: str | None) -> tuple[int, bool]:
        """The start for an episode that begins in this room, and whether the episode must count as failed.

        It must where it begins in a bad state, or where the unknown start would hide a label from the goal.
        """
        room = self.index.get(name or "")
        if room is not None and (OUTSIDE, room) in self._between:
            return self._between[OUTSIDE, room], False
        hidden = room is not None and self.graph.exits[self._between[room, room]].labels - {"goal"}
        return len(self.graph.exits) - 1, name is None or bool(hidden)

    def passed(self, entrance: int, before: str, now: str) -> int:
        """The exit of a step from the room `before` to `now`, in a crossing that began at `entrance`, or `NONE`.

        In a room that the map lacks, the crossing goes on until a known one is entered.
        """
        here, there = self.graph.exits[entrance].to, self.index.get(now)
        if there is None or (now == before and there == here):
            return NONE
        return self._between.get((here, there), self._between[there, there])

    def aimed(self, seen: Observation, targets: np.ndarray) -> Observation:
        """The encoded observations `seen`, with what tells the policy its `targets` [n]."""
        doors = targets.clip(0, self.count - 1)
        added = {TARGET: (doors[:, None] == np.arange(self.count)).astype(np.uint8)}
        if self._places.size:
            added[OFFSET] = np.nan_to_num(self._places[doors] - self.codec.place(seen)) * self.codec.place_scale
        return {key: rows.copy() for key, rows in seen.items()} | added


def join_rooms(map: UncutMap, codec: Codec, source: str = "") -> Doors:
    """The doors of a map, or an `InputError` that says what is wrong with the file `source`."""
    try:
        return Doors(map, codec)
    except ValueError as error:
        raise InputError(str(error), source) from None
