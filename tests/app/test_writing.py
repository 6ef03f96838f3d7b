"""Every command that writes, aimed at the user's own files and at its own inputs, with and without --force."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import roomwise
import roomwise.scenarios
from roomwise.cli import build

OFFICE = "###########\n#I   #    #\n#    X    #\n#    #   G#\n###########\n"
SITE = "image: site.png\nresolution: 0.1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
RULES = """from roomwise.scenarios import scenario, sync

ACTIONS = ("Left", "Right")


@scenario
def alternate():
    while True:
        yield sync(wait="Left")
        yield sync(wait="Right", block="Left")
"""
POLE = "[ppo]\nsteps = 64\nenvironments = 2\nepisodes = 2\ncurve_points = 1\n"
OWN = """notes.txt photo.png movie.gif edited.cut model.prism net.onnx robot.json arm.npz proj/config.toml
proj/plan.json proj/trips.json proj/result.json proj/report.html proj/inputs/office.txt late/report.html agents/rules.py
shared/roomwise_pilot/tracker.py run/notes.txt run/episode.gif swept/trips.json""".split()  # noqa: SIM905
TINY = "--config tiny.toml --workers 1"
TRAIN_POLE = "scenarios train CartPole-v1 --scenarios rules.py --config pole.toml"

REFUSED = [
    "map site.yaml --world floorplan --picture site.png",
    "map site.yaml --world floorplan --picture link.png",
    "map site.cut --save-cut site.cut",
    f"run office.txt {TINY} --out proj",
    f"run office.txt {TINY} --out office.txt",
    f"train office.txt {TINY} --out proj",
    f"{TRAIN_POLE} --out agents",
    "synthesize office.txt --policies run --workers 1 --out proj",
    "synthesize office.txt --policies run --workers 1 --out late",
    "synthesize office.txt --policies run --workers 1 --out run",
    "certify run --map site.yaml --workers 1 --out proj",
    "certify run --map site.yaml --workers 1 --out run",
    "export run --format plan --out run/plan.json",
    "export run --format plan --out run/config.toml",
    "export run --format plan --out agent/result.json",
    "export run --format prism --out run/inputs/office.txt",
    "export run --format prism --out .",
    "export run --format plan --out run/trips.json",
    "export run --format plan --out run/kinds.json",
    "export run --format drn --out run/checkpoint.safetensors",
    "export run --format plan --out rules.py --code rules.py",
    "export run --format onnx --out run/run.onnx",
    "export run --format onnx --out robot.onnx",
    "export run --format onnx --out arm.onnx",
    "export run --format onnx --out shared/robot.onnx",
    "play run",
    "scenarios export agent --code rules.py --out rules.py",
    "scenarios export agent --code rules.py --out agent/rules.py",
    "scenarios export agent --code rules.py --out agent/policy.safetensors",
]
NAMED = {
    "map site.yaml --world floorplan --picture photo.png": "photo.png",
    "map site.yaml --world floorplan --save-cut edited.cut": "edited.cut",
    "export run --format prism --out model.prism": "model.prism",
    "export run --format onnx --out net.onnx": "net.onnx",
    "play run --out movie.gif": "movie.gif",
    "scenarios export agent --code rules.py --out net.onnx": "net.onnx",
}
IN_A_RUN = {
    "verify run --workers 1": 0,
    "certify run --workers 1": 0,
    "certify swept --workers 1 --sweep slip=0.0": 2,
    "report run": 0,
    "run --out run --resume --workers 1": 0,
    "synthesize office.txt --policies run --workers 1 --out copy --force": 0,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("own") / "work"
    folder.mkdir()
    for name, text in {"office.txt": OFFICE, "site.yaml": SITE, "rules.py": RULES, "pole.toml": POLE}.items():
        (folder / name).write_text(text)
    shutil.copy(tiny, folder)
    Image.fromarray(np.pad(np.full((30, 50), 254, np.uint8), 2)).save(folder / "site.png")
    (folder / "link.png").symlink_to("site.png")
    roomwise.map(folder / "site.yaml", world="floorplan").save_cut(folder / "site.cut")
    roomwise.run(folder / "office.txt", folder / "run", config=tiny, workers=1, progress=False)
    for name in ("copy", "swept"):
        shutil.copytree(folder / "run", folder / name)
    roomwise.scenarios.train(
        "CartPole-v1", folder / "rules.py", config=folder / "pole.toml", out=folder / "agent", progress=False
    )
    for name in (*OWN, "copy/notes.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my own {name}")
    return folder


@pytest.fixture
def work(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "work", symlinks=True))
    return contents()


def contents():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def changed(before):
    now = contents()
    return {name for name, data in before.items() if now.get(name) != data}


@pytest.mark.parametrize("force", ["", "--force"])
@pytest.mark.parametrize("command", REFUSED)
def test_inputs_runs_and_files_that_were_not_named_are_never_replaced(work, cli, command, force):
    ended = cli(*f"{command} {force}".split())
    assert ended.status == 2 and "error: " in ended.err
    assert changed(work) == set()


@pytest.mark.parametrize("command", NAMED)
def test_only_force_replaces_the_named_output_and_nothing_else(work, cli, command):
    ended = cli(*command.split())
    assert ended.status == 2 and "--force" in ended.err and changed(work) == set()
    assert cli(*command.split(), "--force").status == 0
    assert changed(work) == {NAMED[command]}


@pytest.mark.parametrize("command", IN_A_RUN)
def test_work_in_a_run_keeps_the_files_that_the_user_put_there(work, cli, command):
    assert cli(*command.split()).status == IN_A_RUN[command]
    assert all(name.startswith(("run/", "copy/")) for name in changed(work))
    assert changed(work).isdisjoint({*OWN, "copy/notes.txt"})


def test_an_export_replaces_its_own_side_files_only_while_they_are_unchanged(work, cli):
    export = "export run --format onnx --out out/robot.onnx --force".split()  # noqa: SIM905
    assert cli(*export).status == 0
    assert cli("certify", "run", "--workers", 1).status == 0 and cli(*export).status == 0
    assert json.loads(Path("out/robot.json").read_text())["certified"]["attempt"] == 2
    before = contents()
    for side in ("robot.json", "robot.npz", "roomwise_pilot/tracker.py"):
        ended = cli("export", "run", "--format", "plan", "--out", f"out/{side}", "--force")
        assert ended.status == 2 and "part of the export" in ended.err and changed(before) == set()
    Path("out/roomwise_pilot/tracker.py").write_text("# my change")
    before = contents()
    assert cli(*export).status == 2 and changed(before) == set()


def test_every_command_with_an_output_is_tried_here():
    from typer.main import get_command

    commands = dict(get_command(build()).commands)
    commands |= {f"scenarios {name}": command for name, command in commands.pop("scenarios").commands.items()}
    writing = {name for name, command in commands.items() if any("--out" in option.opts for option in command.params)}
    assert len(writing) >= 8
    assert all(any(command.startswith(f"{name} ") for command in (*REFUSED, *NAMED)) for name in writing)
