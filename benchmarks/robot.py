"""The wheeled robot: its certificate, its baselines, its shield and its export.

Each row is kept as it ends, and the same command resumes. Without --maps it runs on the shipped site alone.
"""

import argparse
import importlib
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import roomwise
from benchmarks import Rows, _robot_inattentive

SECTIONS = {path.stem.removeprefix("_robot_"): path for path in sorted(Path(__file__).parent.glob("_robot_*.py"))}
SECTIONS = {
    name: importlib.import_module(f"benchmarks.{path.stem}")
    for name, path in SECTIONS.items()
    if "\ndef rows(" in path.read_text()
}
"""Each has a `TITLE`, and `rows(options)` yields each row's name with the function that measures it.

One may have a `summary(rows)` too. `options.policy` is a run folder with policies for the first site.
"""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--maps", type=Path, help="the folder with Nav2's depot.yaml and depot_graph.geojson")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="the sections to run")
    parser.add_argument(
        "--rows",
        type=Path,
        default=Path("runs/benchmarks/robot"),
        help="the folder of finished rows; empty it to rerun",
    )
    parser.add_argument(
        "--policy", type=Path, help="a run folder to export and to hunt, in place of one among inattentive people"
    )
    parser.add_argument("--sites", nargs="+", choices=("depot", "hub"), default=["depot", "hub"])
    parser.add_argument("--seeds", type=int, default=3, help="training runs for each site among inattentive people")
    parser.add_argument("--trips", type=int, default=3000, help="for each row among inattentive people")
    parser.add_argument("--baseline-trips", type=int, help="for each classical controller, if not --trips")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=NUMBER", help="to shorten every run")
    parser.add_argument("--skip", default="$^", metavar="PATTERN", help="leave out the rows whose names match this")
    parser.add_argument("--workers", type=int, default=2)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        options.rows = Path(scratch) if options.quick else options.rows
        options.sites = [site for site in options.sites if options.maps or site != "depot"]
        if not options.sites:
            raise roomwise.InputError("the depot needs --maps")
        figures = {}
        for name in options.only:
            section, kept = SECTIONS[name], Rows(options.rows / f"{name}.json")
            if options.policy is None and not hasattr(section, "TRAINS"):
                options.policy = _robot_inattentive.run_of(options, options.sites[0])
            wanted = ((row, work) for row, work in section.rows(options) if not re.search(options.skip, row))
            figures[name] = [kept.get({"row": row}, work) for row, work in wanted]
    return {"sections": figures}


def show(figures: dict[str, Any]) -> str:
    parts = []
    for name, rows in figures["sections"].items():
        parts.append(roomwise.table(rows, SECTIONS[name].TITLE))
        if hasattr(SECTIONS[name], "summary"):
            parts.append(SECTIONS[name].summary(rows))
    return "\n\n".join(parts)
