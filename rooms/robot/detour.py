"""Searching the roadmap for a way round what stands: weighted A*, a little at each tick. It needs numpy alone.

The heuristic is the cost to go on the empty site. A node that is too near a standing thing is pushed away from it as
far as the walls allow, so that gaps much narrower than a cell are found.
"""

import math

import numpy as np

from .chart import ARRIVED, NEIGHBOURS, NONE, PINCH, REACH, SIDE, Chart, linked, node_at, place_cost
from .floor import Floor, leeway_at, line_is_clear
from .kinematics import Record, nearest_point, norm, wrap
from .standing import distance_from_line, gap_to, is_standing, nearest_standing
from .yielding import is_overrun, is_refuge

MAX_VISITS = 16384
"""A search that needs three quarters of these finds no way."""
MAX_PATH = 400
WORK = 600
"""Roughly the microseconds that one call may take when interpreted."""
WEIGHT, REFUGE_WEIGHT = 2.0, 0.5
"""Of the heuristic. The second makes a refuge further on count as nearer than one behind."""
OFF_LANE = 9.0
"""What it may cost to find a refuge that is outside all known lanes."""
OVERRUN = 3.0
"""The cost of each step to where a vehicle would be first."""
TURNING = 0.4
"""The cost of each radian that the robot must turn to set off."""
BERTH = 0.3
"""The metres beyond the margin to which nodes are pushed."""
HEEDED = 1.2
"""The metres beyond the margin within which the shield slows the robot, so that a way costs more."""
SLACK = 0.05
"""The metres by which a straight line between two nodes may cut the margin."""
EVERY_LINK = (1 << SIDE * SIDE) - 1 - (1 << ARRIVED)

SEARCHING, FOUND, EXHAUSTED = range(3)

VISIT = np.dtype(
    [(name, np.float64) for name in ("x", "y", "cost", "gap")]
    + [(name, np.int32) for name in ("search", "node", "parent")]
    + [("thing", np.int16), ("closed", np.bool_)],
    align=True,
)
"""An entry of a hash table, valid if `search` is the current one. `gap` is to the nearest `thing`."""

QUEUED = np.dtype([("key", np.float32), ("visit", np.int32)])

WAYPOINT = np.dtype([(name, np.float64) for name in ("x", "y", "cost", "leeway", "gap")] + [("thing", np.int64)])
"""A point of a route, with its cost to go and its distances from walls and from the nearest standing `thing`."""

SEARCH = np.dtype(
    [(name, np.int64) for name in ("number", "queued", "visited", "work", "used", "place", "refuge", "end")]
    + [(name, np.float64) for name in ("x", "y", "past", "left", "bottom", "right", "top")]
)
"""It is for a way from (`x`, `y`) to `place`, or else to a `refuge` from vehicles.

From a node that costs less than `past`, the usual route meets no standing thing. All of those lie in the box. `end` is
the visit that was found.
"""


