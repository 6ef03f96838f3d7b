"""People, who walk between random spots and stand at each for a while.

All steer round each other and round vehicles. The attentive steer round the robot too, and never step into it.
"""

import math

import numpy as np

from rooms.chance import uniform
from rooms.robot import kinematics
from rooms.robot.compiling import helper, share
from rooms.robot.footpaths import Footpaths, can_walk, centre_of, waypoint
from rooms.robot.kinematics import PERSON, Record, distance_to
from rooms.robot.sensing import in_disc
from rooms.robot.walls import Walls, clearance_at

share(kinematics)

CROWD = np.dtype(
    [(name, np.float64) for name in ("attentive", "radius", "room", "slowest", "fastest", "top_speed", "pause")],
    align=True,
)
"""The people's settings. `room` is what their centres keep from walls, so that no step between cuts a corner."""

WALKER = np.dtype(
    [(name, np.float64) for name in ("pace", "goal_x", "goal_y", "way_x", "way_y", "wish_x", "wish_y")]
    + [(name, np.float64) for name in ("pause", "look", "react", "stuck")]
    + [("spot", np.int32), ("attentive", np.bool_), ("by_vehicle", np.bool_)],
    align=True,
)
"""What a person intends. The seconds left are `pause` to stand, `look` to a new waypoint and `react` to a new wish."""

START_GAP = 1.5
"""Metres from the robot's outline within which no traffic begins, where the site has room for that."""
TRIES = 50
"""Draws of a starting position, of which the first that fits is taken."""

_ACCELERATION = 3.0
"""In m/s². A person whose way is barred stops at once."""
_REACTION = 0.3
"""The seconds between two choices of a velocity."""
_LOOK = 3.0
"""The most seconds between two choices of a waypoint."""
_HURRY = 1.15
"""The multiple of their own pace at which people step aside."""
_SLIDES = np.array([(1, 0), (0.8, 0.5), (0.8, -0.5), (0.35, 0.7), (0.35, -0.7), (0, 0.6), (0, -0.6), (0, 0)])
"""The shares of a step that go ahead and to the left, in the order in which they are tried."""
_FORESIGHT = 2.5
"""The seconds ahead for which people steer clear."""
_FROM_PEOPLE, _FROM_ROBOT, _FROM_VEHICLES = 0.15, 0.45, 0.35
"""The gaps, in metres, that they try to keep."""
_CLOSEST = 0.15
"""The gap that no step of theirs leaves to a vehicle, or if they are attentive to the robot."""
_SCATTER = 1.5
"""A person stands anywhere within this many metres of a spot."""
_GIVE_UP = 3.0
"""The seconds of being held up after which a person heads for another spot."""


@helper
def _choose_goal(walls: Walls, paths: Footpaths, crowd: Record, walker: Record, streams: np.ndarray, slot: int) -> None:
    walker["spot"] = int(uniform(streams, slot) * len(paths.spots))
    x, y = centre_of(walls, paths, paths.spots[walker["spot"]])
    dx, dy = in_disc(streams, slot, _SCATTER)
    if clearance_at(walls, x + dx, y + dy) >= crowd["room"] and can_walk(walls, x, y, x + dx, y + dy, crowd["room"]):
        x, y = x + dx, y + dy
    walker["goal_x"], walker["goal_y"], walker["look"], walker["stuck"] = x, y, 0.0, 0.0


@helper
def _look_ahead(walls: Walls, paths: Footpaths, crowd: Record, walker: Record, x: float, y: float) -> None:
    to_x, to_y = walker["goal_x"], walker["goal_y"]
    if not can_walk(walls, x, y, to_x, to_y, crowd["room"]):
        to_x, to_y = waypoint(walls, paths, walker["spot"], x, y, crowd["room"])
    walker["way_x"], walker["way_y"] = to_x, to_y
    walker["look"] = min(_LOOK, 0.5 * math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2) / walker["pace"])


