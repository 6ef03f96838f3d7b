"""`roomwise_pilot.Robot`: it is the simulated controller, and it copes with what only a real robot meets."""

import math
import subprocess
import sys

import numpy as np
import pytest

import roomwise
from benchmarks._robot_export import load_robot, sensed
from benchmarks._robot_sites import draw, places
from rooms.wrappers import unwrapped

PLACES = {"dock": (1.0, 1.2), "desk": (11.0, 1.5), "store": (8.0, 5.0)}
QUIET = {"workers": 1, "progress": False}


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    """Two rooms with a door of 1.4 m and a pillar, three people and a cart."""
    folder = tmp_path_factory.mktemp("export")
    site = draw(folder / "site.yaml", (12, 6), [(6, 0, 6.1, 2.3), (6, 3.7, 6.1, 6), (9, 2.5, 9.3, 2.8)])
    cart = {"length": 1.0, "width": 0.6, "route": [{"xy": [1.5, 5.0]}, {"xy": [4.5, 5.0]}]}
    world = {"places": places(PLACES), "people": {"count": 3}, "vehicles": {"cart": cart}, "room_metres": 7}
    small = {"steps": 1000, "episodes": 12, "verify": {"crossings": 40}}
    roomwise.run(site, folder / "run", config=tiny, world=world, **small, **QUIET)
    roomwise.export(folder / "run", format="onnx", out=folder / "robot.onnx")
    return roomwise.Run(folder / "run")


@pytest.fixture
def robot(run):
    return load_robot(run.path.parent / "robot.onnx")


class Wheels:
    """A drive with one period of latency, in Euler's steps."""

    def __init__(self, pose):
        self.pose, self.velocity, self.pending = np.array(pose), np.zeros(2), (0.0, 0.0)

    def tick(self, robot, **seen):
        command = robot.step(self.pose, self.velocity, **seen)
        self.velocity += np.clip(self.pending - self.velocity, (-0.15, -0.3), (0.1, 0.3))
        self.pose += 0.1 * self.velocity[[0, 0, 1]] * (math.cos(self.pose[2]), math.sin(self.pose[2]), 1)
        self.pending = command
        return command

    def drive(self, robot, seconds, until=("arrived", "blocked"), **seen):
        for _ in range(round(10 * seconds)):
            self.tick(robot, **seen)
            if robot.status in until:
                break


@pytest.mark.parametrize("seed", range(3))
def test_it_gives_the_commands_of_the_simulated_controller(run, robot, seed):
    world, controller = run.job().world, run.controller()
    simulator = unwrapped(world.simulator(1))
    controller.reset(simulator.reset(np.array([0]), np.array([seed])))
    robot.go_to(world.site.place_names[simulator.destinations[0]])
    steer_traffic, pairs = simulator.steer_traffic, []

    def compare(slots):
        """Called in each period, between the driver's command and the move."""
        pairs.append((robot.step(**sensed(simulator.state)), simulator.memory.pending[0, -1].copy()))
        steer_traffic(slots)

    simulator.steer_traffic = compare
    while controller.running.any():
        step = simulator.step(controller.act(simulator.observe(controller.targets)), controller.targets)
        controller.advance(step.exit, step.failed)
    exported, simulated = np.array(pairs).transpose(1, 0, 2)
    assert len(pairs) > 40 and simulated[:, 0].max() > 0.5
    np.testing.assert_allclose(exported, simulated, atol=1e-9)


def test_it_takes_any_goal_from_any_pose_and_stays_once_it_has_arrived(robot):
    wheels = Wheels((3.0, 3.5, 2.0))
    assert wheels.tick(robot) == (0, 0) and robot.status == "waiting"
    robot.go_to("dock")
    wheels.drive(robot, 1.5)
    assert robot.status == "driving"
    robot.go_to("desk")
    wheels.drive(robot, 40)
    assert robot.status == "arrived" and math.dist(wheels.pose[:2], PLACES["desk"]) < 0.4
    assert wheels.tick(robot) == (0, 0) and robot.status == "arrived"
    robot.go_to("desk")
    assert wheels.tick(robot) == (0, 0) and robot.status == "arrived"


def test_it_goes_on_after_being_carried_to_another_room(robot):
    robot.go_to("store")
    Wheels((10.5, 1.5, 2.0)).drive(robot, 1)
    (wheels := Wheels((3.0, 3.0, 3.0))).drive(robot, 40)
    assert robot.status == "arrived" and math.dist(wheels.pose[:2], PLACES["store"]) < 0.4


def test_it_says_blocked_when_it_gets_nowhere_for_no_reason_that_it_can_see(robot):
    robot.go_to("store")
    statuses = []
    for _ in range(520):
        robot.step((3.0, 3.0, 0.0), (0.0, 0.0))
        statuses.append(robot.status)
    assert 480 <= statuses.index("blocked") <= 500
    Wheels((3.0, 3.0, 0.0)).drive(robot, 40, until=("arrived",))
    assert robot.status == "arrived"


def test_it_says_blocked_at_a_closed_door_and_goes_on_when_it_opens(robot):
    shutter = np.column_stack([np.full(300, 6.0), np.linspace(2.3, 3.7, 300)])
    wheels = Wheels((3.0, 3.0, 0.0))
    robot.go_to("store")
    wheels.drive(robot, 60, points=shutter)
    assert robot.status == "blocked" and wheels.pose[0] < 5.4
    wheels.drive(robot, 40, until=("arrived",))
    assert robot.status == "arrived"


@pytest.mark.parametrize(
    "bad",
    [
        {"pose": (math.nan, 3, 0)},
        {"pose": (1e300, 3, 0)},
        {"velocity": (0.5, math.inf)},
        {"velocity": (-0.5, 0)},
        {"people": [(9, 5, math.nan, 0, 0.25)]},
        {"people": [(9, 5, 0, 0, -0.25)]},
        {"vehicles": [(9, 5, 0, 0, 0, 2, math.inf)]},
        {"points": [(math.nan, 0)]},
        {"pose": (-50, 3, 0)},
    ],
)
def test_input_that_cannot_be_driven_on_gives_a_stop(robot, bad):
    good = {"pose": (3, 3, 0), "velocity": (0.5, 0), "people": [], "vehicles": None}
    robot.go_to("store")
    assert robot.step(**good).speed > 0
    assert robot.step(**good | bad) == (0, 0) and robot.status in ("waiting", "blocked")
    assert robot.step(**good).speed > 0 and robot.status == "driving"


def test_a_wrong_name_or_shape_is_explained(robot):
    with pytest.raises(ValueError, match="no place 'dok'; it has .*dock"):
        robot.go_to("dok")
    with pytest.raises(ValueError, match="people needs 5 numbers a row"):
        robot.step((3, 3, 0), (0, 0), people=[(1, 2)])


def test_it_needs_numpy_and_onnxruntime_alone_and_pilot_refuses_it(run):
    script = """
import sys
sys.modules.update(dict.fromkeys("roomwise rooms latent synthesis torch numba scipy pydantic gymnasium".split()))
from roomwise_pilot import Pilot, Robot
robot = Robot("robot.onnx")
robot.go_to("desk")
print(robot.period, robot.step((3, 3, 0), (0, 0)).speed > 0)
Pilot("robot.onnx")
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=run.path.parent, capture_output=True, text=True)
    assert ended.stdout == "0.1 True\n", ended.stderr
    assert "run it with roomwise_pilot.Robot" in ended.stderr
