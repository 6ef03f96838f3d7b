import shutil
from pathlib import Path

import pytest

from rooms.gym.schema import GraphMap
from rooms.gym.simulator import GymRules
from rooms.gym.world import GymWorld
from rooms.plugins import import_file

ENVIRONMENTS = Path(__file__).with_name("environments.py")

LEDGES = """\
env = "environments.py:Ledge"
start = { room = "first", entrance = "west" }
goal = "out"

[rooms.first]
[rooms.second]

[[doors]]
from = "first"
to = "second"
exit = "east"
entrance = "west"

[[doors]]
from = "second"
exit = "east"
name = "out"
"""


@pytest.fixture(scope="session")
def envs():
    return import_file(ENVIRONMENTS)


@pytest.fixture(scope="session")
def ledges():
    """Makes a world of two rooms in a row from any factory."""

    def make(factory, rules=None, **keys):
        doors = [
            {"from": "first", "to": "second", "exit": "east", "entrance": "west"},
            {"from": "second", "exit": "east", "name": "out"},
        ]
        start = {"room": "first", "entrance": "west"}
        tables = {"env": "room", "rooms": ["first", "second"], "doors": doors, "start": start, "goal": "out"}
        return GymWorld(GraphMap(**tables | keys), GymRules(**rules or {}), factories={"room": factory})

    return make


@pytest.fixture
def ledge_map(tmp_path):
    """The same two rooms as a file, with their code beside it."""
    shutil.copy(ENVIRONMENTS, tmp_path)
    (tmp_path / "ledges.toml").write_text(LEDGES)
    return tmp_path / "ledges.toml"
