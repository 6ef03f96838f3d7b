import pytest

import roomwise
from docs import generate
from rooms.errors import InputError
from roomwise import options
from roomwise.config import check_options, option_words
from roomwise.options import OPTIONS, Option


def test_one_entry_gives_a_flag_a_keyword_help_and_docs(cli, monkeypatch):
    assert cli("config", "--slip", 0.25).status == 2
    slip = Option("slip", float, "P", {"run", "config"}, "The chance of a random move.", "world.slip")
    monkeypatch.setattr(options, "OPTIONS", [*OPTIONS, slip])

    assert cli("config", "--slip", 0.25, "--json").json["world"]["slip"] == 0.25
    assert "--slip should be less than or equal to 1" in cli("config", "--slip", 2).err
    assert "The chance of a random move." in cli("run", "--help").out
    assert "--slip" not in cli("train", "--help").out
    assert roomwise.world(slip=0.25).fingerprint() == roomwise.world(world={"slip": 0.25}).fingerprint()
    assert roomwise.world(slip=0.25).fingerprint() != roomwise.world().fingerprint()
    assert option_words({"slip": 0.25}) == ["--slip", "0.25"]
    assert "| `--slip P` | The chance of a random move. | `world.slip` | run, config |" in generate.option_tables()


def test_options_name_real_commands_and_real_keys():
    assert {name for option in OPTIONS for name in option.commands} == generate.commands().keys()
    worlds = {key for kind in generate.world_types().values() for key in kind.settings.model_fields} | {"name"}
    defaults = roomwise.Config().model_dump() | {"world": worlds}
    for *table, key in options.config_keys().values():
        assert key in (defaults[table[0]] if table else defaults)


def test_certify_cannot_change_the_world():
    check_options("certify", {"episodes": 5, "seed": 1})
    with pytest.raises(InputError, match="certify has no option 'lives'"):
        check_options("certify", {"lives": 3})


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.name)
def test_the_reference_pages_are_up_to_date(page):
    assert page.read_text("utf-8") == generate.filled(page), "run `make docs`"


def test_every_config_key_has_a_description():
    lines = "\n".join(map(generate.filled, generate.PAGES)).splitlines()
    assert [line for line in lines if generate.MISSING in line] == [], "give each a docstring where it is declared"


class Base(roomwise.Settings):
    speed: float = 1.0
    """In metres
    per second."""
    bare: int = 0


class Slow(Base):
    speed: float = 0.5
    """Less indoors."""


def test_a_key_is_described_by_the_docstrings_under_it():
    assert generate.key_row(Slow, "speed") == ("`speed`", "number", "`0.5`", "In metres per second. Less indoors.")
    assert generate.description(Slow, "bare") == generate.MISSING
