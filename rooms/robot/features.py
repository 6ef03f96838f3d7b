"""What the policy sees, and which actions it may choose from.

For each action it sees what `lookahead` expects of it, and two hand-written estimates of its cost in seconds: a
careful one, and a hasty one that trusts everyone to give way. Actions that are far from the cheapest by both are
masked, so that learning is spent where the choice is close. It also sees the nearest bodies and walls, in a frame that
points along the route. This file needs numpy alone, so that a robot can run it as it is.
"""

import math

import numpy as np

from .chart import NONE, Chart
from .floor import Floor, leeway_at
from .kinematics import VEHICLE, Record
from .lanes import lanes
from .lookahead import gather, look_ahead
from .manoeuvres import ACTIONS, FOLLOW
from .navigation import Navigators, cost_to_go

VIEW = "view"

SHOWN, _PER_BODY = 5, 7
"""How many of the nearest bodies the policy sees one by one."""

_PROBES = np.array(
    [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0), (2.0, 0.0), (3.0, 1.5), (3.0, -1.5), (4.0, 0.0)]
)
"""Where it feels for walls: the metres along the route, and to its left."""

_RISK, _CROWDING, _CRAMPED, _TURNING = 12.0, 2.5, 0.35, 0.3
"""The seconds that an action costs for each unit of `lookahead`'s results, and for each second of turning back."""
_STEADY = 0.05
"""The seconds by which following the route is preferred."""
_HASTY_CROWDING, _HASTY_STEADY, _HASTY_MARGIN = 0.7, 0.15, 0.4
"""The same for the hasty cost, which counts no risk."""
_ASTRAY = 4.0
"""The most metres that an action counts as losing, which is also what leaving the roadmap costs."""
_MARGIN, _BUSY = 2.5, 0.3
"""An action is allowed if it costs at most its margin, in seconds, over the least. Under a crowding of `_BUSY` that
shrinks to 0, so that with nobody near, the robot makes straight for its goal however it was trained."""

# Where each group of features begins.
CAREFUL = 0
HASTY = CAREFUL + ACTIONS
DELAY = HASTY + ACTIONS
RISK = DELAY + ACTIONS
CROWDING = RISK + ACTIONS
OWN = CROWDING + ACTIONS
WALLS = OWN + 6
BODIES = WALLS + len(_PROBES)
SIZE = BODIES + SHOWN * _PER_BODY

LIMIT = 4.0
"""No feature is further from 0."""


def _tightness(floor: Floor, x: float, y: float) -> float:
    return max(1 - leeway_at(floor, x, y) / 2, 0.0)


