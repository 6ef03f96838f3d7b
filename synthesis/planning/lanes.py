"""Legs by lane. A wide door is many entrances, so the planner has a row for each leg and each lane of its entrance."""

from dataclasses import dataclass

import numpy as np

from rooms.protocol import Described, World
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Crossings, offsets, spread

_ALIKE = 0.25
"""Legs are of one kind if their features are the same when rounded to multiples of this."""


@dataclass(frozen=True, eq=False)
class LanedLegs:
    """`leg`, `lane`, `shortest`, `arrival` and `kind` are [row]. Without `Described`, a row is a leg."""

    legs: Legs
    counts: np.ndarray
    """[exit]: its lanes."""
    first: np.ndarray
    """The rows of leg l are `first[l]` to `first[l + 1] - 1`."""
    leg: np.ndarray
    lane: np.ndarray
    shortest: np.ndarray
    """The steps of the shortest walk, or 1."""
    arrival: np.ndarray
    """The lane of the target in which that walk ends."""
    kind: np.ndarray
    """A number that rows share if they have one policy and are described alike."""

    @classmethod
    def of(cls, world: World, legs: Legs) -> "LanedLegs":
        counts = world.lanes() if isinstance(world, Described) else np.ones(len(legs.graph.exits), np.int64)
        leg, lane = spread(counts[legs.entrance])
        shortest, arrival, kind = np.ones_like(leg), np.zeros_like(leg), leg
        if isinstance(world, Described):
            features, shortest, arrival = world.describe_legs(legs.entrance[leg], legs.target[leg], lane)
            rounded = np.column_stack([np.rint(features / _ALIKE), legs.policy[leg]]).astype(np.int16)
            kind = np.unique(rounded.view(f"V{rounded[:1].nbytes}")[:, 0], return_inverse=True)[1]
        return cls(legs, counts, offsets(counts[legs.entrance]), leg, lane, shortest, arrival, kind)

    def __len__(self) -> int:
        return len(self.leg)

    @property
    def entrance(self) -> np.ndarray:
        return self.legs.entrance[self.leg]

    @property
    def target(self) -> np.ndarray:
        return self.legs.target[self.leg]

    def lane_after(self, rows: np.ndarray, exits: np.ndarray) -> np.ndarray:
        """[n]: the lane in which `rows` [n] pass `exits` [n]; the middle one of an exit that no leg aims for."""
        leg = self.leg[rows]
        aimed = self.legs.index(self.legs.entrance[leg], exits, self.legs.policy[leg])
        return np.where(
            aimed >= 0, self.arrival[(self.first[aimed] + self.lane[rows]) * (aimed >= 0)], self.counts[exits] // 2
        )

    def taken(self, crossings: Crossings) -> np.ndarray:
        """[crossing]: its row, by dead reckoning from the middle lane of the episode's first entrance."""
        firsts = self.first[self.legs.taken(crossings)]
        rows = firsts + self.counts[crossings.entrance] // 2
        last = np.diff(crossings.episode, append=-1) != 0
        now = np.flatnonzero(np.roll(last, 1) & (self.counts.max() > 1))
        while len(now := now[~last[now]]):
            rows[now + 1] = firsts[now + 1] + self.lane_after(rows[now], crossings.exit[now])
            now = now + 1
        return rows
