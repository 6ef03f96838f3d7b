"""What the policy sees, and which actions it may choose from.

For each action it sees what `lookahead` expects of it, and two hand-written estimates of its cost in seconds: a
careful one, and a hasty one that trusts everyone to give way. Actions that are far from the cheapest by both are
masked, so that learning is spent where the choice is close. It also sees the nearest bodies and walls, in a frame that
points along the route. This file needs numpy alone, so that a robot can run it as it is.
"""

import math

import numpy as np

from .chart import Chart
from .driver import Memory
from .floor import Floor, leeway_at
from .kinematics import Record
from .lanes import choose, lanes
from .lookahead import ROLLOUTS, gather, look_ahead
from .manoeuvres import ACTIONS, FOLLOW

VIEW = "view"

SHOWN, _PER_BODY = 5, 7
"""How many of the nearest bodies the policy sees one by one."""

_PROBES = np.array(
    [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0), (2.0, 0.0), (3.0, 1.5), (3.0, -1.5), (4.0, 0.0)]
)
"""Where it feels for walls: the metres along the route, and to its left."""

_RISK, _CROWDING, _HINDRANCE, _LINGERING = 26.0, 3.1, 1.9, 0.7
"""The seconds that an action costs for each unit of `lookahead`'s results."""
_HASTY_CROWDING, _HASTY_HINDRANCE, _HASTY_LINGERING = 0.05, 2.0, 0.25
"""The same for the hasty cost, which counts no risk."""
_STEADY, _WAVERING = 0.16, 0.15
"""The seconds by which following the route is preferred, and that a right angle to the last choice costs."""
_PACE, _RESERVE = 1.8, 4.0
"""The robot expects to need this multiple of the quickest path's seconds, and so many more. The rest is spare."""
_AMPLE, _AMPLE_SHARE, _LEAST_CAUTION = 14.0, 0.3, 0.08
"""Its caution is full with `_AMPLE` seconds to spare, plus that share of the quickest path's. It falls with less."""
_PATIENCE = 5.0
"""The seconds without progress after which the robot leaves it to navigation to get round people who stand."""
_MARGIN, _HASTY_MARGIN, _BUSY = 0.6, 0.1, 0.3
"""An action is allowed if it costs at most its margin, in seconds, over the least. Under a crowding of `_BUSY` that
shrinks to 0, so that with nobody near, the robot makes straight for its goal however it was trained."""

# Where each group of features begins.
CAREFUL = 0
HASTY = CAREFUL + ACTIONS
DELAY = HASTY + ACTIONS
RISK = DELAY + ACTIONS
CROWDING = RISK + ACTIONS
OWN = CROWDING + ACTIONS
WALLS = OWN + 7
BODIES = WALLS + len(_PROBES)
SIZE = BODIES + SHOWN * _PER_BODY

LIMIT = 4.0
"""No feature is further from 0."""


def _tightness(floor: Floor, x: float, y: float) -> float:
    return max(1 - leeway_at(floor, x, y) / 2, 0.0)


def _caution(state: Record) -> float:
    """From 1 with ample time before the trip is due, down to nearly 0 with none."""
    spare = state["due"] - state["now"] - _PACE * state["to_go"] - _RESERVE
    share = min(max(spare / (_AMPLE + _AMPLE_SHARE * state["to_go"]), 0.0), 1.0)
    return _LEAST_CAUTION + (1 - _LEAST_CAUTION) * share * share


def _compare_actions(work: Record, caution: float, last: float, view: np.ndarray, allowed: np.ndarray) -> None:
    """Cost each action by the better of its two rollouts in `work`, and write what the policy sees of each.

    `last` is the bearing that the robot has been steering for, or NaN.
    """
    delay, risk, crowding, hindrance = work["delay"], work["risk"], work["crowding"], work["hindrance"]
    careful, hasty, lingering = work["careful"], work["hasty"], work["lingering"]
    cos, sin = (0.0, 0.0) if math.isnan(last) else (math.cos(last), math.sin(last))
    for lane in lanes(ROLLOUTS):
        danger = _RISK * risk[lane] + _CROWDING * crowding[lane] + _LINGERING * lingering[lane]
        wavering = _WAVERING * (1 - cos * work["held_x"][lane] - sin * work["held_y"][lane])
        careful[lane] = delay[lane] + caution * danger + _HINDRANCE * hindrance[lane] + wavering
        in_the_way = _HASTY_HINDRANCE * hindrance[lane] + _HASTY_LINGERING * lingering[lane]
        hasty[lane] = delay[lane] + _HASTY_CROWDING * crowding[lane] + in_the_way
    for lane in lanes(ACTIONS):
        brief = careful[lane] <= careful[ACTIONS:][lane]
        view[DELAY:][lane] = choose(brief, delay[lane], delay[ACTIONS:][lane]) / 2
        view[RISK:][lane] = 2 * np.sqrt(choose(brief, risk[lane], risk[ACTIONS:][lane]))
        view[CROWDING:][lane] = np.sqrt(choose(brief, crowding[lane], crowding[ACTIONS:][lane]))
        careful[lane] = np.minimum(careful[lane], careful[ACTIONS:][lane])
        hasty[lane] = np.minimum(hasty[lane], hasty[ACTIONS:][lane])
    careful[FOLLOW] -= _STEADY
    hasty[FOLLOW] -= _STEADY
    least, quickest, nearness = math.inf, math.inf, 0.0
    for action in range(ACTIONS):
        least, quickest = min(least, careful[action]), min(quickest, hasty[action])
        nearness = max(nearness, crowding[action])
    busy = min(nearness / _BUSY, 1.0)
    for lane in lanes(ACTIONS):
        regret, hasty_regret = careful[lane] - least, hasty[lane] - quickest
        view[CAREFUL:][lane], view[HASTY:][lane] = 2 / (1 + 2 * regret), 2 / (1 + 4 * hasty_regret)
        allowed[lane] = (regret <= _MARGIN * busy) | (hasty_regret <= _HASTY_MARGIN * busy)


