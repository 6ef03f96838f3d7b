"""The first contact within a period, in continuous time, and whose fault it is.

It is found by conservative advancement (Mirtich, 1996): time moves on by the gap over the fastest that it can close,
so no overlap is stepped over.
"""

import math

import numpy as np

from rooms.robot import kinematics
from rooms.robot.compiling import helper, share
from rooms.robot.kinematics import Record, advance, distance_to, nearest_point
from rooms.robot.walls import Walls, clearance_at, nearest_wall

share(kinematics)

TOUCHING = 1e-5
"""Metres. Bodies that are closer than this are in contact."""


@helper
def motion_at(
    rules: Record, robot: Record, speed: float, turn: float, time: float
) -> tuple[float, float, float, float, float]:
    """The robot's `MOTION`, `time` seconds into a period at whose end it has this `speed` and `turn` rate."""
    swing = (turn - robot["turn"]) / rules["period"]
    if speed > 0:
        driven, now = time, robot["speed"] + (speed - robot["speed"]) * time / rules["period"]
    else:
        driven, now = min(time, robot["speed"] / rules["braking"]), max(robot["speed"] - rules["braking"] * time, 0.0)
    x, y, yaw, first_turn = robot["x"], robot["y"], robot["yaw"], robot["turn"]
    x, y, _ = advance(x, y, yaw, robot["speed"], first_turn, now, first_turn + swing * driven, driven)
    return x, y, yaw + time * (first_turn + swing * time / 2), now, first_turn + swing * time


@helper
def meets_wall(walls: Walls, rules: Record, robot: Record, speed: float, turn: float) -> tuple[float, float, float]:
    """When in the coming period the robot first touches a wall, or infinity, and the point of contact."""
    period, radius, closing = rules["period"], rules["radius"], max(robot["speed"], speed)
    reach, time = radius + closing * period + 2 * TOUCHING, 0.0
    if closing > 0 and clearance_at(walls, robot["x"], robot["y"]) < reach:
        while time <= period:
            x, y, _, _, _ = motion_at(rules, robot, speed, turn, time)
            distance, at_x, at_y = nearest_wall(walls, x, y, reach)
            if distance - radius < TOUCHING:
                return time, at_x, at_y
            time += (distance - radius) / closing
    return math.inf, 0.0, 0.0


@helper
def meets_body(
    rules: Record, robot: Record, speed: float, turn: float, body: Record, spin: float
) -> tuple[float, float, float]:
    """As `meets_wall`, for a `BODY` that keeps its velocity through the period and turns at `spin` rad/s."""
    period, radius, time = rules["period"], rules["radius"], 0.0
    closing = max(robot["speed"], speed) + math.sqrt(body["vx"] ** 2 + body["vy"] ** 2) + 1e-9
    closing += abs(spin) * (body["half_length"] + body["half_width"])
    if distance_to(body, robot["x"], robot["y"]) - radius < closing * period + TOUCHING:
        while time <= period:
            x, y, _, _, _ = motion_at(rules, robot, speed, turn, time)
            # Rather than move the body on, move the robot back by as much.
            dx, dy = x - body["x"] - time * body["vx"], y - body["y"] - time * body["vy"]
            cos, sin = math.cos(spin * time), math.sin(spin * time)
            back_x, back_y = body["x"] + dx * cos + dy * sin, body["y"] + dy * cos - dx * sin
            near_x, near_y = nearest_point(body, back_x, back_y)
            dx, dy = near_x - back_x, near_y - back_y
            distance = math.sqrt(dx * dx + dy * dy)
            gap = distance - body["radius"] - radius
            if gap < TOUCHING:
                scale = radius / max(distance, 1e-12)
                return time, x + scale * (dx * cos - dy * sin), y + scale * (dy * cos + dx * sin)
            time += gap / closing
    return math.inf, 0.0, 0.0


@helper
def first_contact(
    walls: Walls, rules: Record, robot: Record, speed: float, turn: float, bodies: np.ndarray, spins: np.ndarray
) -> tuple[float, float, float, bool]:
    """The time into the coming period of the first contact, or infinity; its point; and whether the robot is at fault.

    It is at fault for a wall, and for a body if it is moving and the point of contact is on its leading half.
    """
    first, at_x, at_y = meets_wall(walls, rules, robot, speed, turn)
    at_fault = first < math.inf
    for index in range(len(bodies)):
        time, touch_x, touch_y = meets_body(rules, robot, speed, turn, bodies[index], spins[index])
        if time < first:
            first, at_x, at_y = time, touch_x, touch_y
            x, y, yaw, now, _ = motion_at(rules, robot, speed, turn, time)
            at_fault = now > 0 and (at_x - x) * math.cos(yaw) + (at_y - y) * math.sin(yaw) >= 0
    return first, at_x, at_y, at_fault
