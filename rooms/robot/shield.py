"""The shield: it passes a command only if the robot can still come to rest before anything reaches its leading half.

docs/shield.md has the assumptions and the proof, whose steps are cited here. Lengths are in metres and times in
seconds. An export ships this file, so it needs numpy alone; the simulator compiles it.
"""

import math
from typing import NamedTuple

import numpy as np

from .floor import Floor, leeway_at, speed_share
from .hiding import Cover, find_phantoms, span
from .kinematics import Record, advance, nearest_point, reachable

PHANTOMS = 256
"""The room that `safe_command` needs for phantoms. With more of them, the robot brakes."""
ROUNDING = 1e-3
"""Allowed for arithmetic: this many metres, and this share of the distance travelled."""
_SHARPEST = 0.5
"""The most radians that a moving robot may turn in a period, which keeps `advance` within `ROUNDING`."""
_HALVINGS = 4


class Shield(NamedTuple):
    rules: np.ndarray
    """One `RULES` record: the drive, the latency and the errors that it allows for."""
    cover: Cover


class Stop(NamedTuple):
    """Where a manoeuvre ends: the commands under way, then one more, and then braking to rest."""

    clear: bool
    """Whether it keeps off the walls and the keep-out zones, and to the speed mask."""
    x: float
    y: float
    yaw: float
    travel: float
    """The length of its path."""
    growth: float
    """How far anything can move until then, a point of the robot included."""


def _misses_walls(
    rules: Record, floor: Floor, x: float, y: float, yaw: float, path: float, swing: float, error: float
) -> bool:
    """Whether the leading half stays clear over a `path` from this pose, in which it turns by at most `swing` (step 1).

    A disc a little ahead covers all that it sweeps. One that lies further ahead lets it leave a wall that is very near.
    """
    radius = rules["radius"]
    for share in (0.0, 0.25, 0.7):
        ahead = path + share * radius
        needed = math.sqrt(radius * radius + ahead * ahead + 2 * radius * ahead * swing) + path * swing
        needed += error + (rules["yaw_error"] + ROUNDING) * ahead
        if leeway_at(floor, x + ahead * math.cos(yaw), y + ahead * math.sin(yaw)) > needed:
            return True
    return False


def stop_after(rules: Record, floor: Floor, ego: Record, pending: np.ndarray, speed: float, turn: float) -> Stop:
    """The end of the manoeuvre from the `MOTION` `ego`: the `pending` commands [latency, 2], this one, and (0, 0)."""
    period, latency, radius = rules["period"], rules["latency"], rules["radius"]
    x, y, yaw, now_speed, now_turn = ego["x"], ego["y"], ego["yaw"], ego["speed"], ego["turn"]
    clear, travel, growth, tick, allowed = True, 0.0, 0.0, 0, speed_share(floor, x, y)
    while tick <= latency or now_speed > 0:
        wanted_speed, wanted_turn = (speed, turn) if tick == latency else (0.0, 0.0)
        if tick < latency:
            wanted_speed, wanted_turn = float(pending[tick, 0]), float(pending[tick, 1])
        next_speed, next_turn = reachable(rules, now_speed, now_turn, wanted_speed, wanted_turn)
        moving = period if next_speed > 0 else now_speed / rules["braking"]
        fastest, sharpest = max(now_speed, next_speed), max(abs(now_turn), abs(next_turn))
        path, checked = moving * (now_speed + next_speed) / 2, tick >= latency and fastest > 0
        if checked and clear and rules["shielded"]:
            error = rules["pose_error"] + ROUNDING + (rules["yaw_error"] + ROUNDING) * travel
            swing = sharpest * moving
            clear = swing <= _SHARPEST and _misses_walls(rules, floor, x, y, yaw, path, swing, error)

        last_turn = now_turn + (next_turn - now_turn) * moving / period
        x, y, last_yaw = advance(x, y, yaw, now_speed, now_turn, next_speed, last_turn, moving)
        ends = tick >= latency and next_speed <= 0
        yaw = last_yaw if ends else yaw + period * (now_turn + next_turn) / 2
        travel += path
        growth += (moving if ends else period) * max(rules["obstacle_speed"], fastest + radius * sharpest)
        before, allowed = allowed, speed_share(floor, x, y)
        if checked and min(before, allowed) < 1 and fastest > rules["top_speed"] * min(before, allowed) + 1e-9:
            clear = False
        if now_speed > 2 * rules["top_speed"]:  # not a state that the drive can be in
            return Stop(False, x, y, yaw, travel, growth)
        now_speed, now_turn, tick = next_speed, next_turn, tick + 1
    return Stop(clear, x, y, yaw, travel, growth)


