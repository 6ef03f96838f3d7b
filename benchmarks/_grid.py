"""What the grid-world benchmarks share: their maps, their options, and running jobs side by side."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import roomwise

QUICK = {
    "training": {"steps": 4000, "slots": 64, "batch": 64, "practice": False},
    "verify": {"crossings": 200},
    "planner": {"rounds": 1, "episodes": 20, "predict_episodes": 20},
    "certificate": {"episodes": 20},
}
ALONE = {"workers": 1, "progress": False}


def arguments(parser, jobs=True):
    parser.add_argument(
        "--classic", type=Path, help="a folder with the paper's rooms-9.txt, rooms-25.txt, rooms-49.txt"
    )
    parser.add_argument("--seeds", type=int, default=3)
    if jobs:
        parser.add_argument("--workers", type=int, help="jobs side by side, each on one core; by default one per core")
        parser.add_argument("--keep", type=Path, help="a folder for finished jobs, so that a stopped run can go on")


def map_of(name, options):
    """The paper's map of that name if the user gave its folder, and else ours."""
    return options.classic / f"{name}.txt" if options.classic and name.startswith("rooms") else name


def settings(quick, *layers):
    """Config tables, merged from the left. A quick run's small budgets come last."""
    merged = {}
    for layer in (*layers, QUICK if quick else {}):
        for table, keys in layer.items():
            merged[table] = merged.get(table, {}) | keys
    return merged


def trained_policies(world, **keywords):
    """Train in a folder that is thrown away, and return the `Trained`."""
    with TemporaryDirectory() as scratch:
        return roomwise.train(world, Path(scratch, "run"), **ALONE, **keywords).trained()


def _kept(function, path, arguments):
    if path and path.exists():
        return json.loads(path.read_text())
    result = function(*arguments)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return result


def run_jobs(function, jobs, options):
    """`function(*job, options)` for each job, in order."""
    calls = [
        (function, options.keep and options.keep / ("-".join(map(str, job)) + ".json"), (*job, options)) for job in jobs
    ]
    with roomwise.pool(1 if options.quick else options.workers) as executor:
        if executor is None:
            return [_kept(*call) for call in calls]
        return [future.result() for future in [executor.submit(_kept, *call) for call in calls]]
