"""A guide with no goal, which takes the policies through every room."""

import numpy as np

from rooms.protocol import NONE
from synthesis.goals import ACCEPTED, VIOLATED, Goal
from synthesis.legs import Legs


class Roamer:
    """At each entrance it draws one of the legs from there, each as likely as the others."""

    def __init__(self, legs: Legs, seed: int = 0) -> None:
        self.legs, self.graph, self.policies = legs, legs.graph, legs.policies
        table = np.array([[ACCEPTED], [VIOLATED], [2]])
        self.goal = Goal("roam", None, ("true", "false", "roam"), 2, table, np.zeros(len(legs.graph.exits), np.int64))
        self._targets, self._members = np.append(legs.target, NONE), np.append(legs.policy, NONE)
        self._random = np.random.default_rng(seed)

    def reseeded(self, seed: int) -> "Roamer":
        return Roamer(self.legs, seed)

    def choose(self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = self.legs.first[entrances]
        count = self.legs.first[entrances + 1] - first
        legs = np.where(count > 0, first + self._random.integers(np.maximum(count, 1)), -1)
        return self._targets[legs], self._members[legs]
