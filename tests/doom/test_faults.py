"""Engines that do not start or do not answer."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest
import vizdoom

from rooms.doom import engine, sandbox
from rooms.doom.rules import LEFT, DoomRules
from rooms.doom.world import WORLD, DoomWorld
from rooms.errors import InputError
from rooms.grid.layout import read_layout

SLOTS = np.arange(2)
SILENT = "exec sleep 600"


@pytest.fixture
def world():
    return DoomWorld(read_layout(WORLD.maps["doom-8"]), DoomRules(monsters=0, spawn_tics=0))


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return str(path)


def test_no_two_engines_start_at_once(world, monkeypatch):
    meeting, alone = threading.Barrier(2), []

    class Game(vizdoom.DoomGame):
        def init(self):
            try:
                meeting.wait(1)
            except threading.BrokenBarrierError:
                alone.append(self)
            return super().init()

    monkeypatch.setattr(vizdoom, "DoomGame", Game)
    with closing(world.simulator(2)) as simulator:
        simulator.reset(SLOTS, SLOTS)
    assert len(alone) == 2


def test_an_engine_that_falls_silent_loses_its_episode_and_is_replaced(world, monkeypatch):
    monkeypatch.setattr(sandbox, "ANSWER_SECONDS", 1)
    with closing(world.simulator(2)) as simulator:

        def freeze():
            os.kill(pid := simulator.episodes[0].engine.sandbox.pid, signal.SIGSTOP)
            return pid

        targets = np.array([world.graph.targets(start)[0] for start in simulator.reset(SLOTS, SLOTS)])
        freeze()
        with pytest.warns(UserWarning, match="counts as a death"):
            assert simulator.step(np.full(2, LEFT), targets).hit.tolist() == [True, False]
        simulator.reset(SLOTS, SLOTS)
        between_episodes = freeze()
        simulator.reset(SLOTS, SLOTS)
        assert not simulator.step(np.full(2, LEFT), targets).failed.any()
        at_the_end = freeze()
    for pid in (between_episodes, at_the_end):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize(("text", "cause"), [("exit 1", "exited"), (SILENT, "did not answer")])
def test_an_engine_that_never_starts_is_named(world, monkeypatch, tmp_path, text, cause):
    monkeypatch.setattr(vizdoom, "exe_path", program(tmp_path / "engine", text))
    if text == SILENT:
        monkeypatch.setattr(engine, "START_SECONDS", 0.2)
    with closing(world.simulator(1)) as simulator, pytest.raises(InputError, match=f"3 times in a row: .*{cause}"):
        simulator.reset(SLOTS[:1], SLOTS[:1])


def test_a_failed_start_leaves_no_thread_inside_the_engine(world, monkeypatch):
    """One that came back during interpreter shutdown would abort the process."""
    returned = threading.Event()

    class Game(vizdoom.DoomGame):
        def init(self):
            time.sleep(0.5)
            returned.set()

    monkeypatch.setattr(vizdoom, "DoomGame", Game)
    monkeypatch.setattr(engine, "START_SECONDS", 0.01)
    with pytest.raises(engine.Crashed):
        engine.DoomEngine(world.level.wad)
    assert returned.is_set()


def test_sigterm_ends_a_command_whose_engine_hangs_at_its_start(tmp_path):
    os.mkfifo(launched := tmp_path / "launched")
    silent = program(tmp_path / "engine", f"echo > '{launched}'\n{SILENT}")
    script = f"import vizdoom, roomwise.cli; vizdoom.exe_path = {silent!r}; roomwise.cli.main()"
    words = [sys.executable, "-c", script, "check", "--config", tmp_path / "doom.toml", "--episodes", "2"]
    (tmp_path / "doom.toml").write_text('[world]\nname = "doom"\nengines = 1\n')
    with subprocess.Popen(words) as command:
        try:
            launched.read_text()
            command.terminate()
            assert command.wait(120) == 128 + signal.SIGTERM
        finally:
            command.kill()


def test_the_conditions_give_the_rules_with_their_units(world):
    said = WORLD.conditions(DoomWorld(world.level.layout, DoomRules(monsters=3, spawn_tics=70, room_steps=1500)))
    assert "up to 3 on random" in said["monsters"] and "70 tics" in said["new monsters"]
    assert said["time limit"] == "1,500 steps in each room" and WORLD.conditions(world)["new monsters"] == "none"