@helper
def place_person(
    walls: Walls,
    paths: Footpaths,
    crowd: Record,
    walker: Record,
    body: Record,
    vehicles: np.ndarray,
    robot: Record,
    radius: float,
    streams: np.ndarray,
    slot: int,
) -> None:
    """Draw a person anywhere clear of `vehicles` and of the `robot` of this `radius`, walking or standing."""
    best = -math.inf
    for _ in range(TRIES):
        x, y = centre_of(walls, paths, paths.walkable[int(uniform(streams, slot) * len(paths.walkable))])
        spare = min(math.sqrt((x - robot["x"]) ** 2 + (y - robot["y"]) ** 2) - radius - crowd["radius"] - START_GAP, 0)
        for index in range(len(vehicles)):
            spare = min(spare, distance_to(vehicles[index], x, y) - crowd["radius"])
        if spare > best:
            best, body["x"], body["y"] = spare, x, y
        if spare == 0:
            break
    body["kind"], body["radius"], body["cos"] = PERSON, crowd["radius"], 1.0
    walker["attentive"] = uniform(streams, slot) < crowd["attentive"]
    walker["pace"] = crowd["slowest"] + uniform(streams, slot) * (crowd["fastest"] - crowd["slowest"])
    _choose_goal(walls, paths, crowd, walker, streams, slot)
    _look_ahead(walls, paths, crowd, walker, body["x"], body["y"])
    # People are found standing for the share of their time that they stand.
    walk = math.sqrt((walker["goal_x"] - body["x"]) ** 2 + (walker["goal_y"] - body["y"]) ** 2) / walker["pace"]
    walker["pause"] = uniform(streams, slot) * (crowd["pause"] * uniform(streams, slot) + walk) - walk
    dx, dy = walker["way_x"] - body["x"], walker["way_y"] - body["y"]
    scale = (walker["pause"] <= 0) * walker["pace"] / (math.sqrt(dx * dx + dy * dy) + 1e-9)
    body["vx"], body["vy"] = walker["wish_x"], walker["wish_y"] = dx * scale, dy * scale
    walker["react"], walker["by_vehicle"] = _REACTION * uniform(streams, slot), True


@helper
def _sidestep(dx: float, dy: float, vx: float, vy: float, apart: float) -> tuple[float, float]:
    """The velocity to add so as to pass `apart` from a thing at (dx, dy), which one nears at (vx, vy)."""
    squared = vx * vx + vy * vy + 1e-9
    time = (dx * vx + dy * vy) / squared
    if not 0 < time < _FORESIGHT:
        return 0.0, 0.0
    speed = math.sqrt(squared)
    miss = (vx * dy - vy * dx) / speed
    push = math.copysign(max(apart - abs(miss), 0.0), miss) / max(0.6 * time, 0.3) / speed
    return vy * push, -vx * push


@helper
def _may_step(
    walls: Walls, crowd: Record, body: Record, x: float, y: float, vehicles: np.ndarray, robot: Record, shun: float
) -> bool:
    """Whether a step to (x, y) keeps clear of walls, and comes no nearer to a vehicle or the robot than it may."""
    if clearance_at(walls, x, y) < crowd["room"]:
        return False
    dx, dy = robot["x"] - body["x"], robot["y"] - body["y"]
    if (robot["x"] - x) ** 2 + (robot["y"] - y) ** 2 < shun * shun and dx * (x - body["x"]) + dy * (y - body["y"]) > 0:
        return False
    for index in range(len(vehicles)):
        distance = distance_to(vehicles[index], x, y)
        if distance < crowd["radius"] + _CLOSEST and distance < distance_to(vehicles[index], body["x"], body["y"]):
            return False
    return True


