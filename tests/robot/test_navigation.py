"""A plain path follower behind the shield gets round what stands, gives way, and knows when it is blocked."""

import math

import numpy as np
import pytest

from rooms.robot import navigation
from rooms.robot.baselines import Follower
from rooms.robot.chart import NONE, door_between, room_at
from rooms.robot.controllers import ControlledSimulator, ControllerFactory
from rooms.robot.kinematics import BODY, PERSON, POINT, VEHICLE
from rooms.robot.navigation import BLOCKED, DRIVING, WAITING
from rooms.robot.traffic import build_traffic
from tests.robot.drawn import pixels, site_of

ENDS = {"a": (2.5, 1.0), "b": (17.5, 1.0)}
ONE_AISLE = [(6, 0, 14, 2.1), (6, 3.9, 14, 9)]
TWO_AISLES = [(6, 0, 14, 2.1), (6, 3.9, 14, 7.2)]
"""In a hall of 20 by 9 m. The aisles are 1.8 m wide, at y = 3 and y = 8.1."""


def hall(folder, walls, **settings):
    return site_of(folder, pixels((20, 9), walls), ENDS, start="a", controller_route="shortest", **settings)


def drive(site, seeds, points=None, seconds=90, standing=None):
    """For each seed, how the trip ended and its true state then, and the statuses that it had."""
    slots, factory = np.arange(len(seeds)), ControllerFactory("follower", Follower, {}, "")
    deadlines = np.full(len(site.graph.exits), float(seconds))
    simulator = ControlledSimulator(site, build_traffic(site, points), len(seeds), deadlines, factory)
    entrances, endings = simulator.reset(slots, np.array(seeds)), np.full(len(seeds), "", object)
    statuses = [set() for _ in seeds]
    if standing is not None:
        simulator.steer_traffic, bodies = lambda slots: None, simulator.state.bodies
        bodies["x"], bodies["y"], bodies["vx"], bodies["vy"] = *np.moveaxis(standing, -1, 0), 0, 0
    while (going := endings == "").any():
        targets = np.where(going, site.chart.first_exit[site.chart.exits["to"][entrances]], NONE)
        step = simulator.step(slots, targets)
        entrances = np.where(step.exit == NONE, entrances, step.exit)
        status = simulator.memory.state["status"]
        for slot in slots[going]:
            statuses[slot].add(status[slot])
        arrived = step.exit == site.place_exit[1]
        for name, ended in {
            "hit": step.hit,
            "late": step.timeout,
            "blocked": status == BLOCKED,
            "there": arrived,
        }.items():
            endings[going & ended] = name
    return set(endings), simulator.state.robots, statuses


def test_an_empty_site_is_driven_nearly_straight_from_corner_to_corner(tmp_path):
    endings, robots, statuses = drive(hall(tmp_path, TWO_AISLES), range(4))
    # No path is shorter than that of the robot's centre round the two corners, with a radius of 0.3 m.
    shortest = 2 * math.hypot(3.5, 1.4) + 8
    assert endings == {"there"} and statuses == [{DRIVING}] * 4
    assert (robots["metres"] + 0.4).max() < 1.1 * shortest


@pytest.mark.parametrize(
    ("walls", "parked", "ending", "least_metres"),
    [
        (TWO_AISLES, [(10, 3, 0)], "there", 22),
        (ONE_AISLE, [(10, 3, 0)], "blocked", 0),
        (TWO_AISLES, [(10, 3, 0), (10, 8.1, 0)], "blocked", 10),
        (ONE_AISLE, [(17.5, 1, 0)], "blocked", 10),
        # Beside it are 0.5 m of berth, the robot, and 0.1 m to the wall.
        ([(6, 0, 14, 0.7), (6, 3, 14, 9)], [(10, 1.3, 0)], "there", 0),
        ([], [(6, 1.1, 0.5), (12, 1.5, math.pi / 2)], "there", 0),
    ],
)
def test_parked_vehicles(tmp_path, walls, parked, ending, least_metres):
    site = hall(tmp_path, walls, parked=[{"xy": (x, y), "yaw": yaw} for x, y, yaw in parked])
    endings, robots, _ = drive(site, range(3), seconds=60 if ending == "blocked" else 120)
    assert endings == {ending}
    assert robots["metres"].min() >= least_metres


def test_it_passes_a_person_who_stands_at_the_side_of_an_aisle(tmp_path):
    spots = [[(8, 2.4)], [(9.13, 3.6)], [(10.27, 2.4)], [(12.3, 3.6)]]
    assert drive(hall(tmp_path, ONE_AISLE, people={"count": 1}), range(4), standing=spots)[0] == {"there"}


def test_it_gives_way_to_a_forklift_in_the_only_aisle(tmp_path):
    forklift = {"length": 2, "width": 1, "speed": 1.2, "route": [{"xy": (1.5, 3)}, {"xy": (18.5, 3)}]}
    endings, _, statuses = drive(hall(tmp_path, ONE_AISLE, vehicles={"f": forklift}), range(12), seconds=120)
    assert endings == {"there"}
    assert sum(WAITING in seen for seen in statuses) >= 3


