"""A row of rooms that the agent crosses whatever it does, so that where and how it fails is known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gymnasium import spaces

from roomwise import NONE, OUTSIDE, Exit, Kind, Room, RoomGraph, Sprite, Step

HOSTILE = "<script>window.hacked=1</script>\"'><img src=x onerror=hacked=1>"
ROOMS, LENGTH, ROW = 3, 8, 4
PIT, STALL = 11, 20
"""The columns at which a quarter of the episodes are hit, and an eighth run out of steps."""


@dataclass(frozen=True)
class Corridor:
    """It has no positions and cannot draw. Its middle room and that room's exit are called `name`."""

    name: str = "middle"
    danger: bool = True
    placed = False
    sharing = "all"
    actions = ("on", "also on")
    observation_space = spaces.Dict({"cell": spaces.MultiBinary(LENGTH)})

    @property
    def graph(self):
        def at(column):
            return (ROW, column) if self.placed else None

        rooms = [Room(name, at(LENGTH * (room + 0.5))) for room, name in enumerate(("first", self.name, "last"))]
        exits = [
            Exit("start", OUTSIDE, 0, position=at(0), chance=1),
            Exit("in", 0, 1, door="in", position=at(LENGTH)),
            Exit(self.name, 1, 2, frozenset({self.name}), door="out", position=at(2 * LENGTH)),
            Exit("end", 2, 2, frozenset({"goal"}), position=at(3 * LENGTH)),
        ]
        return RoomGraph(tuple(rooms), tuple(exits))

    def fingerprint(self):
        return f"corridor {self.danger}"

    def simulator(self, size):
        return Walker(self, size)


class MappedCorridor(Corridor):
    placed = True

    def backdrop(self):
        return np.where(self.zones()[..., None] < 0, 60, 250).repeat(3, axis=2).astype(np.uint8)

    def zones(self):
        columns = np.arange(ROOMS * LENGTH + 1)
        return np.tile(np.where(columns % LENGTH, columns // LENGTH, -1), (2 * ROW + 1, 1)).astype(np.int32)

    def simulator(self, size):
        return SketchedWalker(self, size)


class FilmedCorridor(Corridor):
    max_slots = 2

    def simulator(self, size):
        assert size <= self.max_slots
        return FilmedWalker(self, size)


class Walker:
    def __init__(self, world, size):
        self.world = world
        self.column, self.luck = np.zeros((2, size), np.int64)

    def reset(self, slots, seeds):
        self.column[slots], self.luck[slots] = 0, seeds % 8 if self.world.danger else 7
        return np.zeros(len(slots), np.int32)

    def observe(self, targets):
        return {"cell": np.eye(LENGTH, dtype=np.uint8)[self.column % LENGTH]}

    def step(self, actions, targets):
        step, running = Step.quiet(len(targets)), targets != NONE
        self.column += running
        step.hit[:] = running & (self.column == PIT) & (self.luck < 2)
        step.timeout[:] = running & (self.column == STALL) & (self.luck == 2)
        step.failed[:] = step.hit | step.timeout
        passed = running & (self.column % LENGTH == 0)
        step.exit[passed] = self.column[passed] // LENGTH
        return step

    def close(self):
        pass


class SketchedWalker(Walker):
    def sprites(self, slot):
        return [Sprite(self.world.name, ROW - 2, PIT), Sprite("agent", ROW, int(self.column[slot]))]


class FilmedWalker(Walker):
    def frame(self, slot):
        return np.full((45, 60 + 20 * (self.column[slot] // LENGTH), 3), 10 * self.column[slot], np.uint8)


@dataclass(frozen=True)
class Hall:
    """A square of independent rooms, each crossed in a step to the right or down."""

    side: int
    sharing = "all"
    actions = Corridor.actions
    observation_space = Corridor.observation_space

    @cached_property
    def graph(self):
        side, last = self.side, self.side**2 - 1
        rooms = tuple(Room(f"r{room}", (10 * (room // side), 10 * (room % side))) for room in range(last + 1))
        exits = [
            Exit("start", OUTSIDE, 0, direction="right", chance=1),
            Exit("end", last, OUTSIDE, frozenset({"goal"}), "down"),
        ]
        for room in range(last):
            ways = {"right": room + 1} if (room + 1) % side else {}
            ways |= {"down": room + side} if room + side <= last else {}
            exits += [Exit(f"r{room} {way}", room, to, direction=way, door=f"{room}-{to}") for way, to in ways.items()]
        return RoomGraph(rooms, tuple(exits))

    @cached_property
    def _kinds(self):
        kinds = {room: Kind("", {}, {}) for room in range(OUTSIDE, self.side**2)}
        for index, exit in enumerate(self.graph.exits):
            kinds[exit.to].entrances[index] = kinds[exit.room].exits[index] = exit.direction
        return kinds

    def dependence(self):
        return None

    def kind(self, room):
        kind = self._kinds[room]
        return replace(kind, digest=repr([sorted(names.values()) for names in (kind.entrances, kind.exits)]))

    def fingerprint(self):
        return f"hall {self.side}"

    def simulator(self, size):
        return Hopper(None, size)


class Hopper(Walker):
    def reset(self, slots, seeds):
        return np.zeros(len(slots), np.int32)

    def reset_at(self, slots, seeds, entrances):
        pass

    def step(self, actions, targets):
        return Step.quiet(len(targets))._replace(exit=targets.astype(np.int32))
