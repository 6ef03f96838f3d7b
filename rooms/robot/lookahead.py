"""What each action would lead to over the next few seconds, if all that the robot sees kept its velocity.

It is a rough model for the policy to read, the shield's braking included, and no guarantee rests on it. This file
needs numpy alone, so that a robot can run it as it is.
"""

import math
from typing import Any

import numpy as np

from .floor import Floor
from .kinematics import POINT, VEHICLE, Record, distance_to, wrap
from .lanes import add, lanes, lower, rows, whole
from .manoeuvres import ACTIONS, OFFSETS, SHARES, alignment, turn_gain

NEAREST = 10
"""How many bodies are looked at."""
_MOST_POINTS = 3
_STEP, _STEPS = 0.4, 9
"""Seconds, and how many of them."""

_OF_BODIES = ("away", "body_x", "body_y", "body_vx", "body_vy", "axis_x", "axis_y", "half", "girth", "mobile", "weight")
_OF_ROBOTS = ("x", "y", "vx", "vy", "cos", "sin", "error", "speed", "turn", "limit", "room", "driving")
_RESULTS = ("end_x", "end_y", "end_error", "spared", "risk", "gap", "cramped", "cost")
WORK = np.dtype(
    [(name, np.float64, NEAREST) for name in _OF_BODIES]
    + [(name, np.float64, ACTIONS) for name in _OF_ROBOTS + _RESULTS]
    + [("threat", np.float64, (NEAREST, ACTIONS)), ("index", np.int64, NEAREST), ("knobs", np.float64, 24)]
)
"""Scratch space, and the results for each action.

Bodies are capsules of radius `girth`, nearest first, with a segment of `half` each way along their axis. After
`look_ahead`, `end_x`, `end_y` and `end_error` are the pose after `horizon` seconds, and `spared` the seconds of those
that are left on arriving. `risk` is about the number of bodies that would come too close, `gap` is the least gap in
metres, and `cramped` is the share of the time spent with little room to either side.
"""


KNOBS = np.array([2.0, 0.15, 0.5, 0.03, 0.5, 0.25, 3.0, 0.03, 0.2, 1.2, 1.2, 1.6, 1.0, 0.5, 12.0, 0.5, 0.1, 0.6, 6.0])


def knob(work: Record, index: int) -> float:
    return KNOBS[index] + work["knobs"][index]


def _clip(value: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(value, low), high)


def _wrap(angle: Any) -> Any:
    return angle - math.tau * np.floor(angle / math.tau + 0.5)


def horizon(rules: Record, work: Record) -> float:
    """The seconds after which progress is judged. Navigation knows the cost to go only near the robot."""
    return _STEP * max(1, int(min(knob(work, 0), 2.8 / rules["top_speed"]) / _STEP + 1e-6))


def gather(rules: Record, ego: Record, bodies: np.ndarray, count: int, work: Record) -> int:
    """Put the nearest of `bodies[:count]` into `work`, and return how many. Only a few of them are points."""
    kept = points = 0
    away, indices, nearest_point = work["away"], work["index"], math.inf
    for index in range(count):
        body = bodies[index]
        if body["kind"] == POINT:
            distance = math.hypot(body["x"] - ego["x"], body["y"] - ego["y"])
            if distance > min(nearest_point - 0.1, 1.5) or points == _MOST_POINTS:
                continue
            nearest_point, points = distance, points + 1
        else:
            distance = distance_to(body, ego["x"], ego["y"])
        row, kept = kept, min(kept + 1, NEAREST)
        while row > 0 and away[row - 1] > distance:
            if row < NEAREST:
                away[row], indices[row] = away[row - 1], indices[row - 1]
            row -= 1
        if row < NEAREST:
            away[row], indices[row] = distance, index
    for row in range(kept):
        body = bodies[indices[row]]
        work["body_x"][row], work["body_y"][row] = body["x"], body["y"]
        # A velocity that the sensor's error could explain is taken as none.
        speed = math.sqrt(body["vx"] ** 2 + body["vy"] ** 2)
        moves = speed > rules["velocity_error"] + 0.01
        work["body_vx"][row], work["body_vy"][row] = body["vx"] * moves, body["vy"] * moves
        long, short = max(body["half_length"], body["half_width"]), min(body["half_length"], body["half_width"])
        lengthwise = body["half_length"] >= body["half_width"]
        work["axis_x"][row] = body["cos"] if lengthwise else -body["sin"]
        work["axis_y"][row] = body["sin"] if lengthwise else body["cos"]
        work["half"][row], work["girth"][row] = long - 0.6 * short, body["radius"] + short
        work["mobile"][row] = body["kind"] != POINT
        weight = knob(work, 1) + (1 - knob(work, 1)) * moves * min(speed / 0.7, 1.0)
        work["weight"][row] = weight * (knob(work, 2) if body["kind"] == VEHICLE else work["mobile"][row])
    return kept


