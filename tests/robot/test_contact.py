"""Motion, contact, fault and sight, against an ODE solver, Shapely's geometry and answers worked out on paper."""

import math

import numpy as np
import pytest
import shapely
from scipy.integrate import solve_ivp
from shapely import affinity

from rooms.robot.contact import first_contact, motion_at
from rooms.robot.kinematics import BODY, MOTION, PERSON, VEHICLE, distance_to, reachable
from rooms.robot.rules import rules_of
from rooms.robot.sensing import is_in_sight
from rooms.robot.settings import RobotSettings
from rooms.robot.walls import Walls, clearance_at, nearest_wall

RULES = rules_of(RobotSettings())[0]
OPEN = Walls.of(np.zeros((40, 40), bool), -10, -10, 0.5)


def robot(x=0.0, y=0.0, yaw=0.0, speed=0.0, turn=0.0):
    return np.array([(x, y, yaw, speed, turn)], MOTION)[0]


def person(x, y, vx=0.0, vy=0.0):
    return x, y, vx, vy, 1, 0, 0, 0, 0.25, PERSON


def vehicle(x, y, yaw, vx=0.0, vy=0.0):
    return x, y, vx, vy, math.cos(yaw), math.sin(yaw), 1.0, 0.5, 0, VEHICLE


def shape(body, time=0.0, spin=0.0):
    """A body's core, which its radius grows."""
    core = shapely.Point(0, 0) if body["kind"] == PERSON else shapely.box(-1, -0.5, 1, 0.5)
    core = affinity.rotate(core, math.atan2(body["sin"], body["cos"]) + spin * time, (0, 0), use_radians=True)
    return affinity.translate(core, body["x"] + time * body["vx"], body["y"] + time * body["vy"])


def scattered_walls(random, blocks):
    solid = np.zeros((80, 80), bool)
    for row, column, height, width in random.integers((0, 0, 1, 1), (80, 80, 9, 9), (blocks, 4)):
        solid[row : row + height, column : column + width] = True
    rows, columns = np.nonzero(solid)
    squares = shapely.box(columns / 10 - 4, rows / 10 - 4, (columns + 1) / 10 - 4, (rows + 1) / 10 - 4)
    outside = shapely.box(-5, -5, 5, 5) - shapely.box(-4, -4, 4, 4)
    return Walls.of(solid, -4, -4, 0.1), shapely.union_all([outside, *squares])


def contact(me, speed, turn, *bodies, walls=OPEN, spin=0.0):
    return first_contact(walls, RULES, me, speed, turn, np.array(list(bodies), BODY), np.full(len(bodies), spin))


def test_the_drive_keeps_its_limits():
    assert reachable(RULES, 0.5, 0.0, 9.0, 9.0) == pytest.approx((0.6, 0.3))
    assert reachable(RULES, 0.5, 0.0, -9.0, -9.0) == pytest.approx((0.35, -0.3))
    assert reachable(RULES, 0.95, 1.4, 9.0, 9.0) == (1.0, 1.5)
    assert reachable(RULES, 0.1, -1.4, -9.0, -9.0) == (0.0, -1.5)


def test_motion_solves_the_unicycle_equations():
    random = np.random.default_rng(0)
    for _ in range(40):
        me = robot(*random.normal(size=3), random.random() ** 3, random.uniform(-1.5, 1.5))
        speed, turn = reachable(RULES, me["speed"], me["turn"], *random.normal(size=2))
        slope, swing = (speed - me["speed"]) / 0.1 if speed else -1.5, (turn - me["turn"]) / 0.1

        def rates(time, pose, me=me, slope=slope, swing=swing):
            now = max(me["speed"] + slope * time, 0)
            return now * math.cos(pose[2]), now * math.sin(pose[2]), me["turn"] + swing * time

        time = random.choice([0.1, 0.1 * random.random()])
        exact = solve_ivp(rates, (0, time), [me["x"], me["y"], me["yaw"]], rtol=1e-10, atol=1e-11).y[:, -1]
        assert motion_at(RULES, me, speed, turn, time)[:3] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize(
    ("me", "after", "body", "time", "point", "at_fault"),
    [
        (robot(speed=1), (1, 0), person(0.65, 0, -1), 0.05, (0.35, 0), True),
        (robot(speed=0.5), (0.5, 0), person(-0.6, 0, 1.5), 0.05, (-0.275, 0), False),
        (robot(), (0, 0), person(0.6, 0, -1), 0.05, (0.3, 0), False),
        (robot(turn=1.5), (0, 1.5), person(0.6, 0, -1), 0.05, (0.3, 0), False),
        # At 0.06 m/s it is at rest after 0.04 s and 1.2 mm.
        (robot(speed=0.06), (0, 0), person(0.6012, 0, -1), 0.05, (0.3012, 0), False),
        (robot(speed=0.06), (0, 0), person(0.5709, 0, -1), 0.02, (0.3009, 0), True),
        # Abeam, a millimetre to either side of the line between the halves.
        (robot(speed=1), (1, 0), person(0.001, 0.6, 1, -1), 0.05, (0.05055, 0.3), True),
        (robot(speed=1), (1, 0), person(-0.001, 0.6, 1, -1), 0.05, (0.04945, 0.3), False),
        (robot(speed=1), (1, 0), vehicle(1.35, 0.4, 0), 0.05, (0.35, 0), True),
    ],
)
def test_fault_needs_motion_and_the_leading_half(me, after, body, time, point, at_fault):
    found = contact(me, *after, body)
    assert found[:3] == pytest.approx((time, *point), abs=5e-5)
    assert found[3] == at_fault


