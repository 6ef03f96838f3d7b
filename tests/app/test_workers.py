import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import roomwise
from roomwise import InputError, workers

SCRIPT = """
import time
import roomwise

print("top", flush=True)
offset = 10

def task(number):
    print("noise")
    return number + offset

with roomwise.pool(2) as pool:
    print(list(pool.map(task, range(3))), flush=True)
    for future in [pool.submit(time.sleep, 600) for _ in range(4)]:
        future.result()
"""


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return True
        time.sleep(0.05)
    return False


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def fatal_once(world, marker):
    """The same world, but the worker that opens the third simulator dies on the spot."""
    parent = os.getpid()

    class Fatal(type(world)):
        def simulator(self, size):
            for number in range(3 * (os.getpid() != parent)):
                with suppress(FileExistsError):
                    (marker / str(number)).touch(exist_ok=False)
                    if number == 2:
                        os.kill(os.getpid(), signal.SIGKILL)
                    break
            return super().simulator(size)

    marker.mkdir()
    return Fatal(world.layout, world.rules)


def test_a_certificate_is_the_same_wherever_it_is_made(tiny_run, tmp_path, cluster):
    plain = roomwise.world(room_steps=60)
    roomwise.synthesize(plain, tiny_run, tmp_path / "run", sampling={"chunk": 50}, workers=1, progress=False)

    def certify(name, fatal, **where):
        world = fatal_once(plain, tmp_path / f"{name}-opened") if fatal else plain
        run = roomwise.Run(shutil.copytree(tmp_path / "run", tmp_path / name), world=world)
        result = roomwise.certify(run, episodes=400, progress=False, **where)
        assert not fatal or (tmp_path / f"{name}-opened/2").exists()
        return result.to_dict()

    alone = certify("one", False, workers=1)
    assert alone["measured"]["episodes"] == 400
    assert certify("two", False, workers=2) == alone
    assert certify("killed", True, workers=2) == alone
    assert certify("dask", True, scheduler=cluster.scheduler_address) == alone


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_unguarded_script_runs_once_and_its_workers_end_with_it(tmp_path, number):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, text=True) as script:
        try:
            assert [script.stdout.readline() for _ in range(2)] == ["top\n", "[10, 11, 12]\n"]
            children = psutil.Process(script.pid).children(recursive=True)
            script.send_signal(number)
            assert len(children) >= 3 and wait_for(lambda: all(map(gone, children)))
            assert script.stdout.read() == ""
        finally:
            script.kill()


def test_a_task_s_error_arrives_as_it_is_and_a_deadly_task_is_given_up():
    def refuse():
        raise InputError("no good", "map.txt", 3)

    with roomwise.pool(2) as pool:
        with pytest.raises(InputError, match="^map.txt, line 3: no good$"):
            pool.submit(refuse).result()
        with pytest.raises(InputError, match="workers died"):
            pool.submit(os._exit, 1).result()
        assert pool.submit(sum, [1, 2]).result() == 3


def test_a_scheduler_that_does_not_answer_is_named(cli, run_copy, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ended = cli("certify", run_copy, "--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert ended.status == 2 and "no Dask scheduler answers" in ended.err
    assert roomwise.Run(run_copy).attempts == 1


def test_a_signal_that_arrives_in_a_finalizer_still_stops_the_command():
    program = """
import signal, time, roomwise.cli as cli

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def command(*arguments, **keywords):
    Garbage()
    time.sleep(30)

cli.build = lambda: command
cli.program()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGTERM, "Interrupted.\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_says_so_and_resumes(cli, tiny, tmp_path, number):
    run = roomwise.Run(tmp_path / "run")
    words = ["run", "--config", tiny, "--out", run.path, "--workers", "1", "--steps", "300000"]
    with subprocess.Popen([sys.executable, "-m", "roomwise", *words], stderr=subprocess.PIPE, text=True) as command:
        try:
            assert command.stderr.readline().startswith("train")
            command.send_signal(number)
            said = command.communicate(timeout=300)[1]
            assert command.returncode == 128 + number
        finally:
            command.kill()
    assert "--resume" in said and "Traceback" not in said
    assert cli("run", "--out", run.path, "--resume", "--steps", 1000, "--workers", 1).status == 0
    assert run.outcome.certified.attempt == 1
