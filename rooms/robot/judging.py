"""What a period or a step came to: the exits passed, how trips end, and the rewards that policies learn from."""

import math
from typing import Any

import numpy as np

from rooms.protocol import AT_FAULT, NONE, Step
from rooms.robot import chart, kinematics, navigation, physics
from rooms.robot.chart import passed_exit
from rooms.robot.compiling import kernel, share
from rooms.robot.driver import RobotTables
from rooms.robot.floor import speed_share
from rooms.robot.kinematics import distance_to, norm
from rooms.robot.navigation import cost_to_go
from rooms.robot.physics import TripState

share(chart, kinematics, *navigation.MODULES)

TRIP = np.dtype(
    [(name, np.float64) for name in ("deadline", "renewal", "from_x", "from_y", "began")] + [("entrance", np.int64)],
    align=True,
)
"""The second at which a slot times out; the seconds that each exit renews that to, or 0; and where and when its
current step began."""

_FAULT = physics.AT_FAULT
_PER_SECOND, _PER_NEAR_SECOND = 0.007, 0.6
"""What a lost second costs, and a second right beside an inattentive walker, where a contact costs 1."""
_NEAR_MISS = 0.9
"""The gap in metres at which the second of these has fallen to 0."""


@kernel
def judge(
    tables: RobotTables,
    state: TripState,
    trips: np.ndarray,
    slots: np.ndarray,
    targets: np.ndarray,
    destinations: np.ndarray,
    step: Step,
) -> int:
    """Add the last period to `step`. Move the `slots` whose step goes on to the front, and return how many they are.

    A step ends early at a failure, or on arrival. It passes one exit at most.
    """
    exits, going = tables.chart.exits, 0
    for slot in slots:
        robot, ego, trip, target = state.robots[slot], state.egos[slot], trips[slot], targets[slot]
        if robot["contact"] != physics.UNTOUCHED:
            step.hit[slot], step.broken[slot] = True, AT_FAULT if robot["contact"] == _FAULT else 0
        elif robot["seconds"] > trip["deadline"] + 1e-6:
            step.timeout[slot] = True
        if step.hit[slot] or step.timeout[slot]:
            step.failed[slot], step.exit[slot] = True, NONE
            continue
        if step.exit[slot] == NONE:
            # Places are reached in truth, but doors are the planner's, which knows only where the robot believes it is.
            exit = passed_exit(tables.chart, trip["entrance"], target, robot["x"], robot["y"])
            if exit == NONE or exits[exit]["place"] == NONE:
                exit = passed_exit(tables.chart, trip["entrance"], target, ego["x"], ego["y"])
                exit = exit if exit == NONE or exits[exit]["place"] == NONE else NONE
            if exit != NONE:
                step.exit[slot] = exit
                if trip["renewal"]:
                    trip["deadline"] = robot["seconds"] + trip["renewal"]
                if exits[exit]["place"] != NONE and exits[exit]["place"] == destinations[slot]:
                    continue
        slots[going], going = slot, going + 1
    return going


@kernel
def reward(
    tables: RobotTables,
    nav: Any,
    state: TripState,
    trips: np.ndarray,
    slots: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Fill `rewards` [slot] with minus the cost of the seconds that the last step lost, and of its near misses.

    A near miss is with a person who has not noticed the robot. These are far commoner than contacts.
    """
    rules, vehicles = tables.rules[0], state.progress.shape[1]
    for slot in slots:
        robot, trip = state.robots[slot], trips[slot]
        seconds = robot["seconds"] - trip["began"]
        gained = cost_to_go(tables.chart, nav, slot, trip["from_x"], trip["from_y"])
        gained -= cost_to_go(tables.chart, nav, slot, robot["x"], robot["y"])
        # A metre's cost is more than its time by walls and in traffic. Driving there must not count as gaining more.
        pace, metres = nav.state[slot]["pace"], norm(robot["x"] - trip["from_x"], robot["y"] - trip["from_y"])
        gained = min(max(gained, -1.5 * pace * metres), 1.5 * pace * metres) if math.isfinite(gained) else 0.0
        dearer = pace - 1 / max(speed_share(tables.floor, robot["x"], robot["y"]), 0.01)
        lost = seconds - (gained - max(dearer, 0.0) * metres) / rules["top_speed"]
        closeness = 0.0
        for index in range(state.walkers.shape[1]):
            if not state.walkers[slot, index]["attentive"] and state.walkers[slot, index]["pause"] <= 0:
                gap = distance_to(state.bodies[slot, vehicles + index], robot["x"], robot["y"]) - rules["radius"]
                closeness += max(1 - gap / _NEAR_MISS, 0.0) ** 2
        rewards[slot] = -_PER_SECOND * lost - _PER_NEAR_SECOND * closeness * seconds
