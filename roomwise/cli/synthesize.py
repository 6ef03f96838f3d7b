"""roomwise synthesize."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import roomwise
from roomwise.cli.options import (
    CERTIFICATE,
    GOAL,
    MAP,
    RULES,
    WORK,
    Force,
    Json,
    Map,
    Out,
    taking,
)
from roomwise.cli.output import quiet_stdout, show_result


@taking(MAP, RULES, GOAL, CERTIFICATE, WORK)
def command(
    policies: Annotated[Path, Option("--policies", metavar="DIR", help="The run folder whose policies to use.")],
    out: Out,
    map: Map = None,
    force: Force = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Plan and certify with no training."""
    with quiet_stdout():
        result = roomwise.synthesize(map, policies, out, force=force, **options)
    show_result(result, json)
