"""The folders in release-0.1.0/ were written by that release. They must open as they are, so they are never remade."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import pytest

import roomwise
from tests.app.scenes import piloted, simulated

QUIET = {"workers": 1, "progress": False}
FIXTURES = Path(__file__).with_name("release-0.1.0")
ACTIONS = json.loads((FIXTURES / "actions.json").read_text())
UNCHANGED = ["grid", "gym", "compositional"]


@pytest.fixture
def old(tmp_path):
    def copy(name):
        code = [FIXTURES / "corridor.py"] if name == "gym" else []
        return roomwise.Run(shutil.copytree(FIXTURES / name, tmp_path / name), code)

    return copy


def vouching(run):
    return [word for file in run.code for word in ("--code", file)]


@pytest.mark.parametrize("name", [*UNCHANGED, "floorplan"])
def test_it_shows_reports_and_exports_its_model(cli, old, name, tmp_path):
    run = old(name)
    shown = cli("show", run.path, "--json").json
    assert shown["certified"]["probability"] == run.result["certified"]["probability"]
    assert shown["stale"] == ([] if name in UNCHANGED else ["the code that simulates the world has changed"])
    assert cli("report", run.path, *vouching(run)).status == 0
    assert ("Stale certificate" in run.read("report.html").decode()) == (name not in UNCHANGED)
    assert cli("export", run.path, "--format", "prism", "--out", tmp_path / "model.prism", *vouching(run)).status == 0


@pytest.mark.parametrize("name", UNCHANGED)
def test_it_loads_exports_and_acts_as_it_did(cli, old, name, tmp_path):
    run = old(name)
    assert run.world().fingerprint() == run.outcome.certified.world
    assert simulated(roomwise.load(run), run.world()) == ACTIONS[name]
    pytest.importorskip("onnx", reason="needs the onnx extra")
    assert cli("export", run.path, "--format", "onnx", "--out", tmp_path / "robot.onnx", *vouching(run)).status == 0


def test_a_floor_plan_is_renewed_by_certify_and_then_drives_as_it_did(cli, old, tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    run, export = old("floorplan"), ["--format", "onnx", "--out", tmp_path / "robot.onnx"]
    with pytest.warns(UserWarning, match="stale"):
        assert roomwise.load(run).plan.graph == run.world().graph
    assert cli("export", run.path, *export).status == 2
    assert roomwise.certify(run, **QUIET).certified.attempt == 2 and run.stale() == []
    assert cli("export", run.path, *export).status == 0
    assert piloted(exported_pilot(tmp_path)) == ACTIONS["floorplan"]


def exported_pilot(folder):
    """Under a name of its own, since other tests import other exports."""
    spec = importlib.util.spec_from_file_location("pilot_of_0_1_0", folder / "roomwise_pilot/__init__.py")
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package.Pilot(folder / "robot.onnx")


@pytest.mark.parametrize("name", [*UNCHANGED, "floorplan"])
def test_its_policies_serve_synthesize(old, name, tmp_path):
    run = old(name)
    new = roomwise.synthesize(None, run, tmp_path / "new", config=run.path / "config.toml", **QUIET)
    assert new.policies.fingerprint() == run.trained().policies.fingerprint()
    assert (new.certified.method, roomwise.Run(new.path).stale()) == (run.outcome.certified.method, [])
    assert new.certified.probability >= run.outcome.certified.probability - 0.2


def test_its_kinds_of_room_are_recalled_under_its_rules_with_no_simulation(old):
    run = old("compositional")
    same = roomwise.synthesize(run.path / "inputs/two-rooms.txt", run, world={"cherry_chance": 0.01}, **QUIET)
    assert same.measured is None
