import json
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import roomwise
from roomwise.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every process that a test starts and interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True, scope="module")
def own_import_path():
    """Loading a user's file puts its folder on the path, where a folder named gym would pass for that package."""
    before = list(sys.path)
    yield
    sys.path[:] = before


@pytest.fixture(scope="session")
def tiny():
    """A config with budgets small enough for tests."""
    return Path(__file__).with_name("tiny.toml")


@pytest.fixture(scope="session")
def tiny_run(tiny, tmp_path_factory):
    """A finished run on the default map, shared by all tests. Change only a `run_copy`."""
    folder = tmp_path_factory.mktemp("shared") / "run"
    roomwise.run(out=folder, config=tiny, workers=1, progress=False)
    return folder


@pytest.fixture
def run_copy(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture
def cli(capfd):
    """Runs a roomwise command in this process."""

    def call(*words):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return Ended(ended.value.code or 0, *capfd.readouterr())

    return call


@pytest.fixture
def cluster():
    """A real Dask cluster of two worker processes, on loopback alone."""
    from distributed import LocalCluster

    with LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
    ) as started:
        yield started
