"""A default run among attentive people and yielding forklifts: its certificate, its cost, and how fast it certifies."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import roomwise
from benchmarks import Clock
from benchmarks._robot_runs import default_run, keywords, outcomes
from benchmarks._robot_sites import places

TITLE = "A default run, with everyone attentive"
TRAINS = True
TIMED_TRIPS = 2500
ON_LANES = {"south": (8.5, 4.5), "racks": (20.0, 6.7)}
"""Two of the depot's places, moved onto the forklifts' lanes."""


def certified(options, site):
    """The speed is that of further trips, so it leaves out reading the run and writing its report."""
    folder, cost = default_run(options, site)
    result, trips, seconds = roomwise.Run(folder).outcome, 10 if options.quick else TIMED_TRIPS, []
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "run"))
        for episodes in (2, 2, 2 + trips):  # the first loads the compiled code
            with Clock() as clock:
                roomwise.certify(copy, episodes=episodes, workers=1, progress=False)
            seconds.append(clock.cpu)
    speed = {"trips_per_cpu_second": round(trips / (seconds[2] - seconds[1]))}
    return {"certified": result.certified.probability} | outcomes(result.measured.driving) | cost | speed


def on_lanes(options):
    """The depot's policy, under a new plan."""
    settings = keywords(options, "depot", {"certificate.episodes": 10 if options.quick else options.trips})
    settings["world"] = {"places": places(ON_LANES)}
    result = roomwise.synthesize(policies=default_run(options, "depot")[0], **settings)
    return {"certified": result.certified.probability} | outcomes(result.measured.driving)


def rows(options):
    for site in options.sites:
        yield site, partial(certified, options, site)
    if "depot" in options.sites:
        yield "depot, two places on lanes", partial(on_lanes, options)
