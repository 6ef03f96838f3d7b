"""Getting out of a spot where the shield refuses the route, as beside a corner or among people. It needs numpy alone.

Turning on the spot is always allowed. So a robot that has stalled asks the shield how fast it could set off in each
heading, drives a little way in the best one, and then takes up its route again.
"""

import math

import numpy as np

from .floor import Floor, leeway_at, line_is_clear
from .kinematics import MOTION, POINT, Record, distance_to, norm
from .navigation import ON_DETOUR
from .shield import Shield, safe_command

HEADINGS = 24
ESCAPE = np.dtype(
    [("freedom", np.float64, HEADINGS), ("ego", MOTION)]
    + [(name, np.float64) for name in ("first", "x", "y")]
    + [(name, np.int64) for name in ("probes", "heading", "repeats")],
    align=True,
)
"""`freedom` is the share of its acceleration that the shield allows the robot in each heading, counted from the angle
`first`. `probes` is negative unless it has stalled, and `heading` unless it is escaping. Its last escape began at
(`x`, `y`), as `repeats` before it did. `ego` is scratch space."""

STALLED = 0.8
"""The seconds without moving after which it begins to ask."""
_PROBES = 4
"""The headings that it asks about in one period."""
_REFUSED, _FREE = 0.12, 0.9
"""Of `freedom`."""
_CALM, _IMPATIENCE = 2.5, 0.3
"""After a stall of so many seconds, the `freedom` that counts as refused grows by this much a second."""
_HOPELESS = 9.0
"""The seconds of a stall over which all but a heading's `freedom` fades out of its score."""
_TRAP, _RETREAT = 3, 0.4
"""Such a stall with no traffic to blame counts as so many `repeats`. From then on, turning back scores this much."""
_SQUEEZE = 4.5
"""The seconds for which it waits in a tight gap beside a thing, where the errors in its pose may soon let it pass."""
_ROOMY, _ONWARD, _STEADY = 3.0, 0.8, 0.5
"""What a heading scores beside its `freedom`: for a metre of room, for following the route, and for being the last."""
_LENGTH, _AIM = 0.3, 0.7
"""The metres of a first escape, and those from the robot to its aim."""
_DEPTH = 0.05
"""From this many metres inside a pocket, it is quicker to leave than to creep along the route."""
_STEP = math.tau / HEADINGS


def forget(escape: Record) -> None:
    """For a new trip."""
    escape["probes"], escape["heading"], escape["repeats"], escape["x"], escape["y"] = -1, -1, 0, math.inf, math.inf


def probe(
    shield: Shield, floor: Floor, escape: Record, ego: Record, at_rest: np.ndarray, bodies: np.ndarray, count: int,
    phantoms: np.ndarray,
) -> None:  # fmt: skip
    """Bring a few headings' `freedom` up to date. `at_rest` [latency, 2] holds zeros."""
    rules, freedom, posed = shield.rules[0], escape["freedom"], escape["ego"]
    most = min(rules["acceleration"] * rules["period"], rules["top_speed"])
    posed["x"], posed["y"], posed["speed"], posed["turn"] = ego["x"], ego["y"], 0.0, 0.0
    for _ in range(_PROBES):
        heading = escape["probes"] * 7 % HEADINGS  # neighbours are asked in different periods, under different errors
        posed["yaw"] = escape["first"] + heading * _STEP
        share = safe_command(shield, floor, posed, at_rest, bodies, count, phantoms, most, 0.0)[0] / most
        freedom[heading] = share if escape["probes"] < HEADINGS else (freedom[heading] + share) / 2
        escape["probes"] += 1


def _about(escape: Record, heading: int) -> float:
    """The mean `freedom` of a heading and its neighbours."""
    freedom = escape["freedom"]
    return (freedom[(heading - 1) % HEADINGS] + 2 * freedom[heading] + freedom[(heading + 1) % HEADINGS]) / 4


def _room(passages: Floor, rules: Record, bodies: np.ndarray, count: int, x: float, y: float) -> float:
    """The metres that a robot at (x, y) has to spare, up to `_LENGTH`. It is negative in a pocket or beside a body."""
    room = min(leeway_at(passages, x, y) - rules["wall_margin"], _LENGTH)
    for index in range(count):
        if bodies[index]["kind"] != POINT:
            room = min(room, distance_to(bodies[index], x, y) - rules["body_margin"])
    return room


