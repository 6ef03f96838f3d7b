import json
import sys
import tomllib

import networkx as nx
import pytest

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.gym.reading import read_map
from rooms.gym.wiring import wire
from rooms.gym.world import GymWorld
from rooms.plugins import Code
from rooms.registry import Source

TOML = """\
env = "Room-v0"
start = "hall"
goal = "vault"
arguments = { size = 5 }

[rooms]
hall = { position = [0, 0] }
lab = { arguments = { lava = true }, labels = ["hot", "lit"], position = [0, 4] }
vault = {}

[[doors]]
from = "lab"
to = "hall"
exit = "west"
entrance = "east"

[[doors]]
from = "lab"
to = "vault"
one_way = true
labels = "alarm"
"""

GRAPHML = """\
<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">
<key id="env" for="graph"/><key id="a" attr.name="Arguments"/><key id="labels"/><key id="look" for="node"/>
<key id="start" for="node"><default>false</default></key><key id="goal" for="node"/>
<key id="x" for="node"/><key id="y" for="node"/><key id="exit" for="edge"/><key id="entrance" for="edge"/>
<graph edgedefault="undirected">
<data key="env">Room-v0</data><data key="a">{"size": 5}</data>
<node id="hall"><data key="start">True</data><data key="x">0</data><data key="y">0</data></node>
<node id="n1"><data key="look"><y:ShapeNode><y:NodeLabel>lab</y:NodeLabel></y:ShapeNode></data>
<data key="a">{"lava": true}</data><data key="labels">hot, lit</data><data key="x">4</data><data key="y">0</data></node>
<node id="vault"><data key="goal">true</data></node>
<edge source="n1" target="hall"><data key="exit">west</data><data key="entrance">east</data></edge>
<edge source="n1" target="vault" directed="true"><data key="labels">alarm</data></edge>
</graph></graphml>
"""

TEXTS = {"toml": TOML, "json": json.dumps(tomllib.loads(TOML), indent=1), "graphml": GRAPHML}


@pytest.fixture
def read(tmp_path):
    def wired(text, ending="toml"):
        path = tmp_path / f"map.{ending}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return wire(read_map(path), str(path))

    return wired


def test_what_a_map_means(read):
    wiring = read(TOML)
    assert [(exit.name, exit.room, exit.to, set(exit.labels)) for exit in wiring.graph.exits] == [
        ("lab:west", 1, 0, set()),
        ("hall:east", 0, 1, {"hot", "lit"}),
        ("lab:vault", 1, 2, {"alarm", "goal"}),
        ("start in hall at start", OUTSIDE, 0, set()),
    ]
    assert wiring.entrances == ("east", "west", "lab", "start")
    assert [config.arguments for config in wiring.configs] == [{"size": 5}, {"size": 5, "lava": True}]
    assert wiring.config_of == (0, 1, -1)
    assert wiring.graph.doors == 2 and wiring.graph.exits[0].position == (0, 2)


def test_a_door_into_its_own_room_is_a_place(read):
    graph = read(TOML + '[[doors]]\nfrom = "lab"\nto = "lab"\nname = "desk"\nlabels = "key"').graph
    assert (graph.exits[3].to, graph.exits[3].labels, graph.doors) == (1, {"key"}, 2)


@pytest.mark.parametrize("ending", TEXTS)
@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n\n" + text.replace("\n", "  \n\n"),
    ],
)
def test_every_format_as_people_save_it_gives_the_same_map(read, ending, save):
    assert read(save(TEXTS[ending]), ending.upper()) == read(TOML)


def test_graphml_from_networkx(read):
    network = nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c")], env="Room-v0", start="a", goal="c", independent=True)
    graph = read("\n".join(nx.generate_graphml(network)), "graphml").graph
    assert [exit.name for exit in graph.exits[:3]] == ["a:b", "b:a", "b:c"]