def test_a_graze_between_two_commands_is_a_contact():
    passing = np.array([person(0.13, 0.548, -1.6)], BODY)[0]
    assert min(math.hypot(0.13, 0.548), math.hypot(-0.13, 0.548)) > 0.56
    assert contact(robot(speed=1), 1, 0, passing)[0] == pytest.approx(
        (0.13 - math.sqrt(0.55**2 - 0.548**2)) / 2.6, abs=1e-4
    )
    assert contact(robot(speed=1), 1, 0, person(0.13, 0.551, -1.6))[0] == math.inf


def test_contact_with_moving_and_turning_bodies_agrees_with_dense_sampling():
    random, times, touched = np.random.default_rng(1), np.linspace(0, 0.1, 21), 0
    for _ in range(60):
        me = robot(0, 0, random.uniform(-3, 3), random.random(), random.uniform(-1.5, 1.5))
        speed, turn = reachable(RULES, me["speed"], me["turn"], *random.normal(size=2))
        while True:
            x, y, vx, vy, yaw = random.uniform(-1.5, 1.5, 5)
            body = np.array([vehicle(x, y, 2 * yaw, vx, vy) if random.random() < 0.4 else person(x, y, vx, vy)], BODY)[
                0
            ]
            if 0.301 < distance_to(body, 0, 0) < 0.38:
                break
        spin = random.uniform(-1.4, 1.4)

        def gap(time, me=me, speed=speed, turn=turn, body=body, spin=spin):
            centre = shapely.Point(motion_at(RULES, me, speed, turn, time)[:2])
            return centre.distance(shape(body, time, spin)) - body["radius"] - 0.3

        time, *point, _ = contact(me, speed, turn, body, spin=spin)
        assert all(gap(earlier) > 0 for earlier in times[times < time])
        if time < math.inf:
            touched += 1
            assert gap(time) == pytest.approx(0, abs=2e-5)
            assert shapely.Point(point).distance(shape(body, time, spin)) == pytest.approx(body["radius"], abs=2e-5)
    assert 15 < touched < 45


def test_distances_to_walls_are_exact_and_a_wall_is_always_the_robots_fault():
    random = np.random.default_rng(2)
    (walls, solid), touched = scattered_walls(random, 25), 0
    for x, y, yaw in random.uniform(-3.9, 3.9, (300, 3)):
        exact = solid.distance(shapely.Point(x, y))
        assert nearest_wall(walls, x, y, 0.5)[0] == pytest.approx(min(exact, 0.5))
        assert exact == 0 or exact - 0.1 * math.sqrt(2) - 1e-5 <= clearance_at(walls, x, y) <= exact
        if 0.3001 < exact < 0.4:
            time, _, _, at_fault = contact(robot(x, y, yaw, 1.0), 1.0, 0.0, walls=walls)
            path = shapely.LineString([(x, y), (x + 0.1 * math.cos(yaw), y + 0.1 * math.sin(yaw))])
            assert at_fault == (time < math.inf) == (solid.distance(path) < 0.3)
            touched += at_fault
    assert touched > 3


def test_a_body_is_in_sight_exactly_when_a_ray_reaches_it():
    random, outcomes = np.random.default_rng(3), []
    for _ in range(6):
        walls, solid = scattered_walls(random, 14)
        taken, bodies, outlines = solid | shapely.Point(0, 0).buffer(0.3), [], []
        while len(bodies) < 12 and not solid.intersects(shapely.Point(0, 0)):
            x, y, yaw = random.uniform(-4, 4, 3)
            body = np.array([person(x, y) if bodies else vehicle(x, y, yaw)], BODY)[0]
            if not taken.intersects(outline := shape(body).buffer(body["radius"], 64)):
                taken, bodies, outlines = taken | outline, [*bodies, body], [*outlines, outline]
        for index, outline in enumerate(outlines):
            # What is left of its outline outside the shadow of each edge of each thing in front of it.
            fan = (outline | shapely.Point(0, 0)).convex_hull
            front = shapely.union_all([solid, *outlines[:index], *outlines[index + 1 :]]) & fan
            rings = [np.array(ring.coords) for ring in shapely.get_rings(shapely.get_parts(front))]
            shadows = [shapely.multipoints(np.stack([r[:-1], r[1:], 99 * r[1:], 99 * r[:-1]], 1)) for r in rings]
            hulls = shapely.buffer(shapely.convex_hull(np.concatenate([[], *shadows])), 1e-7, quad_segs=1)
            outcomes.append((outline - shapely.union_all(hulls)).area > 1e-9)
            assert is_in_sight(walls, np.array(bodies), index, 0.0, 0.0) == outcomes[-1]
    assert 10 < sum(outcomes) < len(outcomes) - 10


def test_a_person_is_seen_through_a_slit_that_shows_neither_their_centre_nor_their_edges():
    solid = np.zeros((400, 400), bool)
    solid[:, 350] = True
    bodies = np.array([person(1.9, 0.0)], BODY)
    assert not is_in_sight(Walls.of(solid, -2, -2, 0.01), bodies, 0, 0.0, 0.0)
    solid[210, 350] = False
    assert is_in_sight(Walls.of(solid, -2, -2, 0.01), bodies, 0, 0.0, 0.0)
