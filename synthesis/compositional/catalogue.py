"""A map in the terms of its rooms' kinds."""

from dataclasses import dataclass

import numpy as np

from latent.policies import Policies
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import NONE, Separable, World
from synthesis.compositional.store import Choice
from synthesis.crossings import distinct
from synthesis.legs import Legs


@dataclass(frozen=True, eq=False)
class Catalogue:
    legs: Legs
    choices: tuple[Choice, ...]
    """The distinct choices among the legs."""
    exit_names: tuple[tuple[str, ...], ...]
    """For each choice, its kind's exits."""
    choice: np.ndarray
    """[leg]: its choice."""
    example: np.ndarray
    """[choice]: one of its legs."""
    exits: np.ndarray
    """[entrance, column]: the exits of the room entered, in the order of their names, padded with `NONE`."""
    column: np.ndarray
    """[exit]: its place in that order."""

    @classmethod
    def of(cls, world: World, policies: Policies) -> "Catalogue":
        assert isinstance(world, Separable) and not world.dependence()
        graph, legs = world.graph, Legs.of(world.graph, policies)
        kinds: dict[str, tuple[str, ...]] = {}
        ways_in: dict[tuple[str, str], int] = {}
        way_in, column = np.full((2, len(graph.exits)), NONE)
        for room in range(len(graph.rooms)):
            kind = world.kind(room)
            names = kinds.setdefault(kind.digest, tuple(sorted(set(kind.exits.values()))))
            if list(names) != sorted(kind.exits.values()):
                raise InputError(
                    f"room {graph.rooms[room].name} must name each exit of its kind once: {', '.join(names)}"
                )
            for exit, name in kind.exits.items():
                column[exit] = names.index(name)
            for entrance, name in kind.entrances.items():
                way_in[entrance] = ways_in.setdefault((kind.digest, name), len(ways_in))
        source, to = np.array([(exit.room, exit.to) for exit in graph.exits]).T
        for exit in np.flatnonzero(
            ((source != OUTSIDE) & (column == NONE)) | ((to != OUTSIDE) & (way_in == NONE))
        ).tolist():
            raise InputError(f"the kinds of the rooms that the exit {graph.exits[exit].name} joins must both name it")
        # The last row stands for OUTSIDE, which has no exits.
        by_room = np.full((len(graph.rooms) + 1, column.max() + 1), NONE)
        inner = np.flatnonzero(source != OUTSIDE)
        by_room[source[inner], column[inner]] = inner
        example, choice = distinct(way_in[legs.entrance], column[legs.target], legs.policy)
        named = list(ways_in)
        choices = []
        for leg in example:
            digest, name = named[way_in[legs.entrance[leg]]]
            choices.append(
                Choice(digest, name, kinds[digest][column[legs.target[leg]]], legs.policies[legs.policy[leg]])
            )
        return cls(legs, tuple(choices), tuple(kinds[c.kind] for c in choices), choice, example, by_room[to], column)
