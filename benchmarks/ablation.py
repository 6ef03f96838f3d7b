"""What each part of Rainbow and of the WAE-MDP is worth.

Each variant trains on crowded-9 for a short budget, and is judged on held-out crossings of all its rooms and exits.
"""

from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import roomwise
from benchmarks import Clock, _grid
from benchmarks._grid import ALONE

BASE = {
    "training": {"steps": 400_000, "route": 0},
    "rainbow": {"double": True, "noisy": True, "distributional": True},
    "latent": {"every": 3},
    "verify": {"crossings": 8000},
}
VARIANTS = {
    "all parts": {},
    "no double": {"rainbow": {"double": False}},
    "no dueling": {"rainbow": {"dueling": False}},
    "3-step returns": {"rainbow": {"n_step": 3}},
    "no priorities": {"rainbow": {"prioritised": False}},
    "not distributional": {"rainbow": {"distributional": False}},
    "no noise": {"rainbow": {"noisy": False}},
    "no advantage learning": {"rainbow": {"gap": 0}},
    "no softmax exploring": {"rainbow": {"temperature": 0, "epsilon": 0.02}},
    "no Wasserstein losses": {"latent": {"wasserstein": 0}},
    "no reconstruction": {"latent": {"reconstruction": 0}},
    "8 bits": {"latent": {"bits": 8}},
    "11 bits": {"latent": {"bits": 11}},
    "distilled onto bits": {"latent": {"policy": "distilled"}},
    "Rainbow on bits": {"latent": {"policy": "direct"}},
}


def arguments(parser):
    _grid.arguments(parser)


def job(seed, variant, options):
    with TemporaryDirectory() as scratch:
        tables = _grid.settings(options.quick, BASE, VARIANTS[variant])
        with Clock() as clock:
            run = roomwise.train("crowded-9", Path(scratch, "run"), seed=seed, **ALONE, **tables)
        verification = roomwise.verify(run, **ALONE)
    (policy,) = verification.policies
    rooms = [room for room in verification.rooms if room.first_life and room.stepwise]
    weights = [room.held_out for room in rooms]
    return {
        "failures": fmean([1 - room.first_life.probability for room in rooms], weights),
        "cpu_seconds": clock.cpu,
        "transition_loss": policy.transition_loss,
        "value_error": fmean([abs(room.stepwise.value - room.first_life.value) for room in rooms], weights),
        "unforeseen": policy.value.bits / policy.value.constant,
        "by_action": policy.value.action / policy.value.constant,
    }


def measure(options):
    variants, seeds = (["all parts"], range(1)) if options.quick else (list(VARIANTS), range(options.seeds))
    results = _grid.run_jobs(job, [(seed, variant) for seed in seeds for variant in variants], options)
    rows = []
    for number, variant in enumerate(variants):
        runs = results[number :: len(variants)]
        means = {key: fmean(run[key] for run in runs) for key in runs[0]}
        spread = stdev(run["failures"] for run in runs) if len(runs) > 1 else None
        rows.append({"variant": variant, "failures": means.pop("failures"), "spread": spread, **means})
    return {"seeds": len(seeds), "rows": rows}


def show(figures):
    return roomwise.table(figures["rows"], f"Means over {figures['seeds']} seeds")
