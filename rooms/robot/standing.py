"""The robot's memory of what stands where the map shows floor. It needs numpy alone."""

import numpy as np

from .chart import NONE
from .floor import Floor, wall_distance
from .kinematics import BODY, PERSON, POINT, VEHICLE, Record, distance_to, nearest_point, norm

MAX_THINGS = 128
FREE = -1
"""The kind of an unused entry."""
IMPASSE = -2
"""The kind of a spot that the robot has long failed to pass, though nothing need stand there."""

THING = np.dtype(
    BODY.descr + [("since", np.float64), ("seen", np.float64), ("extra", np.float64), ("tries", np.int64)], align=True
)
"""A `BODY`, the times since which it has stood and at which it was last seen, metres of extra berth that it has
proved to need, and `tries`: for a vehicle that was seen to move, how many more times to give way to it. `vx` and `vy`
are its velocity when it last moved, which is 0 if it only turned."""

GIVE_WAY_TRIES = 2

SETTLING = 0.5
"""The seconds for which a body must be seen still to count as standing."""
GLIMPSE = 3.0
"""The seconds for which a body that stood only briefly is remembered out of sight."""
POINT_SPACING, POINT_RADIUS = 0.15, 0.04
"""Points are remembered as discs, no closer together than this. In metres."""
WORK = 150
"""Comparisons with points, in each half of one call, which bound its time however many there are."""


def is_standing(thing: Record) -> bool:
    return thing["kind"] != FREE and thing["seen"] - thing["since"] >= SETTLING


def gap_to(thing: Record, x: float, y: float) -> float:
    """The distance from (x, y) to a thing, less its extra berth."""
    return distance_to(thing, x, y) - thing["extra"]


def nearest_standing(things: np.ndarray, used: int, x: float, y: float, within: float) -> tuple[int, float]:
    """The standing thing that is nearest to (x, y) and its `gap_to`, or else `NONE` and `within`."""
    found = NONE
    for index in range(used):
        thing = things[index]
        reach = within + thing["half_length"] + 1.0
        if abs(thing["x"] - x) < reach and abs(thing["y"] - y) < reach and is_standing(thing):
            gap = gap_to(thing, x, y)
            if gap < within:
                found, within = index, gap
    return found, within


