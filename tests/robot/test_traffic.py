"""The traffic and the sensors keep the limits that the shield's proof assumes, and behave as their settings say."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image

from rooms.errors import InputError
from rooms.registry import Source
from rooms.robot import physics
from rooms.robot.kinematics import POINT
from rooms.robot.rules import rules_of
from rooms.robot.settings import RobotSettings
from rooms.robot.site import build_site
from rooms.robot.traffic import build_traffic

BLOCKS = [(5, 3, 9, 5), (11, 0, 11.2, 3.5), (11, 4.5, 11.2, 8), (3.5, 4, 3.55, 4.05)]
"""In a hall of 14 by 8 m: an island, a wall with a door of 1 m, and a post."""
SOLID = shapely.union_all([shapely.box(-1, -1, 15, 9) - shapely.box(0, 0, 14, 8), *shapely.box(*np.transpose(BLOCKS))])
NODES = [(0.4, 1.5), (9.7, 1.5), (9.7, 6.5), (2, 6.5), (13, 4), (2, 1.5)]
EDGES = [(0, 5), (5, 1), (1, 2), (2, 3), (3, 5), (2, 4)]
FORKLIFT = {"length": 2.0, "width": 1.0, "speed": 1.2}
LANE = {"route": [{"xy": (1.5, 1.5)}, {"xy": (9.5, 1.5)}], **FORKLIFT}


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    folder, pixels = tmp_path_factory.mktemp("hall"), np.full((160, 280), 254, np.uint8)
    for left, bottom, right, top in np.rint(np.array(BLOCKS) * 20).astype(int):
        pixels[bottom:top, left:right] = 0
    Image.fromarray(pixels[::-1]).save(folder / "hall.pgm")
    keys = "resolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    (folder / "hall.yaml").write_text(f"image: hall.pgm\n{keys}")
    nodes = [{"properties": {"id": i}, "geometry": {"type": "Point", "coordinates": xy}} for i, xy in enumerate(NODES)]
    edges = [{"properties": {"startid": a, "endid": b}} for edge in EDGES for a, b in (edge, edge[::-1])]
    (folder / "graph.geojson").write_text(json.dumps({"features": nodes + edges}))

    def build(**keys):
        settings = RobotSettings(start_xy=(7, 1.5), goal_xy=(13, 7), route_graph="graph.geojson", **keys)
        return build_site(Source(folder / "hall.yaml", folder), settings)

    return build


def watch(site, slots, ticks, at=(7, 1.5), command=(0, 0), points=None):
    """Each field of the state over time, with the robot going on through any contact."""
    traffic, rules, rows = build_traffic(site, points), rules_of(site.settings), np.arange(slots)
    state, history = physics.new_state(traffic, slots, site.settings.control.latency), []
    physics.begin_trips(traffic, rules, state, rows, rows, np.tile(np.array(at, float), (slots, 1)), False)
    for _ in range(ticks):
        physics.sense(traffic, rules, state, rows)
        history.append([field.copy() for field in state])
        physics.steer_traffic(traffic, rules, state, rows)
        physics.move(traffic, rules, state, rows, np.tile(np.array(command, float), (slots, 1)))
    return physics.TripState(*map(np.array, zip(*history, strict=True)))


def centres(bodies):
    return np.stack([bodies["x"], bodies["y"]], -1)


def corners(bodies):
    along = np.stack([bodies["cos"], bodies["sin"]], -1) * bodies["half_length"][..., None]
    across = np.stack([-bodies["sin"], bodies["cos"]], -1) * bodies["half_width"][..., None]
    return np.stack([centres(bodies) + a * along + b * across for a, b in ((1, 1), (1, -1), (-1, -1), (-1, 1))], -2)


@pytest.fixture(scope="module")
def busy(hall):
    return watch(hall(people={"count": 8}, vehicles={"forklifts": {"count": 2, **FORKLIFT}}), 8, 600, at=(4, 3))


def test_people_keep_their_speeds_and_never_cross_a_wall(busy):
    xy = centres(busy.bodies[..., 2:])
    speeds = np.linalg.norm(np.diff(xy, axis=0), axis=-1) / 0.1
    assert 1.4 < speeds.max() <= 1.6
    assert 0.8 <= busy.walkers["pace"].min() < 0.9 < 1.3 < busy.walkers["pace"].max() <= 1.4
    assert np.median((speeds / busy.walkers["pace"][1:])[speeds > 0.3]) == pytest.approx(1, abs=0.01)
    assert 7 < busy.walkers["pause"].max() <= 8
    assert 0.15 < (speeds == 0).mean() < 0.5
    paths = shapely.linestrings(xy.reshape(600, -1, 2).swapaxes(0, 1))
    assert shapely.distance(paths, SOLID).min() >= 0.25
    assert shapely.length(paths).min() > 15, "nobody is stuck"
    assert (np.ptp(np.sign(xy[..., 0] - 11.1), axis=0) == 2).mean() > 0.3, "they use the door"


def test_vehicles_keep_their_speeds_and_never_cross_a_wall(busy):
    vehicles = busy.bodies[..., :2]
    assert 1.15 < np.linalg.norm(np.diff(centres(vehicles), axis=0), axis=-1).max() / 0.1 <= 1.2 + 1e-9
    assert 1.5 < np.linalg.norm(np.diff(corners(vehicles), axis=0), axis=-1).max() / 0.1 <= 1.6
    assert not shapely.intersects(shapely.polygons(corners(vehicles)), SOLID).any()
    assert 1.1 < vehicles["x"].min() < 1.3, "the node by the wall is moved, and not dropped"
    assert vehicles["x"].max() < 10, "the edge through the wall is left out"


def test_sensing_errors_fill_their_bounds_and_keep_them(busy):
    assert 0.049 < np.linalg.norm(centres(busy.egos) - centres(busy.robots), axis=-1).max() <= 0.05
    assert 0.0199 < abs(busy.egos["yaw"] - busy.robots["yaw"]).max() <= 0.02 + 1e-12
    first, bodies = busy.seen[..., 0][busy.counts > 0], busy.bodies[busy.counts > 0]
    errors = [np.hypot(bodies[x] - first[x][:, None], bodies[y] - first[y][:, None]) for x, y in ("xy", ("vx", "vy"))]
    assert 0.98 < np.maximum(errors[0] / 0.05, errors[1] / 0.2).min(1).max() <= 1


def test_without_occlusion_all_in_range_is_seen(hall, busy):
    state = watch(hall(people={"count": 8}, sensing={"occlusion": False}), 8, 50, at=(4, 3))
    assert (state.counts == (np.linalg.norm(centres(state.bodies) - (4, 3), axis=-1) <= 6.25).sum(-1)).all()
    assert (busy.counts < (np.linalg.norm(centres(busy.bodies) - (4, 3), axis=-1) <= 6).sum(-1)).mean() > 0.2


def test_points_are_seen_unless_a_wall_hides_them(hall):
    state = watch(hall(), 1, 1, points=np.array([(7, 3), (7, 5), (0, 1.5)]))
    assert state.counts.item() == 1
    assert (state.seen["kind"].flat[0], state.seen["y"].flat[0]) == (POINT, pytest.approx(3, abs=0.05))


@pytest.mark.parametrize(("attentive", "low", "high"), [(1.0, 0, 0), (0.0, 0.6, 1)])
def test_only_the_inattentive_walk_into_a_standing_robot(hall, attentive, low, high):
    state = watch(hall(people={"count": 8, "attentive": attentive}), 20, 400, at=(10.2, 4))
    assert np.linalg.norm(centres(state.bodies[0]) - (10.2, 4), axis=-1).min() >= 0.55 + 1.5
    assert low <= (state.robots["contact"][-1] == physics.STRUCK).mean() <= high


@pytest.mark.parametrize("yields", [True, False])
def test_a_vehicle_stops_for_the_robot_if_it_yields(hall, yields):
    state = watch(hall(vehicles={"forklifts": {"yields": yields, **LANE}}), 12, 200)
    assert (state.robots["contact"][-1] == (physics.UNTOUCHED if yields else physics.STRUCK)).all()


@pytest.mark.parametrize("latency", [0, 1, 3])
def test_a_command_takes_effect_after_the_latency(hall, latency):
    robots = watch(
        hall(control={"latency": latency}, shield={"enabled": False}), 1, 15, at=(2, 4), command=(5, 0)
    ).robots[:, 0]
    driven = np.clip(0.1 * (np.arange(15) - latency), 0, None)
    assert robots["speed"] == pytest.approx(np.minimum(driven, 1))
    assert robots["metres"] == pytest.approx(np.where(driven < 1, driven**2 / 2, driven - 0.5))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"vehicles": {"a": {**FORKLIFT, "route": [{"xy": (2, 4)}, {"xy": (10, 4)}]}}}, "would cross a wall"),
        ({"vehicles": {"a": {**FORKLIFT, "route": [{"xy": (2, 1.5)}, {"xy": (2, 1.5)}]}}}, "goes nowhere"),
        ({"vehicles": {"a": {**FORKLIFT, "route": [{"node": 5}, {"xy": (2, 7.4)}]}}}, "would cross a wall"),
        ({"vehicles": {"a": {**FORKLIFT, "length": 12, "width": 4}}}, "fit no loop"),
        ({"vehicles": {"a": {**LANE, "speed": 1e-6}}}, "periods to drive"),
        ({"parked": [{"xy": (7, 2.7)}]}, "overlaps a wall"),
        ({"parked": [{"xy": (8, 1.5)}]}, "where trips begin"),
    ],
)
def test_vehicles_that_do_not_fit_are_refused(hall, keys, cause):
    with pytest.raises(InputError, match=cause):
        build_traffic(hall(**keys))
