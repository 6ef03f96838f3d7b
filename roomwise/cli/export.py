"""roomwise export."""

from pathlib import Path
from typing import Annotated

from typer import Option

import roomwise
from roomwise.cli.options import (
    Code,
    Folder,
    Force,
    Json,
)
from roomwise.cli.output import quiet_stdout, show


def command(
    folder: Folder,
    format: Annotated[
        str, Option("--format", metavar="prism|drn|plan|onnx", help="A model, the plan, or the controller.")
    ],
    out: Annotated[Path, Option("--out", metavar="FILE", help="The file to write.")],
    planned: Annotated[bool, Option("--planned", help="The frozen plan's chain, and not the stitched MDP.")] = False,
    entrance: Annotated[str | None, Option(metavar="NAME", help="With --exit, one leg's latent chain.")] = None,
    exit: Annotated[str | None, Option(metavar="NAME", help="That leg's target.")] = None,
    policy: Annotated[str | None, Option(metavar="NAME", help="That leg's policy, where there are several.")] = None,
    force: Force = False,
    code: Code = None,
    json: Json = False,
) -> None:
    """Write a run's models, plan or controller for other tools."""
    with quiet_stdout():
        path = roomwise.export(
            folder, format, out, planned=planned, entrance=entrance, exit=exit, policy=policy, force=force, code=code
        )
    show({"file": str(path), "format": format}, f"Wrote {path}.", json)
