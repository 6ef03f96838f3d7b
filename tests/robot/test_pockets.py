"""Where nothing moves, every trip that has a way arrives, however near to jambs and corners it must drive."""

import math

import numpy as np
import pytest
from scipy import ndimage

from benchmarks._robot_sites import draw, next_exits
from rooms.errors import InputError
from rooms.registry import Source
from rooms.robot.floor import leeway_at
from rooms.robot.manoeuvres import FOLLOW
from rooms.robot.navigation import BLOCKED
from rooms.robot.simulator import RobotSimulator
from rooms.robot.site import build_site
from rooms.robot.traffic import build_traffic
from tests.robot.drawn import pixels, settings_with, site_of

SIZE = (11, 8)


def random_site(folder, seed):
    """Walls with doors of 0.9 to 2 m, pillars, perhaps a slanted wall and a parked vehicle; places close to them."""
    random = np.random.default_rng(seed)
    (x, y), thick = random.integers((70, 60), (100, 100)) * 0.05, random.choice([0.05, 0.1, 0.2, 0.4])
    first, second = random.choice([0.9, 0.9, 1.0, 1.2, 1.5, 2.0], 2)
    low, left = (random.integers(10, 20 * (room - 2.5)) * 0.05 for room in (SIZE[1], x))
    boxes = [(x, 0, x + thick, low), (x, low + first, x + thick, SIZE[1])]
    if not low - 1.2 < y < low + first + 1.2:
        boxes += [(0, y, left, y + thick), (left + second, y, x, y + thick)]
    for corner in random.uniform((x + 1.5, 0.5), (9.5, 7), (random.integers(4), 2)):
        boxes.append((*corner, *corner + random.choice([0.1, 0.3, 0.6, 1.5], 2)))
    lines = random.uniform((x + 2, 1, x + 2, 1), (10, 7, 10, 7), (int(random.random() < 0.3), 4))
    source = Source(draw(folder / "map.yaml", SIZE, boxes, lines, ragged=random.choice([0, 0, 0.05])), folder)
    floor = build_site(source, settings_with({})).floor

    parked = []
    if random.random() < 0.5:
        pose = random.uniform((x + 1, 1, 0), (10, 7, math.pi))
        if gaps_to(floor, *pose)[floor.clearance == 0].min() > 0.1:
            parked = [{"xy": pose[:2].tolist(), "yaw": pose[2]}]
    gaps, corners, places = gaps_to(floor, *pose) if parked else 9 + floor.clearance, np.reshape(boxes, (-1, 2)), {}
    while len(places) < 4:
        at = corners[random.integers(len(corners))] + random.uniform(-0.8, 0.8, 2)
        if 0.38 < leeway_at(floor, *at) < 0.7 and gaps[pixel_of(floor, at)] > 0.9:
            places["abcd"[len(places)]] = at.tolist()
    return build_site(source, settings_with(places, parked=parked)), gaps


def pixel_of(floor, xy):
    return tuple(((np.asarray(xy) - (floor.left, floor.bottom)) / floor.resolution).astype(int).T[::-1])


def gaps_to(floor, x, y, yaw):
    """From each pixel's centre to a vehicle of 2 by 1 m."""
    rows, columns = (np.indices(floor.leeway.shape) + 0.5) * floor.resolution
    at = (floor.left - x + columns + 1j * (floor.bottom - y + rows)) * np.exp(-1j * yaw)
    return np.hypot((abs(at.real) - 1).clip(0), (abs(at.imag) - 0.5).clip(0))


def drive(site, trips, seconds=150, watch=lambda simulator: None):
    """The route is followed with no policy. For each trip: its start, how it ended, and when."""
    simulator = RobotSimulator(site, build_traffic(site), trips, np.full(len(site.graph.exits), float(seconds)))
    entrances = starts = simulator.reset(np.arange(trips), np.arange(trips))
    goals, table, endings = site.place_exit[simulator.destinations], next_exits(site.graph), np.full(trips, "", object)
    while (going := endings == "").any():
        step = simulator.step(np.full(trips, FOLLOW), np.where(going, table[entrances, goals], -1))
        entrances = np.where(step.exit < 0, entrances, step.exit)
        blocked = simulator.memory.state["status"] == BLOCKED
        for name, ended in {
            "blocked": blocked,
            "late": step.timeout,
            "hit": step.hit,
            "there": step.exit == goals,
        }.items():
            endings[going & ended] = name
        watch(simulator)
    return starts, endings, simulator.state.robots["seconds"]


def has_way(site, gaps, starts):
    """Whether the body can keep 0.1 m from walls and 0.5 m from the vehicle, and stay out of the pockets."""
    roomy = (site.floor.leeway >= 0.4) & (site.passages.leeway >= 0.4) & (gaps >= 0.8)
    parts = ndimage.label(roomy, np.ones((3, 3)))[0]
    nearest = ndimage.distance_transform_edt(~roomy, return_indices=True)[1]
    own = parts[tuple(nearest)][pixel_of(site.floor, site.place_xy)]
    return own[site.origin[starts]] == own[site.destination[starts]]


def test_every_trip_that_has_a_way_arrives_on_random_sites(tmp_path):
    driven = 0
    for seed in range(25):
        try:
            site, gaps = random_site(tmp_path, seed)
        except InputError:
            continue
        starts, endings, _ = drive(site, 24)
        open_ = has_way(site, gaps, starts)
        assert set(endings[open_]) <= {"there"} and set(endings) <= {"there", "blocked"}, seed
        driven += open_.sum()
    assert driven > 450


@pytest.mark.parametrize(("door", "thick"), [(0.9, 0.05), (0.9, 0.3), (1.5, 0.2)])
def test_places_beside_a_jamb_are_left_and_reached_in_time(tmp_path, door, thick):
    walls = [(4, 0, 4 + thick, 2), (4, 2 + door, 4 + thick, 6)]
    places = {"a": (3.6, 1.9), "b": (4.4 + thick, 2.1 + door), "c": (3.55, 5.0), "d": (7, 1)}
    site = site_of(tmp_path, pixels((8, 6), walls), places)
    starts, endings, seconds = drive(site, 48)
    assert set(endings) == {"there"}
    assert (seconds < 20 + 3 * site.seconds[site.origin[starts], site.destination[starts]]).all()


def test_a_robot_that_is_refused_between_a_post_and_a_parked_vehicle_goes_round(tmp_path):
    posts = [(x, 3.8, x + 0.1, 3.85) for x in (5.2, 6.4)] + [(0, 3.8, 4.2, 3.85)]
    parked = [{"xy": (7.4, 4.85), "yaw": 1.43}]
    site = site_of(tmp_path, pixels((11, 6), posts), {"a": (1, 5), "b": (10, 5)}, start="a", parked=parked)
    assert set(drive(site, 12)[1]) == {"there"}


def test_a_door_that_hidden_floor_closes_is_refused(tmp_path):
    image, places = pixels((8, 6), [(4, 0, 4.1, 2), (4, 2.9, 4.1, 6)]), {"a": (1, 1), "b": (7, 1)}
    with pytest.raises(InputError, match=r"shield leaves it no speed at [34]\.\d+,2\.\d+.*any gap of 2.5 m"):
        site_of(tmp_path, image, places, control={"latency": 4})
    site_of(tmp_path, pixels((8, 6), [(4, 0, 4.1, 2), (4, 4.5, 4.1, 6)]), places, control={"latency": 4})
    site_of(tmp_path, image, places, control={"latency": 4}, shield={"enabled": False})
