"""Working folders and installs that are not as a developer's are."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from roomwise import progress

ROOT = Path(__file__).parents[2]
SIBLINGS = ("rooms", "latent", "synthesis")


def python(*words, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(
        [sys.executable, *map(str, words)], cwd=folder, env=environment, capture_output=True, text=True
    )


def test_the_command_and_its_workers_pass_over_files_named_as_our_packages(run_copy, tmp_path):
    for name in SIBLINGS:
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('the wrong file')")
    ended = python("-m", "roomwise", "certify", run_copy, "--workers", 2, folder=tmp_path)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("name", SIBLINGS)
def test_a_script_is_told_which_file_is_in_the_way(tmp_path, name):
    (tmp_path / f"{name}.py").touch()
    (tmp_path / "script.py").write_text("import roomwise")
    ended = python("script.py", folder=tmp_path)
    assert f"{name}.py hides the package `{name}`" in ended.stderr.splitlines()[-1]
    assert ended.stderr.count("Traceback") == 1


def test_kernels_compile_where_neither_the_install_nor_the_home_can_be_written(tmp_path):
    # A file in a folder's place stops root too, as permissions would not.
    shutil.copytree(ROOT / "rooms", tmp_path / "rooms", ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "rooms/__pycache__").touch()
    (tmp_path / "rooms/kernel.py").write_text("import numba\n@numba.njit(cache=True)\ndef twice(x): return 2 * x")
    (scratch := tmp_path / "scratch").mkdir()
    places = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "TMPDIR": str(scratch)}
    script = "import numba; from rooms.kernel import twice; print(twice(21))"
    assert python("-c", script, folder=tmp_path, **places).stdout == "42\n"
    (kept,) = scratch.iterdir()
    assert list(kept.rglob("*.nbc"))

    shutil.rmtree(kept)
    kept.mkdir()
    kept.chmod(0o777)
    assert python("-c", script, folder=tmp_path, **places).stdout == "42\n"
    assert list(scratch.rglob("*")) == [kept]


def test_a_log_shows_that_a_long_task_is_still_running(monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.05)
    heard, bars = threading.Event(), progress.Bars()
    monkeypatch.setattr(bars, "say", lambda text: text.startswith("verify: 25%, still running") and heard.set())
    with bars:
        bars.update("verify", 1, 4)
        assert heard.wait(120)
