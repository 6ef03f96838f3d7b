"""roomwise show."""

import roomwise
from roomwise.cli.options import Folder, Json
from roomwise.cli.output import show


def command(folder: Folder, json: Json = False) -> None:
    """Print a run's result again, and say if it is stale."""
    run = roomwise.Run(folder)
    stale, outcome = run.stale(), run.outcome
    if outcome is None:
        raise run.lacks("certificate")
    warning = f"STALE: {'; '.join(stale)}. These figures are about the run as it was. Renew them with roomwise certify."
    show(outcome.to_dict() | {"stale": stale}, f"{outcome}\n\n{warning}" if stale else outcome, json)
