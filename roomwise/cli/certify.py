"""roomwise certify."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import roomwise
from roomwise.cli.options import CERTIFICATE, WORK, Folder, Json, taking
from roomwise.cli.output import quiet_stdout, show, show_result


@taking(CERTIFICATE, WORK)
def command(
    folder: Folder,
    trips: Annotated[Path | None, Option(metavar="FILE", help="A TOML list of trips to certify together.")] = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=V1,V2", help="A key of [world], and values to try. May be repeated.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Make a fresh certificate for a run's controller."""
    from roomwise.itinerary import parse_sweep

    with quiet_stdout():
        result = roomwise.certify(folder, trips=trips, sweep=parse_sweep(sweep or ()), **options)
    if isinstance(result, roomwise.Result):
        show_result(result, json)
    else:
        show(result.to_dict(), result, json)
        raise Exit(0 if result.met else 1)
