"""The export as a robot meets it: one cell at a time, with policies that are too raw to avoid anything."""

import json
import math
import sys
from importlib import util

import numpy as np
import pytest

import roomwise

pytest.importorskip("onnxruntime")

QUIET = {"workers": 1, "progress": False}
HALL = ["...........X..........."] * 4 + ["I..........X..........G"] + ["...........X..........."] * 4


def export(folder, rows, tiny, scale="cell_size 0.25\norigin 0 0 0\nrobot_radius 0.3\n", **options):
    (folder / "plan.cut").write_text(f"height {len(rows)}\nwidth {len(rows[0])}\n{scale}map\n" + "\n".join(rows))
    roomwise.run(folder / "plan.cut", folder / "run", config=tiny, training={"practice": False}, **QUIET, **options)
    return roomwise.export(folder / "run", "onnx", folder / "robot.onnx")


@pytest.fixture(scope="module")
def hall(tmp_path_factory, tiny):
    return export(tmp_path_factory.mktemp("hall"), HALL, tiny, room_steps=40)


def load(model):
    """The pilot of the package that was exported with the model."""
    spec = util.spec_from_file_location(f"pilot_{model.parent.name}", model.parent / "roomwise_pilot" / "__init__.py")
    package = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package.Pilot(model)


def headlong(model, action=0):
    """A pilot whose policy always takes one action: 0 is along the shortest way."""
    pilot = load(model)
    actions = np.full((1, len(pilot.about["policies"])), action)
    pilot.session.run = lambda names, feed: (actions, np.zeros_like(actions))
    return pilot


def drive(pilot, obstacles, position=(0.125, 1.125)):
    path = [position]
    while move := pilot.step(path[-1], obstacles):
        path.append(move.position)
        assert len(path) < 10_000
    return np.array(path)


@pytest.mark.parametrize("make", [load, headlong])
@pytest.mark.parametrize(("x", "yaw"), [(x, yaw) for x in (2.0, 2.875, 3.6, 3.9, 4.3) for yaw in (0, math.pi / 2)])
def test_it_never_drives_onto_a_parked_vehicle(hall, make, x, yaw):
    """The door is at x = 2.875, so some of the vehicles stand in it or just behind it."""
    pilot = make(hall)
    path = drive(pilot, {"vehicle": pilot.tracker.covered(x, 1.125, yaw, 2.0, 1.0)})
    outside = np.abs(path - (x, 1.125)) - ((0.5, 1.0) if yaw else (1.0, 0.5))
    assert np.hypot(*outside.clip(0).T).min() >= 0.3
    assert make is load or pilot.status == "the room's step limit ran out"


def test_it_keeps_its_distance_from_a_person_between_cells(hall):
    assert len(drive(headlong(hall), {})) == 23
    path = drive(headlong(hall), {"wanderer": [(1.9, 1.2)]})
    assert 0.55 <= np.hypot(*(path - (1.9, 1.2)).T).min() < 0.8


def test_it_waits_in_a_door_for_someone_who_appears_behind_it(hall):
    pilot, position = headlong(hall), (0.125, 1.125)
    for _ in range(11):
        position = pilot.step(position).position
    assert position == pytest.approx((2.875, 1.125))
    for _ in range(3):
        assert pilot.step(position, {"wanderer": [(3.6, 1.125)]}) == ("stay", position, None)
    assert pilot.elapsed == 14
    assert len(drive(pilot, {}, position)) == 12
    assert pilot.status == "arrived"


def test_it_stops_after_as_many_crossings_as_a_simulated_episode_may_take(hall):
    assert json.loads(hall.with_suffix(".json").read_text())["max_crossings"] > 100
    pilot, position = headlong(hall), (0.125, 1.125)
    pilot.about["max_crossings"] = 1
    assert len(drive(pilot, {}, position)) == 13
    assert "has not arrived" in pilot.status


def test_a_hit_on_a_forbidden_place_ends_the_trip(tiny, tmp_path):
    pilot = load(export(tmp_path, ["Ic.", "..G"], tiny, scale="", spec="!c U goal", lives=3))
    pilot.step((0, 0))
    assert pilot.step((0, 1), hit=True) is None
    assert pilot.status == "the goal can no longer be met"
