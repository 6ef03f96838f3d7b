import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rooms.config import read_toml
from rooms.errors import InputError
from roomwise.config import Config, Layer, resolve
from roomwise.preparing import prepare

CONFIGS = sorted(Path(__file__).parents[2].glob("configs/*.toml"))


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "my.toml").write_bytes(text.encode(encoding))
        return tmp_path / "my.toml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\n\n[training]\nstesp = 5", "line 4: unknown key 'training.stesp'; did you mean 'steps'?"),
        ("[world]\n# lifes = 2\nlifes = 2", "line 3: unknown key 'world.lifes'; did you mean 'lives'?"),
        ("\n[trainig]\nsteps = 5", "line 2: unknown key 'trainig'; did you mean 'training'?"),
        ("[world]\nLives = 2", "line 2: unknown key 'world.Lives'; did you mean 'lives'?"),
        ("lives = 3", "line 1: unknown key 'lives'; it belongs under [world]"),
        ("[world]\nseed = 3", "line 2: unknown key 'world.seed'; it belongs at the top"),
        ("[planner]\nepisodes = 5\n[certificate]\nepisodes = 0", "line 4: certificate.episodes should be greater"),
        ("certificate.confidence = 99", "line 1: certificate.confidence should be less than 1, not 99"),
        ("[world]\nslip = nan", "line 2: world.slip should be"),
        ("[world]\nstart = [\n1,\n'x']", "line 2: world.start[1] should be a valid integer"),
        ("[world]\nname = 'gird'", "line 2: unknown world 'gird'; did you mean 'grid'?"),
        ("[world]\nname = 3", "line 2: world.name should be text"),
        ("training = 3", "line 1: training should be a table, not 3"),
        ("world = 'grid'", "line 1: world should be a table"),
        ("seed = 1\nseed = 2\n", "line 2, column 9: not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML: it nests too deep"),
    ],
)
def test_a_bad_config_is_refused_with_its_place(written, text, message):
    with pytest.raises(InputError) as error:
        prepare(None, written(text), {})
    assert "my.toml" in str(error.value) and message in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lives": 0}, "--lives should be greater than or equal to 1, not 0"),
        ({"confidence": 1.0}, "--confidence should be less than 1"),
        ({"start_xy": (1.0, 2.0)}, "--start-xy does not apply to this type of world"),
        ({"livse": 2}, "unknown option 'livse'; did you mean 'lives'?"),
        ({"world.slp": 0.1}, "unknown key 'world.slp'; did you mean 'slip'?"),
    ],
)
def test_a_bad_option_is_named_and_the_config_is_not_blamed(written, options, message):
    with pytest.raises(InputError) as error:
        prepare(None, written("[world]\nlives = 2"), options)
    assert str(error.value).startswith(message)


def test_options_override_the_file_key_by_key(written):
    config = prepare(None, written("seed = 4\n[world]\nlives = 2\nroom_steps = 50"), {"lives": 3, "seed": None}).config
    assert (config.seed, config.world["lives"], config.world["room_steps"]) == (4, 3, 50)


def test_a_config_saved_on_windows_reads_the_same(written):
    text = "seed = 4\n[world]\nlives = 2\n"
    clean = prepare(None, written(text), {}).config
    assert prepare(None, written(text.replace("\n", " \r\n"), "utf-8-sig"), {}).config == clean


def test_a_map_in_a_config_is_relative_to_it(written, tmp_path):
    (tmp_path / "hall.txt").write_text("#####\n#I G#\n#####\n")
    assert prepare(None, written('map = "hall.txt"'), {}).source.map == tmp_path / "hall.txt"
    assert prepare(None, written('map = "rooms-25"'), {}).source.map.name == "rooms-25.txt"


def test_a_stored_config_gives_the_same_config():
    config = prepare(None, None, {"lives": 2, "start": (2, 2), "target": 0.9, "deadline": 500}).config
    assert resolve([Layer(tomllib.loads(config.toml()))]) == config


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_a_shipped_config_is_valid(path):
    data = read_toml(path).data
    if set(data) <= {"scenarios", "ppo", "seed"} and "ppo" in data:
        pytest.skip("a config of `roomwise scenarios train`")
    assert prepare(None, path, {}).check().world.graph.rooms


def test_the_grid_config_shows_the_defaults():
    shown = prepare(None, CONFIGS[0].with_name("grid.toml"), {}).config
    assert shown.model_copy(update={"map": None}) == prepare(None, None, {}).config


def test_every_key_of_a_config_is_documented():
    pages = "".join(path.read_text() for path in Path(__file__).parents[2].glob("docs/*.md"))
    tables = {name: table for name, table in Config().model_dump().items() if isinstance(table, dict)}
    missing = [
        f"{name}.{key}"
        for name, table in tables.items()
        for key in table
        if f"`{key}`" not in pages and f"{name}.{key}" not in pages
    ]
    assert missing == []


@given(st.lists(st.sampled_from(["a", "b", "ab", "a-b"]), min_size=1, unique=True), st.randoms())
def test_a_key_is_found_on_its_own_line(tmp_path_factory, names, random):
    lines, where = [], {}
    for table in names:
        lines += [f"# {random.choice(names)} = 1", f"[{table}]"]
        for key in random.sample(names, len(names)):
            lines.append(f'{key} = "x {random.choice(names)}"')
            where[table, key] = len(lines)
    path = tmp_path_factory.getbasetemp() / "keys.toml"
    path.write_text("\n".join(lines))
    assert {keys: read_toml(path).line(keys) for keys in where} == where