@helper
def _decide(
    crowd: Record, rules: Record, walker: Record, body: Record, people: np.ndarray, vehicles: np.ndarray, robot: Record
) -> None:
    """Set the velocity that a person wishes for: toward the waypoint, unless standing, and clear of what is about."""
    x, y, pace = body["x"], body["y"], walker["pace"]
    aim_x = aim_y = vx = vy = 0.0
    if walker["pause"] <= 0:
        aim_x, aim_y = walker["way_x"] - x, walker["way_y"] - y
        scale = pace / (math.sqrt(aim_x * aim_x + aim_y * aim_y) + 1e-9)
        vx, vy = aim_x, aim_y = aim_x * scale, aim_y * scale
        held_up = body["vx"] * aim_x + body["vy"] * aim_y < 0.3 * pace * pace
        walker["stuck"] = max(walker["stuck"] + (1.0 if held_up else -0.5) * _REACTION, 0.0)
        for index in range(len(people)):
            other = people[index]
            dx, dy = other["x"] - x, other["y"] - y
            if 0 < dx * dx + dy * dy < 9.0:
                dx, dy = _sidestep(dx, dy, aim_x - other["vx"], aim_y - other["vy"], 2 * crowd["radius"] + _FROM_PEOPLE)
                vx, vy = vx + dx, vy + dy
        dx, dy = robot["x"] - x, robot["y"] - y
        if walker["attentive"] and dx * dx + dy * dy < 36.0:
            ux, uy = aim_x - robot["speed"] * math.cos(robot["yaw"]), aim_y - robot["speed"] * math.sin(robot["yaw"])
            dx, dy = _sidestep(dx, dy, ux, uy, crowd["radius"] + rules["radius"] + _FROM_ROBOT)
            vx, vy = vx + dx, vy + dy
    walker["by_vehicle"] = False
    for index in range(len(vehicles)):
        other = vehicles[index]
        dx, dy = other["x"] - x, other["y"] - y
        if dx * dx + dy * dy < (other["half_length"] + other["half_width"] + crowd["radius"] + 2.0) ** 2:
            ux, uy, walker["by_vehicle"] = aim_x - other["vx"], aim_y - other["vy"], True
            along, across = ux * other["cos"] + uy * other["sin"], uy * other["cos"] - ux * other["sin"]
            breadth = abs(along) * other["half_width"] + abs(across) * other["half_length"]
            breadth /= math.sqrt(ux * ux + uy * uy) + 1e-9
            dx, dy = _sidestep(dx, dy, ux, uy, breadth + crowd["radius"] + _FROM_VEHICLES)
            vx, vy = vx + dx, vy + dy
    scale = min(1.0, min(_HURRY * pace, crowd["top_speed"]) / (math.sqrt(vx * vx + vy * vy) + 1e-9))
    walker["wish_x"], walker["wish_y"] = vx * scale, vy * scale


@helper
def _slide(
    walls: Walls, crowd: Record, rules: Record, body: Record, vehicles: np.ndarray, robot: Record, shun: float
) -> None:
    """Turn a barred step along what bars it: ever further to either side, and ever slower."""
    vx, vy, period = body["vx"], body["vy"], rules["period"]
    for turn in range(len(_SLIDES)):
        cos, sin = _SLIDES[turn, 0], _SLIDES[turn, 1]
        body["vx"], body["vy"] = vx * cos - vy * sin, vx * sin + vy * cos
        if _may_step(
            walls, crowd, body, body["x"] + body["vx"] * period, body["y"] + body["vy"] * period, vehicles, robot, shun
        ):
            break


@helper
def steer_people(
    walls: Walls,
    paths: Footpaths,
    crowd: Record,
    rules: Record,
    walkers: np.ndarray,
    people: np.ndarray,
    vehicles: np.ndarray,
    robot: Record,
    streams: np.ndarray,
    slot: int,
) -> None:
    """Set the velocity that each of the `BODY` records `people` keeps for the coming period."""
    period = rules["period"]
    change, closest = _ACCELERATION * period, crowd["radius"] + rules["radius"] + _CLOSEST + robot["speed"] * period
    for index in range(len(people)):
        walker, body = walkers[index], people[index]
        x, y = body["x"], body["y"]
        walker["pause"], walker["look"], walker["react"] = (
            walker["pause"] - period,
            walker["look"] - period,
            walker["react"] - period,
        )
        if walker["react"] <= 0:
            walker["react"] = max(walker["react"] + _REACTION, 0.0)
            reach = max(0.3, walker["pace"] * max(period, _REACTION))
            arrived = walker["pause"] <= 0 and (walker["goal_x"] - x) ** 2 + (walker["goal_y"] - y) ** 2 < reach * reach
            if arrived or walker["stuck"] > _GIVE_UP:
                walker["pause"] = arrived * crowd["pause"] * uniform(streams, slot)
                _choose_goal(walls, paths, crowd, walker, streams, slot)
            if walker["pause"] <= 0 and walker["look"] <= 0:
                _look_ahead(walls, paths, crowd, walker, x, y)
            _decide(crowd, rules, walker, body, people, vehicles, robot)
        dx, dy = walker["wish_x"] - body["vx"], walker["wish_y"] - body["vy"]
        scale = 1.0 if dx * dx + dy * dy <= change * change else change / math.sqrt(dx * dx + dy * dy)
        body["vx"], body["vy"] = body["vx"] + dx * scale, body["vy"] + dy * scale
        x, y, shun = x + body["vx"] * period, y + body["vy"] * period, walker["attentive"] * closest
        by_robot = (robot["x"] - x) ** 2 + (robot["y"] - y) ** 2 < shun * shun
        by_wall = clearance_at(walls, x, y) < crowd["room"]
        if by_wall:
            walker["look"] = 0.0
        if walker["by_vehicle"] or by_robot or by_wall:
            _slide(walls, crowd, rules, body, vehicles, robot, shun)