@pytest.mark.parametrize(
    ("ending", "old", "new", "words"),
    [
        ("toml", 'to = "hall"', 'to = "hal"', "door 1 leads to the unknown room 'hal'; did you mean 'hall'"),
        ("graphml", 'target="hall"', 'target="hal"', "door 1 leads to the unknown room 'hal'"),
        ("toml", 'start = "hall"', 'start = "roof"', "the start is in the unknown room 'roof'"),
        ("toml", 'start = "hall"', 'start = "vault"', "a start is in the goal's room"),
        ("toml", 'start = "hall"', 'start = ["hall", "hall"]', "a start is listed twice"),
        ("toml", 'start = "hall"', "", "start is missing"),
        ("toml", 'goal = "vault"', 'goal = "safe"', "'safe' is neither a room nor a door"),
        ("toml", 'exit = "west"', 'exit = "west"\none_way = true', "no doors lead from the start in 'hall'"),
        ("toml", 'exit = "west"', 'exit = "vault"', "a second exit called 'vault'"),
        ("toml", 'exit = "west"', 'exits = "west"', "line 14: unknown key .*did you mean 'exit'"),
        ("toml", 'exit = "west"', 'goal = "lab"', "above the first"),
        ("toml", 'to = "vault"', "", "door 2 leads to no other room"),
        ("toml", 'env = "Room-v0"', "", "'hall' has an exit but no environment"),
        ("toml", "goal =", 'outcome = "reward"\ngoal =', "'lab' has 2"),
        ("toml", "[0, 4]", "[0, nan]", "finite"),
        ("toml", '"Room-v0"', "Room-v0", "line 1, column 7: not valid TOML"),
        ("toml", "{ size = 5 }", "[" * 5000, "nests too deep"),
        ("json", '"vault": {}', '"vault": {},', "not valid JSON"),
        ("json", '"vault": {}', '"hall": {}', "'hall' occurs twice"),
        ("json", "5", "[" * 100_000, "nests too deep"),
        ("graphml", "</graph>", "", "not valid XML: mismatched tag: line 14"),
        ("graphml", 'id="vault"', 'id="hall"', "'hall' occurs twice"),
        ("graphml", ">True<", ">maybe<", "must be true or false"),
        ("graphml", '{"lava": true}', "lava=true", "arguments must be a JSON object"),
        ("graphml", '<key id="labels"/>', "", "no <key> declares"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_map_gets_its_file_and_cause(read, ending, old, new, words):
    assert old in TEXTS[ending]
    with pytest.raises(InputError, match=f"map.{ending}.*{words}"):
        read(TEXTS[ending].replace(old, new), ending)


def load(path, env, code=None):
    map = read_map(path).model_copy(update={"env": env})
    source = Source(path, code=code or Code(), stored=code is not None)
    return GymWorld(map, source=source), source.code.hashes


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ("FrozenLak-v1", "no environment has the id 'FrozenLak-v1'.*FrozenLake"),
        ("environments.py:Lodge", "defines no function or class 'Lodge'"),
        ("absent.py:Ledge", "absent.py: cannot read"),
        ("not_installed:Ledge-v0", "there is no module 'not_installed'"),
    ],
)
def test_an_unknown_environment_is_named(ledge_map, env, words):
    with pytest.raises(InputError, match=words):
        load(ledge_map, env)


@pytest.mark.parametrize("env", ["beside.py:Marked-v0", "beside:Marked-v0", "kit.levels:Marked-v0", "kit.levels:make"])
def test_a_stored_map_imports_nothing_until_its_code_is_named(ledge_map, monkeypatch, env):
    folder, mark = ledge_map.parent, ledge_map.with_name("mark")
    package = folder / "site" / "kit"
    package.mkdir(parents=True)
    touch = f"open({str(mark)!r}, 'w').close()\n"
    (package / "__init__.py").write_text(touch)
    file = package / "levels.py" if env.startswith("kit") else folder / "beside.py"
    file.write_text(
        f"{touch}import gymnasium\nmake = lambda: gymnasium.make('FrozenLake-v1').unwrapped\n"
        "gymnasium.register('Marked-v0', make)\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr("gymnasium.envs.registration.registry", dict(sys.modules["gymnasium"].registry))

    def forget():
        mark.unlink()
        for name in [name for name, module in sys.modules.items() if str(folder) in str(vars(module).get("__file__"))]:
            del sys.modules[name]

    world, hashes = load(ledge_map, env)
    forget()
    with pytest.raises(InputError, match="--code"):
        load(ledge_map, env, Code(hashes))
    assert not mark.exists()
    with pytest.warns(UserWarning, match="Overriding"):
        assert load(ledge_map, env, Code(hashes, [file]))[0].fingerprint() == world.fingerprint()
    forget()
