"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Map = Annotated[str | None, Argument(metavar="MAP", help="A map file, or the name of a shipped map.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The run folder to write.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML config. Options override it.")]
Code = Annotated[
    list[Path] | None, Option("--code", metavar="FILE", help="Your code that the run was made with. May be repeated.")
]
Force = Annotated[bool, Option("--force", help="Replace what is there.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The seed of all randomness.")]
Workers = Annotated[int | None, Option("--workers", metavar="N", help="Local processes; by default one per core.")]
Scheduler = Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")]
