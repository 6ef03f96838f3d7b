"""roomwise play."""

from pathlib import Path
from typing import Annotated

from typer import Option

import roomwise
from roomwise.cli.options import Code, Folder, Force, Json
from roomwise.cli.output import quiet_stdout, show


def command(
    folder: Folder,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default DIR/episode.gif or DIR/failure.gif.")] = None,
    failed: Annotated[bool, Option("--failed", help="Show an episode that failed.")] = False,
    room: Annotated[str | None, Option(metavar="NAME", help="Show an episode that failed in this room.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Simulate a new episode from this seed.")] = None,
    force: Force = False,
    code: Code = None,
    json: Json = False,
) -> None:
    """Write an episode as a GIF."""
    with quiet_stdout():
        path = roomwise.play(folder, out, failed=failed, room=room, seed=seed, force=force, code=code)
    show({"animation": str(path)}, f"Wrote {path}", json)
