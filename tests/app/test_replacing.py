"""--force replaces only what a run wrote, and only once the new run is whole."""

import errno
import os
import shlex
import shutil
import signal
from pathlib import Path

import pytest

import roomwise
from roomwise import Run

QUIET = {"workers": 1, "progress": False}
HALL = "#########\n#I  X 5G#\n#########\n"
FIXTURES = Path(__file__).with_name("release-0.1.0")


def contents(folder):
    """Every file but the lock and an unfinished run."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_bytes() for name in files if not name.parts[0].startswith(".")}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "grid", tmp_path / "my run")


@pytest.fixture
def forced(tmp_path, tiny):
    """The words of a short run with --force, up to its folder."""
    (tmp_path / "hall.txt").write_text(HALL)
    quick = ["--config", tiny, "--steps", 500, "--room-steps", 12, "--workers", 1]
    return ["run", tmp_path / "hall.txt", *quick, "--force", "--out"]


@pytest.mark.parametrize(
    "name", ["config.toml", "plan.json", "trips.json", "report.html", "run.json", "inputs/hall.txt", "inputs", ".lock"]
)
def test_a_users_file_with_a_runs_name_is_refused_before_any_work(cli, forced, tmp_path, name):
    mine = tmp_path / "project" / name
    mine.parent.mkdir(parents=True)
    mine.write_text('{"format": 1}')
    before = sorted((tmp_path / "project").rglob("*"))
    ended = cli(*forced, tmp_path / "project")
    assert ended.status == 2 and str(mine) in ended.err
    assert sorted((tmp_path / "project").rglob("*")) == before and mine.read_text() == '{"format": 1}'


def test_a_users_file_inside_a_run_outlives_every_command(cli, old, forced):
    (old / "trips.json").write_text("mine")
    assert cli(*forced, old).status == 2
    assert cli("certify", old, "--sweep", "slip=0", "--workers", 1).status == 2
    (old / "config.toml").write_text((old / "config.toml").read_text().replace("lives = 1", "lives = 2"))
    assert cli("certify", old, "--workers", 1).status == 0
    assert (old / "trips.json").read_text() == "mine"


def test_the_commands_own_inputs_inside_the_old_run_are_kept(cli, old):
    before = contents(old)
    ended = cli("run", "--config", old / "config.toml", "--steps", 500, "--out", old, "--force")
    assert ended.status == 2 and "reads this file" in ended.err and contents(old) == before


def test_the_new_run_replaces_all_of_the_old_and_counts_its_attempts(cli, old, forced):
    (old / "notes.txt").write_text("mine")
    for _ in range(3):
        Run(old).next_attempt()
    assert cli(*forced, old, "--json").json["certified"]["attempt"] == 5
    assert set(map(str, contents(old))) == Run(old).manifest.names | {"notes.txt"}
    assert not (old / "inputs/two-rooms.txt").exists() and Run(old).stale() == []
    assert [path.name for path in old.glob(".roomwise*")] == []


def test_an_edited_copy_of_a_map_is_kept_or_refused(cli, old, forced):
    (old / "inputs/two-rooms.txt").write_text("edited")
    assert cli(*forced, old).status == 0 and (old / "inputs/two-rooms.txt").read_text() == "edited"
    (copy := old / "inputs/hall.txt").write_text(edited := HALL.replace("5", " "))
    for _ in range(2):  # it stays the user's work after a run has been made from it
        ended = cli(*forced, old)
        assert ended.status == 2 and "was edited" in ended.err and copy.read_text() == edited
        assert cli("train", copy, *forced[2:], old).status == 0


def test_new_budgets_keep_the_comments_in_a_config(old):
    config = old / "config.toml"
    text = "# mine\n" + config.read_text().replace("[training]", "[training]  # why")
    config.write_text(text)
    run = Run(old)
    steps = run.config.training.steps
    run.amend(run.job(steps=steps + 1).config)
    assert config.read_text() == text.replace(f"\nsteps = {steps}\n", f"\nsteps = {steps + 1}\n", 1) != text


def test_an_interrupted_run_leaves_the_old_one_and_resumes_as_the_hint_says(cli, old, forced, monkeypatch):
    before = contents(old)
    with monkeypatch.context() as patch:
        patch.setattr(Run, "save_result", lambda run, *result: signal.raise_signal(signal.SIGINT))
        ended = cli(*forced, old)
    assert ended.status == 130 and "is unchanged" in ended.err and contents(old) == before
    assert roomwise.certify(old, **QUIET).certified.attempt == 3
    _, *words = shlex.split(ended.err.partition("Go on with: ")[2])
    assert cli(*words, "--workers", 1, "--json").json["certified"]["attempt"] == 4
    assert Run(old).config.map == "inputs/hall.txt" and Run(old).stale() == []


def test_the_hint_names_the_users_code(cli, tmp_path, monkeypatch):
    given = ["--config", FIXTURES / "gym/config.toml", "--code", FIXTURES / "corridor.py", "--steps", 500]
    with monkeypatch.context() as patch:
        patch.setattr(Run, "save_candidate", lambda run, candidate: signal.raise_signal(signal.SIGTERM))
        assert cli("run", *given, "--out", tmp_path / "it's mine", "--workers", 1).status == 143
    _, *words = shlex.split(cli("show", tmp_path / "it's mine").err.partition("finish it with: ")[2])
    assert cli(*words, "--workers", 1).status == 0


@pytest.mark.parametrize("writes", [0, 3, 12])
def test_a_full_disk_leaves_the_old_run(cli, old, forced, monkeypatch, writes):
    left = iter(range(writes))

    def filling(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(old)
    monkeypatch.setattr(os, "fsync", filling)
    ended = cli(*forced, old)
    assert ended.status == 2 and "No space left" in ended.err and contents(old) == before


def test_a_late_refusal_leaves_the_old_run_and_nothing_else(cli, old, forced, monkeypatch):
    def refuse(*arguments, **keywords):
        raise roomwise.InputError("too many adversaries")

    before = contents(old)
    monkeypatch.setattr("roomwise.pipeline.train", refuse)
    assert cli(*forced, old).status == 2
    assert contents(old) == before and list(old.glob(".roomwise*")) == []


def test_a_kill_at_any_write_leaves_the_old_run_or_the_new_one_whole(cli, old, forced, tmp_path, monkeypatch):
    """Copies from before each file is replaced are the states that a kill can leave."""
    before, states, replace = contents(old), [], Path.replace

    def recording(partial, path):
        states.append(shutil.copytree(old, tmp_path / f"state-{len(states)}"))
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", recording)
        assert cli(*forced, old).status == 0
    assert all(Run(state).stale() == [] for state in states)
    found = [[before, contents(old)].index(contents(state)) for state in states]
    assert found == sorted(found) and found.count(1) > 10 < found.count(0)


def test_training_under_rules_keeps_a_users_file_too(cli, tmp_path):
    pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
    (tmp_path / "result.json").write_text("mine")
    config = Path(__file__).parents[2] / "configs/scenarios/aurora.toml"
    ended = cli("scenarios", "train", "--config", config, "--steps", 64, "--out", tmp_path, "--force")
    assert ended.status == 2 and "result.json" in ended.err
    assert contents(tmp_path) == {Path("result.json"): b"mine"}
