"""roomwise map."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import roomwise
from roomwise.cli.options import (
    MAP,
    Force,
    Json,
    Map,
    taking,
)
from roomwise.cli.output import quiet_stdout, show


@taking(MAP)
def command(
    map: Map = None,
    picture: Annotated[Path | None, Option("--picture", "--out", metavar="FILE", help="Also draw it as a PNG.")] = None,
    save_cut: Annotated[
        Path | None, Option("--save-cut", metavar="FILE.cut", help="Write an imported map's cut, to edit and load.")
    ] = None,
    force: Force = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Show what was read: rooms, doors and a picture."""
    with quiet_stdout():
        summary = roomwise.map(map, **options)
        if picture:
            summary.picture(picture, force=force)
        if save_cut:
            summary.save_cut(save_cut, force=force)
    show(summary.to_dict() if json else {}, summary, json)
