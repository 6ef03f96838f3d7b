"""A site: all that never changes while a robot drives on it, built from Nav2's files and checked."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from rooms.errors import InputError
from rooms.floorplans.routes import RouteGraph, read_route_graph
from rooms.graph import OUTSIDE, Exit, Position, Room, RoomGraph, bound_for
from rooms.registry import Source
from rooms.robot.chart import NONE, Chart
from rooms.robot.charting import make_chart, mark_footfall, mark_lanes
from rooms.robot.floor import Floor, wall_distance
from rooms.robot.lengths import least_costs
from rooms.robot.passages import find_passages
from rooms.robot.places import given_places, locate, reachable_part, route_ends, trips_between, with_far_ends
from rooms.robot.rasters import RasterFrame, read_rasters
from rooms.robot.roadmap import lay_roadmap
from rooms.robot.settings import FleetSettings, RobotSettings
from rooms.robot.shield import Shield
from rooms.robot.shielding import build_shield, range_needed


@dataclass(frozen=True, eq=False)
class Site:
    """Rasters have rows that grow with y. The backdrop is a raster upside down, so that it shows north at the top."""

    settings: RobotSettings
    frame: RasterFrame
    blocked: np.ndarray
    """bool [rows, columns]: walls and unknown space."""
    keepout: np.ndarray
    """bool [rows, columns]: free floor that the masks forbid the robot."""
    floor: Floor
    passages: Floor
    """The floor as navigation takes it, from `find_passages`."""
    shield: Shield
    chart: Chart
    graph: RoomGraph
    """One door joins two rooms, however many gaps it has. Each trip has a start."""
    place_names: tuple[str, ...]
    place_xy: np.ndarray
    """[places, 2]."""
    origin: np.ndarray
    destination: np.ndarray
    """int32 [exits]: the places at the two ends of a start's trip, and `NONE` for other exits."""
    metres: np.ndarray
    seconds: np.ndarray
    """[places, places]: the length of the shortest path, and the time of the quickest at the speed limit."""
    routes: RouteGraph | None
    loops: Mapping[str, np.ndarray | None]
    """For each fleet the corners [n, 2] of its loop, or None if it drives all over the route graph."""
    counts: Mapping[str, int]
    notes: tuple[str, ...]
    """What the user should know about how it was read."""
    fingerprint: str
    """A hash of the map, the masks and the route graph as they were understood."""

    @property
    def place_exit(self) -> np.ndarray:
        """[places]: the exit of each."""
        return self.chart.places["exit"]

    def to_backdrop(self, xy: ArrayLike) -> np.ndarray:
        """The fractional row and column in the backdrop of each (x, y)."""
        return _to_backdrop(self.frame, xy)

    def openings(self) -> int:
        """How many gaps the doors have. Two rooms that are joined at several spots have one door."""
        nodes, exits = self.chart.nodes, self.chart.exits
        rooms = np.full(self.chart.home.shape, NONE)
        rooms[nodes["row"], nodes["column"]] = nodes["room"]
        doors, around, count = exits[(exits["place"] == NONE) & (exits["room"] < exits["to"])], np.ones((3, 3)), 0
        boxes = ndimage.find_objects(rooms + 1)
        for door in doors:
            near = rooms[tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[door["room"]])]
            count += ndimage.label(
                ndimage.binary_dilation(near == door["room"], around) & (near == door["to"]), around
            )[1]
        return count

    def zones(self) -> np.ndarray:
        """int32, as the backdrop: each free pixel's room, or -1."""
        pixels = round(float(self.chart.rules["cell"][0]) / self.frame.resolution)
        rooms = np.append(self.chart.nodes["room"], np.int32(NONE))[self.chart.home]
        rooms = rooms.repeat(pixels, 0).repeat(pixels, 1)[: self.frame.rows, : self.frame.columns]
        return np.where(self.blocked | self.keepout, np.int32(NONE), rooms)[::-1]