def _meet(rules: Record, work: Record, kept: int, time: float, back: float) -> None:
    """Note how near each body came over the last `back` seconds, and the speed that the shield leaves at `time`."""
    radius, delay = rules["radius"], (rules["latency"] + 1) * rules["period"]
    margin, braking = rules["pose_error"] + rules["obstacle_error"] + knob(work, 3), rules["braking"]
    spread, urgency = knob(work, 4) + knob(work, 5) * time, math.exp(-time / knob(work, 6)) * (back > 0)
    own, shielded = delay + rules["top_speed"] / (2.5 * braking), rules["shielded"]
    x, y, vx, vy, cos, sin = work["x"], work["y"], work["vx"], work["vy"], work["cos"], work["sin"]
    for row in rows(kept):
        body_vx, body_vy, axis_x, axis_y = (
            work["body_vx"][row],
            work["body_vy"][row],
            work["axis_x"][row],
            work["axis_y"][row],
        )
        body_x, body_y = work["body_x"][row] + time * body_vx, work["body_y"][row] + time * body_vy
        half, girth, weight = work["half"][row], work["girth"][row], work["weight"][row] * urgency
        pace = work["mobile"][row] * rules["obstacle_speed"] * shielded
        scale = 1 / (radius + girth + spread) ** 2
        for lane in lanes(ACTIONS):
            dx, dy = body_x - x[lane], body_y - y[lane]
            along = _clip(dx * axis_x + dy * axis_y, -half, half)
            dx, dy = dx - along * axis_x, dy - along * axis_y

            ux, uy = body_vx - vx[lane], body_vy - vy[lane]
            ago = _clip((dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-9), 0.0, back)
            miss_x, miss_y = dx - ago * ux, dy - ago * uy
            squared = miss_x * miss_x + miss_y * miss_y
            close = np.maximum(1 - squared * scale, 0.0) * work["driving"][lane]
            work["threat"][row, lane] = np.maximum(work["threat"][row, lane], weight * close * close)

            # Beside and behind the robot, what counts is the distance to the ends of its leading half.
            ahead, aside = dx * cos[lane] + dy * sin[lane], np.abs(dy * cos[lane] - dx * sin[lane])
            behind = ahead < 0
            aside = np.maximum(aside - behind * radius, 0.0)
            distance = np.sqrt(ahead * ahead + aside * aside) + 1e-9
            gap = distance - girth - radius + behind * radius
            slowness = np.maximum(pace * distance / braking + own * ahead, 0.05 * distance)
            lower(work["limit"], lane, (gap - margin - pace * delay) * distance / slowness)
            lower(work["gap"], lane, gap + 9 * (1 - work["driving"][lane]) + 9 * (back == 0))


