"""roomwise config."""

from typing import Any

from roomwise.cli.options import CERTIFICATE, GOAL, MAP, RULES, TRAINING, Json, Map, Seed, taking
from roomwise.cli.output import quiet_stdout, show


@taking(MAP, RULES, GOAL, CERTIFICATE, TRAINING, {"seed": Seed})
def command(map: Map = None, json: Json = False, **options: Any) -> None:
    """Print every setting that `run` would use, as a config file."""
    from roomwise.job import prepare

    with quiet_stdout():
        config = prepare(map, options.pop("config", None), options).config
    show(config.data(), config.toml(), json)