def write_features(
    floor: Floor,
    passages: Floor,
    chart: Chart,
    memory: Memory,
    slot: int,
    rules: Record,
    ego: Record,
    bodies: np.ndarray,
    count: int,
    work: Record,
    view: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Fill float32 `view` [SIZE] and bool `allowed` [ACTIONS], for the `MOTION` `ego` that sees `bodies[:count]`.

    `memory` has been brought up to date; `work` is a `lookahead.WORK` record.
    """
    x, y, state, top_speed = ego["x"], ego["y"], memory.nav.state[slot], rules["top_speed"]
    bearing = math.atan2(state["aim_y"] - y, state["aim_x"] - x)
    idle = state["now"] - state["neared"]
    own, caution = memory.state[slot], _caution(state)
    kept = gather(rules, ego, bodies, count, memory.tracks[slot, 0, : own["remembered"]], own["tracked"], work)
    moving, people = False, False
    for row in range(kept):
        moving = moving or work["body_vx"][row] != 0 or work["body_vy"][row] != 0
        people = people or work["threat"][row] > 0
    if state["route_length"] and (moving or (people and idle < _PATIENCE)):
        look_ahead(floor, passages, chart, rules, state, memory.nav.route[slot], ego, bearing, kept, work)
        _compare_actions(work, caution, own["bearing"], view, allowed)
    else:
        for lane in lanes(OWN):
            view[lane] = 0.0
        for lane in lanes(ACTIONS):
            allowed[lane] = False
        view[CAREFUL + FOLLOW], view[HASTY + FOLLOW], allowed[FOLLOW] = 2.0, 2.0, True

    cos, sin, off_route = math.cos(bearing), math.sin(bearing), bearing - ego["yaw"]
    view[OWN], view[OWN + 1] = ego["speed"] / top_speed, ego["turn"] / rules["top_turn"]
    view[OWN + 2], view[OWN + 3] = math.cos(off_route), math.sin(off_route)
    view[OWN + 4] = max(1 - state["remaining"] / 5, 0.0)
    view[OWN + 5] = _tightness(floor, x, y)
    view[OWN + 6] = 1 - caution
    for probe in range(len(_PROBES)):
        ahead, left = _PROBES[probe, 0], _PROBES[probe, 1]
        view[WALLS + probe] = _tightness(floor, x + ahead * cos - left * sin, y + ahead * sin + left * cos)
    for row in range(SHOWN):
        first = BODIES + row * _PER_BODY
        if row < kept:
            dx, dy = work["body_x"][row], work["body_y"][row]
            vx, vy = work["body_vx"][row], work["body_vy"][row]
            # Far bodies fade out, so that the view does not jump when one comes into range.
            near, away = 2 / (1 + max(work["away"][row], 0.0) ** 2 / 4), math.sqrt(dx * dx + dy * dy) + 1e-9
            view[first], view[first + 1] = near * (dx * cos + dy * sin) / away, near * (dy * cos - dx * sin) / away
            view[first + 2], view[first + 3] = near * (vx * cos + vy * sin), near * (vy * cos - vx * sin)
            view[first + 4], view[first + 5] = near, -near * (vx * dx + vy * dy) / away
            view[first + 6] = near * (work["threat"][row] == 0 and work["presence"][row] > 0)
        else:
            for column in range(_PER_BODY):
                view[first + column] = 0.0
    for lane in lanes(SIZE):
        view[lane] = np.minimum(np.maximum(view[lane], -LIMIT), LIMIT)
