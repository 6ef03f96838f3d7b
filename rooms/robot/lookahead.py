"""What each action would lead to over the next few seconds, if all that the robot sees kept its velocity.

It is a rough model for the policy to read, the shield's braking included, and no guarantee rests on it. This file
needs numpy alone, so that a robot can run it as it is.
"""

import math
from typing import Any

import numpy as np

from .floor import Floor
from .kinematics import POINT, VEHICLE, Record, distance_to
from .lanes import add, lanes, lower, rows, whole
from .manoeuvres import ACTIONS, OFFSETS, SHARES, alignment, turn_gain

NEAREST = 10
"""How many bodies are looked at."""
_STEP, _STEPS, _HELD = 0.5, 6, 4
"""The seconds of a step, how many there are, and after how many the robot turns back to the route."""
_KNOWN = 2.8
"""The metres from the robot within which navigation knows the cost to go."""
_SPREAD, _SPREADING, _FADING = 0.5, 0.25, 3.0
"""A pass is risky within `_SPREAD` metres plus `_SPREADING` a second, and its weight fades over `_FADING` seconds."""
_CROWDED = 1.8
"""The gap in metres from which a body crowds the robot, which can then hardly get away from it."""
_BY_WALLS = 0.1
"""In m/s. Since walls may hide someone, the shield allows about this much, plus 1 m/s for each metre of room."""

_OF_BODIES = ("away", "body_x", "body_y", "body_vx", "body_vy", "axis_x", "axis_y", "half", "girth")
_WEIGHTS = ("pace", "threat", "presence")
_OF_ROBOTS = ("x", "y", "vx", "vy", "cos", "sin", "error", "speed", "turn", "limit", "room", "driving")
_RESULTS = ("end_x", "end_y", "end_error", "driven", "risk", "crowding", "cramped", "cost", "hasty")
WORK = np.dtype(
    [(name, np.float64, NEAREST) for name in _OF_BODIES + _WEIGHTS]
    + [(name, np.float64, ACTIONS) for name in _OF_ROBOTS + _RESULTS]
    + [("index", np.int64, NEAREST)]
)
"""Scratch space, and the results for each action.

Bodies are capsules of radius `girth`, nearest first, with a segment of `half` each way along their axis. The shield
takes each to come at its `pace`. After `look_ahead`, `end_x`, `end_y` and `end_error` are the pose at which progress is
judged, after `driven` seconds. `risk` counts close passes, `crowding` the seconds near bodies, and `cramped` those
near walls.
"""


def _clip(value: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(value, low), high)


def _wrap(angle: Any) -> Any:
    return angle - math.tau * np.floor(angle / math.tau + 0.5)


def gather(rules: Record, ego: Record, bodies: np.ndarray, count: int, work: Record) -> int:
    """Put the nearest of `bodies[:count]` into `work`, and return how many. Only the nearest point is among them."""
    kept, away, indices = 0, work["away"], work["index"]
    x, y, point, nearest = ego["x"], ego["y"], -1, _CROWDED**2
    for index in range(count):
        body = bodies[index]
        if body["kind"] == POINT:
            squared = (body["x"] - x) ** 2 + (body["y"] - y) ** 2
            if squared < nearest:
                point, nearest = index, squared
    for index in range(count):
        if index == point or bodies[index]["kind"] != POINT:
            distance, row, kept = distance_to(bodies[index], x, y), kept, min(kept + 1, NEAREST)
            while row > 0 and away[row - 1] > distance:
                if row < NEAREST:
                    away[row], indices[row] = away[row - 1], indices[row - 1]
                row -= 1
            if row < NEAREST:
                away[row], indices[row] = distance, index
    for row in range(kept):
        body = bodies[indices[row]]
        # A velocity that the sensor's error could explain is taken as none.
        speed = math.sqrt(body["vx"] ** 2 + body["vy"] ** 2)
        moves = 1.0 if speed > rules["velocity_error"] + 0.01 else 0.0
        work["body_x"][row], work["body_y"][row] = body["x"], body["y"]
        work["body_vx"][row], work["body_vy"][row] = body["vx"] * moves, body["vy"] * moves
        long, short = max(body["half_length"], body["half_width"]), min(body["half_length"], body["half_width"])
        lengthwise = body["half_length"] >= body["half_width"]
        work["axis_x"][row] = body["cos"] if lengthwise else -body["sin"]
        work["axis_y"][row] = body["sin"] if lengthwise else body["cos"]
        work["half"][row], work["girth"][row] = long - 0.6 * short, body["radius"] + short
        work["pace"][row] = rules["obstacle_speed"] * rules["shielded"]
        if body["kind"] == POINT:
            work["threat"][row] = work["presence"][row] = 0.0
        elif body["kind"] == VEHICLE:
            # One that stands is navigation's to get round.
            work["threat"][row], work["presence"][row] = 0.3 * moves, 0.5 * moves
        else:
            work["threat"][row], work["presence"][row] = 0.1 + 0.9 * moves * min(speed / 0.7, 1.0), 0.5 + 0.5 * moves
    return kept


