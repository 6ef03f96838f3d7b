import importlib
import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import roomwise
from benchmarks.floorplans import export_agreement
from latent.protocol import class_shift
from synthesis.plan import Reactions

pytest.importorskip("onnxruntime")

EXAMPLE = Path(__file__).parents[2] / "examples" / "delivery"
QUIET = {"workers": 1, "progress": False}


@pytest.mark.parametrize(
    "options",
    [
        {"spec": "F (a & F goal)", "deadline": 60},
        {"lives": 2, "scenarios": {"file": "no-u-turn", "mode": "shield"}},
    ],
    ids=["automaton", "shield"],
)
def test_the_export_takes_the_same_actions_from_positions_alone(ros, tiny, tmp_path, options):
    world = {"room_size": 6, "room_steps": 25, "slip": 0.1, "adversaries": 2, "places": {"a": {"cell": (1, 8)}}}
    world |= {"name": "floorplan", "apply_yaw": True, "adversary_radius": 0.2}
    path = ros(np.full((6, 19), 254, np.uint8), origin=[3, -1, 0.5])
    roomwise.run(path, tmp_path / "run", config=tiny, world=world, training={"practice": False}, **QUIET, **options)
    counts = export_agreement(roomwise.Run(tmp_path / "run"), tmp_path / "robot", 40)
    assert counts["other_actions"] == counts["other_endings"] == 0
    assert counts["exits"] >= 20


def test_the_export_and_the_report_follow_a_plan_that_reacts(ros, tiny, tmp_path):
    """The reactions are made up: for each risk class, a random leg from every entrance."""
    world = {"name": "floorplan", "room_size": 6, "room_steps": 25, "slip": 0.3, "adversaries": 3}
    path, random = ros(np.full((6, 19), 254, np.uint8)), np.random.default_rng(0)
    result = roomwise.synthesize(path, out=tmp_path / "run", config=tiny, world=world, **QUIET)
    plan, run = result.plan, roomwise.Run(tmp_path / "run")
    policies = [result.policies.members[name] for name in plan.policies]
    assert all(policy.risk_bits == 3 for policy in policies)
    targets = [[random.choice(plan.graph.targets(entrance)) for entrance in plan.rules.entrance] for _ in range(8)]
    tables = tuple(plan.rules._replace(target=np.array(target)) for target in targets)
    reactions = Reactions(np.array([class_shift(policy) for policy in policies]), tables, 3)
    with run.lock():
        run.save_candidate(replace(result.candidate, plan=replace(plan, reactions=reactions)))
    roomwise.certify(run.path, **QUIET)
    assert 'id="reactions"' in (run.path / "report.html").read_text()
    counts = export_agreement(roomwise.Run(run.path), tmp_path / "robot", 30)
    assert counts["other_actions"] == counts["other_endings"] == 0
    assert counts["exits"] >= 20


def test_a_world_without_positions_exports_its_policies_and_plan(tiny, tmp_path):
    result = roomwise.run(None, tmp_path / "run", config=tiny, world="labyrinth", **QUIET)
    model = roomwise.export(tmp_path / "run", "onnx", tmp_path / "robot.onnx")
    assert not model.with_suffix(".npz").exists()
    pilot = importlib.import_module("roomwise.deploy.pilot").Pilot(model)
    world, controller = roomwise.Run(tmp_path / "run").world(), result.controller()
    simulator = world.simulator(1)
    controller.reset(simulator.reset(np.array([0]), np.array([1])))
    while pilot.status == "running":
        assert pilot.target == controller.target
        observation = simulator.observe(controller.targets)
        actions = controller.act(observation)
        assert pilot.act({key: value[0] for key, value in observation.items()}) == actions[0]
        step = simulator.step(actions, controller.targets)
        if step.failed[0]:
            break
        controller.advance(step.exit)
        pilot.advance(world.graph.exits[step.exit[0]].name if step.exit[0] >= 0 else None)
    assert pilot.elapsed > 0


def test_the_export_runs_without_roomwise_and_refuses_mixed_files(run_copy, tmp_path, cli):
    out = tmp_path / "robot" / "robot.onnx"
    assert cli("export", run_copy, "--format", "onnx", "--out", out).status == 0
    assert "--force" in cli("export", run_copy, "--format", "onnx", "--out", out).err
    assert json.loads(out.with_suffix(".json").read_text())["certified"] == roomwise.Run(run_copy).result["certified"]
    script = """
import sys
sys.modules.update(dict.fromkeys("roomwise rooms latent synthesis torch numba scipy".split()))
from roomwise_pilot import Pilot
pilot = Pilot("robot.onnx")
start = next(exit["position"] for exit in pilot.exits if exit["room"] is None)
assert pilot.step(start).action in range(4)
assert pilot.step((start[0] + 3, start[1])) is None
print(pilot.status)
open("robot.npz", "ab").write(b"0")
Pilot("robot.onnx")
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=out.parent, capture_output=True, text=True)
    assert ended.stdout == "the robot moved by more than one cell\n"
    assert "robot.npz is not the file that was exported" in ended.stderr


def test_the_delivery_example(tmp_path, capfd):
    runpy.run_path(EXAMPLE / "deliver.py")["main"](tmp_path, short=True)
    assert "moves, at" in capfd.readouterr().out
    assert len(json.loads((tmp_path / "run" / "trips.json").read_text())["cases"]) == 18
    start = roomwise.Run(tmp_path / "run").result["waypoints"][0]
    assert (start["x"], start["y"]) == pytest.approx((1.5, 2.0), abs=0.13)


def test_the_examples_map_is_the_one_that_its_script_draws(tmp_path):
    runpy.run_path(EXAMPLE / "make_map.py")["main"](tmp_path)
    for name in ("warehouse.yaml", "routes.geojson"):
        assert (tmp_path / name).read_text() == (EXAMPLE / name).read_text()
    assert np.array_equal(Image.open(tmp_path / "warehouse.png"), Image.open(EXAMPLE / "warehouse.png"))