def begin_search(
    floor: Floor, chart: Chart, search: Record, visits: np.ndarray, queue: np.ndarray, things: np.ndarray, x: float,
    y: float, heading: float,
) -> None:  # fmt: skip
    """Start from a robot at (x, y) with this `heading`. The `place`, `refuge` and `used` of `search` are set."""
    rules = chart.rules[0]
    search["number"], search["queued"], search["visited"], search["work"] = search["number"] + 1, 0, 0, 0
    search["x"], search["y"] = x, y
    past, left, bottom, right, top = math.inf, math.inf, math.inf, -math.inf, -math.inf
    for index in range(search["used"]):
        thing = things[index]
        if is_standing(thing):
            reach = thing["half_length"] + thing["half_width"] + thing["radius"] + rules["body_margin"] + HEEDED
            left, right = min(left, thing["x"] - reach), max(right, thing["x"] + reach)
            bottom, top = min(bottom, thing["y"] - reach), max(top, thing["y"] + reach)
            node = node_at(chart, thing["x"], thing["y"])
            if node != NONE:
                past = min(past, place_cost(chart, search["place"], node) - reach * chart.nodes[node]["pace"])
    own = node_at(chart, x, y)
    search["past"] = min(past, place_cost(chart, search["place"], own) - 1.0)
    search["left"], search["bottom"], search["right"], search["top"] = left, bottom, right, top
    margin = min(leeway_at(floor, x, y), rules["wall_margin"]) - 0.02
    nearest, gap = nearest_standing(things, search["used"], x, y, rules["body_margin"] + HEEDED)
    for link in range(SIDE * SIDE):
        if link != ARRIVED and not chart.nodes[own]["links"] >> link & 1:
            continue
        node = linked(chart.home, chart.nodes, own, link)
        # A refuge is most often a short straight line away, and is then found at once.
        if abs(link // SIDE - REACH) > 1 or abs(link % SIDE - REACH) > 1:
            there = chart.nodes[node]
            if not search["refuge"] or there["in_lane"]:
                continue
            if not is_refuge(rules, things, search["used"], there["x"], there["y"], 0.0):
                continue
        index = _visit(floor, chart, search, visits, things, node)
        visit = visits[index]
        to_x, to_y, least = visit["x"], visit["y"], min(gap, rules["body_margin"] + BERTH) - SLACK
        length = norm(to_x - x, to_y - y)
        if visit["closed"] or not _keeps_off(things, nearest, x, y, to_x, to_y, least):
            continue
        if line_is_clear(floor, x, y, to_x, to_y, margin):
            turn = abs(wrap(math.atan2(to_y - y, to_x - x) - heading)) * min(length / rules["cell"], 1.0)
            cost = length * _pace(chart, visit) + TURNING * turn
            if search["refuge"]:
                cost += OVERRUN * is_overrun(rules, things, search["used"], x, y, to_x, to_y, cost)
            _push(chart, search, visits, queue, index, NONE, cost)


def continue_search(
    floor: Floor, chart: Chart, search: Record, visits: np.ndarray, queue: np.ndarray, things: np.ndarray
) -> int:
    """Go on until the `work` of `search` comes to `WORK`, and return `SEARCHING`, `FOUND` or `EXHAUSTED`."""
    while search["work"] < WORK:
        crowded = len(visits) < len(chart.nodes) and 4 * search["visited"] > 3 * len(visits)
        if search["queued"] == 0 or crowded or search["queued"] + len(NEIGHBOURS) + 1 > len(queue):
            return EXHAUSTED
        index = _pop(search, queue)
        visit = visits[index]
        if not visit["closed"]:
            visit["closed"] = True
            if _is_goal(chart, search, things, visit):
                search["end"] = index
                return FOUND
            _expand(floor, chart, search, visits, queue, things, index)
    return SEARCHING


def trace_path(floor: Floor, chart: Chart, search: Record, visits: np.ndarray, path: np.ndarray) -> int:
    """Write the way that was found, or as much of its beginning as fits, into `path`, and return its length."""
    length, index = 0, int(search["end"])
    while index != NONE:
        length, index = length + 1, int(visits[index]["parent"])
    visit = visits[search["end"]]
    cost = 0.0 if search["refuge"] else place_cost(chart, search["place"], visit["node"])
    for at in range(length - 1, -1, -1):
        if at < len(path):
            point = path[at]
            point["x"], point["y"], point["cost"] = visit["x"], visit["y"], cost
            point["gap"], point["thing"] = visit["gap"], visit["thing"]
            point["leeway"] = leeway_at(floor, visit["x"], visit["y"])
        if at:
            before = visits[visit["parent"]]
            cost += norm(before["x"] - visit["x"], before["y"] - visit["y"]) * chart.nodes[visit["node"]]["pace"]
            visit = before
    return min(length, len(path))


def _is_goal(chart: Chart, search: Record, things: np.ndarray, visit: Record) -> bool:
    rules = chart.rules[0]
    if search["refuge"]:
        if chart.nodes[visit["node"]]["in_lane"] and visit["cost"] < OFF_LANE:
            return False
        search["work"] += 10 + search["used"]
        return is_refuge(rules, things, search["used"], visit["x"], visit["y"], 0.0)
    place = chart.places[search["place"]]
    near = max(rules["arrival_radius"] - SLACK, 0.85 * rules["cell"])
    if norm(place["to_x"] - visit["x"], place["to_y"] - visit["y"]) < near:
        return True
    return place_cost(chart, search["place"], visit["node"]) < search["past"]


def _expand(
    floor: Floor, chart: Chart, search: Record, visits: np.ndarray, queue: np.ndarray, things: np.ndarray, index: int
) -> None:
    visit, rules = visits[index], chart.rules[0]
    x, y, number = visit["x"], visit["y"], int(visit["node"])
    node, pace = chart.nodes[number], _pace(chart, visit)
    links, stride, up, right = int(node["links"]), 1, 0, 0
    search["work"] += 25
    in_the_open = links == EVERY_LINK and visit["thing"] == NONE
    if in_the_open and not search["refuge"] and place_cost(chart, search["place"], number) > 3.0:
        # Open floor is crossed on every third row and column, which takes a ninth of the work.
        stride, up, right = REACH, -(int(node["row"]) % REACH), -(int(node["column"]) % REACH)
    for way in range(9):
        rows, columns = up + stride * (way // 3 - 1), right + stride * (way % 3 - 1)
        link = ARRIVED + SIDE * rows + columns
        if rows < -REACH or columns < -REACH or not links >> link & 1:
            continue
        other = _visit(floor, chart, search, visits, things, linked(chart.home, chart.nodes, number, link))
        there = visits[other]
        if there["closed"]:
            continue
        to_x, to_y = there["x"], there["y"]
        cost = visit["cost"] + norm(to_x - x, to_y - y) * (pace + _pace(chart, there)) / 2
        cost += PINCH * (int(node["pinched"]) >> link & 1)
        if search["refuge"] and cost < there["cost"]:
            search["work"] += 5 + search["used"]
            cost += OVERRUN * is_overrun(rules, things, search["used"], search["x"], search["y"], to_x, to_y, cost)
        if cost >= there["cost"]:
            continue
        if min(visit["gap"], there["gap"]) < rules["body_margin"] + BERTH + SLACK:
            search["work"] += 25
            least = rules["body_margin"] - SLACK
            if not (
                _keeps_off(things, visit["thing"], x, y, to_x, to_y, least)
                and (there["thing"] == visit["thing"] or _keeps_off(things, there["thing"], x, y, to_x, to_y, least))
                and line_is_clear(floor, x, y, to_x, to_y, rules["wall_margin"] - 0.02)
            ):
                continue
        _push(chart, search, visits, queue, other, index, cost)


def _keeps_off(things: np.ndarray, index: int, x: float, y: float, to_x: float, to_y: float, least: float) -> bool:
    return index == NONE or distance_from_line(things[index], x, y, to_x, to_y) - things[index]["extra"] >= least


def _pace(chart: Chart, visit: Record) -> float:
    pace = chart.nodes[visit["node"]]["pace"]
    if visit["thing"] == NONE:
        return pace
    # The speed that the shield allows is about proportional to the gap beyond the margin.
    return pace + (HEEDED + SLACK) / (visit["gap"] - chart.rules[0]["body_margin"] + SLACK) - 1


def _visit(floor: Floor, chart: Chart, search: Record, visits: np.ndarray, things: np.ndarray, node: int) -> int:
    """The index of a node's visit, which is made if it is new: closed at once if the robot cannot be there."""
    index = node if len(visits) >= len(chart.nodes) else node * 40503 % len(visits)
    while visits[index]["search"] == search["number"]:
        if visits[index]["node"] == node:
            return index
        index = (index + 1) % len(visits)
    visit, margin = visits[index], chart.rules[0]["body_margin"]
    x, y, thing, gap = chart.nodes[node]["x"], chart.nodes[node]["y"], NONE, margin + HEEDED
    search["visited"] += 1
    search["work"] += 12
    if search["left"] < x < search["right"] and search["bottom"] < y < search["top"]:
        search["work"] += 2 * search["used"]
        thing, gap = nearest_standing(things, search["used"], x, y, gap)
        if max(margin - 1.5 * chart.rules[0]["cell"], 0.0) < gap < margin + BERTH:
            search["work"] += 25 + 2 * search["used"]
            x, y, thing, gap = _pushed_away(floor, chart.rules[0], things, search["used"], thing, x, y)
    visit["search"], visit["node"], visit["x"], visit["y"], visit["cost"] = search["number"], node, x, y, math.inf
    visit["thing"], visit["gap"], visit["closed"] = thing, gap, gap < margin - SLACK / 2
    return index


def _pushed_away(
    floor: Floor, rules: Record, things: np.ndarray, used: int, index: int, x: float, y: float
) -> tuple[float, float, int, float]:
    """A point moved straight away from a thing, up to its berth, a wall or halfway to another; its thing and gap."""
    near_x, near_y = nearest_point(things[index], x, y)
    distance, gap = norm(x - near_x, y - near_y), gap_to(things[index], x, y)
    dx, dy = (x - near_x) / distance, (y - near_y) / distance
    wanted, moved = min(rules["body_margin"] + BERTH - gap, 1.5 * rules["cell"]), 0.0
    for _ in range(4):
        moved += max(min(leeway_at(floor, x + moved * dx, y + moved * dy) - rules["wall_margin"], wanted - moved), 0.0)
    other, least = nearest_standing(things, used, x + moved * dx, y + moved * dy, gap + moved - 1e-6)
    if other != NONE:
        moved = max(moved - (gap + moved - least) / 2, 0.0)
        least = gap_to(things[other], x + moved * dx, y + moved * dy)
        if least < gap + moved:
            return x + moved * dx, y + moved * dy, other, least
    return x + moved * dx, y + moved * dy, index, gap + moved


def _push(
    chart: Chart, search: Record, visits: np.ndarray, queue: np.ndarray, index: int, parent: int, cost: float
) -> None:
    """Record a cheaper way to a visit, and put it on the binary heap."""
    visit = visits[index]
    visit["cost"], visit["parent"] = cost, parent
    key = cost + (REFUGE_WEIGHT if search["refuge"] else WEIGHT) * place_cost(chart, search["place"], visit["node"])
    at = int(search["queued"])
    search["queued"], search["work"] = at + 1, search["work"] + 8
    while at and float(queue[(at - 1) // 2]["key"]) > key:
        queue[at] = queue[(at - 1) // 2]
        at = (at - 1) // 2
    queue[at]["key"], queue[at]["visit"] = key, index


def _pop(search: Record, queue: np.ndarray) -> int:
    first, last, at = int(queue[0]["visit"]), int(search["queued"]) - 1, 0
    search["queued"], search["work"] = last, search["work"] + 15
    while 2 * at + 1 < last:
        child = 2 * at + 1
        if child + 1 < last and queue[child + 1]["key"] < queue[child]["key"]:
            child += 1
        if queue[last]["key"] <= queue[child]["key"]:
            break
        queue[at] = queue[child]
        at = child
    queue[at] = queue[last]
    return first
