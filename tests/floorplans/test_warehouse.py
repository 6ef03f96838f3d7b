import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from rooms.errors import InputError
from rooms.floorplans.plan import MapFrame
from rooms.floorplans.routes import read_route_graph
from rooms.floorplans.settings import FloorPlanSettings
from rooms.grid.layout import START, WALL, WANDERER
from rooms.grid.tracker import footprint

EXAMPLE = Path(__file__).parents[2] / "examples" / "delivery"
MAP, ROUTES = EXAMPLE / "warehouse.yaml", str(EXAMPLE / "routes.geojson")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start_xy": (10, 4.5)}, r"start 10,4.5 \(x,y in metres\) is inside a wall.*nearest free cell is 10.1"),
        ({"goal_xy": (30, 1)}, "goal 30,1 .* off the map, which spans x -0.50 to 24.50 and y -0.50 to 14.50"),
        ({"start": (-1, 5)}, "off the map, which has 60 rows and 100 columns"),
        ({"start_xy": (2, 2), "goal_xy": (7, 2), "robot_radius": 0.9}, "separate regions.*radius 0.9"),
        ({"start": "dok", "places": {"dock": {"xy": (2, 2)}}}, "not a place; did you mean 'dock'"),
        ({"places": {"dock": {"node": 4}}}, "needs a route graph"),
        ({"places": {"dock": {"node": 40}}, "route_graph": ROUTES}, "no node 40"),
        ({"vehicles": {"carts": {"length": 1, "width": 1}}}, "route of 'carts' is not given"),
        ({"vehicles": {"carts": {"length": 2000, "width": 1}}}, "over 200 cells"),
        ({"vehicles": {"carts": {"length": 40, "width": 40}}, "route_graph": ROUTES}, "over 20,000,000 cells"),
        ({"adversaries": 9000}, "not for 9,000"),
    ],
)
def test_bad_settings_name_the_cause(floor, settings, message):
    with pytest.raises(InputError, match=message):
        floor(MAP, **settings)


@pytest.mark.parametrize(
    "settings", [{"cherry_chance": 0.01}, {"start": (1, 1), "start_xy": (1, 1)}, {"places": {"a": {}}}]
)
def test_settings_that_contradict_are_refused(settings):
    with pytest.raises(ValidationError):
        FloorPlanSettings(**settings)


def test_metres_need_a_scale(movingai, floor):
    with pytest.raises(InputError, match="no scale"):
        floor(movingai("...."), start_xy=(1, 1))


def test_missing_ends_lie_far_apart_in_the_largest_region(movingai, floor):
    world = floor(movingai(*["...@........"] * 5))
    assert (world.layout.find(START), world.layout.all_places()["goal"]) == ([(1, 5)], [(3, 10)])
    assert [note[:8] for note in world.plan.notes] == ["No start", "No goal ", "Nothing "]


def test_fixed_wanderers_are_seeded_nested_and_clear_of_the_start(floor):
    def wanderers(count, seed=0):
        fixed = {"redraw_adversaries": False, "bodies": False, "obstacle_seed": seed}
        return set(floor(MAP, start=(30, 30), adversaries=count, **fixed).layout.find(WANDERER))

    few, many = wanderers(10), wanderers(3000)
    assert (len(few), len(many)) == (10, 3000)
    assert few < many
    assert few == wanderers(10) != wanderers(10, seed=1)
    assert min(abs(row - 30) + abs(column - 30) for row, column in many) == 4


