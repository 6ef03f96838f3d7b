"""The true state of a batch of trips, and the kernels that begin them, advance them by a period, and sense."""

import math
from typing import NamedTuple

import numpy as np

from rooms.chance import begin, uniform
from rooms.robot.compiling import helper, kernel
from rooms.robot.contact import first_contact, motion_at
from rooms.robot.kinematics import BODY, MOTION, Record, distance_to, reachable
from rooms.robot.people import TRIES, WALKER, place_person, steer_people
from rooms.robot.sensing import detect, detect_points, in_disc, locate
from rooms.robot.traffic import SiteTraffic
from rooms.robot.vehicles import PROGRESS, place_vehicle, steer_vehicle
from rooms.robot.walls import clearance_at

UNTOUCHED, STRUCK, AT_FAULT = range(3)

ROBOT = np.dtype(
    [(name, np.float64) for name in ("x", "y", "yaw", "speed", "turn", "error_x", "error_y", "error_yaw")]
    + [(name, np.float64) for name in ("seconds", "metres", "contact_x", "contact_y")]
    + [("contact", np.int64)],
    align=True,
)
"""A robot's true `MOTION`, the errors in what it believes, what it has driven, and how and where it was touched."""

_SCATTER = 1.0
"""The metres from a door within which an episode that begins there may begin."""


class TripState(NamedTuple):
    """Every array has one row for each slot."""

    robots: np.ndarray
    """`ROBOT`."""
    pending: np.ndarray
    """[slot, latency + 1, 2]: the speeds and turn rates that are commanded but not yet in effect, oldest first."""
    bodies: np.ndarray
    """`BODY` [slot, body]: the vehicles and then the people, each with its velocity over the last period."""
    spins: np.ndarray
    """[slot, body]: their turn rates."""
    progress: np.ndarray
    """`PROGRESS` [slot, vehicle]."""
    walkers: np.ndarray
    """`WALKER` [slot, person]."""
    streams: np.ndarray
    noise: np.ndarray
    """Random streams for the traffic and for the sensors, kept apart so that the robot does not change the first."""
    egos: np.ndarray
    """`MOTION`: what the robot believes of itself."""
    seen: np.ndarray
    counts: np.ndarray
    """The first `counts[slot]` of the `BODY` records `seen[slot]` are what it is told of."""


def new_state(traffic: SiteTraffic, slots: int, latency: int) -> TripState:
    """The state of `slots` trips, none of which has begun."""
    vehicles, bodies = len(traffic.models), len(traffic.models) + traffic.people
    return TripState(
        np.zeros(slots, ROBOT),
        np.zeros((slots, latency + 1, 2)),
        np.zeros((slots, bodies), BODY),
        np.zeros((slots, bodies)),
        np.zeros((slots, vehicles), PROGRESS),
        np.zeros((slots, traffic.people), WALKER),
        np.zeros(slots, np.uint64),
        np.zeros(slots, np.uint64),
        np.zeros(slots, MOTION),
        np.zeros((slots, bodies + len(traffic.points) + 1), BODY),
        np.zeros(slots, np.int64),
    )


@helper
def _place_robot(
    traffic: SiteTraffic, rules: Record, state: TripState, slot: int, x: float, y: float, scatter: bool
) -> None:
    """At rest and facing anywhere. With `scatter` it is moved off any parked vehicle that covers (x, y)."""
    robot, bodies, streams = state.robots[slot], state.bodies[slot], state.streams
    robot["x"], robot["y"], robot["yaw"] = x, y, math.tau * uniform(streams, slot)
    robot["speed"] = robot["turn"] = robot["seconds"] = robot["metres"] = 0.0
    robot["contact"], robot["contact_x"], robot["contact_y"] = UNTOUCHED, math.nan, math.nan
    robot["error_x"], robot["error_y"] = in_disc(state.noise, slot, rules["pose_error"])
    robot["error_yaw"] = rules["yaw_error"] * (2 * uniform(state.noise, slot) - 1)
    to_x, to_y = x, y
    for attempt in range(TRIES * scatter):
        room = clearance_at(traffic.walls, to_x, to_y) if attempt else math.inf
        for index, model in enumerate(traffic.models):
            if model["speed"] == 0 and model["poses"] == 1:
                place_vehicle(
                    traffic.poses, model, rules, state.progress[slot, index], bodies[index], robot, streams, slot
                )
                room = min(room, distance_to(bodies[index], to_x, to_y))
        if room > 1.5 * rules["radius"]:
            robot["x"], robot["y"] = to_x, to_y
            break
        dx, dy = in_disc(streams, slot, _SCATTER * (1 + attempt / 25))
        to_x, to_y = x + dx, y + dy