def _is_within(shape: Record, stop: Stop, radius: float, margin: float, twist: float) -> bool:
    """Whether a `BODY` or `PHANTOM` may be within `margin` of the leading half at `stop`, turned by up to `twist`."""
    near_x, near_y = nearest_point(shape, stop.x, stop.y)
    dx, dy, margin = near_x - stop.x, near_y - stop.y, margin + shape["radius"]
    if dx * dx + dy * dy > (margin + radius) ** 2:
        return False
    cos, sin = math.cos(stop.yaw), math.sin(stop.yaw)
    if dx * cos + dy * sin >= 0:
        return True
    # It lies behind. The gap along any one direction is a lower bound; take that from the half disc's straight side.
    aside = min(max(dy * cos - dx * sin, -radius), radius)
    from_x, from_y = stop.x - aside * sin, stop.y + aside * cos
    near_x, near_y = nearest_point(shape, from_x, from_y)
    dx, dy = near_x - from_x, near_y - from_y
    distance = math.sqrt(dx * dx + dy * dy) + 1e-12
    ahead, across = (dx * cos + dy * sin) / distance, (dy * cos - dx * sin) / distance
    gap = distance + aside * across - radius * (1.0 if ahead >= 0 else abs(across))
    return gap - radius * twist <= margin


def _reach(rules: Record, stop: Stop) -> float:
    """The radius about the robot that holds the whole danger zone."""
    return stop.travel + rules["radius"] + stop.growth + ROUNDING * (1 + stop.travel)


def _avoids(rules: Record, stop: Stop, bodies: np.ndarray, count: int) -> bool:
    """Whether none of the seen `bodies[:count]` can be in the danger zone (step 2)."""
    twist = rules["yaw_error"] + ROUNDING
    margin = stop.growth + rules["pose_error"] + rules["obstacle_error"] + ROUNDING + twist * stop.travel
    index = 0
    while index < count and not _is_within(bodies[index], stop, rules["radius"], margin, twist):
        index += 1
    return index == count


def _avoids_phantoms(rules: Record, stop: Stop, phantoms: np.ndarray, count: int) -> bool:
    for index in range(count):
        twist = rules["yaw_error"] + ROUNDING + phantoms[index]["twist"]
        if _is_within(phantoms[index], stop, rules["radius"], stop.growth + ROUNDING + twist * stop.travel, twist):
            return False
    return True


def safe_command(
    shield: Shield,
    floor: Floor,
    ego: Record,
    pending: np.ndarray,
    bodies: np.ndarray,
    count: int,
    phantoms: np.ndarray,
    speed: float,
    turn: float,
) -> tuple[float, float]:
    """The wanted `speed` (m/s) and `turn` (rad/s), slowed as far as is needed, or else (0, 0).

    Args:
        ego: the robot's `MOTION`, as it believes it to be.
        pending: [latency, 2], the commands that this function gave and that have yet to take effect, oldest first.
        bodies: `BODY` records, of which the first `count` are in sight.
        phantoms: `PHANTOM` [PHANTOMS], as scratch space.

    With the shield off, it only keeps to the speed mask. A wish that is not finite gives (0, 0).
    """
    if not (math.isfinite(speed) and math.isfinite(turn)):
        return 0.0, 0.0
    rules = shield.rules[0]
    then_speed, then_turn = ego["speed"], ego["turn"]
    for tick in range(rules["latency"]):
        then_speed, then_turn = reachable(
            rules, then_speed, then_turn, float(pending[tick, 0]), float(pending[tick, 1])
        )
    speed = min(speed, rules["top_speed"] * speed_share(floor, ego["x"], ego["y"]))
    high, turn = reachable(rules, then_speed, then_turn, speed, turn)
    low = slowest = reachable(rules, then_speed, then_turn, 0.0, 0.0)[0]

    # Try the wanted speed, then halve the range down to the slowest that the brakes allow, and last try that.
    best, trial, hidden, farthest, widest = -1.0, high, -1, 0.0, 0.0
    for attempt in range(_HALVINGS + 2):
        if trial <= 0 and then_speed <= 0:
            return 0.0, turn  # turning on the spot
        stop = stop_after(rules, floor, ego, pending, trial, turn)
        safe, reach = stop.clear, _reach(rules, stop)
        widest = max(widest, min(reach, rules["sensor_range"]))
        if safe and rules["shielded"]:
            safe = reach + span(shield.cover) <= rules["sensor_range"] and _avoids(rules, stop, bodies, count)
            if safe and hidden < 0:
                # No later trial is faster than the first, so none reaches further.
                hidden, farthest = find_phantoms(rules, floor, shield.cover, ego, bodies, count, widest, phantoms)
            safe = safe and stop.travel * (1 + ROUNDING) < farthest and _avoids_phantoms(rules, stop, phantoms, hidden)
        if safe:
            best = low = trial
        else:
            high = trial
        if high <= low or (attempt == _HALVINGS and best >= 0):
            break
        trial = (low + high) / 2 if attempt < _HALVINGS else slowest
    return (best, turn) if best >= 0 else (0.0, 0.0)