def _is_crowded(rules: Record, bodies: np.ndarray, count: int, x: float, y: float) -> bool:
    """Whether a body moves beside the robot, or is too near for any error to explain."""
    crowded = False
    for index in range(count):
        body = bodies[index]
        gap, moves = (
            distance_to(body, x, y) - rules["body_margin"],
            norm(body["vx"], body["vy"]) > rules["standing_speed"],
        )
        crowded = crowded or gap < (_LENGTH if moves else -0.1)
    return crowded


def steer_out(
    floor: Floor, passages: Floor, rules: Record, escape: Record, state: Record, bodies: np.ndarray, count: int
) -> bool:
    """Begin, go on with or end an escape, which sets the aim in the `NAVIGATOR` `state`.

    `rules` are the `NAVIGATION_RULES`. Returns whether one has ended that was not the first from its spot.
    """
    x, y, escaping = state["x"], state["y"], escape["heading"] >= 0
    if not escaping and state["stalled"] < STALLED:
        escape["probes"] = -1
        return False
    if escape["probes"] < 0:
        escape["probes"], escape["first"] = 0, state["heading"]
    if escape["probes"] < HEADINGS:
        return False
    onward = math.floor((state["heading"] - escape["first"]) / _STEP + 0.5) % HEADINGS
    gone = norm(x - escape["x"], y - escape["y"])
    onward_freedom, far_enough = _about(escape, onward), gone > _LENGTH * min(1 + escape["repeats"], 3)
    if escaping and (far_enough or (gone < 0.1 and onward_freedom > _FREE and escape["repeats"] < _TRAP)):
        escape["probes"], escape["heading"] = -1, -1
        return far_enough and escape["repeats"] > 0
    in_pocket = leeway_at(passages, x, y) < min(leeway_at(floor, x, y), rules["wall_margin"]) - _DEPTH
    enough = _FREE if in_pocket else min(_REFUSED + _IMPATIENCE * max(state["stalled"] - _CALM, 0.0), _FREE)
    if not escaping and onward_freedom > enough:
        return False
    squeezing = state["mode"] == ON_DETOUR and not in_pocket and state["stalled"] < _SQUEEZE
    if not escaping and squeezing and not _is_crowded(rules, bodies, count, x, y):
        return False

    best, most, margin = -1, -math.inf, min(leeway_at(floor, x, y), rules["wall_margin"]) - 0.02
    # A heading that has long got the robot nowhere must lose to a free one, wherever that leads.
    hope = max(1 - state["stalled"] / _HOPELESS, 0.0)
    ahead, forward = 0.05 + 0.1 * hope, hope * _ONWARD if escape["repeats"] < _TRAP else -_RETREAT
    steady = _STEADY * max(hope, _about(escape, escape["heading"])) if escaping else 0.0
    for heading in range(HEADINGS):
        if escape["freedom"][heading] > 0:
            cos, sin = math.cos(escape["first"] + heading * _STEP), math.sin(escape["first"] + heading * _STEP)
            room = _room(passages, rules, bodies, count, x + 0.25 * cos, y + 0.25 * sin)
            score = _about(escape, heading) + hope * _ROOMY * room + forward * math.cos((heading - onward) * _STEP)
            score += steady * math.cos((heading - escape["heading"]) * _STEP)
            if score > most and line_is_clear(floor, x, y, x + ahead * cos, y + ahead * sin, margin):
                best, most = heading, score
    if best < 0:
        escape["heading"] = -1
        return False
    if not escaping:
        escape["repeats"], escape["x"], escape["y"] = escape["repeats"] + 1 if gone < 2 * _LENGTH else 0, x, y
    escape["heading"], state["off_route"], angle = best, 1, escape["first"] + best * _STEP
    state["aim_x"], state["aim_y"] = x + _AIM * math.cos(angle), y + _AIM * math.sin(angle)
    if hope == 0 and not _is_crowded(rules, bodies, count, x, y):
        escape["repeats"] = max(escape["repeats"], _TRAP)
    return False