def _compare_actions(
    chart: Chart,
    nav: Navigators,
    slot: int,
    rules: Record,
    ego: Record,
    work: Record,
    view: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Cost each action from the results in `work`, and write what the policy sees of each."""
    cost, end_x, end_y, top_speed = work["cost"], work["end_x"], work["end_y"], rules["top_speed"]
    hasty, here = work["hasty"], cost_to_go(chart, nav, slot, ego["x"], ego["y"])
    for action in range(ACTIONS):
        further = cost_to_go(chart, nav, slot, float(end_x[action]), float(end_y[action])) - here
        cost[action] = min(further, _ASTRAY) if math.isfinite(further) else _ASTRAY
    for lane in lanes(ACTIONS):
        turning = work["end_error"][lane] * work["driving"][lane] * (_TURNING / rules["top_turn"])
        delay = work["driven"][lane] + cost[lane] / top_speed + turning
        cost[lane] = (
            delay + _RISK * work["risk"][lane] + _CROWDING * work["crowding"][lane] + _CRAMPED * work["cramped"][lane]
        )
        hasty[lane], view[DELAY:][lane] = delay + _HASTY_CROWDING * work["crowding"][lane], delay / 2
        view[RISK:][lane], view[CROWDING:][lane] = 1.5 * np.sqrt(work["risk"][lane]), np.sqrt(work["crowding"][lane])
    cost[FOLLOW], hasty[FOLLOW] = cost[FOLLOW] - _STEADY, hasty[FOLLOW] - _HASTY_STEADY
    least, quickest, crowding = math.inf, math.inf, 0.0
    for action in range(ACTIONS):
        least, quickest = min(least, cost[action]), min(quickest, hasty[action])
        crowding = max(crowding, work["crowding"][action])
    busy = min(crowding / _BUSY, 1.0)
    for lane in lanes(ACTIONS):
        regret, hasty_regret = cost[lane] - least, hasty[lane] - quickest
        view[CAREFUL:][lane], view[HASTY:][lane] = 2 / (1 + regret), 2 / (1 + 4 * hasty_regret)
        allowed[lane] = (regret <= _MARGIN * busy) | (hasty_regret <= _HASTY_MARGIN * busy)


def write_features(
    floor: Floor,
    chart: Chart,
    nav: Navigators,
    slot: int,
    rules: Record,
    target: int,
    ego: Record,
    bodies: np.ndarray,
    count: int,
    work: Record,
    view: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Fill float32 `view` [SIZE] and bool `allowed` [ACTIONS], for the `MOTION` `ego` that sees `bodies[:count]`.

    `target` is the exit aimed for, or `NONE`; `nav` has been brought up to date; `work` is a `lookahead.WORK` record.
    """
    x, y, state, top_speed = ego["x"], ego["y"], nav.state[slot], rules["top_speed"]
    bearing = math.atan2(state["aim_y"] - y, state["aim_x"] - x)
    goal_x = goal_y = math.inf
    if target != NONE and chart.exits[target]["place"] != NONE and state["remaining"] < 6.0:
        place = chart.places[chart.exits[target]["place"]]
        goal_x, goal_y = place["x"], place["y"]
    kept = gather(rules, ego, bodies, count, work)
    if kept:
        look_ahead(floor, rules, ego, bearing, goal_x, goal_y, kept, work)
        _compare_actions(chart, nav, slot, rules, ego, work, view, allowed)
    else:
        for lane in lanes(OWN):
            view[lane] = 0.0
        for lane in lanes(ACTIONS):
            allowed[lane] = False
        view[CAREFUL + FOLLOW], view[HASTY + FOLLOW], allowed[FOLLOW] = 2.0, 2.0, True

    cos, sin, off_route = math.cos(bearing), math.sin(bearing), bearing - ego["yaw"]
    view[OWN], view[OWN + 1] = ego["speed"] / top_speed, ego["turn"] / rules["top_turn"]
    view[OWN + 2], view[OWN + 3] = math.cos(off_route), math.sin(off_route)
    view[OWN + 4] = max(1 - math.hypot(goal_x - x, goal_y - y) / 5, 0.0)
    view[OWN + 5] = _tightness(floor, x, y)
    for probe in range(len(_PROBES)):
        ahead, left = _PROBES[probe, 0], _PROBES[probe, 1]
        view[WALLS + probe] = _tightness(floor, x + ahead * cos - left * sin, y + ahead * sin + left * cos)
    for row in range(SHOWN):
        first = BODIES + row * _PER_BODY
        if row < kept:
            dx, dy = work["body_x"][row] - x, work["body_y"][row] - y
            vx, vy = work["body_vx"][row], work["body_vy"][row]
            # Far bodies fade out, so that the view does not jump when one comes into range.
            near, away = 2 / (1 + max(work["away"][row], 0.0) ** 2 / 4), math.sqrt(dx * dx + dy * dy) + 1e-9
            view[first], view[first + 1] = near * (dx * cos + dy * sin) / away, near * (dy * cos - dx * sin) / away
            view[first + 2], view[first + 3] = near * (vx * cos + vy * sin), near * (vy * cos - vx * sin)
            view[first + 4], view[first + 5] = near, -near * (vx * dx + vy * dy) / away
            view[first + 6] = near * (bodies[work["index"][row]]["kind"] == VEHICLE)
        else:
            for column in range(_PER_BODY):
                view[first + column] = 0.0
    for lane in lanes(SIZE):
        view[lane] = np.minimum(np.maximum(view[lane], -LIMIT), LIMIT)
