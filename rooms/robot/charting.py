"""From a roadmap and its places to a chart: rooms, doors, and the cost-to-go fields of every exit."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from rooms.floorplans.cut import find_cut
from rooms.floorplans.routes import RouteGraph
from rooms.graph import OUTSIDE
from rooms.robot.chart import (
    ARRIVED,
    DOOR_FIELD,
    EXIT,
    NAVIGATION_RULES,
    NEIGHBOURS,
    NONE,
    PINCH,
    PLACE,
    REACH,
    SIDE,
    Chart,
)
from rooms.robot.floor import Floor, leeway_at
from rooms.robot.rasters import Rasters
from rooms.robot.roadmap import Roadmap, mark_pockets, slowness
from rooms.robot.settings import RobotSettings
from rooms.robot.tracks import lay_track
from rooms.robot.walls import Walls

DOORWAY = 1.2
"""The widest doorway for the robot's centre, in metres."""
SMALLEST_ROOM = 9.0
"""Square metres that the robot's centre can reach."""
SAME_FIELD = 0.2
"""Destinations share a door's field if their costs along the door differ by a constant, to within these metres."""
_FOOTFALL_REACH = 0.45
"""The metres over which a walk is blurred."""
_JAMS = 2.5
"""How much more footfall counts in a lane, where people get wedged between the robot and a vehicle that waits."""
_FOOTFALL_WORK = 1_000_000
"""About the most nodes times ends of walks."""


def make_chart(
    floor: Floor, passages: Floor, roadmap: Roadmap, places: np.ndarray, ends: np.ndarray, origins: Sequence[int],
    settings: RobotSettings,
) -> Chart:  # fmt: skip
    """The chart of a connected `roadmap` with `places` [n, 2], and with one start at each place of `origins`.

    The routes to the places lead to `ends` [n, 2].
    """
    nodes = roadmap.nodes
    seeds = [roadmap.near(floor, x, y, settings.wall_margin - 0.01) for x, y in places.tolist()]
    nodes["room"] = _rooms(roadmap, places, [near for near, _ in seeds], settings)
    mark_pockets(roadmap, floor, passages, settings.wall_margin)
    order = np.argsort(nodes["room"], kind="stable")
    members = np.split(order, np.cumsum(np.bincount(nodes["room"]))[:-1])
    for inside in members:
        nodes["rank"][inside] = np.arange(len(inside))

    doors = _doors(roadmap)
    rooms = [int(nodes["room"][near[0]]) for near, _ in seeds]
    leaving: list[tuple] = [(*roadmap.xy(landing), room, to, NONE) for (room, to), (landing, _) in doors.items()]
    leaving += [(*places[place], room, room, place) for place, room in enumerate(rooms)]
    leaving.sort(key=lambda exit: exit[2])
    exits = np.array(leaving + [(*places[place], OUTSIDE, rooms[place], place) for place in origins], EXIT)
    own_exits = {exit[-1]: index for index, exit in enumerate(leaving)}

    paces = np.ascontiguousarray(nodes["pace"])
    to_places = np.stack([_ways_to(floor, passages, roadmap, paces, x, y, settings) for x, y in ends.tolist()])
    limits = slowness(floor, nodes)
    quickest = np.stack([roadmap.ways(near, distances * limits[near], limits)["cost"] for near, distances in seeds])
    ways, door_fields = [to_places.ravel()], np.zeros((len(leaving), len(places) + 1), DOOR_FIELD)
    first = to_places.size
    for index, (_, _, room, to, place) in enumerate(leaving):
        if place == NONE:
            fields, door_fields[index] = _door_fields(roadmap, paces, members[room], doors[room, to][1], to_places)
            door_fields["first"][index] += first
            ways += fields
            first += len(fields) * len(members[room])
    return Chart(
        _rules(floor, roadmap.cell, settings),
        roadmap.homes(floor),
        nodes,
        np.concatenate(ways),
        quickest / np.float32(settings.robot.speed),
        door_fields,
        exits,
        np.searchsorted(exits["room"][: len(leaving)], np.arange(len(members) + 1)),
        np.array([(*places[place], *ends[place], own_exits[place]) for place in range(len(places))], PLACE),
    )


