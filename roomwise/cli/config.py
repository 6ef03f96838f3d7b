"""roomwise config."""

from pathlib import Path
from typing import Any

from roomwise.cli.options import CERTIFICATE, GOAL, MAP, RULES, TRAINING, Json, Map, Seed, taking
from roomwise.cli.output import quiet_stdout, show


@taking(MAP, RULES, GOAL, CERTIFICATE, TRAINING, {"seed": Seed})
def command(map: Map = None, json: Json = False, **options: Any) -> None:
    """Print every setting that `run` would use, as a config file."""
    from roomwise.job import prepare

    with quiet_stdout():
        job = prepare(map, options.pop("config", None), options)
    config = job.config
    if (path := job.source.map) and (map or config.map):
        # The output may be saved anywhere, so a file gets its whole path.
        shipped = {file: name for name, file in job.type.maps.items()}
        config = config.model_copy(update={"map": shipped.get(path, str(Path(path).absolute()))})
    show(config.data(), config.toml(), json)
