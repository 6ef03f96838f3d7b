"""The site as the robot navigates it: a roadmap, its rooms and exits, and cost-to-go fields. It needs numpy alone.

The floor is divided into square cells, each with at most one node: at its centre in the open, and otherwise where the
robot has most room. A link is a clear straight line to a node up to `REACH` cells away. Costs are metres of open
floor, so that they are higher in slow zones and near walls.
"""

import math
from typing import NamedTuple

import numpy as np

from .kinematics import norm

NONE = -1
REACH = 3
SIDE = 2 * REACH + 1
ARRIVED = SIDE * SIDE // 2
"""Link k leads k // SIDE - REACH rows up and k % SIDE - REACH columns right. This one leads nowhere."""

NEIGHBOURS = tuple(ARRIVED + SIDE * up + right for up in (-1, 0, 1) for right in (-1, 0, 1) if up or right)
"""The links to the eight cells around."""

HYSTERESIS = 0.15
"""The metres that the robot must be out of a room to have left it."""

NODE = np.dtype(
    [("links", np.int64), ("x", np.float64), ("y", np.float64), ("pace", np.float64), ("leeway", np.float64)]
    + [("pinched", np.int64), ("passage", np.float64)]
    + [(name, np.int32) for name in ("row", "column", "room", "rank")]
    + [("in_lane", np.bool_)],
    align=True,
)
"""Bit k of `links` says that link k is clear. `pace` is the cost of a metre, and `rank` numbers a room's nodes.
A robot on a node that is `in_lane` would hold up the site's vehicles. `passage` is its `leeway` with pockets counted
as walls (see `passages`), and bit k of `pinched` says that link k comes much nearer to one than its ends do."""

PINCH = 8.0
"""What a pinched link costs more."""

WAY = np.dtype([("cost", np.float32), ("link", np.int8)])
"""A node's cost to go in one field, and the link by which its route goes on."""

EXIT = np.dtype(
    [("x", np.float64), ("y", np.float64)] + [(name, np.int32) for name in ("room", "to", "place")], align=True
)
"""`x` and `y` are of a free point just past it. `place` is `NONE` for a door, and the origin for a start."""

PLACE = np.dtype([(name, np.float64) for name in ("x", "y", "to_x", "to_y")] + [("exit", np.int64)])
"""Routes end at (`to_x`, `to_y`), which is within the arrival radius, and out of any pocket."""

DOOR_FIELD = np.dtype([("first", np.int64), ("base", np.float64), ("onward", np.bool_)], align=True)
"""Where a room's ways to a door begin, by rank; what to add to their costs; whether those count the trip beyond."""

NAVIGATION_RULES = np.dtype(
    [
        (name, np.float64)
        for name in ("left", "bottom", "cell", "radius", "wall_margin", "body_margin")
        + ("arrival_radius", "patience", "memory", "sensor_range", "standing_speed", "tolerance", "top_speed", "stall")
        + ("obeys", "due_after", "due_factor")
    ]
)
"""The margins are the least distances from the robot's centre. What is slower than `standing_speed` may be still,
and what is seen within `tolerance` of where it stood has not moved. `stall` is the time to turn round and set off.
Unless it `obeys`, navigation sets aside a target of the planner's that leads out of the way to the destination.
A trip is due after `due_after` seconds plus `due_factor` times its quickest path."""


class Chart(NamedTuple):
    rules: np.ndarray
    """One record of `NAVIGATION_RULES`."""
    home: np.ndarray
    """int32 [rows, columns]: each cell's own node, or else the nearest in sight, or `NONE`."""
    nodes: np.ndarray
    ways: np.ndarray
    """All fields. That of place p comes p-th and has every node; those of doors follow."""
    seconds: np.ndarray
    """float32 [places, nodes]: about how long the quickest path takes at the speed limit."""
    door_fields: np.ndarray
    """[exits, places + 1]: by destination, with the last column for none. Starts have no row."""
    exits: np.ndarray
    """In the order of the room graph: by the room that they leave, and the starts last."""
    first_exit: np.ndarray
    """[rooms + 1]: where each room's exits begin."""
    places: np.ndarray


def node_at(chart: Chart, x: float, y: float) -> int:
    """The node that serves a point, or `NONE` where the robot cannot be."""
    rules, home = chart.rules[0], chart.home
    row, column = (y - rules["bottom"]) / rules["cell"], (x - rules["left"]) / rules["cell"]
    if not (0.0 <= row < home.shape[0] and 0.0 <= column < home.shape[1]):
        return NONE
    return int(home[int(row), int(column)])


