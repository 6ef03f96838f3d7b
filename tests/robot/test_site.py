import math
import pickle

import numpy as np
import pytest
from scipy import ndimage

from rooms.errors import InputError
from rooms.robot.chart import NONE, node_at, passed_exit, place_next, shortest_exit
from rooms.robot.floor import leeway_at, speed_share, wall_distance
from tests.robot.drawn import pixels, save, site_of

ENDS = {"a": (1.5, 3.0), "b": (10.5, 3.0)}


def wall_with_door(width, middle=3.0):
    return [(6, 0, 6.2, middle - width / 2), (6, middle + width / 2, 6.2, 6)]


def distances_to_squares(points, blocked, resolution):
    centres = (np.argwhere(np.pad(blocked, 1, constant_values=True))[:, ::-1] - 0.5) * resolution
    return np.linalg.norm((np.abs(points[:, None] - centres) - resolution / 2).clip(0), axis=2).min(1)


@pytest.mark.parametrize(
    ("resolution", "yaw", "loss"), [(0.05, 0, 0.006), (0.1, 0, 0.006), (0.02, 0, 0.035), (0.05, 0.6, 0.1)]
)
def test_wall_distance_is_a_tight_lower_bound_in_any_frame(tmp_path, resolution, yaw, loss):
    random, origin = np.random.default_rng(0), np.array([-71.23, 1005.5])
    image = pixels((6, 4), [(2, 1, 2.5, 1.4)], resolution)
    image[random.integers(len(image), size=4), random.integers(image.shape[1], size=4)] = 0
    site = site_of(tmp_path, image, {}, resolution, (*origin.tolist(), yaw), apply_yaw=True)
    points = random.uniform(0, (6, 4), (300, 2))
    exact = distances_to_squares(points, image == 0, resolution)
    turned = origin + points @ [[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]]
    found = np.array([wall_distance(site.floor, x, y) for x, y in turned])
    assert (found <= exact + 1e-9).all()
    assert (exact - found)[exact > 0.3].max() < loss + resolution / 2
    assert np.median(exact - found) < loss


def test_a_path_round_a_wall_has_its_length_on_paper(tmp_path):
    site = site_of(tmp_path, pixels((12, 8), [(6, 0, 6.05, 5)]), {"a": (2, 1), "b": (10.05, 1)})
    # Two tangents, and the arcs that join them over the wall's end.
    radius, far = site.settings.robot_radius, math.hypot(4, 4)
    exact = 2 * (math.sqrt(far**2 - radius**2) + radius * (math.pi / 4 + math.asin(radius / far))) + 0.05
    assert exact - 0.02 <= site.metres[0, 1] == site.metres[1, 0] <= 1.002 * exact


def test_routes_pay_for_footfall_unless_they_are_the_shortest(tmp_path):
    def paces(**settings):
        chart = site_of(tmp_path, pixels((12, 6), wall_with_door(2.5)), ENDS, **settings).chart
        return np.array([chart.nodes["pace"][node_at(chart, x, y)] for x, y in ((6.1, 3), (1.3, 1.3))])

    door, corner = paces(people={"count": 1}) - paces()
    assert door > 3 * corner > 0  # half of all walks pass the door
    assert (paces(people={"count": 9}) == paces(people={"count": 1})).all()
    assert (paces(people={"count": 9}, controller_route="shortest") == paces()).all()


def test_two_gaps_between_the_same_rooms_are_one_door_and_two_openings(tmp_path):
    site = site_of(tmp_path, pixels((12, 6), [(6, 0, 6.2, 1), (6, 2, 6.2, 4), (6, 5, 6.2, 6)]), ENDS)
    assert (site.graph.doors, site.openings()) == (1, 2)


def test_a_mask_that_forbids_nothing_gets_a_note(tmp_path):
    save(tmp_path, "grey", pixels((12, 6), [(5, 0, 7, 1)], grey=128))
    (note,) = site_of(tmp_path, pixels((12, 6)), ENDS, keepout="grey.yaml").notes
    assert "grey.yaml forbids no floor" in note


