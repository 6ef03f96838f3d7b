"""Steadier velocities for the bodies in sight, from their tracks. The shield uses none. It needs numpy alone."""

import numpy as np

from .kinematics import POINT, Record, norm

MAX_TRACKS = 24
TRACK = np.dtype([(name, np.float64) for name in ("x", "y", "vx", "vy")])
"""Where a body was last seen, and its estimated velocity."""

_REPORTED, _DISPLACED = 0.35, 0.25
"""The weights of the velocity that the sensor reports, and of the displacement. The last estimate has the rest."""
_SWERVE = 1.0
"""In m/s: how far from its last velocity a body may have moved, and still be taken for the same."""


def follow_bodies(rules: Record, tracks: np.ndarray, known: int, bodies: np.ndarray, count: int, elapsed: float) -> int:
    """Match `bodies[:count]` to the `known` tracks of `elapsed` seconds ago, and return how many there now are.

    `tracks` is `TRACK` [2, MAX_TRACKS]. The first row is in the order of `bodies`, and the second is scratch space.
    """
    now, before, found = tracks[0], tracks[1], 0
    for index in range(known):
        before[index] = now[index]
    while found < min(count, MAX_TRACKS) and bodies[found]["kind"] != POINT:
        body, track = bodies[found], now[found]
        x, y, vx, vy = body["x"], body["y"], body["vx"], body["vy"]
        nearest, dvx, dvy = 2 * rules["obstacle_error"] + _SWERVE * elapsed, 0.0, 0.0
        for index in range(known if elapsed > 0 else 0):
            last = before[index]
            dx, dy = x - last["x"], y - last["y"]
            miss = norm(dx - elapsed * last["vx"], dy - elapsed * last["vy"])
            if miss < nearest:
                nearest, kept = miss, 1 - _REPORTED - _DISPLACED
                dvx = _DISPLACED * (dx / elapsed - vx) + kept * (last["vx"] - vx)
                dvy = _DISPLACED * (dy / elapsed - vy) + kept * (last["vy"] - vy)
        # The truth is within the sensor's error of what it reports, so the estimate never lags by more.
        share = min(rules["velocity_error"] / (norm(dvx, dvy) + 1e-9), 1.0)
        track["x"], track["y"], track["vx"], track["vy"] = x, y, vx + share * dvx, vy + share * dvy
        found += 1
    return found
