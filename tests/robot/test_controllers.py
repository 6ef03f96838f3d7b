"""A user's own controller, and the shipped ones, through the one door."""

import json

import numpy as np
import pytest

import roomwise
from rooms.errors import InputError
from rooms.protocol import NONE
from tests.robot.drawn import pixels, save

WORLD = {"places": {"a": {"xy": [1, 2]}, "b": {"xy": [9, 2]}}}
MINE = """
import math

class Straight:
    def __init__(self, guide, speed=1.0):
        self.guide, self.speed, self.places, self.inputs = guide, speed, [], None

    def go_to(self, place):
        self.places.append(place)

    def step(self, pose, velocity, people, vehicles, points):
        self.inputs = pose, velocity, people, vehicles, points
        x, y = self.guide.goal - pose[:2]
        error = math.remainder(math.atan2(y, x) - pose[2], math.tau)
        return self.speed * (abs(error) < 0.3), 2 * error

class Wordy(Straight):
    def step(self, **inputs):
        return "forward"

class Broken(Straight):
    def step(self, **inputs):
        return 1 / 0
"""


@pytest.fixture
def world_of(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)

    def build(controller, **world):
        controller = f"{tmp_path}/mine.py:{controller}" if controller[0].isupper() else controller
        return roomwise.world(save(tmp_path, "hall", pixels((10, 4))), world=WORLD | world | {"controller": controller})

    return build


def trips(world, seeds, simulator=None):
    """Drive one trip for each seed, and return the simulator and whether each arrived."""
    simulator, slots = simulator or world.simulator(len(seeds)), np.arange(len(seeds))
    targets = world.site.place_exit[world.site.destination[simulator.reset(slots, np.array(seeds))]]
    arrived = np.zeros(len(seeds), bool)
    while (targets != NONE).any():
        step = simulator.step(slots, targets)
        arrived |= (targets != NONE) & (step.exit == targets)
        targets[arrived | step.failed] = NONE
    return simulator, arrived


def test_step_gets_what_is_sensed_in_the_exports_layout(world_of):
    exact = dict.fromkeys(("position_error", "yaw_error", "obstacle_error", "velocity_error"), 0)
    parked = [{"xy": [5, 3.2], "yaw": 0.2, "length": 1.5, "width": 0.6}]
    sensing = exact | {"occlusion": False, "range": 20}
    world = world_of("Straight", start="a", sensing=sensing, parked=parked, people={"count": 2}, control={"hold": 1})
    simulator, target = world.simulator(1), world.site.place_exit[1:]
    simulator.reset(np.array([0]), np.array([3]))
    for _ in range(20):
        before = simulator.snapshot(0)
        simulator.step(np.zeros(1), target)
    controller = simulator._controllers[0]
    pose, velocity, people, vehicles, points = controller.inputs
    assert controller.places == ["b"] and points.shape == (0, 2)
    assert (*pose, velocity[0]) == pytest.approx((*before.pose, before.speed))
    assert people == pytest.approx(before.people)
    assert vehicles == pytest.approx(np.array([[5, 3.2, 0, 0, 0.2, 1.5, 0.6]]))
    assert controller.guide.clearance([[5, 0.7], [5, -1]]) == pytest.approx([0.7, 0], abs=0.005)
    assert controller.guide.route.shape[1] == 2


@pytest.mark.parametrize("name", ["follower", "dwa", "mppi"])
def test_a_baseline_passes_a_parked_vehicle_without_the_shield_and_repeats_itself(world_of, name):
    world = world_of(name, parked=[{"xy": [5, 1.8]}], shield={"enabled": False})
    simulator, arrived = trips(world, [1, 2, 3, 4])
    first = simulator.state.robots.copy()
    assert arrived.all() and first["seconds"].max() < 20
    assert (trips(world, [4, 3, 2, 1], simulator)[0].state.robots["metres"] == first["metres"][::-1]).all()


@pytest.mark.parametrize(
    ("controller", "arguments", "cause"),
    [
        ("mpi", {}, "unknown controller 'mpi'; did you mean 'mppi'"),
        ("mppi", {"cation": 1}, "unexpected keyword argument 'cation'"),
        ("mppi", {"samples": 0}, "controller_arguments.samples should be greater than or equal to 2, not 0"),
        ("Absent", {}, "defines no 'Absent'"),
        ("Wordy", {}, r"returned 'forward'. Return \(speed, turn\)"),
        ("Broken", {}, r"raised ZeroDivisionError.*mine.py, line 23"),
    ],
)
def test_faults_are_named(world_of, controller, arguments, cause):
    with pytest.raises(InputError, match=cause):
        trips(world_of(controller, controller_arguments=arguments), [0])


def test_a_reckless_controller_is_certified_with_and_without_the_shield(tmp_path, cli):
    save(tmp_path, "hall", pixels((10, 4)))
    (tmp_path / "mine.py").write_text(MINE)
    (config := tmp_path / "site.toml").write_text(
        'map = "hall.yaml"\n[world]\ncontroller = "mine.py:Straight"\nparked = [{xy = [5, 2]}]\n'
        "places = {a = {xy = [1, 2]}, b = {xy = [9, 2]}}\ndeadline.limit = 8\ndeadline.crossing = 8\n"
        "[verify]\ncrossings = 20\nper_leg = 2\n[planner]\nrounds = 0\npredict_episodes = 4\n"
    )
    certified = {}
    for shield in ("true", "false"):
        options = "--episodes", 20, "--workers", 1, "--json", "--set", f"world.shield.enabled={shield}"
        certified[shield] = json.loads(cli("run", "--config", config, "--out", tmp_path / shield, *options).out)[
            "certified"
        ]
    assert (certified["true"]["at_fault"], certified["true"]["late"]) == (0, 1)
    assert certified["false"]["at_fault"] == 1
    refused = cli(
        "export", tmp_path / "true", "--format", "onnx", "--out", tmp_path / "r.onnx", "--code", tmp_path / "mine.py"
    )
    assert refused.status == 2 and "mine.py:Straight" in refused.err
