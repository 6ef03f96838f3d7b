"""Vehicles, which follow their tracks and may brake for the robot. They brake for nothing else."""

import math

import numpy as np

from rooms.chance import uniform
from rooms.robot.compiling import helper
from rooms.robot.kinematics import VEHICLE, Record
from rooms.robot.people import START_GAP, TRIES

MODEL = np.dtype(
    [(name, np.float64) for name in ("half_length", "half_width", "speed", "fastest")]
    + [("first", np.int64), ("poses", np.int64), ("yields", np.bool_)],
    align=True,
)
"""One vehicle, and its rows of the table of poses. No point of it is faster than `fastest`; if parked, `speed` is 0."""

PROGRESS = np.dtype([("phase", np.float64), ("rate", np.float64), ("yaw", np.float64)], align=True)
"""How many poses along its track a vehicle is, and the share of its speed at which it drives."""

_BRAKING, _ACCELERATION = 2.0, 1.0
"""In m/s²."""
_AHEAD, _BESIDE = 0.7, 0.3
"""A vehicle that yields keeps `_BESIDE` metres from the robot, and begins to brake up to `_AHEAD` metres early."""


@helper
def _pose(poses: np.ndarray, model: Record, phase: float) -> tuple[float, float, float]:
    """Between two poses of a track. The yaw is known only up to a half turn, which leaves a rectangle as it was."""
    one, other = model["first"] + int(phase) % model["poses"], model["first"] + (int(phase) + 1) % model["poses"]
    share = phase - int(phase)
    return (
        poses[one, 0] + share * (poses[other, 0] - poses[one, 0]),
        poses[one, 1] + share * (poses[other, 1] - poses[one, 1]),
        poses[one, 2] + share * _lesser_turn(poses[other, 2] - poses[one, 2]),
    )


@helper
def _lesser_turn(angle: float) -> float:
    return angle - math.pi * math.floor(angle / math.pi + 0.5)


@helper
def _distance(poses: np.ndarray, model: Record, phase: float, robot: Record) -> float:
    """From the robot's centre to the vehicle's outline, were it at `phase`."""
    x, y, yaw = _pose(poses, model, phase)
    dx, dy, cos, sin = robot["x"] - x, robot["y"] - y, math.cos(yaw), math.sin(yaw)
    along, across = abs(dx * cos + dy * sin) - model["half_length"], abs(dy * cos - dx * sin) - model["half_width"]
    return math.sqrt(max(along, 0.0) ** 2 + max(across, 0.0) ** 2)


@helper
def place_vehicle(
    poses: np.ndarray,
    model: Record,
    rules: Record,
    progress: Record,
    body: Record,
    robot: Record,
    streams: np.ndarray,
    slot: int,
) -> None:
    """Draw a vehicle anywhere on its track that is clear of the robot."""
    best = -1.0
    for _ in range(TRIES):
        phase = uniform(streams, slot) * model["poses"]
        distance = _distance(poses, model, phase, robot)
        if distance > best:
            best, progress["phase"] = distance, phase
        if distance >= rules["radius"] + START_GAP:
            break
    body["x"], body["y"], progress["yaw"] = _pose(poses, model, progress["phase"])
    body["kind"], body["half_length"], body["half_width"] = VEHICLE, model["half_length"], model["half_width"]
    body["cos"], body["sin"] = math.cos(progress["yaw"]), math.sin(progress["yaw"])
    # One that yields begins no faster than it can stop from.
    able = math.sqrt(2 * _BRAKING * max(best - rules["radius"] - _BESIDE, 0.0)) / max(model["fastest"], 1e-9)
    progress["rate"] = 0.0 if model["speed"] == 0 else min(able, 1.0) if model["yields"] else 1.0
    x, y, _ = _pose(poses, model, progress["phase"] + progress["rate"])
    body["vx"], body["vy"] = (x - body["x"]) / rules["period"], (y - body["y"]) / rules["period"]


@helper
def steer_vehicle(
    poses: np.ndarray, model: Record, rules: Record, progress: Record, body: Record, robot: Record
) -> float:
    """Set the velocity that a vehicle's `body` keeps for the coming period, and return its turn rate."""
    if model["speed"] == 0:
        return 0.0
    period, fastest, brakes = rules["period"], model["fastest"], False
    # As the distance that its fastest point covers, so that a swinging corner counts as the front does.
    ahead = (progress["rate"] * fastest) ** 2 / (2 * _BRAKING) + fastest * period + _AHEAD
    near = ahead + model["half_length"] + model["half_width"] + rules["radius"] + _BESIDE
    if model["yields"] and (robot["x"] - body["x"]) ** 2 + (robot["y"] - body["y"]) ** 2 < near * near:
        limit = min(rules["radius"] + _BESIDE, _distance(poses, model, progress["phase"], robot) - 1e-3)
        samples = int(ahead / 0.15) + 1
        for sample in range(1, samples + 1):
            phase = progress["phase"] + sample / samples * ahead / (fastest * period)
            brakes = brakes or _distance(poses, model, phase, robot) < limit
    change = (-_BRAKING if brakes else _ACCELERATION) * period / fastest
    progress["rate"] = min(max(progress["rate"] + change, 0.0), 1.0)
    progress["phase"] = (progress["phase"] + progress["rate"]) % model["poses"]
    x, y, yaw = _pose(poses, model, progress["phase"])
    body["vx"], body["vy"] = (x - body["x"]) / period, (y - body["y"]) / period
    turned = _lesser_turn(yaw - progress["yaw"])
    progress["yaw"] += turned
    return turned / period