def linked(home: np.ndarray, nodes: np.ndarray, node: int, link: int) -> int:
    """The node at the other end of a link."""
    here = nodes[node]
    return int(home[int(here["row"]) + link // SIDE - REACH, int(here["column"]) + link % SIDE - REACH])


def room_at(chart: Chart, x: float, y: float) -> int:
    """The room of a point, or `NONE`."""
    node = node_at(chart, x, y)
    return NONE if node == NONE else int(chart.nodes[node]["room"])


def door_between(chart: Chart, room: int, to: int) -> int:
    """The exit from `room` into the other room `to`, or `NONE`."""
    for exit in range(chart.first_exit[room], chart.first_exit[room + 1]):
        if chart.exits[exit]["to"] == to and to != room:
            return exit
    return NONE


def is_at(chart: Chart, place: int, x: float, y: float) -> bool:
    """Whether a robot at (x, y) has reached a place."""
    spot = chart.places[place]
    return norm(spot["x"] - x, spot["y"] - y) <= chart.rules[0]["arrival_radius"]


def passed_exit(chart: Chart, entrance: int, target: int, x: float, y: float) -> int:
    """The exit that a robot now at (x, y) has passed since `entrance`, or `NONE`.

    It always leads out of the entrance's room. A robot that is two rooms on gets the other door at the next call.
    """
    room, now = int(chart.exits[entrance]["to"]), room_at(chart, x, y)
    if now != room and now != NONE:
        for side in range(4):
            if room_at(chart, x + HYSTERESIS * (side % 2 * 2 - 1), y + HYSTERESIS * (side // 2 * 2 - 1)) == room:
                return NONE
        return _door_towards(chart, room, now, target, x, y)
    found, nearest = NONE, math.inf
    for exit in range(chart.first_exit[room], chart.first_exit[room + 1]):
        way = chart.exits[exit]
        if way["place"] != NONE and is_at(chart, int(way["place"]), x, y):
            distance = -1.0 if exit == target else norm(way["x"] - x, way["y"] - y)
            if distance < nearest:
                found, nearest = exit, distance
    if found != NONE and found != target and chart.exits[found]["place"] == chart.exits[entrance]["place"]:
        return NONE
    return found


def _door_towards(chart: Chart, room: int, to: int, target: int, x: float, y: float) -> int:
    """The door of `room` into `to`; or else into a room beside it, the target if that is one; or else the nearest."""
    found, least = NONE, math.inf
    for exit in range(chart.first_exit[room], chart.first_exit[room + 1]):
        door = chart.exits[exit]
        if door["to"] == to:
            return exit
        if door["place"] == NONE:
            distance = 0.0 if exit == target else norm(door["x"] - x, door["y"] - y)
            if door_between(chart, int(door["to"]), to) == NONE:
                distance = 1e6 + norm(door["x"] - x, door["y"] - y)
            if distance < least:
                found, least = exit, distance
    return found


def place_cost(chart: Chart, place: int, node: int) -> float:
    """The cost from a node to a place, with nothing in the way."""
    return float(chart.ways[place * len(chart.nodes) + node]["cost"])


def place_next(chart: Chart, place: int, node: int) -> int:
    """The next node on the route to a place. It is the node itself where a straight line to the place follows."""
    return linked(chart.home, chart.nodes, node, int(chart.ways[place * len(chart.nodes) + node]["link"]))


def shortest_exit(chart: Chart, x: float, y: float, room: int, destination: int) -> int:
    """The exit of `room` on the cheapest route from (x, y) to a place."""
    own = int(chart.places[destination]["exit"])
    node = node_at(chart, x, y)
    if chart.exits[own]["room"] == room:
        return own
    now = NONE
    while node != NONE:
        now, ahead = int(chart.nodes[node]["room"]), place_next(chart, destination, node)
        # A robot on a threshold may count as in the room that it has just left.
        if ahead == node or (now != room and chart.nodes[ahead]["room"] != room):
            break
        node = ahead
    if now == room or now == NONE:  # noqa: SIM109, as numba takes no tuple of mixed types
        now = int(chart.exits[own]["room"])
    return _door_towards(chart, room, now, NONE, x, y)
