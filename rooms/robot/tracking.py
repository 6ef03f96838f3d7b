"""Steadier velocities for the bodies in sight, from their tracks. The shield uses none. It needs numpy alone."""

import numpy as np

from .kinematics import POINT, Record, norm

MAX_TRACKS = 24
TRACK = np.dtype([(name, np.float64) for name in ("x", "y", "vx", "vy", "radius", "unseen")])
"""Where a body is, its estimated velocity, its radius if it is a person, and the seconds since it was seen."""

_REPORTED, _DISPLACED = 0.37, 0.33
"""The weights of the velocity that the sensor reports, and of the displacement. The last estimate has the rest."""
_SWERVE = 1.0
"""In m/s: how far from its last velocity a body may have moved, and still be taken for the same."""
_COASTING = 2.0
"""The seconds for which a person who has gone out of sight is taken to walk on."""


def follow_bodies(
    rules: Record, tracks: np.ndarray, known: int, bodies: np.ndarray, count: int, elapsed: float
) -> tuple[int, int]:
    """Match `bodies[:count]` to the `known` tracks of `elapsed` seconds ago.

    `tracks` is `TRACK` [2, MAX_TRACKS], whose second row is scratch space. The first is in the order of `bodies`,
    followed by people who are out of sight. Returns how many tracks there are without those, and with them.
    """
    now, before, found = tracks[0], tracks[1], 0
    for index in range(known):
        before[index] = now[index]
    while found < min(count, MAX_TRACKS) and bodies[found]["kind"] != POINT:
        body, track = bodies[found], now[found]
        x, y, vx, vy = body["x"], body["y"], body["vx"], body["vy"]
        nearest, match, dvx, dvy = 2 * rules["obstacle_error"] + _SWERVE * elapsed, -1, 0.0, 0.0
        for index in range(known if elapsed > 0 else 0):
            last = before[index]
            dx, dy = x - last["x"], y - last["y"]
            miss = norm(dx - elapsed * last["vx"], dy - elapsed * last["vy"])
            if miss < nearest:
                nearest, match, kept = miss, index, 1 - _REPORTED - _DISPLACED
                dvx = _DISPLACED * (dx / elapsed - vx) + kept * (last["vx"] - vx)
                dvy = _DISPLACED * (dy / elapsed - vy) + kept * (last["vy"] - vy)
        # The truth is within the sensor's error of what it reports, so the estimate never lags by more.
        share = min(rules["velocity_error"] / (norm(dvx, dvy) + 1e-9), 1.0)
        track["x"], track["y"], track["vx"], track["vy"] = x, y, vx + share * dvx, vy + share * dvy
        track["radius"], track["unseen"], found = body["radius"], 0.0, found + 1
        if match >= 0:
            before[match]["unseen"] = _COASTING
    remembered = found
    for index in range(known):
        last = before[index]
        last["unseen"] += elapsed
        if last["radius"] > 0 and last["unseen"] < _COASTING and remembered < MAX_TRACKS:
            last["x"], last["y"] = last["x"] + elapsed * last["vx"], last["y"] + elapsed * last["vy"]
            now[remembered] = last
            remembered += 1
    return found, remembered
