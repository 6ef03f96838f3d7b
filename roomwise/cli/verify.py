"""roomwise verify."""

from typing import Annotated, Any

from typer import Option

import roomwise
from roomwise.cli.options import MAP, WORK, Folder, Json, taking
from roomwise.cli.output import quiet_stdout, show


@taking(WORK, {"set": MAP["set"]})
def command(
    folder: Folder,
    all: Annotated[bool, Option("--all", help="Show every leg, and not only the weakest.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Check each room in Storm: its values and losses, as a table."""
    from dataclasses import asdict

    from roomwise.summaries import ROWS, verification_text

    with quiet_stdout():
        verification = roomwise.verify(folder, **options)
    show(asdict(verification), verification_text(verification, None if all else ROWS), json)
