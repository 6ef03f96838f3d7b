import pytest

import roomwise
from rooms.errors import InputError
from rooms.plugins import Code

QUIET = {"workers": 1, "progress": False}
WORLD = """
from pathlib import Path
import roomwise

Path(__file__).with_suffix(".ran").touch()

def make():
    return roomwise.GridWorld(roomwise.parse_layout("#######\\n#I X G#\\n#######"))
"""


@pytest.fixture
def coded(tiny_run, tmp_path):
    (tmp_path / "mine.py").write_text(WORLD)
    roomwise.synthesize(None, tiny_run, tmp_path / "run", world=f"{tmp_path}/mine.py:make", **QUIET)
    return tmp_path / "run", tmp_path / "mine.py"


def test_a_folder_runs_code_only_from_a_named_file_with_the_same_hash(cli, coded, tmp_path):
    run, code = coded
    moved = tmp_path / "moved.py"
    moved.write_text(WORLD.replace("\n", "\r\n"))
    code.write_text(WORLD + "# changed")
    code.with_suffix(".ran").unlink()

    assert "--code" in cli("certify", run).err
    assert "--code" in cli("run", "--out", run, "--resume").err
    assert "--code" in cli("synthesize", "--policies", run, "--out", tmp_path / "other").err
    assert "hash differs" in cli("certify", run, "--code", code).err
    assert [cli(command, run).status for command in ("show", "report")] == [0, 0]
    assert roomwise.load(run).plan.graph.doors == 1
    assert not list(tmp_path.glob("*.ran"))

    assert cli("certify", run, "--code", moved, "--workers", 1).status == 0
    assert [path.name for path in tmp_path.glob("*.ran")] == ["moved.ran"]


def test_the_command_that_named_the_code_resumes(cli, coded):
    run, code = coded
    assert cli("run", "--world", f"{code}:make", "--out", run, "--resume", "--workers", 1).status == 0


def test_code_written_into_a_folder_s_config_is_not_run(cli, run_copy, tmp_path):
    (run_copy / "planted.py").write_text(WORLD)
    config = run_copy / "config.toml"
    config.write_text(config.read_text().replace('name = "wae"', f'name = "{run_copy}/planted.py:make"'))
    assert "--code" in cli("certify", run_copy).err
    assert "--code" in cli("synthesize", "--policies", run_copy, "--out", tmp_path / "other").err
    assert not (run_copy / "planted.ran").exists()


def test_a_world_given_as_an_object_must_be_given_again(tiny_run, tmp_path):
    world = roomwise.world("crowded-9")
    roomwise.synthesize(world, tiny_run, tmp_path / "run", **QUIET)
    with pytest.raises(InputError, match="Python object"):
        roomwise.certify(tmp_path / "run", **QUIET)
    assert roomwise.certify(roomwise.Run(tmp_path / "run", world=world), **QUIET).certified.world == world.fingerprint()
    with pytest.raises(InputError, match="not the world"):
        roomwise.certify(roomwise.Run(tmp_path / "run", world=roomwise.world()), **QUIET)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ndef make(:", "mine.py, line 2"),
        ("\n\n1 / 0", "mine.py, line 3: ZeroDivisionError"),
        ("other = 1", "defines no 'make'"),
    ],
)
def test_a_fault_in_the_user_s_file_is_placed(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=message):
        Code().load("mine.py:make", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [("def make():\n    raise KeyError('lost')", "line 2: KeyError"), ("def make(): return 3", "not a World")],
)
def test_a_factory_that_gives_no_world_is_named(cli, tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    ended = cli("map", "--world", f"{tmp_path}/mine.py:make")
    assert ended.status == 2 and message in ended.err
