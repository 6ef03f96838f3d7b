"""However a command ends, its engines end and leave nothing behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SCRIPT = """
import sys
import numpy as np
from rooms.doom.engine import DoomEngine
from rooms.doom.wad import build_wad

engine = DoomEngine(build_wad(np.full((2, 2), ord("."), np.uint8)))
print(engine.sandbox.pid, engine._game.get_instance_id(), flush=True)
sys.stdin.read()
"""


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


ENDINGS = {
    "returns": lambda command: command.stdin.close(),
    "killed": lambda command: command.kill(),
    "interrupted": lambda command: os.killpg(command.pid, signal.SIGINT),
    "group killed": lambda command: os.killpg(command.pid, signal.SIGKILL),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_outlives_the_command(ending, tmp_path):
    work, scratch = tmp_path / "work", tmp_path / "temporary files"
    work.mkdir()
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "HOME": str(work)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT], cwd=work, env=environment, start_new_session=True, **pipes
    ) as command:
        pid, instance = command.stdout.readline().split()

        def left():
            return [*work.iterdir(), *scratch.iterdir(), *Path("/dev/shm").glob(f"*{instance}"), *[pid] * alive(pid)]

        assert pid in left()
        ENDINGS[ending](command)
        command.wait(120)
        for _ in range(600):
            if not left():
                break
            time.sleep(0.1)
        assert left() == []
