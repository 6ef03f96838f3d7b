"""The two sites of the robot's benchmarks, and default runs on them.

The weights of the policy's features and of routes were tuned on Nav2's depot and on a drawn site with doors. The
shipped parcel hub was used only to look at failures.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import reduce
from pathlib import Path

import psutil

from benchmarks import Clock, Rows

HUB = Path(__file__).parents[1] / "configs" / "robot.toml"
DEPOT = """\
map = {map}

[world]
route_graph = {graph}
people = {{ count = 15 }}
vehicles.forklifts = {{ count = 3, length = 2.0, width = 1.0, speed = 1.2 }}

[world.places]
dock = {{ xy = [1.5, 5.5] }}
packing = {{ xy = [29.0, 9.0] }}
north = {{ xy = [9.0, 13.5] }}
south = {{ xy = [11.5, 3.5] }}
racks = {{ xy = [18.6, 11.0] }}
returns = {{ xy = [27.5, 13.5] }}
"""
QUICK = {
    "training.steps": 4000,
    "training.slots": 64,
    "verify.crossings": 200,
    "verify.per_leg": 2,
    "planner.rounds": 0,
    "planner.predict_episodes": 10,
    "certificate.episodes": 30,
}


def config_of(options, site):
    """The config file of a site, with everyone attentive."""
    if site == "hub":
        return HUB
    files = (json.dumps(str((options.maps / name).absolute())) for name in ("depot.yaml", "depot_graph.geojson"))
    options.rows.mkdir(parents=True, exist_ok=True)
    (path := options.rows / "depot.toml").write_text(DEPOT.format(map=next(files), graph=next(files)))
    return path


def shortened(options):
    """The keys that --quick and --set change in every run."""
    given = {key: json.loads(value) for key, _, value in (item.partition("=") for item in options.set)}
    return (QUICK if options.quick else {}) | given


def keywords(options, site, changes):
    """Those of `roomwise.run` on a site, with the dotted keys of `changes` as tables."""
    tables = {}
    for key, value in (shortened(options) | changes).items():
        *path, last = key.split(".")
        reduce(lambda table, name: table.setdefault(name, {}), path, tables)[last] = value
    workers = 1 if options.quick else options.workers
    return {"config": config_of(options, site), "workers": workers, "progress": False, **tables}


def default_run(options, site, seed=0, **changes):
    """The folder of `roomwise run` on a site with `changes` to its config's keys, and what that run cost."""
    name = "-".join(map(str, (site, seed, *changes.values())))
    folder, changes = options.rows / "runs" / name, shortened(options) | changes
    command = [
        sys.executable,
        "-m",
        "roomwise",
        "run",
        "--config",
        config_of(options, site),
        "--out",
        folder,
        "--force",
    ]
    command += ["--seed", seed, "--workers", 1 if options.quick else options.workers]
    command += [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    cost = Rows(options.rows / "runs.json").get({"run": name}, _cost, list(map(str, command)))
    return folder, {key: value for key, value in cost.items() if key != "run"}


def _cost(command):
    """Memory is the most that all the run's processes held together, with what they share counted once."""
    most, cpu = 0, {}
    with Clock() as clock, psutil.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = process, *process.children(recursive=True)
                cpu |= {one.pid: sum(one.cpu_times()[:2]) for one in family}  # the clock misses the workers'
                memory = [one.memory_full_info() for one in family]
                most = max(most, sum(getattr(one, "pss", one.rss) for one in memory))
            time.sleep(1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": round(clock.wall), "cpu_seconds": round(sum(cpu.values())), "gigabytes": round(most / 2**30, 2)}


def outcomes(driving):
    """The shares of trips that ended badly, and the pace of the others, from a result's `measured.driving`."""
    trips = driving.overall
    return {
        "trips": trips.episodes,
        "at_fault": trips.at_fault,
        "struck": round(trips.struck / trips.episodes, 5),
        "late": round((trips.late + trips.cut) / trips.episodes, 5),
        "seconds_per_metre": driving.seconds_per_metre and round(driving.seconds_per_metre, 3),
    }
