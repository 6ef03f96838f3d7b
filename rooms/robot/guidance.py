"""The next few metres of a route, the point on it to steer for, and the cost to go around it. It needs numpy alone."""

import math

import numpy as np

from .chart import ARRIVED, NEIGHBOURS, NONE, Chart, linked, node_at
from .floor import Floor, leeway_at, line_is_clear
from .kinematics import Record, norm
from .standing import distance_from_line, gap_to, share_along

ROUTE_POINTS = 16
ROUTE_METRES = 5.0
LOOKAHEADS = (2.4, 1.4, 0.8, 0.45, 0.2)
"""The metres along the route that are tried for the aim, until a straight line leads there."""
ROOMY = 1.1
"""The metres from walls and from standing things beyond which a line to the aim need not keep."""
_GAIN, _REJOIN = 0.15, 0.45
"""Within the second of these metres, a line to the aim must have the first to spare, if the route has."""
_TIGHT, _SHORT = 0.15, 0.6
"""Where the route has under the first of these metres to spare beside a thing, the aim is within the second."""
REGRET = 3.0
"""Floor in a room that the planner did not choose costs more, by this multiple of what its choice adds to the trip."""


def way_of(chart: Chart, door: int, place: int, node: int) -> tuple[float, int]:
    """A node's cost to go and link, for `place` through the exit `door`. Either may be `NONE`.

    The link is `NONE` for a node outside the door's room, unless the way on to the place is known.
    """
    if door != NONE:
        field, here = chart.door_fields[door, place], chart.nodes[node]
        if here["room"] == chart.exits[door]["room"]:
            way = chart.ways[field["first"] + here["rank"]]
            return float(way["cost"]) + field["base"], int(way["link"])
        if not field["onward"]:
            return math.inf, NONE
    way = chart.ways[place * len(chart.nodes) + node]
    return float(way["cost"]), int(way["link"])


def cost_near(chart: Chart, door: int, place: int, node: int, x: float, y: float) -> float:
    """The cost to go from a point that `node` serves, by the cone around the next node of its route."""
    cost, link = way_of(chart, door, place, node)
    if link == NONE:
        return cost
    here = chart.nodes[node]
    if link == ARRIVED:
        to_x, to_y = chart.places[place]["to_x"], chart.places[place]["to_y"]
    else:
        ahead = chart.nodes[linked(chart.home, chart.nodes, node, link)]
        to_x, to_y = ahead["x"], ahead["y"]
    nearer = norm(to_x - here["x"], to_y - here["y"]) - norm(to_x - x, to_y - y)
    return cost - here["pace"] * nearer


def node_before(chart: Chart, door: int, node: int, x: float, y: float) -> int:
    """`node`, or if it is just outside the room that `door` leaves, the nearest one inside. Otherwise `NONE`."""
    room, here = chart.exits[door]["room"], chart.nodes[node]
    if here["room"] == room:
        return node
    found, nearest = NONE, math.inf
    for link in NEIGHBOURS:
        if here["links"] >> link & 1:
            other = linked(chart.home, chart.nodes, node, link)
            distance = norm(chart.nodes[other]["x"] - x, chart.nodes[other]["y"] - y)
            if chart.nodes[other]["room"] == room and distance < nearest:
                found, nearest = other, distance
    return found


def extend_route(chart: Chart, door: int, place: int, node: int, route: np.ndarray, length: int) -> int:
    """Append the field's route from `node` to the first `length` points of `route`, and return the new length."""
    metres = 0.0
    while length < len(route):
        here, point = chart.nodes[node], route[length]
        cost, link = way_of(chart, door, place, node)
        point["x"], point["y"], point["leeway"], point["thing"] = here["x"], here["y"], here["passage"], NONE
        if length:
            before = route[length - 1]
            step = norm(point["x"] - before["x"], point["y"] - before["y"])
            metres += step
            if link == NONE:
                cost = before["cost"] - step
        point["cost"], length = cost, length + 1
        if link == ARRIVED and length < len(route):
            point, end = route[length], chart.places[place]
            point["x"], point["y"], point["cost"] = end["to_x"], end["to_y"], 0.0
            point["leeway"], point["thing"] = here["passage"], NONE
            return length + 1
        if link == NONE or metres > ROUTE_METRES:
            break
        node = linked(chart.home, chart.nodes, node, link)
        if door != NONE and chart.door_fields[door, place]["onward"] and chart.nodes[node]["room"] != here["room"]:
            door = NONE
    return length


def project(route: np.ndarray, first: int, last: int, stride: int, x: float, y: float) -> tuple[int, float, float]:
    """The segment of `route[first : last + 1 : stride]` nearest to (x, y): its start, the share of it, the distance."""
    found, best, nearest = first, 0.0, math.inf
    for index in range(first, max(last, first + 1), stride):
        one, other = route[index], route[min(index + stride, last)]
        dx, dy = other["x"] - one["x"], other["y"] - one["y"]
        share = share_along(x, y, one["x"], one["y"], dx, dy)
        distance = norm(one["x"] + share * dx - x, one["y"] + share * dy - y)
        if distance <= nearest:
            found, best, nearest = index, share, distance
    return found, best, nearest


