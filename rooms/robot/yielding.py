"""When to give way to a vehicle that drives, and where the robot is out of its way. It needs numpy alone.

A vehicle's lane is the strip along its length: ahead of it while it drives, and both ways once it has stood for a
moment, since it may be waiting for the robot. It also needs room to turn on the spot.
"""

import numpy as np

from .kinematics import VEHICLE, Record, norm
from .standing import distance_from_line, gap_to, is_standing

LANE = 5.0
"""The metres of a lane that count, from the vehicle's end."""
HOLD_BACK = 1.4
"""The metres beyond its margin at which the robot stops for a vehicle on its route, and so does not hold it up."""
FURTHER = 0.5
"""The metres more that a refuge keeps from a vehicle which did not move for the last one."""


def drives(thing: Record, x: float, y: float) -> bool:
    """Whether a thing is a vehicle that has been seen to move, and is near enough to (x, y) to matter."""
    if thing["kind"] != VEHICLE or thing["tries"] == 0:
        return False
    return norm(thing["x"] - x, thing["y"] - y) < LANE + thing["half_length"]


def _offsets(vehicle: Record, x: float, y: float) -> tuple[float, float]:
    """How far a point is along the lane, which is negative off its near end, and how far from the lane's edge."""
    dx, dy, cos, sin = x - vehicle["x"], y - vehicle["y"], vehicle["cos"], vehicle["sin"]
    along, speed = dx * cos + dy * sin, vehicle["vx"] * cos + vehicle["vy"] * sin
    if is_standing(vehicle):
        along = abs(along)
    elif speed * speed <= (vehicle["vx"] ** 2 + vehicle["vy"] ** 2) / 2:
        along = -abs(along)  # it is turning, to who knows where
    elif speed < 0:
        along = -along
    return along, abs(dy * cos - dx * sin) - vehicle["half_width"]


def is_in_the_way(
    rules: Record, vehicle: Record, route: np.ndarray, length: int, x: float, y: float, far: bool
) -> bool:
    """Whether the route of a robot at (x, y) meets a vehicle or leads up its lane.

    A meeting counts only when it is near, unless `far` is set.
    """
    margin, (own, _) = rules["body_margin"], _offsets(vehicle, x, y)
    near = far or gap_to(vehicle, x, y) < margin + HOLD_BACK
    for index in range(length - 1):
        one, other = route[index], route[index + 1]
        if near and distance_from_line(vehicle, one["x"], one["y"], other["x"], other["y"]) < margin:
            return True
        along, aside = _offsets(vehicle, other["x"], other["y"])
        if 0 < along < own - 1.5 and aside < margin - 0.1:
            return True
    return False


def is_refuge(rules: Record, things: np.ndarray, used: int, x: float, y: float, slack: float) -> bool:
    """Whether a robot at (x, y) is out of the way of every vehicle that drives, to within `slack` metres."""
    for index in range(used):
        vehicle = things[index]
        if vehicle["kind"] == VEHICLE and vehicle["tries"]:
            room = rules["body_margin"] + FURTHER * (vehicle["tries"] == 1) - slack
            along, aside = _offsets(vehicle, x, y)
            swing = norm(vehicle["half_length"], vehicle["half_width"]) + room + 0.1
            may_turn = is_standing(vehicle) or vehicle["vx"] == vehicle["vy"] == 0
            if (along > 0 and aside < room) or (may_turn and norm(x - vehicle["x"], y - vehicle["y"]) < swing):
                return False
    return True


def is_overrun(
    rules: Record, things: np.ndarray, used: int, from_x: float, from_y: float, x: float, y: float, metres: float
) -> bool:
    """Whether a vehicle would be at (x, y) before a robot that drives so many `metres` up the lane to get there."""
    for index in range(used):
        vehicle = things[index]
        if drives(vehicle, x, y) and not is_standing(vehicle):
            along, aside = _offsets(vehicle, x, y)
            comes = norm(vehicle["vx"], vehicle["vy"]) * metres / rules["top_speed"]
            reached = vehicle["half_length"] + rules["body_margin"] + comes
            if aside < rules["body_margin"] and 0 < along < min(reached, _offsets(vehicle, from_x, from_y)[0] - 0.5):
                return True
    return False
