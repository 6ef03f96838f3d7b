"""Every stored figure is tied to its controller, map, rules and code, and can be made again from the folder alone."""

import dataclasses
import shutil
from pathlib import Path

import pytest

import roomwise
from rooms.grid import world as entry
from roomwise import Run
from roomwise.storage import identity

QUIET = {"workers": 1, "progress": False}
HALL = "#########\n#I  X 5G#\n#########\n"
FIXTURES = Path(__file__).with_name("release-0.1.0")


def swap(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def small(tmp_path):
    """A two-room run with a certificate of today's code."""
    (tmp_path / "hall.txt").write_text(HALL)
    return roomwise.synthesize(tmp_path / "hall.txt", FIXTURES / "grid", tmp_path / "my run", **QUIET).path


def test_a_sweep_stays_tied_to_the_map_that_it_was_made_on(small):
    swap(small / "inputs/hall.txt", "5", " ")
    roomwise.certify(small, sweep={"slip": [0.0]}, **QUIET)
    assert Run(small).stale("trips.json") == [] != Run(small).stale()
    (small / "inputs/hall.txt").write_text(HALL)
    assert Run(small).stale() == [] and Run(small).stale("trips.json") == ["inputs/hall.txt has changed"]


def test_a_map_edited_during_the_work_is_not_the_one_certified(small, monkeypatch):
    begin = Run.next_attempt
    monkeypatch.setattr(Run, "next_attempt", lambda run: swap(small / "inputs/hall.txt", "5", "4") or begin(run))
    roomwise.certify(small, **QUIET)
    assert Run(small).stale() == ["inputs/hall.txt has changed"]


def test_pointing_at_another_map_is_stale_and_certify_then_takes_that_map(small):
    other = small / "inputs/other.txt"
    other.write_text(HALL.replace("5", " "))
    swap(small / "config.toml", "inputs/hall.txt", "inputs/other.txt")
    assert Run(small).stale() == ["map in config.toml has changed"]
    assert roomwise.certify(small, **QUIET).certified.world == roomwise.world(other, room_steps=30).fingerprint()
    assert Run(small).stale() == []
    other.write_text(HALL)
    assert Run(small).stale() == ["map in config.toml has changed"]


def test_another_revision_of_the_world_is_stale_and_is_not_exported(cli, small, tmp_path, monkeypatch):
    own = roomwise.synthesize(roomwise.world(tmp_path / "hall.txt"), small, tmp_path / "own", **QUIET).path
    assert Run(own).stale() == [] and Run(FIXTURES / "compositional").kinds
    monkeypatch.setattr(entry, "WORLD", dataclasses.replace(entry.WORLD, revision="grid 99"))
    for folder in (small, own, FIXTURES / "grid"):
        assert Run(folder).stale() == ["the code that simulates the world has changed"]
    assert Run(FIXTURES / "compositional").kinds is None
    assert cli("export", small, "--format", "onnx", "--out", tmp_path / "robot.onnx").status == 2


def test_other_code_for_episodes_or_scenarios_is_stale_where_it_is_used(small, tmp_path, monkeypatch):
    watched = {"file": "no-u-turn", "mode": "watch"}
    ruled = roomwise.synthesize(tmp_path / "hall.txt", small, tmp_path / "ruled", scenarios=watched, **QUIET).path
    monkeypatch.setattr(identity, "SCENARIOS", "scenarios 99")
    assert (Run(small).stale(), Run(ruled).stale()) == ([], ["the code that applies scenarios has changed"])
    monkeypatch.setattr(identity, "EPISODES", "episodes 99")
    assert Run(small).stale() == ["the code that runs episodes has changed"]


@pytest.mark.parametrize(
    ("spec", "lives", "holds"), [("F goal", 3, True), ("!c U goal", 1, True), ("!c U goal", 3, False)]
)
def test_an_old_bound_is_stale_where_a_catch_could_hide_a_touch(spec, lives, holds):
    config = {"goal": {"spec": spec}, "world": {"name": "grid", "lives": lives}}
    assert (identity.first_revisions(config)[identity.EPISODE_CODE] == identity.EPISODES) == holds


def assert_repeats(cli, folder, tmp_path, monkeypatch):
    """From a moved copy, in an empty working folder."""
    moved = Run(shutil.move(folder, tmp_path / "moved here"))
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    for _, *words in moved.repeat_commands():
        ended = cli(*words, "--workers", 1)
        assert ended.status == 0, ended.err
    for figure in ("certified", "measured"):
        assert Run("repeat").result[figure] == moved.result[figure]


@pytest.mark.parametrize("options", [None, {"episodes": 150, "confidence": 0.9}, {"seed": 7, "episodes": 150}])
def test_the_repeat_commands_give_the_stored_certificate(cli, small, tmp_path, monkeypatch, options):
    (tmp_path / "hall.txt").unlink()
    if options:
        roomwise.certify(small, **QUIET)
        roomwise.certify(small, **options, **QUIET)
        assert Run(small).certified_config.certificate.episodes == 150 != Run(small).config.certificate.episodes
    assert_repeats(cli, small, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["floorplan", "gym"])
def test_a_runs_own_config_repeats_it_with_its_side_files_and_code(cli, tmp_path, monkeypatch, name):
    given = {"config": FIXTURES / name / "config.toml", "code": [FIXTURES / "corridor.py"] if name == "gym" else None}
    made = roomwise.run(out=tmp_path / "run", steps=500, **given, **QUIET).path
    assert [command[1] for command in Run(made).repeat_commands()] == ["run"]
    assert_repeats(cli, made, tmp_path, monkeypatch)


def test_the_result_of_synthesize_knows_what_it_inherited(small, tmp_path):
    first = roomwise.synthesize(tmp_path / "hall.txt", small, lives=3, world={"independent": True}, **QUIET)
    second = roomwise.synthesize(tmp_path / "hall.txt", first, room_steps=20, **QUIET)
    of_world = {key: value for key, value in second.job.inherited.items() if key.startswith("world.")}
    assert of_world == {"world.lives": 3, "world.independent": True}


@pytest.mark.parametrize(("text", "carried"), [(HALL, False), (HALL.replace("I ", "I8"), True)])
def test_cherries_are_carried_only_to_a_map_that_has_one(tmp_path, text, carried):
    (tmp_path / "map.txt").write_text(text)
    result = roomwise.synthesize(tmp_path / "map.txt", FIXTURES / "grid", **QUIET)
    assert ("world.cherry_chance" in result.job.inherited) == carried


def test_synthesize_takes_a_printed_config_and_a_runs_own(cli, small, tmp_path):
    (tmp_path / "c.toml").write_text(cli("config", tmp_path / "hall.txt", "--episodes", 50, "--lives", 2).out)
    for name, config, lives in (("a", tmp_path / "c.toml", 2), ("b", small / "config.toml", 1)):
        quick = ["--set", "verify.crossings=200", "--set", "planner.steps=10000", "--workers", 1]
        assert cli("synthesize", "--config", config, "--policies", small, "--out", tmp_path / name, *quick).status == 0
        made = Run(tmp_path / name)
        assert made.config.world["lives"] == lives and made.read("inputs/hall.txt").decode() == HALL
