"""A default run among attentive people and yielding forklifts: its certificate, its cost, and how fast it certifies."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import roomwise
from benchmarks import Clock
from benchmarks._robot_runs import default_run, outcomes

TITLE = "A default run, with everyone attentive"
TRAINS = True
TIMED_TRIPS = 1000


def certified(options, site):
    folder, cost = default_run(options, site)
    result, trips = roomwise.Run(folder).outcome, 10 if options.quick else TIMED_TRIPS
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "run"))
        roomwise.certify(copy, episodes=2, workers=1, progress=False)  # loads the compiled code
        with Clock() as clock:
            roomwise.certify(copy, episodes=trips, workers=1, progress=False)
    speed = {"trips_per_cpu_second": round(trips / clock.cpu)}
    return {"certified": result.certified.probability} | outcomes(result.measured.driving) | cost | speed


def rows(options):
    for site in options.sites:
        yield site, partial(certified, options, site)