def test_waypoints_are_a_walk_from_start_to_goal_in_metres(floor):
    world = floor(MAP, start_xy=(1.6, 2.1), goal_xy=(1.6, 12.1), robot_radius=0.3)
    graph, goal = world.graph, next(index for index, exit in enumerate(world.graph.exits) if exit.labels)
    ways = [[graph.starts[0]]]
    while ways[0][-1] != goal:
        way = ways.pop(0)
        ways += [[*way, target] for target in graph.targets(way[-1])]
    points = world.waypoints(ways[0])
    assert [(point["x"], point["y"]) for point in (points[0], points[-1])] == [(1.625, 2.125), (1.625, 12.125)]
    assert [point["exit"] for point in points if "exit" in point] == [graph.exits[exit].name for exit in ways[0]]
    for ends in pairwise((point["row"], point["column"]) for point in points):
        (top, left), (bottom, right) = sorted(ends)
        assert top == bottom or left == right
        assert (world.layout.cells[top : bottom + 1, left : right + 1] != WALL).all()


def test_a_footprint_is_the_rectangle_grown_by_the_robot():
    assert footprint(5, 5, 0, 1, 1, 0.5).tolist() == [[5, 5]]
    assert len(footprint(5.5, 5.5, 0.7, 0.1, 0.1, 0)) == 4
    flat, upright = footprint(0, 0, 0, 8, 4, 1.2), footprint(0, 0, np.pi / 2, 8, 4, 1.2)
    assert len(flat) == 11 * 7 - 4
    assert flat.max(0).tolist() == [3, 5]
    assert upright.max(0).tolist() == [5, 3]


def test_vehicles_drive_their_route_and_never_jump(floor):
    fleet = {"length": 2, "width": 1, "speed": 0.3, "route": [{"node": 0}, {"node": 2}, "bay"]}
    world = floor(MAP, route_graph=ROUTES, places={"bay": {"xy": (21, 7)}}, vehicles={"forklift": fleet})
    (vehicle,) = world.vehicles
    centres = world.plan.frame.to_metres([pose.mean(0) for pose in vehicle.poses])
    visits = [np.linalg.norm(centres - stop, axis=1) for stop in ((7, 2.2), (14.5, 2.2), (21.7, 2.2), (21, 7))]
    assert all(distances.min() < 0.15 for distances in visits)
    assert vehicle.speed == 0.3
    for before, after in pairwise([*vehicle.poses, vehicle.poses[0]]):
        # A corner moves by one cell, and may be rounded by another.
        assert np.abs(after[:, None] - before).max(2).min(1).max() <= 2


def test_a_tour_drives_every_edge_the_right_way():
    graph = read_route_graph(Path(ROUTES))
    graph.network.remove_edges_from([(1, 0), (4, 3)])
    tour = graph.tour(np.random.default_rng(0))
    assert set(pairwise([*tour, tour[0]])) == set(graph.network.edges)


def test_the_depot_graph_lies_on_its_floor(samples, floor):
    graph = read_route_graph(samples / "ros" / "depot_graph.geojson")
    assert (len(graph.network), len(graph.network.edges)) == (34, 78)
    occupied = np.asarray(Image.open(samples / "ros" / "depot.pgm")) < 90
    lines = np.linspace(
        *np.array([[graph.xy(end) for end in edge] for edge in graph.network.edges]).swapaxes(0, 1), 2000
    )
    rows, columns = np.rint(MapFrame(0.05, (0, 0, 0), len(occupied)).to_grid(lines)).astype(int).T
    assert occupied[rows, columns].any(1).sum() == 0
    assert occupied[::-1][rows, columns].any(1).sum() == 24


def point(node, *xy):
    return {"properties": {"id": node}, "geometry": {"type": "Point", "coordinates": xy}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"features": [,]}', "line 1, column 15: this is not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("{}", "features is missing"),
        (json.dumps({"features": [point(1, 0, 0), point(1, 2, 2)]}), "id of its own"),
        (json.dumps({"features": [point(1, 0)]}), "coordinates"),
        (json.dumps({"features": [point(1, 0, 0), {"properties": {"startid": 1, "endid": 7}}]}), "edge to node 7"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_route_graphs_name_the_cause(tmp_path, text, message):
    (tmp_path / "routes.geojson").write_text(text)
    with pytest.raises(InputError, match=message):
        read_route_graph(tmp_path / "routes.geojson")