@kernel
def begin_trips(
    traffic: SiteTraffic,
    all_rules: np.ndarray,
    state: TripState,
    slots: np.ndarray,
    seeds: np.ndarray,
    xy: np.ndarray,
    scatter: bool,
) -> None:
    """Put the robots of `slots` [n] at `xy` [n, 2], and draw their traffic afresh from `seeds` [n]."""
    rules, crowd, vehicles = all_rules[0], traffic.crowd[0], len(traffic.models)
    walls, paths, streams = traffic.walls, traffic.footpaths, state.streams
    for row, slot in enumerate(slots):
        begin(streams, slot, seeds[row])
        begin(state.noise, slot, ~seeds[row])
        robot, bodies = state.robots[slot], state.bodies[slot]
        _place_robot(traffic, rules, state, slot, xy[row, 0], xy[row, 1], scatter)
        for age in range(rules["latency"] + 1):
            state.pending[slot, age, 0] = state.pending[slot, age, 1] = 0.0
        for index, model in enumerate(traffic.models):
            place_vehicle(traffic.poses, model, rules, state.progress[slot, index], bodies[index], robot, streams, slot)
            state.spins[slot, index] = 0.0
        for index in range(traffic.people):
            walker, body = state.walkers[slot, index], bodies[vehicles + index]
            place_person(walls, paths, crowd, walker, body, bodies[:vehicles], robot, rules["radius"], streams, slot)


@kernel
def steer_traffic(traffic: SiteTraffic, all_rules: np.ndarray, state: TripState, slots: np.ndarray) -> None:
    """Choose the velocity and turn rate of every body of `slots` for the coming period."""
    rules, crowd, walls, paths = all_rules[0], traffic.crowd[0], traffic.walls, traffic.footpaths
    for slot in slots:
        robot, streams = state.robots[slot], state.streams
        vehicles, people = state.bodies[slot][: len(traffic.models)], state.bodies[slot][len(traffic.models) :]
        for index, model in enumerate(traffic.models):
            progress = state.progress[slot, index]
            state.spins[slot, index] = steer_vehicle(traffic.poses, model, rules, progress, vehicles[index], robot)
        steer_people(walls, paths, crowd, rules, state.walkers[slot], people, vehicles, robot, streams, slot)


@kernel
def move(
    traffic: SiteTraffic, all_rules: np.ndarray, state: TripState, slots: np.ndarray, commands: np.ndarray
) -> None:
    """Queue `commands` [slot, 2] for `slots`, and let a period pass, or as much of it as comes before a contact."""
    rules, pending = all_rules[0], state.pending
    period, latency = rules["period"], rules["latency"]
    for slot in slots:
        robot, bodies, spins = state.robots[slot], state.bodies[slot], state.spins[slot]
        pending[slot, latency, 0], pending[slot, latency, 1] = commands[slot, 0], commands[slot, 1]
        speed, turn = reachable(rules, robot["speed"], robot["turn"], pending[slot, 0, 0], pending[slot, 0, 1])
        for age in range(latency):
            pending[slot, age, 0], pending[slot, age, 1] = pending[slot, age + 1, 0], pending[slot, age + 1, 1]

        time, at_x, at_y, at_fault = first_contact(traffic.walls, rules, robot, speed, turn, bodies, spins)
        if time <= period:
            robot["contact"], robot["contact_x"], robot["contact_y"] = AT_FAULT if at_fault else STRUCK, at_x, at_y
        time = min(time, period)
        x, y, robot["yaw"], speed_then, turn_then = motion_at(rules, robot, speed, turn, time)
        if time < period:
            speed, turn = speed_then, turn_then
        robot["metres"] += math.sqrt((x - robot["x"]) ** 2 + (y - robot["y"]) ** 2)
        robot["x"], robot["y"] = x, y
        robot["speed"], robot["turn"], robot["seconds"] = speed, turn, robot["seconds"] + time
        for index in range(len(bodies)):
            body = bodies[index]
            body["x"], body["y"] = body["x"] + time * body["vx"], body["y"] + time * body["vy"]
            if spins[index] != 0:
                cos, sin = math.cos(time * spins[index]), math.sin(time * spins[index])
                body["cos"], body["sin"] = body["cos"] * cos - body["sin"] * sin, body["sin"] * cos + body["cos"] * sin


@kernel
def sense(traffic: SiteTraffic, all_rules: np.ndarray, state: TripState, slots: np.ndarray) -> None:
    """Fill `egos`, `seen` and `counts` for `slots`."""
    rules = all_rules[0]
    for slot in slots:
        robot, seen = state.robots[slot], state.seen[slot]
        locate(rules, robot, state.egos[slot], state.noise, slot)
        count = detect(traffic.walls, rules, robot, state.bodies[slot], seen, state.noise, slot)
        state.counts[slot] = count + detect_points(
            traffic.walls, rules, robot, traffic.points, seen[count:], state.noise, slot
        )
