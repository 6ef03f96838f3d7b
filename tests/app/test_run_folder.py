import errno
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import roomwise
from roomwise import InputError, Run

QUIET = {"workers": 1, "progress": False}
HALL = "#########\n#I  X 5G#\n#########\n"


class Killed(BaseException):
    pass


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_a_run_is_not_overwritten_unasked(cli, run_copy):
    before = contents(run_copy)
    ended = cli("run", "--out", run_copy)
    assert ended.status == 2 and "--resume" in ended.err and "--force" in ended.err
    assert cli("synthesize", "--policies", run_copy, "--out", run_copy, "--force").status == 2
    assert cli("run", "--out", run_copy, "--force", "--lives", 0).status == 2
    assert contents(run_copy) == before


def test_force_replaces_the_run_and_leaves_other_files(cli, run_copy, tiny):
    (run_copy / "notes.txt").write_text("mine")
    assert (
        cli(
            "train", run_copy / "inputs/rooms-9.txt", "--out", run_copy, "--config", tiny, "--force", "--workers", 1
        ).status
        == 0
    )
    assert (run_copy / "notes.txt").read_text() == "mine"
    assert not {"result.json", "report.html", "plan.json"} & {path.name for path in run_copy.iterdir()}
    assert Run(run_copy).world().graph.doors == roomwise.world().graph.doors


def test_a_folder_of_other_work_is_refused(cli, tmp_path):
    (tmp_path / "thesis.tex").write_text("years")
    for more in ([], ["--resume"]):
        assert "holds other files" in cli("run", "--out", tmp_path, *more).err
    assert "not a run folder" in cli("certify", tmp_path).err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_second_command_is_turned_away(run_copy):
    before = contents(run_copy)
    with Run(run_copy).lock():
        ended = subprocess.run([sys.executable, "-m", "roomwise", "report", run_copy], capture_output=True, text=True)
    assert ended.returncode == 2 and "another roomwise command" in ended.stderr
    assert contents(run_copy) == before


@pytest.mark.parametrize("name", ["policies.safetensors", "plan.json", "result.json", "attempts.json", "run.json"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"\x01" + data[-8:]])
def test_a_damaged_file_is_named(cli, run_copy, name, damage):
    (run_copy / name).write_bytes(damage((run_copy / name).read_bytes()))
    ended = cli("certify", run_copy, "--workers", 1)
    assert ended.status == 2 and name in ended.err and "damaged" in ended.err


def test_attempts_cannot_be_forgotten_by_losing_their_file(cli, run_copy):
    (run_copy / "attempts.json").unlink()
    ended = cli("certify", run_copy, "--workers", 1)
    assert ended.status == 2 and "would not be sound" in ended.err


def test_a_newer_format_is_named(cli, run_copy):
    (run_copy / "run.json").write_text('{"format": 2, "inputs": "as yet unknown"}')
    for command in ("show", "verify", "certify", "report"):
        assert "format 2, from a newer roomwise" in cli(command, run_copy).err


def test_a_manifest_cannot_name_files_outside_its_folder(run_copy):
    manifest = json.loads((run_copy / "run.json").read_text())
    manifest["inputs"]["map"] = "inputs/../../elsewhere.txt"
    (run_copy / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        Run(run_copy).world()


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("config.toml", "lives = 1", "lives = 2", "[world] in config.toml has changed"),
        ("inputs/rooms-9.txt", "#I ", "# I", "inputs/rooms-9.txt has changed"),
    ],
)
def test_a_changed_map_or_rule_makes_the_certificate_stale_until_it_is_renewed(cli, run_copy, name, old, new, reason):
    before = Run(run_copy).outcome.certified
    assert Run(run_copy).stale() == []
    (run_copy / name).write_text((run_copy / name).read_text().replace(old, new))
    assert Run(run_copy).stale() == [reason]
    assert "STALE" in cli("show", run_copy).out
    with pytest.warns(UserWarning, match="stale"):
        roomwise.load(run_copy)
    renewed = roomwise.certify(run_copy, **QUIET).certified
    assert Run(run_copy).stale() == [] and renewed.world != before.world and renewed.attempt == 2


def test_other_weights_make_the_certificate_stale_and_a_comment_does_not(run_copy):
    (run_copy / "config.toml").write_text("# mine\n" + (run_copy / "config.toml").read_text())
    assert Run(run_copy).stale() == []
    (run_copy / "policies.safetensors").write_bytes(b"other")
    assert Run(run_copy).stale() == ["policies.safetensors has changed"]


def test_a_full_disk_is_named_and_loses_nothing(cli, run_copy, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(run_copy)
    monkeypatch.setattr(os, "fsync", full)
    ended = cli("certify", run_copy, "--workers", 1)
    assert ended.status == 2 and "No space left" in ended.err
    assert contents(run_copy) == before


def test_a_run_that_stops_at_any_write_resumes_to_a_certificate(tiny, tmp_path, monkeypatch):
    """Copies from before each file is replaced are the states that a kill can leave."""
    (tmp_path / "hall.txt").write_text(HALL)
    out, states, replace = tmp_path / "run", [], Path.replace

    def recording(partial, path):
        if out.exists():
            states.append(shutil.copytree(out, tmp_path / f"state-{len(states)}"))
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", recording)
        whole = roomwise.run(tmp_path / "hall.txt", out, config=tiny, steps=500, room_steps=12, **QUIET)
    assert len(states) > 10
    for state in states:
        begun, concluded = Run(state).attempts, Run(state).has("result.json")
        result = roomwise.run(out=state, resume=True, **QUIET)
        assert result.certified.attempt == begun + (not concluded)
        assert result.certified.controller == whole.certified.controller
        assert Run(state).stale() == [] and Run(state).result == result.to_dict() and Run(state).has("report.html")


def test_an_attempt_is_on_disk_before_it_samples(run_copy, monkeypatch):
    def stop(*arguments, **keywords):
        raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr("synthesis.certificates.protocol.Attempt.look", stop)
        roomwise.certify(run_copy, **QUIET)
    assert Run(run_copy).outcome.certified.attempt == 1
    assert roomwise.certify(run_copy, **QUIET).certified.attempt == 3


def test_resume_takes_a_larger_budget_but_no_other_job(cli, run_copy, tiny):
    assert "begun with world.lives = 1, not 3" in cli("run", "--out", run_copy, "--resume", "--lives", 3).err
    assert "not the map" in cli("run", "rooms-25", "--out", run_copy, "--resume").err
    same = cli("run", "rooms-9", "--config", tiny, "--out", run_copy, "--resume", "--workers", 1, "--json")
    assert same.json["certified"]["attempt"] == 1 and "train" not in same.err
    more = cli("run", "--out", run_copy, "--resume", "--steps", 8000, "--workers", 1, "--json")
    assert 8000 <= more.json["training"]["steps"] < 9000
    assert Run(run_copy).attempts == 2 and Run(run_copy).config.training.steps == 8000
