"""The learned controller beside the classical ones, behind the same shield, where a fifth of the people never look."""

from functools import partial
from statistics import fmean

import roomwise
from benchmarks._robot_runs import QUICK, default_run, keywords, outcomes

TITLE = "With a fifth of the people inattentive"
TRAINS = True
CROWD = {"world.people.attentive": 0.8}
CAUTIONS = {"follower": (None,), "dwa": (8,), "mppi": (3, 8, 20, 50)}
PLANNED = (("follower", None), ("dwa", 8), ("mppi", 8))
"""The baselines that also run under the planner."""
SLOWER = 1.1
"""A baseline is compared with if it takes at most this many times our seconds per metre."""
_UNPLANNED = {key: value for key, value in QUICK.items() if key.startswith(("verify", "planner"))}
"""A controller that follows the shortest route has no use for a good plan."""
_BRIEFLY_PLANNED = {"verify.crossings": 1000, "planner.rounds": 0, "planner.predict_episodes": 10}
"""The classical controllers are too slow to simulate for a default plan."""


def _changes(options):
    return CROWD | {"certificate.episodes": 10 if options.quick else options.trips}


def run_of(options, site, seed=0):
    """The folder of a default run among these people."""
    return default_run(options, site, seed, **_changes(options))[0]


def ours(options, site, seed):
    """With the bounds on how far the model's predictions are from the truth."""
    result = roomwise.Run(run_of(options, site, seed)).outcome
    bounds = {"probability_gap": result.gap.bounds.probability, "value_gap": result.gap.bounds.value}
    return outcomes(result.measured.driving) | {name: round(bound, 4) for name, bound in bounds.items()}


def teacher(options, site):
    """The hand-written cost that the policy starts from, under the planner."""
    settings = keywords(options, site, _changes(options))
    world = roomwise.world(config=settings["config"], world=settings["world"])
    return outcomes(roomwise.synthesize(None, roomwise.baseline(world, "teacher"), **settings).measured.driving)


def baseline(options, site, name, caution, route):
    changes = _changes(options) | {"world.controller": name, "world.controller_route": route}
    changes |= _UNPLANNED if route == "shortest" or options.quick else _BRIEFLY_PLANNED
    changes |= {"certificate.episodes": options.baseline_trips} if options.baseline_trips else {}
    changes |= {} if caution is None else {"world.controller_arguments.caution": caution}
    return outcomes(roomwise.run(**keywords(options, site, changes)).measured.driving)


def rows(options):
    shortest = [(name, caution, "shortest") for name, cautions in CAUTIONS.items() for caution in cautions]
    planned = [(name, caution, "planner") for name, caution in PLANNED]
    for site in options.sites:
        for seed in range(1 if options.quick else options.seeds):
            yield f"{site}, ours, seed {seed}", partial(ours, options, site, seed)
        for name, caution, route in shortest[-1:] if options.quick else shortest + planned:
            tuning = "" if caution is None else f" {caution}"
            yield f"{site}, {name}{tuning}, {route}", partial(baseline, options, site, name, caution, route)
        yield f"{site}, teacher, planner", partial(teacher, options, site)


def summary(rows):
    """For each site, our mean beside the best baseline on the shortest route that is not too slow."""
    lines = []
    for site in dict.fromkeys(row["row"].split(",")[0] for row in rows):
        here = [row for row in rows if row["row"].startswith(f"{site},") and row["seconds_per_metre"]]
        if mine := [row for row in here if ", ours," in row["row"]]:
            failed, pace = fmean(map(_failed, mine)), fmean(row["seconds_per_metre"] for row in mine)
            rivals = [r for r in here if r["row"].endswith("shortest") and r["seconds_per_metre"] <= SLOWER * pace]
            best = min(rivals, key=_failed, default=None)
            theirs = f"{_failed(best):.1%} for {best['row']}" if best else "no baseline that is as quick"
            lines.append(f"{site}: struck or late in {failed:.1%} of trips at {pace:.2f} s a metre, against {theirs}.")
    return "\n".join(lines)


def _failed(row):
    return row["struck"] + row["late"]