def _meet(rules: Record, work: Record, kept: int, time: float, weighs: bool) -> None:
    """Find the speed that the shield leaves at `time`. If it `weighs`, add how near bodies came in the last step."""
    radius, delay, braking = rules["radius"], (rules["latency"] + 1) * rules["period"], rules["braking"]
    margin, own = rules["pose_error"] + rules["obstacle_error"] + 0.02, delay + rules["top_speed"] / (2.5 * braking)
    urgency, spread = math.exp(-time / _FADING), _SPREAD + _SPREADING * time
    x, y, vx, vy, cos, sin = work["x"], work["y"], work["vx"], work["vy"], work["cos"], work["sin"]
    for row in rows(kept):
        body_vx, body_vy, half = work["body_vx"][row], work["body_vy"][row], work["half"][row]
        body_x, body_y = work["body_x"][row] + time * body_vx, work["body_y"][row] + time * body_vy
        axis_x, axis_y, both = work["axis_x"][row], work["axis_y"][row], work["girth"][row] + radius
        stand_off, slowness = both + (margin + work["pace"][row] * delay), work["pace"][row] / braking
        threat, presence = work["threat"][row] * urgency, work["presence"][row] * _STEP
        tight, wide = 1 / (both + spread) ** 2, 1 / (both + _CROWDED) ** 2
        for lane in lanes(ACTIONS):
            dx, dy = body_x - x[lane], body_y - y[lane]
            along = _clip(dx * axis_x + dy * axis_y, -half, half)
            dx, dy = dx - along * axis_x, dy - along * axis_y
            if weighs:
                ux, uy = body_vx - vx[lane], body_vy - vy[lane]
                ago = _clip((dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-9), 0.0, _STEP)
                squared = (dx - ago * ux) ** 2 + (dy - ago * uy) ** 2
                driving = work["driving"][lane]
                add(work["risk"], lane, threat * driving * np.maximum(1 - squared * tight, 0.0) ** 2)
                add(work["crowding"], lane, presence * driving * np.maximum(1 - squared * wide, 0.0) ** 2)
            # Behind the robot, what counts is the distance to the straight side of its leading half.
            ahead, aside = dx * cos[lane] + dy * sin[lane], np.abs(dy * cos[lane] - dx * sin[lane])
            back = (ahead < 0) * radius
            distance = np.sqrt(ahead * ahead + np.maximum(aside - back, 1e-9) ** 2)
            lower(
                work["limit"], lane, (distance + back - stand_off) / np.maximum(slowness + own * ahead / distance, 0.05)
            )