def test_it_takes_the_other_aisle_round_a_wall_of_points(tmp_path):
    points = np.c_[np.full(36, 10.0), np.linspace(2.1, 3.9, 36)]
    endings, robots, _ = drive(hall(tmp_path, TWO_AISLES), range(2), points)
    assert endings == {"there"} and robots["metres"].min() > 22


def watch(site, nav, bodies, seconds, at=(7.0, 3.0)):
    """The status of a robot that stands still, after it has seen `bodies` for so long."""
    for _ in range(round(seconds / 0.3)):
        status = navigation.navigate(site.floor, site.chart, nav, 0, *at, NONE, 1, bodies, len(bodies), 0.3)
        for _ in range(2):
            navigation.think(site.floor, site.chart, nav, 0)
    return status


@pytest.mark.parametrize("kind", [PERSON, VEHICLE, POINT])
def test_blocked_ends_when_the_way_is_seen_to_be_clear(tmp_path, kind):
    site, body = hall(tmp_path, ONE_AISLE), np.zeros(1, BODY)
    body[0] = 10, 3, 0, 0, 1, 0, kind == VEHICLE, 0.5 * (kind == VEHICLE), 0.25 * (kind == PERSON), kind
    nav = navigation.navigators(site.chart, 1)
    navigation.restart(nav, 0)
    assert watch(site, nav, body, 6) == WAITING
    assert watch(site, nav, body, 5) == BLOCKED
    assert watch(site, nav, body[:0], 5, at=(4.0, 7.0)) == BLOCKED, "it is out of sight, and so remembered"
    assert watch(site, nav, body[:0], 1.5) == DRIVING


def test_a_late_robot_goes_to_look_at_what_blocks_it_unseen(tmp_path):
    site, body = hall(tmp_path, ONE_AISLE), np.zeros(1, BODY)
    body[0] = 10, 3, 0, 0, 1, 0, 1, 0.5, 0, VEHICLE
    nav, deadline = navigation.navigators(site.chart, 1), 20 + 3 * site.seconds[0, 1]
    navigation.restart(nav, 0)
    assert watch(site, nav, body[:0], 0.3, at=ENDS["a"]) == DRIVING
    assert watch(site, nav, body, 12) == BLOCKED
    assert watch(site, nav, body[:0], deadline - 12, at=(4.0, 7.0)) == BLOCKED
    assert watch(site, nav, body[:0], 15, at=(4.0, 7.0)) == DRIVING
    assert watch(site, nav, body, 12) == watch(site, nav, body, 30) == BLOCKED, "what it sees is not forgotten"


def test_a_late_robot_gives_up_an_aisle_that_it_cannot_get_along(tmp_path):
    site, nothing = hall(tmp_path, TWO_AISLES), np.zeros(0, BODY)
    nav, deadline = navigation.navigators(site.chart, 1), 20 + 3 * site.seconds[0, 1]
    state = nav.state[0]
    navigation.restart(nav, 0)
    watch(site, nav, nothing, 0.3, at=ENDS["a"])
    watch(site, nav, nothing, deadline)
    assert state["used"] == 0 and state["aim_x"] > 7
    watch(site, nav, nothing, 24)
    assert state["mode"] == navigation.ON_DETOUR and nav.path[0, : state["path_length"]]["y"].max() > 7.2


@pytest.mark.parametrize("sides", [[0.2], [-0.3, 0.5]])
def test_a_robot_that_people_hem_in_backs_out_and_goes_round_them(tmp_path, sides):
    site = hall(tmp_path, [], people={"count": len(sides)})
    spots = [[(2.5 + 0.72 * math.cos(side), 1 + 0.72 * math.sin(side)) for side in sides]] * 4
    assert drive(site, range(4), seconds=50, standing=spots)[0] == {"there"}


def test_the_route_leads_through_the_planners_door_and_on(tmp_path):
    site = site_of(tmp_path, pixels((16, 16)), {"a": (2, 2), "b": (14, 3)})
    chart, nav, nothing = site.chart, navigation.navigators(site.chart, 1), np.zeros(0, BODY)
    room = room_at(chart, 2, 2)
    navigation.restart(nav, 0)
    navigation.navigate(
        site.floor, chart, nav, 0, 2, 2, door_between(chart, room, room_at(chart, 3, 14)), 1, nothing, 0, 0
    )
    assert nav.state[0]["door"] == NONE, "a door that leads far out of the way is set aside"
    chart.rules["obeys"] = 1
    # The second door is reached at the end that is nearest to the destination.
    for beyond, crossing in (((14, 3), (8, 2.5)), ((3, 14), (8, 7.7))):
        door, (x, y) = door_between(chart, room, room_at(chart, *beyond)), (2.0, 2.0)
        navigation.restart(nav, 0)
        for _ in range(60):
            navigation.navigate(site.floor, chart, nav, 0, x, y, door, 1, nothing, 0, 0.3)
            aim = np.array([nav.state[0]["aim_x"], nav.state[0]["aim_y"]]) - (x, y)
            x, y = (x, y) + 0.3 * aim / np.linalg.norm(aim)
            assert navigation.cost_to_go(chart, nav, 0, x, y) < nav.state[0]["remaining"] - 0.05
            if room_at(chart, x, y) != room:
                break
        assert math.dist((x, y), crossing) < 0.6