def share_along(x: float, y: float, from_x: float, from_y: float, dx: float, dy: float) -> float:
    """Where on a segment the point nearest to (x, y) lies, from 0 to 1."""
    return min(max(((x - from_x) * dx + (y - from_y) * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)


def distance_from_line(body: Record, x: float, y: float, to_x: float, to_y: float) -> float:
    """The least distance from a segment to a `BODY`, by projecting from each onto the other in turn."""
    dx, dy, near_x, near_y = to_x - x, to_y - y, body["x"], body["y"]
    share = share_along(near_x, near_y, x, y, dx, dy)
    if body["kind"] == VEHICLE:
        for _ in range(3):
            near_x, near_y = nearest_point(body, x + share * dx, y + share * dy)
            share = share_along(near_x, near_y, x, y, dx, dy)
    return norm(x + share * dx - near_x, y + share * dy - near_y) - body["radius"]


def remember(
    floor: Floor, rules: Record, state: Record, things: np.ndarray, x: float, y: float, bodies: np.ndarray, count: int
) -> None:
    """Bring `things` up to date with the first `count` of `bodies`, which a robot at (x, y) sees now."""
    points = 0
    for index in range(count):
        body = bodies[index]
        if body["kind"] == POINT:
            points += 1
            continue
        still = norm(body["vx"], body["vy"]) <= rules["standing_speed"]
        if still or body["kind"] == VEHICLE:
            _note_body(rules, state, things, x, y, body, still)
    work = 0
    for _ in range(count if points else 0):
        # A prime stride samples the whole scan early.
        state["next_point"] = (state["next_point"] + 10007) % count
        body = bodies[state["next_point"]]
        if body["kind"] == POINT:
            work += 5
            if wall_distance(floor, body["x"], body["y"]) > POINT_SPACING:
                work += state["used"]
                _note_point(state, things, x, y, body)
            if work > WORK:
                break
    _forget(floor, rules, state, things, x, y, bodies, count)


def _match(things: np.ndarray, used: int, body: Record, within: float) -> int:
    found, kind, x, y = NONE, body["kind"], body["x"], body["y"]
    for index in range(used):
        thing = things[index]
        if thing["kind"] == kind:
            distance = norm(thing["x"] - x, thing["y"] - y)
            if distance < within:
                found, within = index, distance
    return found


def _new_entry(state: Record, things: np.ndarray, x: float, y: float) -> Record:
    """When the memory is full, it takes the place of the thing farthest from the robot."""
    index, farthest = int(state["used"]), 0.0
    for other in range(index):
        if things[other]["kind"] == FREE:
            index = other
            break
        if state["used"] == len(things):
            distance = norm(things[other]["x"] - x, things[other]["y"] - y)
            if distance >= farthest:
                index, farthest = other, distance
    state["used"] = max(state["used"], index + 1)
    return things[index]


def note_impasse(state: Record, things: np.ndarray, x: float, y: float) -> None:
    """Have routes go round (x, y) as if something stood there."""
    thing, now = _new_entry(state, things, state["x"], state["y"]), state["now"]
    thing["kind"], thing["x"], thing["y"], thing["cos"], thing["sin"] = IMPASSE, x, y, 1.0, 0.0
    thing["radius"], thing["half_length"], thing["half_width"], thing["extra"] = 0.0, 0.0, 0.0, 0.0
    thing["vx"], thing["vy"], thing["tries"], thing["since"], thing["seen"] = 0.0, 0.0, 0, now - 2 * SETTLING, now


def forget_unseen(state: Record, things: np.ndarray) -> None:
    """Drop every impasse, and all that is out of sight."""
    for index in range(state["used"]):
        if state["now"] - things[index]["seen"] > GLIMPSE:
            things[index]["kind"] = FREE


def _add(state: Record, things: np.ndarray, x: float, y: float, body: Record) -> Record:
    thing = _new_entry(state, things, x, y)
    thing["kind"], thing["radius"], thing["extra"], thing["tries"] = body["kind"], body["radius"], 0.0, 0
    thing["half_length"], thing["half_width"] = body["half_length"], body["half_width"]
    thing["vx"], thing["vy"] = 0.0, 0.0
    _put(thing, body, state["now"])
    return thing


def _put(thing: Record, body: Record, now: float) -> None:
    thing["x"], thing["y"], thing["cos"], thing["sin"] = body["x"], body["y"], body["cos"], body["sin"]
    thing["since"], thing["seen"] = now, now


def _note_body(rules: Record, state: Record, things: np.ndarray, x: float, y: float, body: Record, still: bool) -> None:
    index = _match(things, state["used"], body, rules["tolerance"] + (0.7 if body["kind"] == VEHICLE else 0.0))
    thing = _add(state, things, x, y, body) if index == NONE else things[index]
    dx, dy, now = body["x"] - thing["x"], body["y"] - thing["y"], state["now"]
    turned = abs(body["cos"] * thing["sin"] - body["sin"] * thing["cos"]) * thing["half_length"]
    if still and norm(dx, dy) + turned < 1.5 * rules["tolerance"]:
        # The mean of many sightings errs less than one.
        weight = max((now - thing["seen"]) / (now - thing["since"] + SETTLING), 0.03)
        thing["x"], thing["y"], thing["seen"] = thing["x"] + weight * dx, thing["y"] + weight * dy, now
    else:
        _put(thing, body, now)
        thing["extra"], thing["tries"] = 0.0, GIVE_WAY_TRIES * (body["kind"] == VEHICLE)
        thing["vx"], thing["vy"] = (0.0, 0.0) if still else (body["vx"], body["vy"])


def _note_point(state: Record, things: np.ndarray, x: float, y: float, body: Record) -> None:
    if _match(things, state["used"], body, POINT_SPACING) == NONE:
        thing = _add(state, things, x, y, body)
        thing["radius"], thing["since"] = POINT_RADIUS, state["now"] - 2 * SETTLING


def _forget(
    floor: Floor, rules: Record, state: Record, things: np.ndarray, x: float, y: float, bodies: np.ndarray, count: int
) -> None:
    """Drop what is missing from a spot in plain view, and what has been out of sight for too long."""
    now, used, work = state["now"], int(state["used"]), 0
    for _ in range(used):
        state["next_thing"] = (state["next_thing"] + 1) % used
        thing = things[state["next_thing"]]
        kind = thing["kind"]
        if kind == FREE or thing["seen"] == now:
            continue
        brief = (kind == PERSON or thing["tries"]) and thing["seen"] - thing["since"] < rules["patience"]
        if now - thing["seen"] > (GLIMPSE if brief or not is_standing(thing) else rules["memory"]):
            thing["kind"] = FREE
        elif kind != IMPASSE and norm(thing["x"] - x, thing["y"] - y) < 0.9 * rules["sensor_range"]:
            work += 20 + count
            if kind == POINT and _match(bodies, count, thing, POINT_SPACING + rules["tolerance"]) != NONE:
                thing["seen"] = now
            elif now - thing["seen"] > SETTLING and _in_view(floor, x, y, thing, bodies, count):
                thing["kind"] = FREE
            if work > WORK:
                break
    while used and things[used - 1]["kind"] == FREE:
        used -= 1
    state["used"] = used


def _in_view(floor: Floor, x: float, y: float, thing: Record, bodies: np.ndarray, count: int) -> bool:
    to_x, to_y = thing["x"], thing["y"]
    length, along = norm(to_x - x, to_y - y), 0.0
    while along < length:
        distance = wall_distance(floor, x + (to_x - x) * along / length, y + (to_y - y) * along / length)
        if distance < 0.1:
            return False
        along += distance
    for index in range(count):
        body = bodies[index]
        if body["kind"] != POINT and distance_from_line(body, x, y, to_x, to_y) < 0.1:
            # One that is on the spot itself is the same body, on its way.
            return distance_to(body, to_x, to_y) < 0.1 and body["kind"] == thing["kind"]
    return True