def _drive(floor: Floor, rules: Record, work: Record, goal_x: float, goal_y: float) -> None:
    """Move every action's robot on by a step."""
    gain, top_turn, swing = min(turn_gain(rules), 1 / _STEP), rules["top_turn"], rules["turn_acceleration"] * _STEP
    top_speed, slower, faster = rules["top_speed"], rules["braking"] * _STEP, rules["acceleration"] * _STEP
    x, y, vx, vy, cos, sin = work["x"], work["y"], work["vx"], work["vy"], work["cos"], work["sin"]
    speeds, turns, limit, rooms, driving = work["speed"], work["turn"], work["limit"], work["room"], work["driving"]
    for lane in lanes(ACTIONS):
        error, speed, turn, was_cos, was_sin = work["error"][lane], speeds[lane], turns[lane], cos[lane], sin[lane]
        next_turn = turn + _clip(_clip(gain * error, -top_turn, top_turn) - turn, -swing, swing)
        # A rotation by about twice the arc tangent of this, which takes no sine or cosine.
        tangent = (turn + next_turn) * (_STEP / 4)
        error = error - 2 * tangent
        wanted = np.minimum(SHARES[lane] * top_speed * alignment(error), np.maximum(limit[lane], 0.0))
        next_speed = speed + _clip(wanted - speed, -slower, faster)
        scale = 1 / (1 + tangent * tangent)
        mid_cos, mid_sin = (was_cos - tangent * was_sin) * scale, (was_sin + tangent * was_cos) * scale
        mean = (speed + next_speed) / 2
        # Interpreted, the values read above are views of these arrays, so they are written last.
        vx[lane], vy[lane], cos[lane], sin[lane] = (
            mean * mid_cos,
            mean * mid_sin,
            2 * mid_cos - was_cos,
            2 * mid_sin - was_sin,
        )
        work["error"][lane], speeds[lane], turns[lane] = error, next_speed, next_turn

    last_row, last_column = floor.leeway.shape[0] - 1.0, floor.leeway.shape[1] - 1.0
    per_metre, tight = 1 / floor.resolution, rules["radius"] + rules["pose_error"] + 0.03
    for lane in lanes(ACTIONS):
        to_x, to_y = x[lane] + _STEP * vx[lane], y[lane] + _STEP * vy[lane]
        row = whole(_clip((to_y - floor.bottom) * per_metre, 0.0, last_row))
        column = whole(_clip((to_x - floor.left) * per_metre, 0.0, last_column))
        room = np.float64(floor.leeway[row, column])
        free = (room >= np.minimum(rooms[lane], tight)) * 1.0
        vx[lane], vy[lane], speeds[lane] = vx[lane] * free, vy[lane] * free, speeds[lane] * free
        x[lane], y[lane] = x[lane] + _STEP * vx[lane], y[lane] + _STEP * vy[lane]
        rooms[lane] += (room - rooms[lane]) * free
        limit[lane] = np.minimum(floor.percent[row, column] * (top_speed / 100), room + (_BY_WALLS - rules["radius"]))
        work["cramped"][lane] += np.maximum(_STEP - rooms[lane] * (_STEP / 1.2), 0.0) * driving[lane]
        if goal_x < math.inf:
            driving[lane] *= (x[lane] - goal_x) ** 2 + (y[lane] - goal_y) ** 2 > rules["arrival_radius"] ** 2


def look_ahead(
    floor: Floor, rules: Record, ego: Record, bearing: float, goal_x: float, goal_y: float, kept: int, work: Record
) -> None:
    """Fill the results in `work`, for a route that leads off at `bearing` and `kept` bodies from `gather`.

    Each action is held for a while, after which the robot heads along the route again. It stops at the goal, if that
    is not infinitely far.
    """
    delay = rules["latency"] * rules["period"]
    yaw, speed, turn = ego["yaw"] + delay * ego["turn"], ego["speed"], ego["turn"]
    cos, sin = math.cos(yaw), math.sin(yaw)
    x, y = ego["x"] + delay * speed * cos, ego["y"] + delay * speed * sin
    row = min(max(int((y - floor.bottom) / floor.resolution), 0), floor.leeway.shape[0] - 1)
    column = min(max(int((x - floor.left) / floor.resolution), 0), floor.leeway.shape[1] - 1)
    for lane in lanes(ACTIONS):
        work["x"][lane], work["y"][lane], work["cos"][lane], work["sin"][lane] = x, y, cos, sin
        work["speed"][lane], work["turn"][lane], work["driving"][lane] = speed, turn, 1.0
        work["error"][lane] = _wrap(bearing - yaw + OFFSETS[lane])
        work["limit"][lane], work["room"][lane] = rules["top_speed"], floor.leeway[row, column]
        work["driven"][lane] = work["risk"][lane] = work["crowding"][lane] = work["cramped"][lane] = 0.0

    judged = min(max(int(_KNOWN / rules["top_speed"] / _STEP), 1), _STEPS)
    _meet(rules, work, kept, delay, False)
    for step in range(1, _STEPS + 1):
        _drive(floor, rules, work, goal_x, goal_y)
        _meet(rules, work, kept, delay + step * _STEP, True)
        for lane in lanes(ACTIONS):
            if step == _HELD:
                work["error"][lane] = _wrap(work["error"][lane] - OFFSETS[lane])
            if step <= judged:
                work["driven"][lane] += work["driving"][lane] * _STEP
            if step == judged:
                work["end_x"][lane], work["end_y"][lane] = work["x"][lane], work["y"][lane]
                work["end_error"][lane] = np.abs(_wrap(work["error"][lane] - OFFSETS[lane] * (step < _HELD)))
