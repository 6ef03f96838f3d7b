"""What the planner can know of a leg with no simulation, from following navigation's own fields across the room.

The way through a room depends on where the robot came in, and on the trip's destination, for which it picks its
point of the next door. So a *lane* of an exit is a spot on it together with a destination.
"""

import numpy as np
from scipy.spatial import KDTree

from rooms.graph import OUTSIDE
from rooms.protocol import NONE, LegDescriptions
from rooms.robot.chart import ARRIVED, NEIGHBOURS, REACH, SIDE, node_at
from rooms.robot.roadmap import slowness
from rooms.robot.site import Site

_SPACING, _MOST_SPOTS = 0.9, 6
"""A door gets spots until no part of it is this many metres from one, or it has this many."""
_MOST_STATES = 60_000
"""About the most lanes times destinations. Past that, lanes tell no destinations apart, and then no spots."""
_TIGHT, _NEAR_VEHICLES = 1.0, 1.5
"""Metres from a wall, and from a vehicle's track."""
_REGRET, _TIE, _CALL = 2.0, 0.2, 2.0
"""The multiple of its loss that a leg is charged, past a tie; and what a needless call at a place loses, in metres."""


class LegAtlas:
    """The lanes of a site's exits, and its legs from each. `tracks` [n, 2] are points that vehicles pass.

    Unless `by_destination`, the destination of a trip's start is not where navigation is heading.
    """

    def __init__(self, site: Site, tracks: np.ndarray, by_destination: bool) -> None:
        self.site, self.chart = site, site.chart
        nodes, exits, places = site.chart.nodes, site.chart.exits, len(site.place_xy)
        self.xy = np.column_stack([nodes["x"], nodes["y"]])
        self.slowness = slowness(site.floor, nodes)
        self.near_vehicles = KDTree(tracks).query(self.xy, distance_upper_bound=_NEAR_VEHICLES)[0] < np.inf
        inner = exits["room"] != OUTSIDE
        spots = self._spots(_MOST_SPOTS if inner.sum() * _MOST_SPOTS * places <= _MOST_STATES else 1)
        self.spot_counts = np.array([len(some) for some in spots])
        self.spots = np.array([np.resize(some, _MOST_SPOTS) for some in spots])
        """[exit, spot]: nodes."""
        told = by_destination and self.spot_counts[inner].sum() * (places + 1) * places <= _MOST_STATES
        # An episode that begins at a door has no destination, and the planner takes it to be in the middle lane.
        self.destinations = np.insert(np.arange(places * told), (places * told + 1) // 2, NONE)
        self.of_start = site.destination if by_destination else np.full(len(exits), NONE)
        self.lanes = np.where(inner, self.spot_counts * len(self.destinations), 1)

    def describe(self, entrances: np.ndarray, targets: np.ndarray, lanes: np.ndarray) -> LegDescriptions:
        """As `Described.describe_legs`."""
        settings, exits = self.site.settings, self.chart.exits
        slot, spot = np.divmod(lanes, self.spot_counts[entrances])
        destinations = np.where(exits["room"][entrances] == OUTSIDE, self.of_start[entrances], self.destinations[slot])
        starts = self.spots[entrances, spot]
        ends, narrowest, (metres, slowed, tight, shared, cost) = self._follow(starts, targets, destinations)
        spot = np.linalg.norm(self.xy[self.spots[targets]] - self.xy[ends, None], axis=2).argmin(axis=1)
        # The next leg begins at the spot, so the way to that is part of this one. Routes would exploit a free hop.
        landing, costs = self.spots[targets, spot], self.chart.ways["cost"]
        fields = destinations * len(self.xy)
        hop = np.where(destinations == NONE, 0, costs[fields + ends] - costs[fields + landing])
        # Costs also count walls and lanes, but two ways on differ in length by no more than their starts lie apart.
        apart = np.linalg.norm(self.xy[landing] - self.xy[ends], axis=1)
        hop = np.where(exits["place"][targets] == NONE, hop.clip(-apart, apart), apart)
        metres, slowed = (metres + hop).clip(0), (slowed + hop).clip(0)
        slot = (self.destinations == destinations[:, None]).argmax(axis=1)
        area = np.count_nonzero(~self.site.blocked) * self.site.frame.resolution**2
        people = 50 * settings.crowd / area
        vehicles = 200 * sum(fleet.count for fleet in settings.vehicles.values()) / area
        traffic = np.broadcast_to([people, 4 * people * (1 - settings.people.attentive), vehicles], (len(ends), 3))
        lengths = np.array([metres, slowed - metres, tight, shared, (cost - slowed) / 2]) / 5
        features = np.column_stack([*lengths, narrowest, exits["place"][targets] != NONE, traffic])
        # Predicted times err by seconds, and a plan would seek out the errors. So a leg that leaves the cheapest route
        # counts as longer by what it loses, and is taken only where the model finds it clearly better.
        regret = (cost + costs[fields + ends] - costs[fields + starts] - _TIE).clip(0)
        regret += _CALL * ((exits["place"][targets] != NONE) & (exits["place"][targets] != destinations))
        slowed += np.where(destinations == NONE, 0, _REGRET * regret)
        steps = slowed / (settings.robot.speed * settings.control.period * settings.control.hold)
        return LegDescriptions(
            features.astype(np.float32, "C"),
            np.rint(steps).astype(np.int64).clip(1),
            slot * self.spot_counts[targets] + spot,
        )

    def _spots(self, most: int) -> list[list[int]]:
        """For each exit, nodes that are spread over where the robot is just after it, the most central first."""
        nodes, exits = self.chart.nodes, self.chart.exits
        spots = [[node_at(self.chart, x, y)] for x, y in exits[["x", "y"]].tolist()]
        pairs = []
        for link in NEIGHBOURS:
            here = np.flatnonzero(nodes["links"] >> link & 1)
            there = self._linked(here, link)
            pairs.append(np.column_stack([nodes["room"][here], nodes["room"][there], there]))
        before, after, beyond = (found := np.concatenate(pairs))[found[:, 0] != found[:, 1]].T
        for door in np.flatnonzero(exits["place"] == NONE):
            line = beyond[(before == exits["room"][door]) & (after == exits["to"][door])]
            while len(line) and len(spots[door]) < most:
                gaps = np.linalg.norm(self.xy[line, None] - self.xy[spots[door]], axis=2).min(axis=1)
                if gaps.max() < _SPACING:
                    break
                spots[door].append(int(line[gaps.argmax()]))
        return spots

    def _linked(self, nodes: np.ndarray, links: np.ndarray | int) -> np.ndarray:
        up, right = np.divmod(links, SIDE)
        here = self.chart.nodes[nodes]
        return self.chart.home[here["row"] + up - REACH, here["column"] + right - REACH]

    def _follow(self, starts: np.ndarray, targets: np.ndarray, destinations: np.ndarray) -> tuple[np.ndarray, ...]:
        """From the nodes `starts` [n] to `targets` [n]: the last nodes, the least leeway, and lengths [5, n].

        Those are the metres in all, weighted by the speed mask, near walls, near vehicles' tracks, and by their cost.
        """
        chart, nodes = self.chart, self.chart.nodes
        rooms, places = chart.exits["room"][targets], chart.exits["place"][targets]
        first = chart.door_fields["first"][targets, destinations]
        at, narrowest, lengths = starts.copy(), np.full(len(starts), 2.0), np.zeros((5, len(starts)))
        going = np.arange(len(at))
        while len(going := going[(places[going] != NONE) | (nodes["room"][at[going]] == rooms[going])]):
            here, to_place = at[going], places[going] != NONE
            ways = np.where(to_place, places[going] * len(nodes) + here, first[going] + nodes["rank"][here])
            links = chart.ways["link"][ways]
            going, here, links = (column[(links != ARRIVED) & (links != NONE)] for column in (going, here, links))
            at[going] = self._linked(here, links)
            metres, leeway = np.linalg.norm(self.xy[at[going]] - self.xy[here], axis=1), nodes["leeway"][here]
            lengths[:, going] += metres * [
                np.ones(len(here)),
                self.slowness[here],
                leeway < _TIGHT,
                self.near_vehicles[here],
                (nodes["pace"][here] + nodes["pace"][at[going]]) / 2,
            ]
            narrowest[going] = np.minimum(narrowest[going], leeway)
        return at, narrowest, lengths
