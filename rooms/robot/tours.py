"""The shortest tour that meets a goal, which gives a trip its deadline and tells navigation where it is heading."""

from dataclasses import dataclass

import numpy as np

from rooms.protocol import NONE, Journey, Step
from rooms.robot.settings import DeadlineSettings
from rooms.robot.site import Site
from rooms.wrappers import SimulatorWrapper, unwrapped

_STOP = 1e-6
"""The seconds that each stop adds, so that a tour makes no needless one."""


def allowed_seconds(deadline: DeadlineSettings, quickest: float) -> float:
    """The deadline of a trip whose quickest path takes `quickest` seconds at the speed limit."""
    return deadline.limit or deadline.seconds + deadline.factor * quickest


@dataclass(frozen=True, eq=False)
class Tours:
    """A goal's automaton, and the quickest way among the places to meet it."""

    after: np.ndarray
    """[state, exit]: the automaton's next state."""
    initial: int
    next_place: np.ndarray
    """[state, place]: where the quickest tour goes from there, or `NONE` if the goal is met or cannot be."""
    by_destination: bool
    """Whether the goal mentions the trip's destination. Otherwise trips from one place are all the same."""

    @classmethod
    def of(cls, site: Site, after: np.ndarray, initial: int, accepted: int, by_destination: bool) -> "Tours":
        """By value iteration over the automaton's states and the places. Doors are left out."""
        reached, places = after[:, site.place_exit], np.arange(len(site.place_xy))
        left = np.full(reached.shape, np.inf)
        left[accepted] = 0
        while True:
            costs = site.seconds + _STOP + left[reached, places][:, None, :]
            if not (costs.min(axis=2) < left).any():
                break
            left = np.minimum(left, costs.min(axis=2))
        return cls(after, initial, np.where((left > 0) & (left < np.inf), costs.argmin(axis=2), NONE), by_destination)

    def stops(self, site: Site, start: int) -> list[int]:
        """The places of the quickest tour from a start, its own first."""
        state, places = self.after[self.initial, start], [int(site.origin[start])]
        while (place := int(self.next_place[state, places[-1]])) != NONE:
            state = self.after[state, site.place_exit[place]]
            places.append(place)
        return places


def journey(site: Site, start: int, tours: Tours | None) -> Journey:
    """The trip of a start. Without a tour among the places, its deadline is that for its own destination."""
    stops = tours.stops(site, start) if tours else []
    own = len(stops) < 2
    stops = [site.origin[start], site.destination[start]] if own else stops
    metres, seconds = (float(table[stops[:-1], stops[1:]].sum()) for table in (site.metres, site.seconds))
    named = own or tours is None or tours.by_destination
    name = site.graph.exits[start].name if named else f"from {site.place_names[stops[0]]}"
    return Journey(name, metres, allowed_seconds(site.settings.deadline, seconds))


class TouringSimulator(SimulatorWrapper):
    """Follows the goal's automaton, and gives navigation the next stop as its destination."""

    def __init__(self, inner: object, site: Site, tours: Tours, size: int) -> None:
        super().__init__(inner)
        self.tours, self.origin = tours, site.origin
        self.place_of = np.full(len(site.graph.exits), NONE)
        self.place_of[site.place_exit] = np.arange(len(site.place_exit))
        self.states, self.places = np.full((2, size), NONE)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        starts = self.inner.reset(slots, seeds)
        self.states[slots], self.places[slots] = self.tours.initial, self.origin[starts]
        self._pass(slots, starts)
        return starts

    def wrap_reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        self.states[slots] = NONE
        self.inner.reset_at(slots, seeds, entrances)

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        step = self.inner.step(actions, targets)
        slots = np.flatnonzero((step.exit != NONE) & (self.states != NONE))
        self._pass(slots, step.exit[slots])
        return step

    def _pass(self, slots: np.ndarray, exits: np.ndarray) -> None:
        self.states[slots] = self.tours.after[self.states[slots], exits]
        self.places[slots] = np.where(self.place_of[exits] == NONE, self.places[slots], self.place_of[exits])
        unwrapped(self).destinations[slots] = self.tours.next_place[self.states[slots], self.places[slots]]
