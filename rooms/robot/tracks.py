"""The closed tracks that vehicles drive, laid out so that no part of a vehicle ever crosses a wall.

A vehicle drives straight and turns on the spot. It is the same both ways, so it reverses where that is the lesser turn.
"""

import math
from dataclasses import dataclass

import networkx as nx
import numpy as np

from rooms.errors import InputError
from rooms.floorplans.routes import RouteGraph
from rooms.robot.settings import FleetSettings, ParkedSettings
from rooms.robot.walls import Walls, clearance_at, pixel_at

MAX_POSES = 2_000_000
"""Of one track, which has a pose for each period."""

_SAME_POINT = 0.05
"""Metres. Stops that are closer than this give no heading worth turning to."""
_ROOM = 0.02
"""Metres kept from walls, which cover what lies between the poses that are tested."""

Point = tuple[float, float]


@dataclass(frozen=True)
class _Footprint:
    """Tests of where one kind of vehicle fits."""

    walls: Walls
    half_length: float
    half_width: float

    @property
    def reach(self) -> float:
        return math.hypot(self.half_length, self.half_width)

    def _window(self, start: Point, end: Point, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The clearance, x and y of the pixels within `reach` of the box round two points."""
        walls = self.walls
        low, left = pixel_at(walls, *(np.minimum(start, end) - reach))
        high, right = pixel_at(walls, *(np.maximum(start, end) + reach))
        rows, columns = np.mgrid[low : high + 1, left : right + 1] + 0.5
        clearance = walls.clearance[low : high + 1, left : right + 1]
        return clearance, walls.left + columns * walls.resolution, walls.bottom + rows * walls.resolution

    def fits(self, start: Point, end: Point, yaws: np.ndarray) -> bool:
        """Whether the rectangle that covers the way from `start` to `end` is off the walls at each of `yaws`."""
        clearance, x, y = self._window(start, end, self.reach + _ROOM + self.walls.resolution)
        x, y = x[clearance < 0] - (start[0] + end[0]) / 2, y[clearance < 0] - (start[1] + end[1]) / 2
        cos, sin = np.cos(yaws)[:, None], np.sin(yaws)[:, None]
        room = _ROOM + self.walls.resolution / 2 * (abs(cos) + abs(sin))
        along = abs(x * cos + y * sin) < self.half_length + math.dist(start, end) / 2 + room
        return not (along & (abs(y * cos - x * sin) < self.half_width + room)).any()

    def can_drive(self, start: Point, end: Point) -> bool:
        return self.fits(start, end, np.array([_heading(start, end)]))

    def turn(self, at: Point, heading: float, wanted: float) -> float | None:
        """The angle of the lesser turn that fits and lines it up with `wanted`, or None if neither fits."""
        lesser = math.remainder(wanted - heading, math.pi)
        for angle in (lesser, lesser - math.copysign(math.pi, lesser)):
            if self.fits(at, at, heading + np.linspace(0, angle, 2 + int(abs(angle) * self.reach / _ROOM))):
                return angle
        return None

    def room_to_turn(self, at: Point) -> Point:
        """The nearest point, within a vehicle's reach, at which it can turn right round; or else `at`."""
        needed = self.reach + _ROOM + self.walls.resolution / 2
        clearance, x, y = self._window(at, at, self.reach)
        away = np.where(clearance >= needed, np.hypot(x - at[0], y - at[1]), np.inf).ravel()
        if clearance_at(self.walls, *at) >= needed or away.min() > self.reach:
            return at
        return float(x.flat[away.argmin()]), float(y.flat[away.argmin()])


def _heading(start: Point, end: Point) -> float:
    return math.atan2(end[1] - start[1], end[0] - start[0])


def park(parked: ParkedSettings, walls: Walls) -> np.ndarray:
    """A track of one pose. Raises `InputError` if the vehicle would overlap a wall."""
    if not _Footprint(walls, parked.length / 2, parked.width / 2).fits(parked.xy, parked.xy, np.array([parked.yaw])):
        where = f"{parked.xy[0]:g},{parked.xy[1]:g}"
        raise InputError(f"the vehicle parked at {where} overlaps a wall, or is within {_ROOM:g} m of one")
    return np.array([[*parked.xy, parked.yaw]])


def lay_track(
    name: str, fleet: FleetSettings, stops: np.ndarray | None, routes: RouteGraph | None, walls: Walls, period: float
) -> np.ndarray:
    """The poses [n, 3] as x, y and yaw that a vehicle of `fleet` takes, one period apart. The first follows the last.

    It drives round `stops` [n, 2], or with None over all of `routes` that it fits. Raises `InputError` if it cannot.
    """
    footprint = _Footprint(walls, fleet.length / 2, fleet.width / 2)
    size = f"the vehicles {name!r}, of {fleet.length:g} by {fleet.width:g} m,"
    if stops is None:
        assert routes is not None
        corners = _roam(footprint, routes, size)
    else:
        corners = [(float(x), float(y)) for x, y in stops]
    # A single stop is left of a loop that goes nowhere.
    corners = [
        at for at, last in zip(corners, np.roll(corners, 1, 0), strict=True) if math.dist(at, last) > _SAME_POINT
    ]
    if not corners:
        raise InputError(f"{size} have a route that goes nowhere; for one that stands still, use world.parked")
    legs = list(zip(corners, corners[1:] + corners[:1], strict=True))
    stride, swing = (fleet.speed or 1.0) * period, fleet.corner_speed / footprint.reach * period
    if sum(math.dist(*leg) / stride + math.pi / swing for leg in legs) > MAX_POSES:
        raise InputError(
            f"{size} take over {MAX_POSES:,} periods to drive their route; shorten it, or raise their speed"
        )

    if blocked := next((leg for leg in dict.fromkeys(legs) if not footprint.can_drive(*leg)), None):
        ends = " to ".join(f"({x:.2f}, {y:.2f})" for x, y in blocked)
        raise InputError(f"{size} would cross a wall on their way from {ends}; move the stops, or add one between")
    poses, yaw = [], _heading(*legs[-1])
    for start, end in legs:
        angle = footprint.turn(start, yaw, _heading(start, end))
        if angle is None:
            where = f"({start[0]:.2f}, {start[1]:.2f})"
            raise InputError(f"{size} have no room to turn at {where}; it takes {footprint.reach:.2f} m all round")
        turned = math.ceil(abs(angle) / swing - 1e-9)
        poses.append(np.linspace((*start, yaw), (*start, yaw := yaw + angle), turned, endpoint=False))
        poses.append(np.linspace((*start, yaw), (*end, yaw), math.ceil(math.dist(start, end) / stride), endpoint=False))
    return np.concatenate(poses)


def _roam(footprint: _Footprint, routes: RouteGraph, size: str) -> list[Point]:
    """The corners of a closed walk over the edges and turns of `routes` that the vehicle fits.

    Route graphs are drawn for the robot, so a node is first moved off the wall where that loses no edge.
    """
    network = routes.network.copy()
    xy = {node: routes.xy(node) for node in network}
    for one, other in list(network.edges):
        if (
            one != other
            and one in network
            and other in network
            and math.dist(xy[one], xy[other]) < footprint.half_width
        ):
            nx.contracted_nodes(network, one, other, self_loops=False, copy=False)
    for node in network:
        moved, others = footprint.room_to_turn(xy[node]), [xy[other] for other in nx.all_neighbors(network, node)]
        if moved != xy[node] and all(
            footprint.can_drive(moved, at) >= footprint.can_drive(xy[node], at) for at in others
        ):
            xy[node] = moved
    edges = [edge for edge in network.edges if math.dist(xy[edge[0]], xy[edge[1]]) > _SAME_POINT]
    edges = [(start, end) for start, end in edges if footprint.can_drive(xy[start], xy[end])]
    headings, index = [_heading(xy[start], xy[end]) for start, end in edges], {e: i for i, e in enumerate(edges)}

    turns = nx.DiGraph()
    for this, (start, end) in enumerate(edges):
        onward = [index[end, node] for node in network.succ[end] if (end, node) in index]
        onward = [edge for edge in onward if footprint.turn(xy[end], headings[this], headings[edge]) is not None]
        # It goes back the way it came only from a dead end.
        onward = [edge for edge in onward if edges[edge][1] != start] or onward
        turns.add_edges_from(((this, edge) for edge in onward), cost=math.dist(xy[start], xy[end]))
    if nx.is_directed_acyclic_graph(turns):
        raise InputError(f"{size} fit no loop of the route graph without crossing a wall", routes.path)
    return [xy[edges[edge][0]] for edge in RouteGraph(turns, routes.path).tour(np.random.default_rng(0))]