def test_masks_bind_the_robot(tmp_path):
    save(tmp_path / "masks", "keep", pixels((12, 6), [(5, 0, 7, 1)], 0.1), 0.1)
    save(tmp_path / "masks", "slow", pixels((12, 6), [(4, 0, 8, 6)], grey=64), mode="scale")
    site = site_of(tmp_path, pixels((12, 6)), ENDS, keepout="masks/keep.yaml", speed_mask="masks/slow.yaml")
    assert (speed_share(site.floor, 6, 3), speed_share(site.floor, 3, 3)) == (0.25, 1)
    assert (leeway_at(site.floor, 6, 1.5), wall_distance(site.floor, 6, 1.5)) == pytest.approx((0.5, 1.5), abs=0.005)
    assert site.seconds[0, 1] == pytest.approx(5 + 4 / 0.25, rel=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_the_roadmap_finds_a_narrow_door_at_any_angle_and_resolution(tmp_path, seed):
    random = np.random.default_rng(seed)
    resolution, angle = [0.05, 0.03, 0.025, 0.06][seed % 4], random.uniform(0, math.tau)
    y, x = (np.mgrid[: round(7 / resolution), : round(7 / resolution)] + 0.5) * resolution
    middle, normal = random.uniform(3.2, 3.8, 2), np.array([math.cos(angle), math.sin(angle)])
    x, y = x - middle[0], y - middle[1]
    through, along = x * normal[0] + y * normal[1], y * normal[0] - x * normal[1]
    wall = (np.abs(through) < random.choice([0.06, 0.2, 0.8])) & (np.abs(along) > 0.45)
    places = {"a": tuple(middle - 2 * normal), "b": tuple(middle + 2 * normal)}
    site = site_of(tmp_path, np.where(wall, 0, 254).astype(np.uint8), places, resolution)
    assert site.metres[0, 1] == pytest.approx(4, rel=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_rooms_and_exits_agree_with_every_route_on_a_noisy_map(tmp_path, seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(3, (25, 13), (14, 2))
    image = pixels((30, 18), np.c_[corners, corners + random.uniform(0.2, 2.4, corners.shape)])
    image[ndimage.binary_dilation(image == 0, iterations=2) & (random.random(image.shape) < 0.3)] = 0
    image[40:-40, 40:-40][random.random((280, 520)) < 2e-4] = 205
    places = {"a": (1, 1), "b": (29, 1), "c": (29, 17), "d": (1, 17), "e": (15, 1)}
    site = pickle.loads(pickle.dumps(site_of(tmp_path, image, places, room_metres=6)))
    chart, graph = site.chart, site.graph
    assert len(graph.starts) == 20 and len(graph.rooms) > 8
    for start in graph.starts:
        destination, entrance = int(site.destination[start]), start
        route = [node_at(chart, *site.place_xy[site.origin[start]])]
        while (node := place_next(chart, destination, route[-1])) != route[-1]:
            route.append(node)
        corners = np.vstack([np.c_[chart.nodes["x"][route], chart.nodes["y"][route]], site.place_xy[destination]])
        for x, y in np.linspace(corners[:-1], corners[1:], 6, axis=1).reshape(-1, 2).tolist():
            assert leeway_at(site.floor, x, y) > site.settings.wall_margin - 0.02
            target = shortest_exit(chart, x, y, graph.exits[entrance].to, destination)
            if (exit := passed_exit(chart, entrance, target, x, y)) != NONE:
                assert graph.exits[exit].room == graph.exits[target].room == graph.exits[entrance].to
                entrance = exit
        assert graph.exits[entrance].labels == {site.place_names[destination]}


def test_dithering_on_a_door_passes_it_once(tmp_path):
    site = site_of(tmp_path, pixels((12, 6), wall_with_door(1.2)), ENDS)
    entrance, passed = site.graph.starts[0], 0
    for x in np.arange(5, 7.5, 0.01) + np.random.default_rng(0).uniform(-0.05, 0.05, 250):
        if (exit := passed_exit(site.chart, entrance, NONE, x, 3.0)) != NONE:
            entrance, passed = exit, passed + 1
    assert (len(site.graph.rooms), passed) == (2, 1)


@pytest.mark.parametrize(
    ("places", "ends", "trips"),
    [
        (ENDS, {}, ["a to b", "b to a"]),
        (ENDS, {"start": "b"}, ["b to a"]),
        (ENDS, {"goal_xy": (6, 5)}, ["a to goal", "b to goal"]),
        (ENDS, {"start_xy": (1.6, 3)}, ["start to b"]),
        ({"a": (1.5, 3)}, {}, ["start to a"]),
        ({"a": (1.5, 3)}, {"start": "a"}, ["a to goal"]),
        ({}, {"goal_xy": (6, 5)}, ["start to goal"]),
        ({}, {}, ["start to goal"]),
    ],
)
def test_trips(tmp_path, places, ends, trips):
    graph = site_of(tmp_path, pixels((12, 6)), places, **ends).graph
    assert [graph.exits[start].name for start in graph.starts] == trips


FORKLIFT = {"length": 2, "width": 1}


@pytest.mark.parametrize(
    ("walls", "settings", "cause"),
    [
        (wall_with_door(0.6, 4), {}, r"'a' to the place 'b'.* at 6\.\d+,[34]\.\d+ is too narrow.* 0\.55 to 0\.60"),
        (wall_with_door(1.0), {"robot_radius": 0.5}, "too narrow.*radius 0.5 m"),
        (wall_with_door(0), {}, "walls or unknown space close every way"),
        ([(1, 2, 2, 4)], {}, "the place 'a' at 1.5,3 is inside a wall.*can stand at"),
        ([(1.7, 2, 2, 4)], {}, "the place 'a' at 1.5,3 is 0.20 m from a wall"),
        ([], {"goal_xy": (40, 3)}, "the goal at 40,3 is off the map"),
        ([], {"goal": "c"}, "the goal is 'c', which is not a place"),
        ([], {"start": "a", "goal": "a"}, "no trip to make"),
        ([], {"keepout": "on_b.yaml"}, "the place 'b' at 10.5,3 is inside a keep-out zone"),
        ([], {"keepout": "across.yaml"}, "keep-out zones close every way"),
        ([], {"keepout": "moved.yaml"}, "moved.yaml: this mask is of another frame.*origin 1,0.*origin 0,0"),
        ([], {"keepout": "small.yaml"}, "another frame.*6 x 3 m.*12 x 6 m"),
        ([], {"keepout": "none.yaml"}, "none.yaml: cannot read"),
        ([], {"keepout": "on_b.png"}, "this is an image"),
        ([], {"speed_mask": "on_b.yaml"}, "needs `mode: scale`"),
        ([], {"vehicles": {"f": FORKLIFT}}, "'f' have nowhere to drive"),
        ([], {"vehicles": {"f": FORKLIFT | {"route": ["a", {"node": 1}]}}}, "needs a route graph"),
        ([], {"robot": {"braking": 0.2}}, r"sensing.range is 6 m, but braking from 1 m/s needs .* 2\.70 m to stop"),
        ([], {"sensing": {"range": 0.8}, "shield": {"enabled": False}}, "braking from 1 m/s needs 0.83 m"),
        ([], {"parked": [{"xy": (20, 3)}]}, "a parked vehicle at 20,3 is off the map"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_with_its_cause(tmp_path, walls, settings, cause):
    save(tmp_path, "on_b", pixels((12, 6), [(10, 2, 11, 4)]))
    save(tmp_path, "across", pixels((12, 6), [(5, 0, 6, 6)]))
    save(tmp_path, "moved", pixels((12, 6)), origin=(1, 0, 0))
    save(tmp_path, "small", pixels((12, 6)), 0.025)
    with pytest.raises(InputError, match=cause):
        site_of(tmp_path, pixels((12, 6), walls), ENDS, **settings)


def test_a_turned_map_needs_a_decision(tmp_path):
    with pytest.raises(InputError, match="apply_yaw"):
        site_of(tmp_path, pixels((12, 6)), ENDS, origin=(0, 0, 0.3))
    assert site_of(tmp_path, pixels((12, 6)), ENDS, origin=(0, 0, 0.3), apply_yaw=False).metres[0, 1] < 9.1
