"""What the policy sees, and which actions it may choose from.

For each action it sees what `lookahead` expects of it, and a hand-written estimate of its cost in seconds. Actions that
cost far more than the cheapest are masked, so that learning is spent where the choice is close. It also sees the
nearest bodies, in a frame that points along the route. This file needs numpy alone, so that a robot can run it.
"""

import math

import numpy as np

from .chart import NONE, Chart
from .floor import Floor, leeway_at
from .kinematics import VEHICLE, Record
from .lanes import lanes
from .lookahead import gather, horizon, knob, look_ahead
from .manoeuvres import ACTIONS, FOLLOW
from .navigation import Navigators, cost_to_go

VIEW = "view"

SHOWN, _PER_BODY = 5, 7
"""How many of the nearest bodies the policy sees one by one."""

# Where each group of features begins.
REGRET = 0
DELAY = REGRET + ACTIONS
RISK = DELAY + ACTIONS
GAP = RISK + ACTIONS
OWN = GAP + ACTIONS
BODIES = OWN + 8
SIZE = BODIES + SHOWN * _PER_BODY

LIMIT = 4.0
"""No feature is further from 0."""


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
    look_ahead(floor, rules, ego, bearing, goal_x, goal_y, kept, work)

    here, seconds, cost, least = cost_to_go(chart, nav, slot, x, y), horizon(rules, work), work["cost"], math.inf
    for action in range(ACTIONS):
        gained = (here - cost_to_go(chart, nav, slot, work["end_x"][action], work["end_y"][action])) / top_speed
        gained = max(gained, -seconds) if gained < 10 * seconds else 0.0
        delay = (
            seconds - gained - work["spared"][action] + knob(work, 13) * work["end_error"][action] / rules["top_turn"]
        )
        cost[action] = (
            delay
            + knob(work, 14) * work["risk"][action]
            + knob(work, 15) * work["cramped"][action]
            - knob(work, 16) * (action == FOLLOW)
        )
        view[DELAY + action], least = delay / 2, min(least, cost[action])
    alone = kept == 0 or work["away"][0] > knob(work, 18)
    for lane in lanes(ACTIONS):
        view[REGRET:][lane] = 2 / (1 + 2 * (cost[lane] - least))
        view[RISK:][lane] = 2 * np.sqrt(work["risk"][lane])
        view[GAP:][lane] = np.maximum(1.5 - work["gap"][lane], 0.0)
        allowed[lane] = (cost[lane] <= least + knob(work, 17)) & (not alone)
    if alone:
        allowed[FOLLOW] = True

    cos, sin, off_route = math.cos(bearing), math.sin(bearing), bearing - ego["yaw"]
    view[OWN], view[OWN + 1] = ego["speed"] / top_speed, ego["turn"] / rules["top_turn"]
    view[OWN + 2], view[OWN + 3] = math.cos(off_route), math.sin(off_route)
    view[OWN + 4] = max(1 - math.hypot(goal_x - x, goal_y - y) / 5, 0.0)
    view[OWN + 5] = leeway_at(floor, x + cos - sin, y + sin + cos) / 2
    view[OWN + 6] = leeway_at(floor, x + cos + sin, y + sin - cos) / 2
    view[OWN + 7] = leeway_at(floor, x, y) / 2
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