def build_site(source: Source, settings: RobotSettings, frame: RasterFrame | None = None) -> Site:
    """The site of the map in `source`, or an `InputError`. With `frame`, its rasters lie on those of another site."""
    _require_range(settings)
    rasters = read_rasters(source, settings, frame)
    floor, path = rasters.floor, source.map
    assert path is not None
    routes = None if settings.route_graph is None else read_route_graph(source.file(settings.route_graph))
    loops = {name: _loop(name, fleet, floor, settings, routes) for name, fleet in settings.vehicles.items()}
    for parked in settings.parked:
        _require_floor("a parked vehicle", parked.xy, floor)
    places = given_places(settings, routes)
    roadmap = reachable_part(floor, lay_roadmap(floor, settings), places, settings, path)
    places, notes = with_far_ends(floor, roadmap, places, settings)
    trips = trips_between(places, settings)
    xy = np.array(list(places.values()), float)
    metres = least_costs(floor._replace(percent=np.full_like(floor.percent, 100)), roadmap, xy, settings)
    quickest = least_costs(floor, roadmap, xy, settings) if floor.percent.min() < 100 else metres
    shield = build_shield(settings, floor)
    passages = find_passages(floor, shield, settings)
    mark_lanes(roadmap.nodes, rasters, loops, routes, settings)
    mark_footfall(roadmap, passages, settings)
    arrivals = route_ends(floor, passages, places, settings, path)
    chart = make_chart(floor, passages, roadmap, xy, arrivals, [origin for origin, _ in trips], settings)
    ends = np.full((2, len(chart.exits)), NONE, np.int32)
    ends[:, -len(trips) :] = np.transpose(trips)
    digest = hashlib.sha256(repr(tuple(rasters.frame)).encode())
    for raster in (np.packbits(rasters.blocked), np.packbits(rasters.keepout), floor.percent):
        digest.update(raster.tobytes())
    if routes:
        digest.update(repr((sorted(routes.network.nodes("xy")), sorted(routes.network.edges(data="cost")))).encode())
    return Site(
        settings=settings,
        frame=rasters.frame,
        blocked=rasters.blocked,
        keepout=rasters.keepout,
        floor=floor,
        passages=passages,
        shield=shield,
        chart=chart,
        graph=_graph(chart, rasters.frame, list(places), ends[1]),
        place_names=tuple(places),
        place_xy=xy,
        origin=ends[0],
        destination=ends[1],
        metres=metres,
        seconds=quickest / settings.robot.speed,
        routes=routes,
        loops=loops,
        counts=rasters.counts,
        notes=(*rasters.notes, *notes),
        fingerprint=digest.hexdigest(),
    )


def _to_backdrop(frame: RasterFrame, xy: ArrayLike) -> np.ndarray:
    pixels = (np.asarray(xy, float) - (frame.left, frame.bottom)) / frame.resolution
    return np.stack([frame.rows - 0.5 - pixels[..., 1], pixels[..., 0] - 0.5], -1)


def _require_range(settings: RobotSettings) -> None:
    """Refuse a robot that cannot stop within what it sees."""
    drive, control = settings.robot, settings.control
    travel = drive.speed * ((control.latency + 1) * control.period + drive.speed / drive.braking / 2)
    needed = range_needed(settings) if settings.shield.enabled else travel + settings.robot_radius
    if needed > settings.sensing.range:
        rest = "its radius" + settings.shield.enabled * ", and how far an unseen body may come meanwhile"
        raise InputError(
            f"sensing.range is {settings.sensing.range:g} m, but braking from {drive.speed:g} m/s needs {needed:.2f} m:"
            f" {travel:.2f} m to stop, plus {rest}; lower robot.speed, or raise robot.braking or sensing.range"
        )


def _require_floor(role: str, xy: Sequence[float], floor: Floor) -> None:
    if not wall_distance(floor, xy[0], xy[1]):
        raise InputError(f"{role} at {xy[0]:g},{xy[1]:g} is off the map, or inside a wall or unknown space")


def _loop(
    name: str, fleet: FleetSettings, floor: Floor, settings: RobotSettings, routes: RouteGraph | None
) -> np.ndarray | None:
    role = f"a stop on the route of {name!r}"
    if not fleet.route:
        if routes is None and fleet.count:
            raise InputError(f"the vehicles {name!r} have nowhere to drive; set route_graph, or give them a route")
        return None
    stops = [settings.places.get(stop, stop) if isinstance(stop, str) else stop for stop in fleet.route]
    corners = []
    for stop, following in zip(stops, stops[1:] + stops[:1], strict=True):
        corners.append(locate(role, stop, settings, routes))
        _require_floor(role, corners[-1], floor)
        nodes = [point.node for point in (stop, following) if not isinstance(point, str) and point.node is not None]
        if routes and len(nodes) == 2:
            locate(role, following, settings, routes)
            corners += map(routes.xy, routes.way(nodes[0], nodes[1])[1:])
    return np.array(corners, float)


def _graph(chart: Chart, frame: RasterFrame, names: Sequence[str], destinations: np.ndarray) -> RoomGraph:
    def position(x: float, y: float) -> Position:
        row, column = _to_backdrop(frame, (x, y)).tolist()
        return row, column

    nodes = chart.nodes
    sizes = np.bincount(nodes["room"])
    centres = zip(*(np.bincount(nodes["room"], nodes[axis]) / sizes for axis in "xy"), strict=True)
    rooms = tuple(Room(f"r{room}", position(x, y)) for room, (x, y) in enumerate(centres))
    chance, exits = 1 / np.count_nonzero(destinations != NONE).item(), []
    for (x, y, room, to, place), destination in zip(chart.exits.tolist(), destinations.tolist(), strict=True):
        at = position(x, y)
        if room == OUTSIDE:
            name, labels = f"{names[place]} to {names[destination]}", frozenset({bound_for(names[destination])})
            exits.append(Exit(name, room, to, labels, position=at, chance=chance))
        elif place == NONE:
            exits.append(Exit(f"r{room}>r{to}", room, to, door=f"d{min(room, to)}-{max(room, to)}", position=at))
        else:
            exits.append(Exit(names[place], room, to, frozenset({names[place]}), "place", position=at))
    return RoomGraph(rooms, tuple(exits))
