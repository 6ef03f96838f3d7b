"""What the robot is told: its own pose and the bodies in sight, each with a bounded error.

A body is in sight if any ray from the robot's centre reaches it. That is decided exactly, since the shield's proof
assumes that nothing in sight is missed.
"""

import math

import numpy as np

from rooms.chance import uniform
from rooms.robot import kinematics
from rooms.robot.compiling import helper, share
from rooms.robot.kinematics import POINT, VEHICLE, Record, distance_to
from rooms.robot.walls import Walls, clearance_at, first_wall

share(kinematics)

_PAST = 1e-7
"""Radians by which a ray clears the edge of what blocked the last one."""
_DRIFT = 0.4
"""The share of its bound by which the pose's error can change in a tick."""


@helper
def _edge(body: Record, x: float, y: float, side: float) -> tuple[float, float]:
    """The direction from (x, y), not of unit length, of a body's left (`side` 1) or right (-1) edge."""
    dx, dy = body["x"] - x, body["y"] - y
    if body["kind"] != VEHICLE:
        along, across = math.sqrt(max(dx * dx + dy * dy - body["radius"] ** 2, 0.0)), side * body["radius"]
        return dx * along - dy * across, dy * along + dx * across
    best_x, best_y = dx, dy
    for corner in range(4):
        along, across = body["half_length"] * (1 - 2 * (corner & 1)), body["half_width"] * (1 - (corner & 2))
        to_x, to_y = dx + along * body["cos"] - across * body["sin"], dy + along * body["sin"] + across * body["cos"]
        if side * (best_x * to_y - best_y * to_x) > 0:
            best_x, best_y = to_x, to_y
    return best_x, best_y


@helper
def _range_to(body: Record, x: float, y: float, dx: float, dy: float) -> float:
    """How far a ray from (x, y) along the unit vector (dx, dy) goes before it meets a body, or infinity."""
    to_x, to_y = body["x"] - x, body["y"] - y
    if body["kind"] != VEHICLE:
        along, inside = to_x * dx + to_y * dy, body["radius"] ** 2 - (to_x * dy - to_y * dx) ** 2
        return along - math.sqrt(inside) if inside >= 0 and along > 0 else math.inf
    if abs(to_x * dy - to_y * dx) > body["half_length"] + body["half_width"]:
        return math.inf
    cos, sin, enters, leaves = body["cos"], body["sin"], 0.0, math.inf
    for half in (body["half_length"], body["half_width"]):
        rate, middle = dx * cos + dy * sin, to_x * cos + to_y * sin
        rate = rate if abs(rate) > 1e-12 else 1e-12
        enters, leaves = max(enters, middle / rate - half / abs(rate)), min(leaves, middle / rate + half / abs(rate))
        cos, sin = -sin, cos
    return enters if enters <= leaves else math.inf


@helper
def _are_apart(one: Record, other: Record) -> bool:
    """True only for bodies that do not overlap, of which the nearer on one ray is the nearer on all."""
    if other["kind"] != VEHICLE:
        return distance_to(one, other["x"], other["y"]) > other["radius"]
    return distance_to(other, one["x"], one["y"]) > one["radius"] + one["half_length"] + one["half_width"]


@helper
def is_in_sight(walls: Walls, bodies: np.ndarray, index: int, x: float, y: float) -> bool:
    """Whether a ray from (x, y) reaches `bodies[index]` past the walls and the other bodies.

    Rays sweep the body from its right edge to its left. Each begins where the thing that blocked the last one ends.
    """
    body = bodies[index]
    (dx, dy), (last_x, last_y) = _edge(body, x, y, -1.0), _edge(body, x, y, 1.0)
    while True:
        scale = 1 / math.sqrt(dx * dx + dy * dy)
        dx, dy = (dx - _PAST * dy) * scale, (dy + _PAST * dx) * scale
        if dx * last_y - dy * last_x <= 0:
            return False
        length, blocker = _range_to(body, x, y, dx, dy), -1
        for other in range(len(bodies)):
            if other != index and _range_to(bodies[other], x, y, dx, dy) < length and _are_apart(body, bodies[other]):
                blocker = other
        if blocker >= 0:
            dx, dy = _edge(bodies[blocker], x, y, 1.0)
            continue
        # The ends of a ray are clear as far as the walls are from them, which in the open is all of it.
        free = max(clearance_at(walls, x + length * dx, y + length * dy), 0.0) if length < math.inf else 0.0
        row, column = first_wall(walls, x, y, dx, dy, length - free)
        if row < 0:
            return True
        for corner in range(4):
            to_x = walls.left + (column + (corner & 1)) * walls.resolution - x
            to_y = walls.bottom + (row + (corner >> 1)) * walls.resolution - y
            if dx * to_y - dy * to_x > 0:
                dx, dy = to_x, to_y


