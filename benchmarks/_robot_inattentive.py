"""The learned controller beside the classical ones, behind the same shield, where a fifth of the people never look."""

from functools import partial, reduce
from statistics import fmean

import roomwise
from benchmarks._robot_runs import QUICK, config_of, default_run, outcomes, shortened

TITLE = "With a fifth of the people inattentive"
TRAINS = True
CROWD = {"world.people.attentive": 0.8}
CAUTIONS = {"follower": (None,), "dwa": (8, 30), "mppi": (3, 8, 20, 50)}
PLANNED = (("follower", None), ("dwa", 8), ("mppi", 20))
"""The baselines that also run under the planner."""
SLOWER = 1.1
"""A baseline is compared with if it takes at most this many times our seconds per metre."""
_UNPLANNED = {key: value for key, value in QUICK.items() if key.startswith(("verify", "planner"))}
"""A controller that follows the shortest route has no use for a good plan."""


def _trips(options):
    return {"certificate.episodes": 10 if options.quick else options.trips}


def _settings(options, site, changes):
    """The keywords of `roomwise.run`, with the dotted keys of `changes` as tables."""
    tables = {}
    for key, value in (CROWD | shortened(options) | _trips(options) | changes).items():
        *path, last = key.split(".")
        reduce(lambda table, name: table.setdefault(name, {}), path, tables)[last] = value
    workers = 1 if options.quick else options.workers
    return {"config": config_of(options, site), "workers": workers, "progress": False, **tables}


def ours(options, site, seed):
    folder, _ = default_run(options, site, seed, **CROWD, **_trips(options))
    return outcomes(roomwise.Run(folder).outcome.measured.driving)


def teacher(options, site):
    """The hand-written cost that the policy starts from, under the planner."""
    settings = _settings(options, site, {})
    world = roomwise.world(config=settings["config"], world=settings["world"])
    return outcomes(roomwise.synthesize(None, roomwise.baseline(world, "teacher"), **settings).measured.driving)


def baseline(options, site, name, caution, route):
    changes = {"world.controller": name, "world.controller_route": route} | (_UNPLANNED if route == "shortest" else {})
    changes |= {"certificate.episodes": options.baseline_trips} if options.baseline_trips else {}
    changes |= {} if caution is None else {"world.controller_arguments.caution": caution}
    return outcomes(roomwise.run(**_settings(options, site, changes)).measured.driving)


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