def cost_along(route: np.ndarray, length: int, x: float, y: float) -> float:
    """The cost to go from a point near a route: that of its projection, and more for being off the route."""
    index, share, distance = project(route, 0, length - 1, 2, x, y)
    cost = route[index]["cost"] + share * (route[min(index + 2, length - 1)]["cost"] - route[index]["cost"])
    if share == 1.0 and index + 2 >= length - 1:
        return cost + distance
    return cost + (distance if index == 0 and share == 0.0 else norm(distance, 0.5) - 0.5)


def find_aim(
    floor: Floor, rules: Record, things: np.ndarray, route: np.ndarray, length: int, x: float, y: float
) -> tuple[float, float]:
    """The farthest of `LOOKAHEADS` to which a straight line keeps about as clear as the route does."""
    first, start, _ = project(route, 0, min(length - 1, 2), 1, x, y)
    own = leeway_at(floor, x, y)
    aim_x, aim_y = route[0]["x"], route[0]["y"]
    for lookahead in LOOKAHEADS:
        index, share, left, leeway = first, start, lookahead, min(max(own, rules["wall_margin"] + _GAIN), ROOMY)
        while index < length - 1:
            one, other = route[index], route[index + 1]
            dx, dy = other["x"] - one["x"], other["y"] - one["y"]
            span = norm(dx, dy) + 1e-9
            reached = min(share + left / span, 1.0)
            aim_x, aim_y = one["x"] + reached * dx, one["y"] + reached * dy
            index, left, share = index + 1, left - (reached - share) * span, 0.0
            if reached < 1.0:
                break
            leeway = min(leeway, other["leeway"])
        leeway = min(leeway, leeway_at(floor, aim_x, aim_y))
        margin = leeway - 0.15 * max(leeway - rules["wall_margin"], 0.0) - 0.015
        from_x, from_y, clear = x, y, True
        if own < leeway:
            # A robot that has less room than its route must make for that, and not creep along beside it.
            share = min(_REJOIN / (norm(aim_x - x, aim_y - y) + 1e-9), 1.0)
            from_x, from_y = x + share * (aim_x - x), y + share * (aim_y - y)
            clear = line_is_clear(floor, x, y, from_x, from_y, own - 0.015)
        clear = clear and line_is_clear(floor, from_x, from_y, aim_x, aim_y, margin)
        if clear and _keeps_berth(rules, things, route, first, index, x, y, aim_x, aim_y):
            break
    return aim_x, aim_y


def _keeps_berth(
    rules: Record, things: np.ndarray, route: np.ndarray, first: int, last: int, x: float, y: float, to_x: float,
    to_y: float,
) -> bool:  # fmt: skip
    """Whether a line keeps about as far from the standing things beside some points of a route as those points do."""
    least = rules["body_margin"] + ROOMY
    for index in range(first, last + 1):
        if route[index]["thing"] != NONE:
            least = min(least, route[index]["gap"])
    if least < rules["body_margin"] + _TIGHT and norm(to_x - x, to_y - y) > _SHORT:
        return False  # the robot must be on the route before the gap begins
    least -= 0.25 * (least - rules["body_margin"]) + 0.015
    checked = NONE
    for index in range(first, last + 1):
        if route[index]["thing"] != NONE and route[index]["thing"] != checked:
            checked = int(route[index]["thing"])
            thing = things[checked]
            gap = distance_from_line(thing, x, y, to_x, to_y) - thing["extra"]
            # A robot that is too near already takes a short aim, which brings it back to the route.
            if gap < least and (gap < gap_to(thing, x, y) - 0.01 or norm(to_x - x, to_y - y) > _SHORT):
                return False
    return True


def field_cost(chart: Chart, state: Record, x: float, y: float) -> float:
    """The cost to go from a point near the robot, whose `state` holds its door, place, position and own cost."""
    door, place, node = int(state["door"]), int(state["place"]), node_at(chart, x, y)
    away = norm(x - state["x"], y - state["y"])
    if node == NONE:
        return state["remaining"] + away
    cost = cost_near(chart, door, place, node, x, y)
    if door != NONE:
        exit, room = chart.exits[door], chart.nodes[node]["room"]
        if room == exit["to"] and cost == math.inf:
            return state["remaining"] - away
        if room != exit["room"] and room != exit["to"]:
            # The route itself may cut the corner of such a room.
            aim_x, aim_y = state["aim_x"], state["aim_y"]
            nearer = norm(aim_x - state["x"], aim_y - state["y"]) - norm(aim_x - x, aim_y - y)
            cost = min(cost + REGRET * state["regret"], state["remaining"] - state["pace"] * nearer)
    # The way is never shorter than a straight line, so what lies behind a wall must not look like a short cut.
    return cost if cost > state["remaining"] - 3 * state["pace"] * away - 1.0 else state["remaining"] + away
