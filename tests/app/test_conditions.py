"""A figure says what it is about, and a task that would change or cannot be done is refused beforehand."""

import numpy as np
import pytest
from PIL import Image

import roomwise
from roomwise import InputError, Run

QUIET = {"workers": 1, "progress": False}
ROS = "image: hall.png\nresolution: 0.125\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"


@pytest.fixture(scope="module")
def floor(tiny, tmp_path_factory):
    """A run on a ROS map whose ends are given in cells."""
    folder = tmp_path_factory.mktemp("floor")
    Image.fromarray(np.full((16, 32), 254, np.uint8)).save(folder / "hall.png")
    (folder / "hall.yaml").write_text(ROS)
    options = {"world": "floorplan", "start": (2, 2), "goal": (5, 13), "robot_radius": 0.15}
    options |= {"room_steps": 40, "steps": 500}
    roomwise.run(folder / "hall.yaml", folder / "run", config=tiny, training={"practice": False}, **options, **QUIET)
    return folder / "run"


def test_several_starts_and_swept_rules_are_stated(floor, tmp_path):
    (tmp_path / "two.txt").write_text("#########\n#I  X IG#\n#########\n")
    result = roomwise.synthesize(tmp_path / "two.txt", floor, tmp_path / "run", **QUIET)
    assert "start@1,1 (0.5), start@1,6 (0.5)" in result.conditions["starts"] and "Route from start@1,1." in str(result)
    sweep = roomwise.certify(tmp_path / "run", sweep={"slip": [0.1, 0.2]}, **QUIET)
    assert "average over the starts" in str(sweep) and "one of 2 starts" in sweep.cases[0].ends_text
    assert sweep.conditions["slip"].startswith("swept: 10% ") and "| 20% " in sweep.conditions["slip"]
    assert sweep.conditions["lives"] == result.conditions["lives"]
    page = (tmp_path / "run/report.html").read_text()
    assert all(words in page for words in ("average over the starts", "The route from start@1,1:", "swept: 10% "))
    assert "starts" not in Run(floor).outcome.conditions


def test_a_sweep_of_the_cell_size_needs_ends_in_metres(floor):
    sweep = {"cell_size": [0.25, 0.125]}
    with pytest.raises(InputError, match=r"another trip.*goal \(now at 3.375,0.625 m\)"):
        roomwise.certify(floor, sweep=sweep, **QUIET)
    assert Run(floor).attempts == 1
    trips = [{"start_xy": (0.625, 1.375), "goal_xy": (3.375, 0.625)}]
    assert len(roomwise.certify(floor, trips=trips, sweep=sweep, **QUIET).cases) == 2


@pytest.mark.parametrize(("spec", "steps"), [("F goal", 6), ("F(a & F goal)", 10)])
def test_a_deadline_is_refused_exactly_when_the_shortest_walk_misses_it(cli, tmp_path, tiny, spec, steps):
    (hall := tmp_path / "hall.txt").write_text("###########\n#a I X   G#\n###########\n")
    options = {"config": tiny, "spec": spec, "world": {"slip": 0}, **QUIET}
    walker = roomwise.baseline(roomwise.world(hall), "shortest")
    assert roomwise.synthesize(hall, walker, deadline=steps, **options).measured.probability == 1
    ended = cli("run", hall, "--spec", spec, "--deadline", steps - 1, "--out", tmp_path / "run")
    assert ended.status == 2 and f"at least {steps} steps" in ended.err and not (tmp_path / "run").exists()


def test_a_cut_keeps_its_own_scale_under_policies_from_another(floor, tmp_path):
    roomwise.map(floor / "inputs/hall.yaml", world="floorplan", robot_radius=0.2).save_cut(cut := tmp_path / "hall.cut")
    result = roomwise.synthesize(cut, floor, **QUIET)
    assert "radius of 0.2 m" in result.conditions["cells"] and "world.robot_radius" not in result.inherited
    with pytest.raises(InputError, match=r"robot_radius 0\.2, not 0\.15"):
        roomwise.synthesize(cut, floor, robot_radius=0.15, **QUIET)
