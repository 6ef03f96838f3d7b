"""roomwise train."""

from typing import Any

import roomwise
from roomwise.cli.options import MAP, RULES, TRAINING, WORK, Force, Json, Map, Out, Resume, taking
from roomwise.cli.output import quiet_stdout, show


@taking(MAP, RULES, TRAINING, WORK)
def command(
    out: Out, map: Map = None, resume: Resume = False, force: Force = False, json: Json = False, **options: Any
) -> None:
    """Train the room policies and their latent models."""
    with quiet_stdout():
        trained = roomwise.train(map, out, resume=resume, force=force, **options).trained()
    names = list(trained.policies.members)
    data = {"training": {"steps": trained.steps, "seconds": trained.seconds}, "policies": names}
    what = "one policy" if len(names) == 1 else f"{len(names)} policies"
    show(data, f"Trained {what} for {trained.steps:,} steps in {trained.seconds:,.0f} s, and kept in {out}.", json)
