"""The policy's actions. Each is a speed and a heading relative to the route, which a feedback law then holds.

This file needs numpy alone, so that a robot can run it as it is.
"""

import math

import numpy as np

from .kinematics import Record, norm, wrap

_TABLE = [
    (share, side * degrees)
    for share, angles in ((1.0, (0, 14, 30, 52, 85, 130, 180)), (0.5, (0,)), (0.0, (0, 90)))
    for degrees in angles
    for side in ((1, -1) if degrees % 180 else (1,))
]
SHARES = np.array([share for share, _ in _TABLE])
"""Of the top speed, for each action."""
OFFSETS = np.radians([degrees for _, degrees in _TABLE])
"""Anticlockwise from the bearing of the route."""
ACTION_NAMES = tuple(f"{share:.0%} at {degrees:+d}°" for share, degrees in _TABLE)
ACTIONS = len(_TABLE)
FOLLOW = 0
"""The action that follows the route at top speed."""
ALIGNED, MISALIGNED = 1.95, 0.9
"""The robot drives at the first share of its speed, less the second for each radian that it is off its heading."""


def turn_gain(rules: Record) -> float:
    """The turn rate to ask for per radian of error: as much as the drive can take back without overshooting."""
    delay = (rules["latency"] + 1) * rules["period"]
    return 0.8 / (delay + rules["top_turn"] / (2 * rules["turn_acceleration"]))


def steer(rules: Record, ego: Record, aim_x: float, aim_y: float, action: int) -> tuple[float, float]:
    """The speed and turn rate that carry out `action`, where the route leads from the `MOTION` `ego` to the aim."""
    dx, dy = aim_x - ego["x"], aim_y - ego["y"]
    error = wrap(math.atan2(dy, dx) + OFFSETS[action] - ego["yaw"])
    speed = SHARES[action] * rules["top_speed"] * min(max(ALIGNED - MISALIGNED * abs(error), 0.0), 1.0)
    if OFFSETS[action] == 0:
        # Any faster, and it would circle the aim, or overshoot one at which it is to wait.
        speed = min(speed, rules["top_turn"] * norm(dx, dy) / max(3 * abs(math.sin(error)), 0.7))
    return speed, min(max(turn_gain(rules) * error, -rules["top_turn"]), rules["top_turn"])
