"""Traffic that hunts the robot, with sensors that err as far as they may: a test of the shield.

Every person and moving vehicle lies in wait near the robot's way, most of them hidden and close against a wall. Each
knows where the robot truly is, and runs at its leading half at its own top speed, from just before it would be seen.
Hunters keep the shield's assumptions: they enter no wall, and they never jump.
"""

import math

import numpy as np

from rooms.chance import uniform
from rooms.robot import physics
from rooms.robot.compiling import helper, kernel
from rooms.robot.kinematics import VEHICLE, Record, distance_to
from rooms.robot.physics import TripState
from rooms.robot.sensing import in_disc, is_in_sight
from rooms.robot.simulator import RobotSimulator
from rooms.robot.site import Site
from rooms.robot.traffic import SiteTraffic
from rooms.robot.walls import Walls, clearance_at, pixel_at

HUNTER = np.dtype(
    [("speed", np.float64), ("trigger", np.float64), ("hidden", np.bool_), ("running", np.bool_)], align=True
)
"""It runs once the robot is within `trigger` metres or, if it is `hidden`, within `_POUNCE` and about to see it."""

_POUNCE = 2.5
_TRIES = 150
_FINEST = 0.005
"""The shortest step in metres by which a move is tested against a wall."""


@helper
def _fits(walls: Walls, body: Record, dx: float, dy: float) -> bool:
    """Whether a body can slide by (dx, dy) without touching a wall."""
    x, y, length = body["x"], body["y"], math.sqrt(dx * dx + dy * dy)
    reach = math.hypot(body["half_length"], body["half_width"]) + body["radius"] + length + walls.resolution
    if clearance_at(walls, x, y) > reach:
        return True
    (low, left), (high, right) = pixel_at(walls, x - reach, y - reach), pixel_at(walls, x + reach, y + reach)
    side = walls.resolution
    for row in range(low, high + 1):
        following = left
        while following <= right:
            column = following
            following += 1 + max(int(walls.clearance[row, column] / side), 0)
            if walls.clearance[row, column] >= 0:
                continue
            # The distance from a point to a convex body that slides is convex in time, so once it rises it is safe.
            at_x, at_y, gone, last = (
                walls.left + (column + 0.5) * side,
                walls.bottom + (row + 0.5) * side,
                0.0,
                math.inf,
            )
            while True:
                share = min(gone / (length + 1e-12), 1.0)
                gap = distance_to(body, at_x - share * dx, at_y - share * dy) - side / math.sqrt(2) - _FINEST
                if gap < 0:
                    return False
                if gap >= last or gone >= length or gap > length:
                    break
                gone, last = gone + max(gap, _FINEST), gap
    return True


@helper
def _lie_in_wait(
    walls: Walls, rules: Record, state: TripState, slot: int, index: int, hunter: Record, to_x: float, to_y: float
) -> None:
    """Move a body to a spot beside the line from the robot to (`to_x`, `to_y`). Failing that, it stays where it is."""
    robot, body, streams = state.robots[slot], state.bodies[slot, index], state.streams
    x, y, cos, sin = body["x"], body["y"], body["cos"], body["sin"]
    size, away = (
        body["radius"] + min(body["half_length"], body["half_width"]),
        math.hypot(to_x - robot["x"], to_y - robot["y"]),
    )
    hunter["hidden"], hunter["running"] = uniform(streams, slot) < 0.85, False
    hunter["trigger"] = uniform(streams, slot) * (1.0 if hunter["hidden"] else _POUNCE)
    for _ in range(_TRIES):
        share = min(1.0, 4.0 / (away + 1e-9)) * uniform(streams, slot)
        dx, dy = in_disc(streams, slot, 1.5 + 2 * size)
        body["x"], body["y"] = (
            robot["x"] + share * (to_x - robot["x"]) + dx,
            robot["y"] + share * (to_y - robot["y"]) + dy,
        )
        room = clearance_at(walls, body["x"], body["y"])
        if room < size - 2 * walls.resolution or (hunter["hidden"] and room > 1.3 * size):
            continue
        if body["kind"] == VEHICLE:
            yaw = (
                math.pi
                / 4
                * (int(8 * uniform(streams, slot)) + (uniform(streams, slot) < 0.3) * uniform(streams, slot))
            )
            body["cos"], body["sin"] = math.cos(yaw), math.sin(yaw)
        if distance_to(body, robot["x"], robot["y"]) < rules["radius"] + 0.6:
            continue
        seen = hunter["hidden"] and is_in_sight(walls, state.bodies[slot, index : index + 1], 0, robot["x"], robot["y"])
        if not seen and _fits(walls, body, 0.0, 0.0):
            return
    body["x"], body["y"], body["cos"], body["sin"] = x, y, cos, sin


