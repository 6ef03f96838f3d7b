"""`certify --map`: a deployed robot, with its policies, plan and map unchanged, on a site that has been edited."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rooms.errors import InputError
from roomwise.config import Layer, option_layers
from roomwise.job import Job, build
from roomwise.storage.layout import PREDICTION
from roomwise.storage.records import Candidate
from roomwise.storage.run import Run

_KEY = "edited_map"


def deployed(run: Run) -> Candidate:
    """The run's controller, without the checks of its latent models, which were made on the old site."""
    if _KEY not in run.job().type.settings.model_fields:
        remedy = "to use these policies on another map, use `roomwise synthesize` with --policies"
        raise InputError(f"--map is for a run in the world robot; {remedy}", run.path)
    if (candidate := run.candidate()) is None:
        if reasons := run.stale(PREDICTION):
            cause = f"the run is stale ({'; '.join(reasons)}), so it no longer holds the controller that was deployed"
            raise InputError(f"{cause}. Renew it with `roomwise certify`, and export again", run.path)
        raise run.lacks("plan")
    return Candidate(candidate.trained, candidate.plan, candidate.predicted)


def on_edited_map(run: Run, map: str | Path, options: Mapping[str, Any]) -> Job:
    """The run's job with `map` as the true site. Where that file is gone, the run's own copy of it serves."""
    known, path = run.job(world={_KEY: None}), Path(map).absolute()
    if not path.is_file() and run.config.world.get(_KEY) != str(path):
        raise InputError("no such file", map)
    copies = dict(known.source.files if path.is_file() else known.source.copies)
    source = replace(known.source, files={}, stored=False, copies=copies)
    changes = {"world": {_KEY: str(path)}, "certificate": {"first_attempt": 1}}
    return build([Layer(known.config.data()), Layer(changes), *option_layers(options)], source, known.type).check()
