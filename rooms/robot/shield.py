"""The shield: it passes a command only if the robot can still come to rest before anything reaches its leading half.

docs/shield.md has the assumptions and the proof, whose steps are cited here. Lengths are in metres and times in
seconds. An export ships this file, so it needs numpy alone; the simulator compiles it.
"""

import math
from typing import NamedTuple

import numpy as np

from .floor import Floor, leeway_at, speed_share
from .hiding import Cover, find_phantoms, span
from .kinematics import PERSON, Record, advance, reachable
from .zone import ROUNDING, Zone, holds, meets, misses_rim, outruns, reach_of, spread_of

PHANTOMS = 256
"""The room that `safe_command` needs for phantoms. With more of them, the robot brakes."""
_SHARPEST = 0.5
"""The most radians that a moving robot may turn in a period, which keeps `advance` within `ROUNDING`."""
_HALVINGS = 4


class Shield(NamedTuple):
    rules: np.ndarray
    """One `RULES` record: the drive, the latency and the errors that it allows for."""
    cover: Cover


def _misses_walls(
    rules: Record, floor: Floor, x: float, y: float, cos: float, sin: float, path: float, swing: float, error: float
) -> bool:
    """Whether the leading half stays clear over a `path` from this pose, in which it turns by at most `swing` (step 1).

    A disc a little ahead covers all that it sweeps. One that lies further ahead lets it leave a wall that is very near.
    """
    radius = rules["radius"]
    for share in (0.0, 0.25, 0.7):
        ahead = path + share * radius
        needed = math.sqrt(radius * radius + ahead * ahead + 2 * radius * ahead * swing) + path * swing
        needed += error + (rules["yaw_error"] + ROUNDING) * ahead
        if leeway_at(floor, x + ahead * cos, y + ahead * sin) > needed:
            return True
    return False


def _manoeuvre(
    rules: Record, floor: Floor, ego: Record, pending: np.ndarray, speed: float, turn: float, girth: float
) -> tuple[bool, Zone]:
    """Follow the `pending` commands, then this one, and then (0, 0) until the robot is at rest.

    Returns whether that keeps off the walls and the keep-out zones and to the speed mask, and its danger zone.
    `girth` is a person's radius.
    """
    period, latency, radius = rules["period"], rules["latency"], rules["radius"]
    x, y, yaw, now_speed, now_turn = ego["x"], ego["y"], ego["yaw"], ego["speed"], ego["turn"]
    clear, travel, growth, tick, allowed = True, 0.0, 0.0, 0, speed_share(floor, x, y)
    cos, sin, free = math.cos(yaw), math.sin(yaw), leeway_at(floor, x, y) - radius
    outer_growth = 0.0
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
            clear = travel + path + error < free or _misses_walls(rules, floor, x, y, cos, sin, path, swing, error)
            clear = clear and swing <= _SHARPEST

        ends = tick >= latency and next_speed <= 0
        if sharpest == 0:
            x, y = x + path * cos, y + path * sin
        else:
            last_turn = now_turn + (next_turn - now_turn) * moving / period
            x, y, last_yaw = advance(x, y, yaw, now_speed, now_turn, next_speed, last_turn, moving)
            yaw = last_yaw if ends else yaw + period * (now_turn + next_turn) / 2
            cos, sin = math.cos(yaw), math.sin(yaw)
        travel += path
        seconds = moving if ends else period
        growth += seconds * max(rules["obstacle_speed"], fastest + radius * sharpest)
        outer_growth += seconds * max(rules["obstacle_speed"], fastest + (radius + girth) * sharpest)
        before, allowed = allowed, speed_share(floor, x, y)
        if checked and min(before, allowed) < 1 and fastest > rules["top_speed"] * min(before, allowed) + 1e-9:
            clear = False
        now_speed, now_turn, tick = next_speed, next_turn, tick + 1
    return clear, Zone(x, y, cos, sin, radius, travel, growth, outer_growth, rules["yaw_error"] + ROUNDING)


def _avoids(rules: Record, cover: Cover, zone: Zone, ego: Record, bodies: np.ndarray, count: int) -> tuple[bool, bool]:
    """Whether none of the seen `bodies[:count]` can reach the leading half, or alone hide anything that can.

    And whether one is so near that it could hide such a thing together with a wall.
    """
    error, smallest, close = rules["pose_error"] + rules["obstacle_error"], min(cover.person, cover.vehicle), False
    for index in range(count):
        body = bodies[index]
        if meets(zone, body, error, 0.0) and not misses_rim(zone, body, error):
            close = body["kind"] == PERSON and body["radius"] <= cover.person
            if not (close and outruns(zone, ego, bodies, count, index, error, smallest)):
                return False, False
    return True, close


def _avoids_phantoms(zone: Zone, phantoms: np.ndarray, count: int) -> bool:
    index = 0
    while index < count and not meets(zone, phantoms[index], 0.0, phantoms[index]["twist"]):
        index += 1
    return index == count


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
    rules, cover = shield.rules[0], shield.cover
    if not (math.isfinite(speed) and math.isfinite(turn) and ego["speed"] <= 2 * rules["top_speed"]):
        return 0.0, 0.0
    then_speed, then_turn = ego["speed"], ego["turn"]
    for tick in range(rules["latency"]):
        then_speed, then_turn = reachable(
            rules, then_speed, then_turn, float(pending[tick, 0]), float(pending[tick, 1])
        )
    speed = min(speed, rules["top_speed"] * speed_share(floor, ego["x"], ego["y"]))
    high, turn = reachable(rules, then_speed, then_turn, speed, turn)
    low = slowest = reachable(rules, then_speed, then_turn, 0.0, 0.0)[0]

    # Try the wanted speed, then halve the range down to the slowest that the brakes allow, and last try that.
    best, trial, hidden, farthest, nearest = -1.0, high, -1, 0.0, 0.0
    for attempt in range(_HALVINGS + 2):
        if trial <= 0 and then_speed <= 0:
            return 0.0, turn  # turning on the spot
        safe, zone = _manoeuvre(rules, floor, ego, pending, trial, turn, cover.person)
        if attempt == 0:
            searched = zone
        if safe and rules["shielded"]:
            safe, close = _avoids(rules, cover, zone, ego, bodies, count)
            safe = safe and reach_of(zone) + span(cover.person, cover.vehicle) <= rules["sensor_range"]
            if safe and not holds(searched, zone):
                searched, hidden = zone, -1
            if safe and hidden < 0:
                hidden, farthest, nearest = find_phantoms(rules, floor, cover, searched, ego, bodies, count, phantoms)
            safe = safe and zone.travel * (1 + ROUNDING) < farthest
            no_ray = not close and spread_of(zone, ego["yaw"]) < nearest
            safe = safe and (no_ray or _avoids_phantoms(zone, phantoms, hidden))
        if safe:
            best = low = trial
        else:
            high = trial
        if high <= low or (attempt == _HALVINGS and best >= 0):
            break
        trial = (low + high) / 2 if attempt < _HALVINGS else slowest
    return (best, turn) if best >= 0 else (0.0, 0.0)
