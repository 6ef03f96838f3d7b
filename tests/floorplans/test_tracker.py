from pathlib import Path

import numpy as np
import pytest

from rooms.grid.layout import SHIPPED, parse_layout, read_layout
from rooms.grid.rules import GridRules
from rooms.grid.tracker import Tracker
from rooms.grid.world import GridWorld
from rooms.protocol import NONE, world_actions

EXAMPLE = Path(__file__).parents[2] / "examples" / "delivery"


def tracker_of(world):
    inner = [index for index in range(len(world.graph.exits)) if index not in world.graph.starts]
    return Tracker(world.deployment(inner)[0])


@pytest.fixture(params=["warehouse", "cherries", "independent"])
def world(request, floor):
    if request.param != "warehouse":
        rules = GridRules(lives=4, room_steps=30, independent=request.param == "independent")
        return GridWorld(read_layout(SHIPPED / "crowded-9.txt"), rules)
    places = {name: {"xy": (1.0 + index, 2.0)} for index, name in enumerate("abc")}
    return floor(
        EXAMPLE / "warehouse.yaml",
        route_graph=str(EXAMPLE / "routes.geojson"),
        vehicles={"forklifts": {"count": 2, "length": 2, "width": 1}},
        **{"places": places, "start": "a", "adversaries": 25, "slip": 0.2, "lives": 3, "room_steps": 40},
        sensor_range=4,
    )


def test_positions_give_the_simulators_observations_and_exits(world):
    tracker, simulator, random = tracker_of(world), world.simulator(1), np.random.default_rng(0)
    dodger, exits, hits, late = world.baselines()["dodger"], 0, 0, 0

    def sensed():
        cells = {}
        for sprite in simulator.sprites(0):
            cells.setdefault(sprite.kind, []).append((sprite.row + tracker.pad, sprite.column + tracker.pad))
        cells.pop("power", None)
        return tracker.positions(cells.pop("agent")[0]), {kind: tracker.positions(at) for kind, at in cells.items()}

    for seed in range(12):
        (entrance,) = simulator.reset(np.array([0]), np.array([seed]))
        position, obstacles = sensed()
        assert tracker.begin(position) == entrance
        targets = random.choice(world.graph.targets(entrance), 1)
        for _ in range(150):
            observation = simulator.observe(targets)
            ours = tracker.observe(targets[0], obstacles, int(simulator.state.agents["power"][0]))
            assert all(np.array_equal(ours[key], observation[key][0]) for key in observation)
            step = simulator.step(world_actions(observation, dodger(observation, random)), targets)
            position, obstacles = sensed()
            assert tracker.follow(position, targets[0], step.hit[0], obstacles) == step.exit[0]
            assert bool(tracker.lost) == step.failed[0]
            if step.failed[0]:
                break
            exits, hits, late = exits + (step.exit[0] != NONE), hits + step.hit[0], late + step.timeout[0]
            if step.exit[0] != NONE:
                targets = random.choice(world.graph.targets(step.exit[0]), 1)
    assert min(exits, hits, late) > 0


@pytest.fixture
def corridor():
    world = GridWorld(parse_layout("#######\n#I.X.G#\n#..#..#\n#######"))
    tracker = tracker_of(world)
    tracker.begin((1, 1))
    return tracker, next(index for index, exit in enumerate(world.graph.exits) if exit.name == "r0>r1")


def test_a_real_robot_is_told_the_step_out_of_a_door(corridor):
    tracker, door = corridor
    assert tracker.move(3, door) == ("stay", (1, 1), 3)
    assert [tracker.follow(cell, door, False) for cell in ((1, 2), (1.2, 2.9))] == [NONE, NONE]
    assert tracker.forced() == ("right", (1, 4), None)
    assert tracker.follow((1, 4), door, False) == door


@pytest.mark.parametrize(
    ("positions", "reason"),
    [
        ([(2, 2)], "more than one cell"),
        ([(900, -900)], "more than one cell"),
        ([(0, 1)], "left the floor"),
        ([(1, 2), (1, 3), (1, 2)], "straight through the door"),
        ([(1, 1)] * 200, "step limit"),
    ],
)
def test_it_notices_when_the_robot_is_off_the_plan(corridor, positions, reason):
    tracker, door = corridor
    for position in positions:
        assert tracker.lost is None
        tracker.follow(position, door, False)
    assert reason in tracker.lost


def test_a_vehicles_pose_in_metres_covers_what_the_simulators_does(ros, floor):
    route = [{"xy": (0.3, 5.1)}, {"xy": (1.3, 7.1)}]
    path = ros(np.full((40, 40), 254, np.uint8), origin=[1, 1, 0.7])
    world = floor(path, apply_yaw=True, robot_radius=0.3, vehicles={"cart": {"length": 2, "width": 1, "route": route}})
    covered = world.plan.frame.to_grid(tracker_of(world).covered(0.3, 5.1, np.arctan2(2, 1), 2, 1))
    assert np.rint(covered).tolist() == world.vehicles[0].poses[0].tolist()


def test_a_position_that_is_not_a_number_is_refused(corridor):
    tracker, door = corridor
    with pytest.raises(ValueError, match="finite"):
        tracker.observe(door, {"wanderer": [(1, np.nan)]}, 0)
