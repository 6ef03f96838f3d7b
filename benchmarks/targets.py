"""How soon a certificate comes, through the command line, beside a checkout of release 0.1.0. Use a quiet machine.

Each row is one command with all cores, start-up and report included. Rows are kept as they end, and resume.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

import roomwise
from benchmarks import Rows, _grid

HERE = Path(__file__).parents[1]
PARTS = ("shipped", "easy", "certifying", "nines")
NINES = (("rooms-9", 0.99999), ("rooms-49", 0.9999))
_QUICK = [
    f"--set={table}.{key}={json.dumps(value)}" for table, keys in _grid.QUICK.items() for key, value in keys.items()
]


def arguments(parser):
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0, to compare with")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--maps", nargs="+", default=[name for name, _ in NINES], help="the maps of the part nines")
    parser.add_argument("--rows", type=Path, default=Path("runs/benchmarks/targets"), help="rows and run folders")


def timed(checkout, *words):
    """A command's JSON, with its seconds, its processes' seconds and the most memory that they held together."""
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    began, cpu, memory = time.perf_counter(), {}, 0
    line = [sys.executable, "-m", "roomwise", *map(str, words), "--json"]
    with psutil.Popen(
        line, cwd=checkout, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        while True:
            try:
                output = process.communicate(timeout=0.5)[0]
                break
            except subprocess.TimeoutExpired:
                memory = max(memory, _poll(process, cpu))
    spent = {"seconds": time.perf_counter() - began, "cpu_seconds": sum(cpu.values()), "megabytes": memory / 2**20}
    return json.loads(output), {key: round(value, 1) for key, value in spent.items()}


def _poll(process, cpu):
    """Note the seconds of a process and its descendants in `cpu`, and return the bytes that they hold."""
    memory = 0
    for one in [process, *process.children(recursive=True)]:
        try:
            cpu[one.pid], memory = sum(one.cpu_times()[:2]), memory + one.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return memory


def certificate(checkout, *words):
    result, spent = timed(checkout, *words)
    measured, training = result["measured"], result["training"]
    figures = {
        "certified": result["certified"]["probability"],
        "episodes": measured["episodes"],
        "steps": measured["steps"],
    }
    figures |= {"failures": measured["episodes"] - measured["successes"], "attempt": result["certified"]["attempt"]}
    return figures | {"training_steps": training["steps"], "training_seconds": round(training["seconds"], 1)} | spent


def certifying(checkout, map, policies, folder, episodes):
    """The rate from the difference between two sizes, so that start-up and the report cancel."""
    if not (folder / "result.json").exists():
        timed(checkout, "synthesize", map, "--policies", policies, "--episodes", 100, "--out", folder, "--force")
    few, many = (certificate(checkout, "certify", folder, "--episodes", count) for count in (episodes // 10, episodes))
    steps = round(many["steps"] / episodes)
    rates = {f"per_{key[:-1]}": round(0.9 * episodes / (many[key] - few[key])) for key in ("seconds", "cpu_seconds")}
    return {
        "episodes": episodes,
        "failures": many["failures"],
        "steps_each": steps,
        **rates,
        "megabytes": [few["megabytes"], many["megabytes"]],
    }


def measure(options):
    folder = options.rows.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    rows = Rows(None if options.quick else folder / "rows.json")
    checkouts = {"now": HERE} | ({"0.1.0": options.release.resolve()} if options.release else {})

    def row(key, verb, map, *words):
        out = folder / "-".join(str(value) for value in key.values())
        words = (*words, "--seed", key["seed"], "--out", out, "--force", *_QUICK * options.quick)
        rows.get(key, certificate, checkouts[key.get("code", "now")], verb, map, *words)

    for seed in options.seeds[: 1 if options.quick else None]:
        if "shipped" in options.only:
            (map := folder / f"new-{seed}.txt").write_text(roomwise.generate(5, 5, seed=9000 + seed).text())
            row({"part": "shipped", "seed": seed}, "synthesize", map)
        for code in checkouts if "easy" in options.only and not options.quick else ():
            row({"part": "easy", "code": code, "seed": seed}, "run", "rooms-9", "--target", 0.99)
        for map, target in NINES if "nines" in options.only and not options.quick else ():
            if map in options.maps:
                row({"part": "nines", "map": map, "target": target, "seed": seed}, "run", map, "--target", target)
    if "certifying" in options.only and not options.quick:
        for map, episodes in (("rooms-9", 50_000), ("crowded-36", 5000)):
            for code, checkout in checkouts.items():
                key, count = {"part": "certifying", "code": code, "map": map}, episodes * (4 if code == "now" else 1)
                if code != "now":  # that release trains for its whole budget, whatever the target
                    row({"part": "easy", "code": code, "seed": 0}, "run", "rooms-9", "--target", 0.99)
                policies = "shipped" if code == "now" else folder / f"easy-{code}-0"
                rows.get(key, certifying, checkout, map, policies, folder / f"certifying-{code}-{map}", count)
    return {"rows": list(rows)}


def show(figures):
    titles = {
        "shipped": "synthesize, on new maps of 25 rooms",
        "easy": "run rooms-9 --target 0.99",
        "certifying": "certify, in episodes a second; megabytes at a tenth of the episodes and at all",
        "nines": "run --target",
    }
    tables = {part: [row for row in figures["rows"] if row["part"] == part] for part in PARTS}
    # Four decimals would show five nines as 1.
    tables["nines"] = [row | {key: f"{row[key]:.8f}" for key in ("target", "certified")} for row in tables["nines"]]
    return "\n\n".join(
        roomwise.table([{key: value for key, value in row.items() if key != "part"} for row in rows], titles[part])
        for part, rows in tables.items()
        if rows
    )