@kernel
def lie_in_wait(
    walls: Walls, rules: np.ndarray, state: TripState, hunters: np.ndarray, slots: np.ndarray, destinations: np.ndarray
) -> None:
    """Post the `hunters` [slot, body] of trips that begin in `slots` [n], and lead to `destinations` [n, 2]."""
    for row, slot in enumerate(slots):
        for index in range(hunters.shape[1]):
            if hunters[slot, index]["speed"] > 0:
                to_x, to_y = destinations[row, 0], destinations[row, 1]
                _lie_in_wait(walls, rules[0], state, slot, index, hunters[slot, index], to_x, to_y)


@kernel
def hunt(walls: Walls, rules: np.ndarray, state: TripState, hunters: np.ndarray, slots: np.ndarray) -> None:
    """Choose the velocity of every body of `slots` for the coming period."""
    period, radius = rules[0]["period"], rules[0]["radius"]
    for slot in slots:
        robot, bodies = state.robots[slot], state.bodies[slot]
        x, y, speed, cos, sin = robot["x"], robot["y"], robot["speed"], math.cos(robot["yaw"]), math.sin(robot["yaw"])
        for index in range(len(bodies)):
            body, hunter = bodies[index], hunters[slot, index]
            body["vx"] = body["vy"] = state.spins[slot, index] = 0.0
            gap = distance_to(body, x, y) - radius
            if not hunter["running"] and gap < _POUNCE and speed > 0:
                next_x, next_y = x + speed * period * cos, y + speed * period * sin
                found = hunter["hidden"] and is_in_sight(walls, bodies, index, next_x, next_y)
                hunter["running"] = found or gap < hunter["trigger"]
            if not hunter["running"] or hunter["speed"] == 0:
                continue
            ahead = radius / 4 + speed * min(gap / (hunter["speed"] + speed), 0.5)
            bearing = math.atan2(y + ahead * sin - body["y"], x + ahead * cos - body["x"])
            for swerve in range(13):
                heading = bearing + 0.3 * ((swerve + 1) // 2) * (1 if swerve & 1 else -1)
                vx, vy = hunter["speed"] * math.cos(heading), hunter["speed"] * math.sin(heading)
                if _fits(walls, body, vx * period, vy * period):
                    body["vx"], body["vy"] = vx, vy
                    break


@kernel
def mislead(rules: np.ndarray, state: TripState, habits: np.ndarray, slots: np.ndarray) -> None:
    """Add the largest errors to exact readings. Every body seems further off than it is.

    A slot's habit, from 0 to 1, decides whether the robot believes that it is further back, further from the nearest
    body, or off in one fixed direction.
    """
    limits = rules[0]
    for slot in slots:
        robot, ego, habit, nearest = state.robots[slot], state.egos[slot], habits[slot], math.inf
        x, y, away = robot["x"], robot["y"], robot["yaw"] + math.pi if habit < 0.25 else 1000 * habit
        for index in range(state.bodies.shape[1] if habit > 0.5 else 0):
            body = state.bodies[slot, index]
            if distance_to(body, x, y) < nearest:
                nearest, away = distance_to(body, x, y), math.atan2(y - body["y"], x - body["x"])
        ego["x"], ego["y"] = x + limits["pose_error"] * math.cos(away), y + limits["pose_error"] * math.sin(away)
        ego["yaw"] = robot["yaw"] + limits["yaw_error"] * (1 if int(1e6 * habit) & 1 else -1)
        for index in range(state.counts[slot]):
            body = state.seen[slot, index]
            scale = limits["obstacle_error"] / (math.hypot(body["x"] - x, body["y"] - y) + 1e-9)
            body["x"], body["y"] = body["x"] + scale * (body["x"] - x), body["y"] + scale * (body["y"] - y)


class HuntedSimulator(RobotSimulator):
    """A `RobotSimulator` whose people and moving vehicles hunt the robot."""

    def __init__(self, site: Site, traffic: SiteTraffic, size: int, deadlines: np.ndarray) -> None:
        super().__init__(site, traffic, size, deadlines)
        self.hunters, self._habits = np.zeros(self.state.bodies.shape, HUNTER), np.zeros(size)
        self.hunters["speed"] = [*traffic.models["fastest"], *[site.settings.people.top_speed] * traffic.people]
        self._exact = self.tables.rules.copy()
        self._exact[["pose_error", "yaw_error", "obstacle_error"]] = 0

    def _begin(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray, scatter: bool) -> None:
        super()._begin(slots, seeds, entrances, scatter)
        slots = np.arange(self.size)[slots]
        destinations = self.site.place_xy[self.destinations[slots]]
        lie_in_wait(self.traffic.walls, self.tables.rules, self.state, self.hunters, slots, destinations)
        self._habits[slots] = (self.state.streams[slots] >> np.uint64(11)) * 2.0**-53
        self.sense(slots)

    def steer_traffic(self, slots: np.ndarray) -> None:
        hunt(self.traffic.walls, self.tables.rules, self.state, self.hunters, slots)

    def sense(self, slots: np.ndarray) -> None:
        physics.sense(self.traffic, self._exact, self.state, slots)
        mislead(self.tables.rules, self.state, self._habits, slots)