@helper
def in_disc(streams: np.ndarray, slot: int, radius: float) -> tuple[float, float]:
    """A point drawn evenly from a disc about the origin, from the slot's stream."""
    while True:
        x, y = 2 * uniform(streams, slot) - 1, 2 * uniform(streams, slot) - 1
        if x * x + y * y <= 1:
            return radius * x, radius * y


@helper
def locate(rules: Record, robot: Record, ego: Record, noise: np.ndarray, slot: int) -> None:
    """Fill the `MOTION` `ego` from the true `robot`. Its errors wander, as localisation's do, up to their bounds."""
    bound = rules["pose_error"]
    dx, dy = in_disc(noise, slot, _DRIFT * bound)
    dx, dy = dx + robot["error_x"], dy + robot["error_y"]
    scale = min(1.0, bound / (math.sqrt(dx * dx + dy * dy) + 1e-12))
    robot["error_x"], robot["error_y"] = dx * scale, dy * scale
    bound = rules["yaw_error"]
    robot["error_yaw"] = min(max(robot["error_yaw"] + _DRIFT * bound * (2 * uniform(noise, slot) - 1), -bound), bound)
    ego["x"], ego["y"] = robot["x"] + robot["error_x"], robot["y"] + robot["error_y"]
    ego["yaw"], ego["speed"], ego["turn"] = robot["yaw"] + robot["error_yaw"], robot["speed"], robot["turn"]


@helper
def detect(
    walls: Walls, rules: Record, robot: Record, bodies: np.ndarray, seen: np.ndarray, noise: np.ndarray, slot: int
) -> int:
    """Copy the `bodies` in sight and in range to the start of `seen`, with fresh errors, and return how many.

    `seen` must be longer than `bodies`.
    """
    x, y, near, count = robot["x"], robot["y"], 0, 0
    for index in range(len(bodies)):
        body = bodies[index]
        reach = rules["sensor_range"] + body["radius"] + body["half_length"] + body["half_width"]
        close = (body["x"] - x) ** 2 + (body["y"] - y) ** 2 <= reach * reach
        if close and (body["kind"] != VEHICLE or distance_to(body, x, y) <= rules["sensor_range"]):
            seen[near], near = body, near + 1
    # Those in sight are moved to the front. The others stay behind them, since they too can hide something.
    for index in range(near):
        if not rules["occlusion"] or is_in_sight(walls, seen[:near], index, x, y):
            if index > count:
                seen[-1] = seen[count]
                seen[count] = seen[index]
                seen[index] = seen[-1]
            count += 1
    for index in range(count):
        body = seen[index]
        dx, dy = in_disc(noise, slot, rules["obstacle_error"])
        body["x"], body["y"] = body["x"] + dx, body["y"] + dy
        dx, dy = in_disc(noise, slot, rules["velocity_error"])
        body["vx"], body["vy"] = body["vx"] + dx, body["vy"] + dy
    return count


@helper
def detect_points(
    walls: Walls, rules: Record, robot: Record, points: np.ndarray, seen: np.ndarray, noise: np.ndarray, slot: int
) -> int:
    """As `detect`, for `points` [n, 2] on walls. Only other walls hide them."""
    # The error bound is on a wall's outline, and the spacing of the points takes half a pixel of it.
    count, error = 0, max(rules["obstacle_error"] - walls.resolution / 2, 0.0)
    for index in range(len(points)):
        dx, dy = points[index, 0] - robot["x"], points[index, 1] - robot["y"]
        distance = math.sqrt(dx * dx + dy * dy) + 1e-12
        if distance <= rules["sensor_range"]:
            length = (distance - 2 * walls.resolution) * rules["occlusion"]
            if first_wall(walls, robot["x"], robot["y"], dx / distance, dy / distance, length)[0] < 0:
                body, (dx, dy) = seen[count], in_disc(noise, slot, error)
                body["x"], body["y"], body["cos"], body["kind"] = (
                    points[index, 0] + dx,
                    points[index, 1] + dy,
                    1.0,
                    POINT,
                )
                body["vx"] = body["vy"] = body["sin"] = body["half_length"] = body["half_width"] = body["radius"] = 0.0
                count += 1
    return count
