"""roomwise run."""

from typing import Any

import roomwise
from roomwise.cli.options import CERTIFICATE, GOAL, MAP, RULES, TRAINING, WORK, Force, Json, Map, Out, Resume, taking
from roomwise.cli.output import quiet_stdout, show_result


@taking(MAP, RULES, GOAL, CERTIFICATE, TRAINING, WORK)
def command(
    out: Out, map: Map = None, resume: Resume = False, force: Force = False, json: Json = False, **options: Any
) -> None:
    """Train, verify, plan and certify. With no MAP, a shipped one."""
    with quiet_stdout():
        result = roomwise.run(map, out, resume=resume, force=force, **options)
    show_result(result, json)
