"""A site's places and trips: finding them on the roadmap, and saying why the robot cannot get to one."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from rooms.errors import InputError, suggestion
from rooms.floorplans.routes import RouteGraph
from rooms.robot.floor import Floor, leeway_at, wall_distance
from rooms.robot.passages import open_width
from rooms.robot.roadmap import TIGHT, Roadmap, slowness
from rooms.robot.settings import RobotSettings, SitePoint

XY = tuple[float, float]


def locate(role: str, point: SitePoint | str, settings: RobotSettings, routes: RouteGraph | None) -> XY:
    """The metres of a point or of a named place. `role` names it in messages."""
    if isinstance(point, str):
        if point not in settings.places:
            raise InputError(f"{role} is {point!r}, which is not a place{suggestion(point, list(settings.places))}")
        point = settings.places[point]
    if point.xy is not None:
        return point.xy
    if routes is None:
        raise InputError(f"{role} is a node, which needs a route graph; set route_graph")
    assert point.node is not None
    return routes.xy(point.node)


def given_places(settings: RobotSettings, routes: RouteGraph | None) -> dict[str, XY]:
    """The named places, by name, and then the ends that are given in metres, as `start` and `goal`."""
    places = {name: locate(_role(name), name, settings, routes) for name in sorted(settings.places)}
    for end, name, xy in (("start", settings.start, settings.start_xy), ("goal", settings.goal, settings.goal_xy)):
        if name is not None:
            locate(f"the {end}", name, settings, routes)
        if xy is not None:
            places[end] = xy
    return places


def _role(name: str) -> str:
    return f"the {name}" if name in ("start", "goal") else f"the place {name!r}"


def reachable_part(
    floor: Floor, roadmap: Roadmap, places: Mapping[str, XY], settings: RobotSettings, path: Path
) -> Roadmap:
    """The connected part of the roadmap that holds all the places, or the largest if there are none."""
    margin = settings.wall_margin
    if not len(roadmap.nodes):
        raise InputError(f"the map has no room for the robot, whose centre must keep {margin:.2f} m from walls", path)
    parts = roadmap.components()
    largest = int(np.bincount(parts).argmax())
    held = {}
    for name, (x, y) in places.items():
        near = roadmap.near(floor, x, y, margin - 0.01)[0] if leeway_at(floor, x, y) else np.zeros(0, int)
        if not len(near):
            cause = _why_unfit(floor, x, y, settings)
            good = roadmap.nodes[parts == largest]
            best = good[np.hypot(good["x"] - x, good["y"] - y).argmin()]
            hint = f"the robot can stand at {best['x']:.2f},{best['y']:.2f}"
            raise InputError(f"{_role(name)} at {x:g},{y:g} {cause}; {hint}", path)
        held[name] = largest if largest in parts[near] else int(parts[near[0]])
    main = max(held, key=lambda name: np.count_nonzero(parts == held[name]), default=None)
    for name, part in held.items():
        if main is not None and part != held[main]:
            cause = _why_apart(floor, places[main], places[name], settings)
            raise InputError(f"the robot cannot get from {_role(main)} to {_role(name)}: {cause}", path)
    return roadmap.only(parts == (largest if main is None else held[main]))


def _why_unfit(floor: Floor, x: float, y: float, settings: RobotSettings) -> str:
    rows, columns = floor.leeway.shape
    right, top = floor.left + columns * floor.resolution, floor.bottom + rows * floor.resolution
    if not (floor.left < x < right and floor.bottom < y < top):
        span = f"x {floor.left:.2f} to {right:.2f} and y {floor.bottom:.2f} to {top:.2f}"
        return f"is off the map, whose free space lies within {span}"
    needs = f"a robot of radius {settings.robot_radius:g} m needs {settings.wall_margin:.2f} m, with its position error"
    for measure, what in ((wall_distance, "a wall or unknown space"), (leeway_at, "a keep-out zone")):
        if (distance := measure(floor, x, y)) == 0:
            return f"is inside {what}"
        if distance < settings.wall_margin:
            return f"is {distance:.2f} m from {what}, and {needs}"
    return "is in a nook that the robot cannot drive into"


def _why_apart(floor: Floor, one: XY, other: XY, settings: RobotSettings) -> str:
    needed = 2 * settings.wall_margin
    if (between_walls := _bottleneck(floor, floor.clearance, one, other)) is None:
        return "walls or unknown space close every way"
    width, x, y = between_walls
    what = "door or gap"
    if width >= needed and floor.leeway is not floor.clearance:
        if (between_zones := _bottleneck(floor, floor.leeway, one, other)) is None:
            return f"keep-out zones{', or a speed limit of 0,' if floor.percent.min() == 0 else ''} close every way"
        if between_zones[0] < width:
            (width, x, y), what = between_zones, "gap beside a keep-out zone"
    return (
        f"the {what} at {x:.2f},{y:.2f} is too narrow. The widest way is {width:.2f} to "
        f"{width + floor.resolution:.2f} m across there, and a robot of radius {settings.robot_radius:g} m needs "
        f"{needed + floor.resolution:.2f} m, with its position error"
    )


def _bottleneck(floor: Floor, distances: np.ndarray, one: XY, other: XY) -> tuple[float, float, float] | None:
    """The width, x and y of the narrowest spot on the widest way between two points, or None if there is no way."""
    markers = np.zeros(distances.shape, np.int8)
    for label, (x, y) in enumerate((one, other), 1):
        markers[int((y - floor.bottom) / floor.resolution), int((x - floor.left) / floor.resolution)] = label
    # The two floods, which fill the widest floor first, meet at that spot.
    sides = watershed(-distances, markers, mask=distances > 0)
    meeting = np.zeros(distances.shape, bool)
    for axis in (0, 1):
        meeting |= sides + np.roll(sides, 1, axis) == 3
    if not meeting.any():
        return None
    row, column = np.argwhere(meeting)[distances[meeting].argmax()].tolist()
    x, y = floor.left + (column + 0.5) * floor.resolution, floor.bottom + (row + 0.5) * floor.resolution
    return 2 * float(distances[row, column]), x, y


def route_ends(
    floor: Floor, passages: Floor, places: Mapping[str, XY], settings: RobotSettings, path: Path
) -> np.ndarray:
    """[places, 2]: for each place a point within its arrival radius that is clear of the pockets in `passages`.

    Raises `InputError` if pockets cover a place, or close every way to it.
    """
    size, margin, ends, first = passages.resolution, settings.wall_margin, [], next(iter(places))
    why = "since someone could step out from behind a corner before it has stopped"
    roomy, pockets = floor.leeway >= margin, passages.leeway < np.minimum(floor.leeway, margin)
    # A way may pass between the centres of pixels, but not between a pocket and a wall.
    narrow = (floor.leeway >= margin - 0.7 * size) & ~ndimage.binary_dilation(pockets & roomy, np.ones((3, 3)))
    drivable = (roomy | narrow) & ~pockets
    parts, held = ndimage.label(drivable, np.ones((3, 3)))[0], set[int]()
    reach = max(settings.navigation.arrival_radius - settings.sensing.position_error - 0.03, size)
    offsets = (np.argwhere(np.ones((21, 21))) - 10) * min(reach, 0.5) / 10
    offsets = offsets[np.hypot(*offsets.T) <= reach]
    for name, xy in places.items():
        points = xy + (offsets if leeway_at(passages, *xy) < margin + TIGHT else np.zeros((1, 2)))
        room = np.array([min(leeway_at(passages, x, y), margin + TIGHT) for x, y in points.tolist()])
        ends.append(points[(room - 0.1 * np.hypot(*(points - xy).T)).argmax()])
        column, row = ((ends[-1] - (passages.left, passages.bottom)) / size).astype(int)
        if not parts[row, column]:
            remedy = "move it" if name == "start" else "move it, or raise navigation.arrival_radius"
            cause = f"the shield leaves the robot no speed there, {why}; {remedy}"
            raise InputError(f"{_role(name)} at {xy[0]:g},{xy[1]:g} is too near a corner: {cause}", path)
        held.add(parts[row, column])
        if len(held) > 1:
            neck = _bottleneck(passages, passages.leeway, tuple(ends[0]), tuple(ends[-1]))
            assert neck is not None
            cause = f"the shield leaves it no speed at {neck[1]:.2f},{neck[2]:.2f}, {why}; widen the gap there"
            cause += f" (the shield leaves room in any gap of {open_width(settings, size):.1f} m)"
            raise InputError(f"the robot cannot get from {_role(first)} to {_role(name)}: {cause}", path)
    return np.array(ends)


def with_far_ends(
    floor: Floor, roadmap: Roadmap, places: Mapping[str, XY], settings: RobotSettings
) -> tuple[dict[str, XY], list[str]]:
    """The places, with a far start or goal added while there are too few for a trip, and a note on each."""
    places, notes = dict(places), []
    paces = roadmap.nodes["pace"] - slowness(floor, roadmap.nodes)
    roomy = paces <= np.quantile(paces, 0.1)

    def farthest(xy: XY) -> XY:
        costs = roadmap.ways(*roadmap.near(floor, *xy, settings.wall_margin - 0.01), np.ones(len(paces)))["cost"]
        x, y = roadmap.xy(int(np.where(roomy, costs, -1).argmax()))
        return round(x, 3), round(y, 3)

    while len(places) < 2:
        end = "goal" if "start" in places or settings.start is not None else "start"
        places[end] = farthest(next(iter(places.values()), roadmap.xy(0)))
        notes.append("No {} was given, so it is at {:g},{:g}, far from the other end.".format(end, *places[end]))
    return places, notes


def trips_between(places: Mapping[str, XY], settings: RobotSettings) -> list[tuple[int, int]]:
    """The origin and destination of every trip, as indices into `places`."""
    names, radius = list(places), settings.navigation.arrival_radius
    start, goal = (end if end in places else getattr(settings, end) for end in ("start", "goal"))
    origins = [start] if start else [name for name in names if name != "goal"]
    destinations = [goal] if goal else [name for name in names if name != "start"]
    trips = [(one, other) for one in origins for other in destinations]
    trips = [(one, other) for one, other in trips if math.dist(places[one], places[other]) > radius]
    if not trips:
        cause = f"every start is within navigation.arrival_radius ({radius:g} m) of every goal"
        raise InputError(f"there is no trip to make: {cause}")
    return [(names.index(one), names.index(other)) for one, other in trips]
