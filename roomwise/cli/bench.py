"""roomwise bench."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import roomwise
from roomwise.cli.options import (
    CERTIFICATE,
    MAP,
    RULES,
    TRAINING,
    WORK,
    Json,
    taking,
)
from roomwise.cli.output import quiet_stdout, show


@taking(MAP, RULES, TRAINING, {"episodes": CERTIFICATE["episodes"], "confidence": CERTIFICATE["confidence"]}, WORK)
def command(
    maps: Annotated[list[str] | None, Argument(metavar="[MAP]...", help="By default, the shipped maps.")] = None,
    policies: Annotated[
        Path | None, Option("--policies", metavar="DIR", help="Use this run's policies, and train none.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Compare one set of policies with the scripted baselines, map by map."""
    with quiet_stdout():
        rows = roomwise.bench(maps, policies=policies, **options)
    show({"rows": rows}, roomwise.table(rows, "Probability of success, each under its own plan:"), json)