def _ways_to(
    floor: Floor, passages: Floor, roadmap: Roadmap, paces: np.ndarray, x: float, y: float, settings: RobotSettings
) -> np.ndarray:
    margin = min(settings.wall_margin, leeway_at(passages, x, y)) - 0.01
    near, distances = roadmap.near(floor, x, y, margin)
    pinched = ~np.isin(near, roadmap.near(passages, x, y, margin)[0])
    return roadmap.ways(near, distances * paces[near] + PINCH * pinched, paces)


def mark_lanes(
    nodes: np.ndarray,
    rasters: Rasters,
    loops: Mapping[str, np.ndarray | None],
    routes: RouteGraph | None,
    settings: RobotSettings,
) -> None:
    """Set `in_lane` of the nodes where vehicles drive or turn, and raise the pace there by how much they do.

    That depends on where they can drive, and not on their number or speed, so that sweeping those changes no route.
    """
    fleets = {name: fleet for name, fleet in settings.vehicles.items() if fleet.count}
    if not fleets:
        return
    xy, use = np.column_stack([nodes["x"], nodes["y"]]), np.zeros(len(nodes))
    walls = Walls.of(rasters.blocked, *rasters.frame[:3])
    for name, fleet in fleets.items():
        nominal = fleet.model_copy(update={"speed": 1.0, "corner_speed": 1.0})
        x, y, yaw = lay_track(name, nominal, loops[name], routes, walls, period=0.3).T
        spine = np.linspace(-0.5, 0.5, 3)[:, None] * max(fleet.length - fleet.width / 2, 0)
        tree = KDTree(np.stack([x + spine * np.cos(yaw), y + spine * np.sin(yaw)], -1).reshape(-1, 2))
        near = tree.query_ball_point(xy, fleet.width / 2 + body_margin(settings) - 0.05, return_length=True)
        if near.any():
            use = np.maximum(use, near / np.median(near[near > 0]))
    nodes["in_lane"] = use > 0
    nodes["pace"] += settings.navigation.lane_cost * np.minimum(use, 2.0)


