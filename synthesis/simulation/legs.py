"""The planner's choices, numbered. A leg is an entrance, a target, and a policy that can aim for that target."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latent.policies import Policies
from rooms.graph import RoomGraph
from synthesis.results import Leg
from synthesis.simulation.records import Crossings, locate


@dataclass(frozen=True, eq=False)
class Legs:
    """Every leg of a graph, in order of entrance, target and policy."""

    graph: RoomGraph
    policies: tuple[str, ...]
    entrance: np.ndarray
    target: np.ndarray
    policy: np.ndarray

    @classmethod
    def of(cls, graph: RoomGraph, policies: Policies) -> "Legs":
        names = tuple(sorted(policies.members))
        number = {name: index for index, name in enumerate(names)}
        serving = [sorted(number[name] for name in policies.serving(exit)) for exit in graph.exits]
        rows = (
            (entrance, target, policy)
            for entrance in range(len(graph.exits))
            for target in graph.targets(entrance)
            for policy in serving[target]
        )
        return cls(graph, names, *np.fromiter(rows, np.dtype((np.int64, 3))).T.copy())

    def __len__(self) -> int:
        return len(self.entrance)

    @property
    def columns(self) -> np.ndarray:
        """[3, leg]: the entrance, target and policy."""
        return np.array([self.entrance, self.target, self.policy])

    @cached_property
    def first(self) -> np.ndarray:
        """The legs from entrance e are `first[e]` to `first[e + 1] - 1`."""
        return np.searchsorted(self.entrance, np.arange(len(self.graph.exits) + 1))

    @cached_property
    def delays(self) -> np.ndarray:
        """Each exit's forced steps."""
        return np.array([exit.delay for exit in self.graph.exits], np.int64)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._key(self.entrance, self.target, self.policy)

    def _key(self, entrance: np.ndarray, target: np.ndarray, policy: np.ndarray) -> np.ndarray:
        return (np.asarray(entrance, np.int64) * len(self.graph.exits) + target) * len(self.policies) + policy

    def index(self, entrance: np.ndarray, target: np.ndarray, policy: np.ndarray) -> np.ndarray:
        """The number of each leg (entrance, target, policy), all [n], or -1 where there is no such leg."""
        return np.where(target < 0, -1, locate(self._keys, self._key(entrance, target, policy)))

    def taken(self, crossings: Crossings) -> np.ndarray:
        """[crossing]: the number of the leg that each crossing took."""
        return self.index(crossings.entrance, crossings.target, crossings.policy)

    def along(self, route: Iterable[tuple[int, int, int]]) -> np.ndarray:
        """The numbers of the legs of a route, as `Plan.route` gives it."""
        return self.index(*np.array(list(route), np.int64).reshape(-1, 3).T)

    def named(self, leg: int | np.integer) -> Leg:
        entrance, target = self.graph.exits[self.entrance[leg]], self.graph.exits[self.target[leg]]
        return Leg(self.graph.rooms[entrance.to].name, entrance.name, target.name, self.policies[self.policy[leg]])
