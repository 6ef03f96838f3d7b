"""The known part of a world: its rooms and the exits that join them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx

OUTSIDE = -1
"""The room that a start comes from, and that a door off the map leads to."""

Position = tuple[float, float]
"""Row and column in the units of the world's backdrop; the centre of cell (r, c) is (r, c)."""

_BOUND_FOR = "to:"


def bound_for(place: str) -> str:
    """The label of a start whose episodes have their own destination. In them, `goal` means that place."""
    return _BOUND_FOR + place


@dataclass(frozen=True, slots=True)
class Room:
    name: str
    position: Position | None = None


@dataclass(frozen=True, slots=True)
class Exit:
    """One way for a crossing to end, and so for the next one to begin.

    A door gives one exit for each way through it. A named place is an exit that leads back into its own room.
    A start is an exit from `OUTSIDE`. The exit last passed is the *entrance* of the current crossing, and the
    one that the planner aims for is its *target*.
    """

    name: str
    """Unique in the graph."""
    room: int
    to: int
    labels: frozenset[str] = frozenset()
    """What holds on passing it, such as "goal". Goals are formulas over the sequence of these sets."""
    direction: str = ""
    """Exits of one direction can share a policy."""
    door: str = ""
    """The name that both ways through a door share; empty for places and starts."""
    position: Position | None = None
    delay: int = 0
    """Forced steps that pass, besides the agent's own, while it is carried through."""
    targetable: bool = True
    """False for an exit that can happen but that no policy aims for."""
    chance: float = 0.0
    """For a start, the probability that an episode begins there."""


@dataclass(frozen=True)
class RoomGraph:
    """Rooms and exits, each known elsewhere by its index here."""

    rooms: tuple[Room, ...]
    exits: tuple[Exit, ...]

    @cached_property
    def starts(self) -> tuple[int, ...]:
        return tuple(index for index, exit in enumerate(self.exits) if exit.room == OUTSIDE)

    @cached_property
    def labels(self) -> frozenset[str]:
        """The names that a goal can mention."""
        given = frozenset().union(*(exit.labels for exit in self.exits))
        return given - set(map(bound_for, self.destinations.values())) | {"goal"} if self.destinations else given

    @cached_property
    def destinations(self) -> dict[int, str]:
        """For each start that is `bound_for` a place, that place's label."""
        labels = ((start, label) for start in self.starts for label in self.exits[start].labels)
        return {start: label.removeprefix(_BOUND_FOR) for start, label in labels if label.startswith(_BOUND_FOR)}

    @cached_property
    def doors(self) -> int:
        """How many doors join two rooms."""
        return len({exit.door for exit in self.exits if exit.door and exit.to not in (OUTSIDE, exit.room)})

    @cached_property
    def entrances_of(self) -> list[list[int]]:
        """For each room, the exits that lead into it."""
        return self._by_room(exit.to for exit in self.exits)

    @cached_property
    def exits_of(self) -> list[list[int]]:
        """For each room, the exits that lead out of it."""
        return self._by_room(exit.room for exit in self.exits)

    @cached_property
    def _targets(self) -> list[list[int]]:
        return self._by_room(exit.room if exit.targetable else OUTSIDE for exit in self.exits)

    def _by_room(self, rooms: Iterable[int]) -> list[list[int]]:
        groups: list[list[int]] = [[] for _ in self.rooms]
        for exit, room in enumerate(rooms):
            if room != OUTSIDE:
                groups[room].append(exit)
        return groups

    def targets(self, entrance: int) -> list[int]:
        """The exits that can be aimed for after passing `entrance`."""
        room = self.exits[entrance].to
        return [] if room == OUTSIDE else [target for target in self._targets[room] if target != entrance]

    def network(self) -> "nx.MultiDiGraph":
        """Room indices (and `OUTSIDE`) as nodes, with an edge for each exit, keyed by its index."""
        import networkx as nx

        network = nx.MultiDiGraph()
        network.add_nodes_from(range(len(self.rooms)))
        network.add_edges_from((exit.room, exit.to, index, {}) for index, exit in enumerate(self.exits))
        return network
