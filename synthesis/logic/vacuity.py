"""Vacuity detection: an operand that cannot matter on a map, as the b of `F a | b`, which is read at the start alone.

Sets of exits are boolean arrays. Each is an over-approximation, so an operand that is reported is vacuous.
"""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from rooms.graph import OUTSIDE, RoomGraph
from synthesis.logic.formulas import Formula

_MAX_TEXT = 100


def vacuous_operand(formula: Formula, graph: RoomGraph) -> str | None:
    """A message about the first operand that can never hold where the formula asks for it, or None if there is none."""
    events = _Events(graph)
    return events.vacuous(formula, events.starts, at_start=True)


class _Events:
    def __init__(self, graph: RoomGraph) -> None:
        self.graph = graph
        rooms, self.to = np.array([(exit.room, exit.to) for exit in graph.exits]).T
        self.starts = rooms == OUTSIDE
        # Starts come from a room of their own, since nothing follows an exit that leads off the map.
        self.size = len(graph.rooms) + 2
        self.room, self.to = np.where(self.starts, self.size - 2, rooms), self.to % self.size
        self.doors = sparse.csr_array((np.ones(len(rooms)), (self.room, self.to)), shape=(self.size, self.size))
        self.holds = cache(self._holds)

    def following(self, exits: np.ndarray) -> np.ndarray:
        return np.isin(self.room, self.to[exits])

    def preceding(self, exits: np.ndarray) -> np.ndarray:
        return np.isin(self.to, self.room[exits])

    def from_then_on(self, exits: np.ndarray) -> np.ndarray:
        return exits | _reached(self.doors, self.to[exits])[self.room]

    def until_then(self, exits: np.ndarray) -> np.ndarray:
        return exits | _reached(self.doors.T, self.room[exits])[self.to]

    def _holds(self, formula: Formula) -> np.ndarray:
        """The exits from which on the formula may hold."""
        operator = formula.operator
        if formula.label:
            return np.array([formula.label in exit.labels for exit in self.graph.exits]) == (operator == "label")
        parts = [self.holds(part) for part in formula.parts]
        if operator == "X":
            return self.preceding(parts[0])
        if operator == "F":
            return self.until_then(parts[0])
        if operator == "U":
            return parts[1] | (parts[0] & self.until_then(parts[1]))
        if operator in ("&", "|"):
            return np.all(parts, axis=0) if operator == "&" else np.any(parts, axis=0)
        return np.full(len(self.room), operator == "true")

    def vacuous(self, formula: Formula, asked: np.ndarray, at_start: bool) -> str | None:
        """`asked` holds the exits at which the formula is read; `at_start` says that no F, X or U is around it."""
        operator = formula.operator
        if operator == "not" and at_start and self.holds(formula)[asked].all():
            return (
                f"{formula.bracketed()} is asked of the start alone, and always holds there. "
                f"To keep off a place on the way, write {formula.bracketed()} U goal"
            )
        if operator in ("F", "U"):
            asked = self.from_then_on(asked)
        elif operator == "X":
            asked = self.following(asked)
        elif operator == "&" and (asked & self.holds(formula)).any():
            asked = asked & self.holds(formula)
        at_start = at_start and operator in ("&", "|")
        for part in dict.fromkeys(formula.parts):
            if part.operator == "false":
                continue
            if not (asked & self.holds(part)).any():
                name = part.bracketed()[:_MAX_TEXT]
                if part.operator == "label" and at_start:
                    return (
                        f"{name} is asked of the start alone, and can never hold there. "
                        f"To reach it later, write F {name}, or put it inside the brackets of an F"
                    )
                return f"{name} can never hold on this map at the point where it is asked for"
            if cause := self.vacuous(part, asked, at_start):
                return cause
        return None


def _reached(edges: sparse.sparray, origins: np.ndarray) -> np.ndarray:
    if not len(origins):
        return np.zeros(edges.shape[0], np.bool_)
    return np.isfinite(dijkstra(edges, indices=np.unique(origins), unweighted=True, min_only=True))
