"""How far the learned model is from the truth: by leg and for the whole controller, and on time-bounded questions."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import roomwise
from benchmarks import Rows, _grid
from benchmarks._grid import ALONE
from benchmarks._gym_stock import TASKS, environments

STEP_BOUNDS = (15, 20, 25, 30, 40)
SAMPLES = {"verify": {"crossings": 40_000}, "certificate": {"episodes": 10_000}}
"""With few held-out crossings, the error of a leg's value would be mostly their noise."""
TRUTH_EPISODES = 2000
DISCOUNTS = (0.99, 0.97)
"""Of training in the wind: the default, which takes its time, and one that hurries."""


def arguments(parser):
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--policies", type=Path, help="a run on crowded-9 to use for every seed, in place of training")
    parser.add_argument("--keep", type=Path, help="a JSON file for finished rows, so that a stopped run can go on")


def crowded(seed, options):
    tables = _grid.settings(options.quick, SAMPLES) | ALONE | {"seed": seed}
    if options.policies:
        result = roomwise.synthesize("crowded-9", options.policies, **tables)
    else:
        result = roomwise.run("crowded-9", **tables)
    skill, bounds = result.verification.skill, result.gap.bounds
    return {
        "value error": skill.value_error,
        "log loss": skill.log_loss,
        "class hidden": skill.without_class,
        "constant": skill.constant,
        "predicted": result.predicted.probability,
        "measured": result.measured.probability,
        "probability gap": bounds.probability,
        "value gap": bounds.value,
    }


def wind(seed, discount, options):
    # A quick run is too short to find the way through the wind.
    figures, task = {}, TASKS["lake-4"]._replace(arguments={"desc": ["SG"]}) if options.quick else TASKS["wind"]
    with TemporaryDirectory() as scratch:
        (map := Path(scratch, "wind.json")).write_text(json.dumps(task.map()))
        tables = _grid.settings(options.quick, {"certificate": {"episodes": 100}, "training": {"discount": discount}})
        run = roomwise.run(map, Path(scratch, "run"), seed=seed, **ALONE, **tables).path
        for steps in STEP_BOUNDS[: 1 if options.quick else None]:
            asked = {"episodes": 20 if options.quick else TRUTH_EPISODES, "code": [environments.__file__]}
            answer = roomwise.query(run, f'P=? [F<={steps} "goal"]', **asked, **ALONE)
            figures[f"k = {steps}"] = f"{answer.predicted:.3f} / {answer.measured:.3f}"
    return figures


def measure(options):
    rows, seeds = Rows(options.keep), range(1 if options.quick else options.seeds)
    discounts = DISCOUNTS[: 1 if options.quick else None]
    return {
        "crowded": [rows.get({"task": "crowded", "seed": seed}, crowded, seed, options) for seed in seeds],
        "wind": [
            rows.get({"task": "wind", "seed": seed, "discount": discount}, wind, seed, discount, options)
            for seed in seeds
            for discount in discounts
        ],
    }


def show(figures):
    titles = {"crowded": "On crowded-9", "wind": 'P=? [F<=k "goal"] in the wind, predicted / measured'}
    tables = ([{key: row[key] for key in row if key != "task"} for row in figures[name]] for name in titles)
    return "\n\n".join(map(roomwise.table, tables, titles.values()))
