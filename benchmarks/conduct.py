"""Scenarios on rooms-9: a rule that is learned and certified with no shield, and whether advice saves steps."""

from pathlib import Path

import roomwise
from benchmarks import _grid
from benchmarks._grid import ALONE

ADVICE = Path(__file__).parents[1] / "examples/scenarios/advice.py"
BUDGETS = (25_000, 50_000, 100_000, 200_000, 400_000, 800_000)
LEVEL = 0.95
LIGHT = {
    "verify": {"per_leg": 50, "crossings": 2000},
    "planner": {"rounds": 1, "episodes": 200, "predict_episodes": 50},
}
"""Less sampling for the plan, which the figures here hardly depend on."""


def arguments(parser):
    parser.add_argument("--classic", type=Path, help="a folder with the paper's rooms-9.txt")
    parser.add_argument("--rules", nargs="*", default=["speed-limit"], help="shipped names or files")
    parser.add_argument("--steps", type=int, default=1_000_000, help="steps of training for each rule")
    parser.add_argument("--seeds", type=int, default=3, help="for the advice")


def run(options, steps, episodes, **keywords):
    tables = _grid.settings(options.quick, LIGHT, {"training": {"steps": steps}, "certificate": {"episodes": episodes}})
    return roomwise.run(_grid.map_of("rooms-9", options), **ALONE, **tables, **keywords)


def row(rule, training, result):
    measured = result.measured
    return {
        "rule": rule,
        "trained": training,
        "success": measured.probability,
        "episodes that break it": max(measured.violations.values()) / measured.episodes,
        "success, rule kept": measured.compliant / measured.episodes,
        "certified": result.certified.compliant,
        "steps an episode": measured.steps / measured.episodes,
    }


def rule_rows(options):
    unassisted = options.rules and run(options, options.steps, 20)
    for rule in options.rules:
        watched = {"scenarios": {"file": rule, "mode": "watch"}, "episodes": 20 if options.quick else 1000}
        yield row(
            rule, "without it", roomwise.synthesize(_grid.map_of("rooms-9", options), unassisted, **ALONE, **watched)
        )
        yield row(rule, "with the tuned penalty", run(options, options.steps, 4000, scenarios=rule))


def climb(options, seed, scenarios):
    """Success after separate runs of each budget, up to the first that reaches the level."""
    successes = {}
    for steps in BUDGETS[: 1 if options.quick else None]:
        successes[f"{steps:,}"] = run(options, steps, 500, seed=seed, scenarios=scenarios).measured.probability
        if successes[f"{steps:,}"] >= LEVEL:
            break
    return successes


def measure(options):
    seeds, ways = range(1 if options.quick else options.seeds), {"none": None, "the dodger's move": ADVICE}
    rules = list(rule_rows(options))
    advice = [
        {"advice": name, "seed": seed, **climb(options, seed, way)} for name, way in ways.items() for seed in seeds
    ]
    return {"rules": rules, "advice": advice}


def show(figures):
    advice = roomwise.table(figures["advice"], f"Success by steps of training, until it reaches {LEVEL}")
    return f"{roomwise.table(figures['rules'])}\n\n{advice}"
