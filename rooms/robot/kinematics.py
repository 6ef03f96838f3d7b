"""How a differential-drive robot moves, and the records in which it is told of itself and of what it sees.

Lengths are in metres, times in seconds and angles in radians, anticlockwise from x in the map's frame. This file needs
numpy alone, so that a robot can run it as it is. The simulator compiles it.

A command takes effect after the latency. Over the period that follows, speed and turn rate change at a constant rate
from what they are to `reachable` of the command. A robot that comes to rest does so at full braking, and then stands.
"""

import math
from typing import Any

import numpy as np

MOTION = np.dtype([(name, np.float64) for name in ("x", "y", "yaw", "speed", "turn")], align=True)
"""The robot's pose and velocity."""

PERSON, VEHICLE, POINT = range(3)

BODY = np.dtype(
    [(name, np.float64) for name in ("x", "y", "vx", "vy", "cos", "sin", "half_length", "half_width", "radius")]
    + [("kind", np.int64)],
    align=True,
)
"""A rectangle grown by `radius`, whose length lies along (`cos`, `sin`).

A person has only a radius, a vehicle only a length and a width, and a point has neither.
"""

Record = Any
"""One row of a structured array. Shared code reads its fields as `row["x"]`, which works compiled and interpreted."""


def norm(x: float, y: float) -> float:
    """As `math.hypot`, whose care for overflow makes it several times slower in compiled code."""
    return math.sqrt(x * x + y * y)


def wrap(angle: float) -> float:
    """The same direction, from -π up to π."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


def reachable(rules: Record, speed: float, turn: float, wanted_speed: float, wanted_turn: float) -> tuple[float, float]:
    """The speed and turn rate after one period under a command, within the drive's limits in `rules`."""
    period, top_turn = rules["period"], rules["top_turn"]
    wanted_speed = min(max(wanted_speed, 0.0), rules["top_speed"])
    wanted_turn = min(max(wanted_turn, -top_turn), top_turn)
    change = rules["turn_acceleration"] * period
    return (
        min(max(wanted_speed, speed - rules["braking"] * period), speed + rules["acceleration"] * period),
        min(max(wanted_turn, turn - change), turn + change),
    )


def advance(
    x: float, y: float, yaw: float, speed: float, turn: float, next_speed: float, next_turn: float, seconds: float
) -> tuple[float, float, float]:
    """The pose after `seconds` in which the velocity changes steadily from (`speed`, `turn`) to the next one.

    The yaw is exact. The position is by Simpson's rule, which errs by under a micrometre in a period of 0.1 s.
    """
    middle = yaw + seconds * (3 * turn + next_turn) / 8
    end = yaw + seconds * (turn + next_turn) / 2
    both = 2 * (speed + next_speed)
    return (
        x + seconds / 6 * (speed * math.cos(yaw) + both * math.cos(middle) + next_speed * math.cos(end)),
        y + seconds / 6 * (speed * math.sin(yaw) + both * math.sin(middle) + next_speed * math.sin(end)),
        end,
    )


def nearest_point(body: Record, x: float, y: float) -> tuple[float, float]:
    """The point of a `BODY`'s rectangle, before it is grown by its radius, that is nearest to (x, y)."""
    cos, sin, dx, dy = body["cos"], body["sin"], x - body["x"], y - body["y"]
    along = min(max(dx * cos + dy * sin, -body["half_length"]), body["half_length"])
    across = min(max(dy * cos - dx * sin, -body["half_width"]), body["half_width"])
    return body["x"] + along * cos - across * sin, body["y"] + along * sin + across * cos


def distance_to(body: Record, x: float, y: float) -> float:
    """The distance from (x, y) to a `BODY`'s outline. It is 0 or less inside."""
    near_x, near_y = nearest_point(body, x, y)
    return math.sqrt((near_x - x) ** 2 + (near_y - y) ** 2) - body["radius"]
