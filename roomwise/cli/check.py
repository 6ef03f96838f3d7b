"""roomwise check"""

import json
from typing import Annotated, Any

from typer import Argument, Option

from rooms.errors import InputError
from roomwise.cli import options
from roomwise.cli.output import quiet_stdout, show


def _argument(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--argument takes KEY=VALUE, not {text!r}")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def command(
    subject: Annotated[
        str | None,
        Argument(metavar="WHAT", help="A map, an environment's id, or file.py:factory of one or of a World."),
    ] = None,
    exits: Annotated[
        list[str] | None, Option("--exit", metavar="NAME", help="An exit of a lone environment; by default goal.")
    ] = None,
    entrances: Annotated[
        list[str] | None, Option("--entrance", metavar="NAME", help="An entrance of it; by default start.")
    ] = None,
    arguments: Annotated[
        list[str] | None, Option("--argument", metavar="KEY=VALUE", help="An argument of its factory.")
    ] = None,
    episodes: Annotated[int, Option(metavar="N", min=2, max=4096, help="Episodes in each trial.")] = 32,
    steps: Annotated[int, Option(metavar="N", min=1, help="The most steps of each.")] = 300,
    config: options.Config = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Try your environments or World against the contract, and say how to mend each breach."""
    from roomwise.checking import check

    with quiet_stdout():
        found = check(
            subject,
            config=config,
            exits=exits or (),
            entrances=entrances or (),
            arguments=dict(map(_argument, arguments or ())),
            episodes=episodes,
            steps=steps,
            seed=seed,
        )
    show(found.to_dict(), found, as_json)
    if not found.ok:
        raise InputError("it breaks the contract", subject or config)