def mark_footfall(roadmap: Roadmap, passages: Floor, settings: RobotSettings) -> None:
    """Raise the pace of the nodes by how many shortest walks between two random points of the site pass near them.

    That counts for as long as the robot is there, so more where it is slow. As with lanes, it does not depend on the
    number of people, if there are any.
    """
    if not settings.crowd or settings.controller_route == "shortest":
        return
    nodes, random = roadmap.nodes, np.random.default_rng(0)
    walked, free = np.zeros(roadmap.own.shape), roadmap.own != NONE
    for end in random.integers(len(nodes), size=(np.clip(_FOOTFALL_WORK // len(nodes), 8, 300), 1)):
        links = roadmap.ways(end, np.zeros(1), np.ones(len(nodes)))["link"]
        at = random.integers(len(nodes), size=200)
        while len(at := at[links[at] != ARRIVED]):
            rows, columns = nodes["row"][at], nodes["column"][at]
            up, right = np.array(np.divmod(links[at], SIDE), np.int32) - REACH
            np.add.at(walked, (rows, columns), np.hypot(up, right))
            at = roadmap.own[rows + up, columns + right]
    near, floor = (ndimage.gaussian_filter(each, _FOOTFALL_REACH / roadmap.cell) for each in (walked, free * 1.0))
    footfall = (near / floor.clip(1e-9))[nodes["row"], nodes["column"]]
    footfall = np.minimum(footfall / max(footfall.mean(), 1e-9), 4.0) * np.where(nodes["in_lane"], _JAMS, 1.0)
    nodes["pace"] += settings.navigation.crowd_cost * footfall * slowness(passages, nodes).clip(max=4.0)


def body_margin(settings: RobotSettings) -> float:
    """The metres from the robot's centre to a body, within which the shield does not let it drive past."""
    # Before a robot that creeps has stopped again, a body may have come this much nearer.
    control, shield = settings.control, settings.shield
    closing = shield.enabled * shield.obstacle_speed * (control.latency + 1.5) * control.period
    return max(settings.robot_radius + closing, settings.wall_margin) + settings.sensing.obstacle_error


def _rules(floor: Floor, cell: float, settings: RobotSettings) -> np.ndarray:
    drive, sensing, navigation = settings.robot, settings.sensing, settings.navigation
    values = {
        "left": floor.left,
        "bottom": floor.bottom,
        "cell": cell,
        "radius": settings.robot_radius,
        "wall_margin": settings.wall_margin,
        "body_margin": body_margin(settings),
        "arrival_radius": navigation.arrival_radius,
        "patience": navigation.patience,
        "memory": navigation.memory,
        "sensor_range": sensing.range,
        "top_speed": drive.speed,
        "obeys": 0.0,
        "due_after": settings.deadline.limit or settings.deadline.seconds,
        "due_factor": 0.0 if settings.deadline.limit else settings.deadline.factor,
        "stall": math.pi / drive.turn_rate + drive.turn_rate / drive.turn_acceleration + 2.0,
        "standing_speed": sensing.velocity_error + 0.05,
        "tolerance": sensing.position_error + sensing.obstacle_error + sensing.yaw_error * sensing.range + 0.05,
    }
    return np.array([tuple(values[name] for name in NAVIGATION_RULES.names or ())], NAVIGATION_RULES)


def _rooms(roadmap: Roadmap, places: np.ndarray, around: Sequence[np.ndarray], settings: RobotSettings) -> np.ndarray:
    """Each node's room. Every room is connected, and holds all the floor around each of its places."""
    nodes, cell = roadmap.nodes, roadmap.cell
    free, at = roadmap.own != NONE, (nodes["row"], nodes["column"])
    size, smallest = (
        round(settings.room_metres / cell),
        round(min(SMALLEST_ROOM, settings.room_metres**2 / 8) / cell**2),
    )
    kept = [(int(nodes["row"][node]), int(nodes["column"][node])) for node in np.concatenate(around)]
    is_door = find_cut(free, size, min(round(DOORWAY / cell), size // 2), smallest, kept)[at]
    rooms = roadmap.components(np.where(is_door, -1 - np.arange(len(nodes)), 0))
    near, far = roadmap.ends(NEIGHBOURS)
    rooms = _grown(rooms, smallest // 2, near, far)
    for (x, y), own in zip(places, around, strict=True):
        inside = np.hypot(nodes["x"] - x, nodes["y"] - y) < settings.navigation.arrival_radius + 2 * cell
        rooms[inside] = rooms[own[0]]
    return _grown(roadmap.components(rooms), smallest // 2, near, far)


def _grown(rooms: np.ndarray, smallest: int, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """The rooms, renumbered, after those of at least `smallest` nodes have spread along links over the others."""
    sizes = np.bincount(rooms)
    rooms = np.where(sizes[rooms] >= min(max(smallest, 2), sizes.max()), rooms, NONE)
    while (open_ := rooms[far] == NONE).any():
        near, far = near[open_], far[open_]
        known = rooms[near] != NONE
        rooms[far[known]] = rooms[near[known]]
    return np.unique(rooms, return_inverse=True)[1]


def _doors(roadmap: Roadmap) -> dict[tuple[int, int], tuple[int, np.ndarray]]:
    """For each two rooms that a door joins, a node to land on and all those that a link from the first reaches."""
    nodes = roadmap.nodes
    room, count = nodes["room"].astype(np.int64), int(nodes["room"].max()) + 1

    def crossings(links: range | tuple[int, ...]) -> dict[tuple[int, int], np.ndarray]:
        found = []
        for link in links:
            near, far = roadmap.ends((link,))
            found.append(((room[near] * count + room[far]) * len(nodes) + far)[room[near] != room[far]])
        pairs, far = np.divmod(np.unique(np.concatenate(found)), len(nodes))
        keys, firsts = np.unique(pairs, return_index=True)
        return {divmod(key, count): part for key, part in zip(keys.tolist(), np.split(far, firsts)[1:], strict=True)}

    touching, reached = crossings(NEIGHBOURS), crossings(range(SIDE * SIDE))
    doors = {}
    for (one, other), beside in touching.items():
        # Rooms that meet at a corner alone need no door, where a third lies beside both.
        is_corner = max(len(beside), len(touching[other, one])) < REACH and nodes["leeway"][beside].max() > 1.0
        if is_corner and any(
            min(len(touching.get((one, third), ())), len(touching.get((third, other), ()))) >= REACH
            and min(len(touching[third, one]), len(touching[other, third])) >= REACH
            for third in room[np.concatenate([beside, *_around(roadmap, beside)])].tolist()
        ):
            continue
        x, y = nodes["x"][beside], nodes["y"][beside]
        landing = beside[(np.hypot(x - x.mean(), y - y.mean()) - 10 * nodes["leeway"][beside].clip(0, 1)).argmin()]
        doors[one, other] = int(landing), reached[one, other]
    return {pair: door for pair, door in doors.items() if pair[::-1] in doors}


def _around(roadmap: Roadmap, some: np.ndarray) -> list[np.ndarray]:
    """The nodes in the cells around each of `some`."""
    cells = roadmap.nodes[some][["row", "column"]].tolist()
    blocks = [roadmap.own[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] for row, column in cells]
    return [block[block != NONE] for block in blocks]


def _door_fields(
    roadmap: Roadmap, paces: np.ndarray, members: np.ndarray, beyond: np.ndarray, to_places: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """The distinct fields of one door over its room's `members`, and its row of `Chart.door_fields`.

    A destination's field leads to the best point of the door for the rest of the trip. Where that trip would turn
    back into the room, or no destination is known, the field just leads through the door and a little way on.
    """
    nodes = roadmap.nodes
    x, y = (nodes[axis][beyond, None] - nodes[axis][members] for axis in "xy")
    fields = [roadmap.ways(beyond, -1.1 * paces[beyond] * np.sqrt((x * x + y * y).min(1)), paces, members)]
    costs = to_places["cost"][:, beyond].astype(float)
    places, walk = np.arange(len(to_places))[:, None], np.broadcast_to(beyond, costs.shape)
    returns = np.zeros(costs.shape, bool)
    for _ in range(2 * REACH):
        up, right = np.divmod(to_places["link"][places, walk], SIDE)
        walk = roadmap.own[nodes["row"][walk] + up - REACH, nodes["column"][walk] + right - REACH]
        returns |= nodes["room"][walk] == nodes["room"][members[0]]
    row = np.zeros(len(to_places) + 1, DOOR_FIELD)
    row["base"][:-1] = costs.min(1)
    patterns = np.empty((0, len(beyond)))
    for place in np.flatnonzero(~returns.all(1)):
        onward = ~returns[place]
        base = costs[place, onward].min()
        pattern = np.where(onward, costs[place] - base, -1.0)
        alike = np.flatnonzero(np.abs(patterns - pattern).max(1) <= SAME_FIELD)
        if not len(alike):
            alike, patterns = np.array([len(patterns)]), np.vstack([patterns, pattern])
            fields.append(roadmap.ways(beyond[onward], pattern[onward], paces, members))
        row[place] = (alike[0] + 1) * len(members), base, True
    return fields, row