def _drive(floor: Floor, rules: Record, work: Record, goal_x: float, goal_y: float) -> None:
    """Move every action's robot on by a step."""
    gain, top_turn, swing = min(turn_gain(rules), 1 / _STEP), rules["top_turn"], rules["turn_acceleration"] * _STEP
    top_speed, slower, faster = rules["top_speed"], rules["braking"] * _STEP, rules["acceleration"] * _STEP
    x, y, cos, sin, speed, turn = work["x"], work["y"], work["cos"], work["sin"], work["speed"], work["turn"]
    for lane in lanes(ACTIONS):
        error = work["error"][lane]
        next_turn = _clip(_clip(gain * error, -top_turn, top_turn), turn[lane] - swing, turn[lane] + swing)
        wanted = np.minimum(SHARES[lane] * top_speed * alignment(error), np.maximum(work["limit"][lane], 0.0))
        next_speed = _clip(wanted, speed[lane] - slower, speed[lane] + faster)
        # Half the step's turn, twice, as a rational rotation.
        tangent = (turn[lane] + next_turn) * (_STEP / 8)
        scale = 1 / (1 + tangent * tangent)
        half_cos, half_sin = (1 - tangent * tangent) * scale, 2 * tangent * scale
        mid_cos, mid_sin = cos[lane] * half_cos - sin[lane] * half_sin, sin[lane] * half_cos + cos[lane] * half_sin
        cos[lane], sin[lane] = mid_cos * half_cos - mid_sin * half_sin, mid_sin * half_cos + mid_cos * half_sin
        mean = (speed[lane] + next_speed) / 2
        work["vx"][lane], work["vy"][lane] = mean * mid_cos, mean * mid_sin
        work["error"][lane], speed[lane], turn[lane] = error - 4 * tangent, next_speed, next_turn

    last_row, last_column = floor.leeway.shape[0] - 1.0, floor.leeway.shape[1] - 1.0
    per_metre, tight = 1 / floor.resolution, rules["radius"] + rules["pose_error"] + knob(work, 7)
    for lane in lanes(ACTIONS):
        to_x, to_y = x[lane] + _STEP * work["vx"][lane], y[lane] + _STEP * work["vy"][lane]
        row = whole(_clip((to_y - floor.bottom) * per_metre, 0.0, last_row))
        column = whole(_clip((to_x - floor.left) * per_metre, 0.0, last_column))
        room = floor.leeway[row, column] * 1.0
        free = (room >= tight) | (room >= work["room"][lane])
        work["vx"][lane], work["vy"][lane], speed[lane] = (
            work["vx"][lane] * free,
            work["vy"][lane] * free,
            speed[lane] * free,
        )
        x[lane], y[lane] = x[lane] + _STEP * work["vx"][lane], y[lane] + _STEP * work["vy"][lane]
        work["room"][lane] += (room - work["room"][lane]) * free
        # Near walls the shield slows the robot, for what they may hide.
        near_walls = knob(work, 8) + knob(work, 9) * np.maximum(room - rules["radius"], 0.0)
        work["limit"][lane] = np.minimum(floor.percent[row, column] * (top_speed / 100), near_walls)
        work["cramped"][lane] += (
            np.maximum(1 - work["room"][lane] / knob(work, 10), 0.0) * work["driving"][lane] / _STEPS
        )
        outside = (x[lane] - goal_x) ** 2 + (y[lane] - goal_y) ** 2 > rules["arrival_radius"] ** 2
        work["driving"][lane] *= outside


def look_ahead(
    floor: Floor, rules: Record, ego: Record, bearing: float, goal_x: float, goal_y: float, kept: int, work: Record
) -> None:
    """Fill the results in `work`, for a route that leads off at `bearing` and `kept` bodies from `gather`.

    Each action is held for a while, after which the robot heads along the route again. It stops at the goal.
    """
    delay = rules["latency"] * rules["period"]
    yaw = ego["yaw"] + delay * ego["turn"]
    cos, sin, off_route = math.cos(yaw), math.sin(yaw), wrap(bearing - yaw)
    x, y = ego["x"] + delay * ego["speed"] * cos, ego["y"] + delay * ego["speed"] * sin
    row = min(max(int((y - floor.bottom) / floor.resolution), 0), floor.leeway.shape[0] - 1)
    column = min(max(int((x - floor.left) / floor.resolution), 0), floor.leeway.shape[1] - 1)
    for lane in lanes(ACTIONS):
        work["x"][lane], work["y"][lane], work["cos"][lane], work["sin"][lane] = x, y, cos, sin
        work["speed"][lane], work["turn"][lane] = ego["speed"], ego["turn"]
        work["error"][lane] = _wrap(off_route + OFFSETS[lane])
        work["limit"][lane], work["room"][lane] = rules["top_speed"], floor.leeway[row, column]
        work["driving"][lane], work["gap"][lane] = 1.0, 9.0
        work["vx"][lane] = work["vy"][lane] = work["spared"][lane] = work["risk"][lane] = work["cramped"][lane] = 0.0
    for body in rows(kept):
        for lane in lanes(ACTIONS):
            work["threat"][body, lane] = 0.0

    judged, held = round(horizon(rules, work) / _STEP), round(knob(work, 11) / _STEP)
    _meet(rules, work, kept, delay, 0.0)
    for step in range(1, _STEPS + 1):
        _drive(floor, rules, work, goal_x, goal_y)
        _meet(rules, work, kept, delay + step * _STEP, _STEP)
        if step <= judged:
            for lane in lanes(ACTIONS):
                driving = work["driving"][lane]
                work["end_x"][lane], work["end_y"][lane] = work["x"][lane], work["y"][lane]
                work["end_error"][lane] = driving * np.abs(work["error"][lane] - OFFSETS[lane] * (step <= held))
                work["spared"][lane] += (1 - driving) * _STEP
        if step == held:
            for lane in lanes(ACTIONS):
                work["error"][lane] = _wrap(work["error"][lane] - OFFSETS[lane] * knob(work, 12))
    for body in rows(kept):
        for lane in lanes(ACTIONS):
            add(work["risk"], lane, work["threat"][body, lane])
