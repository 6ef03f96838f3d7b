"""The paper's own setup, configs/paper.toml: trained on 9 rooms, and reused on 25 and 49."""

from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import roomwise
from benchmarks import Rows, _grid
from benchmarks._grid import ALONE
from benchmarks.quality import ROWS

CONFIG = Path(__file__).parent.parent / "configs" / "paper.toml"
SAMPLES = {"verify": {"crossings": 8000}, "planner": {"predict_episodes": 1}}
"""The benchmark shows no PAC bound, and so spends no episodes on one."""


def arguments(parser):
    _grid.arguments(parser)
    parser.add_argument("--episodes", type=int, default=2000, help="for each seed and row")
    parser.add_argument("--steps", type=int, help="of training, in place of the config's")


def row(run, name, lives, room_steps, options):
    tables = _grid.settings(options.quick, SAMPLES, {"certificate": {"episodes": options.episodes}})
    result = roomwise.synthesize(
        _grid.map_of(name, options), run, lives=lives, room_steps=room_steps, **ALONE, **tables
    )
    predicted, measured = result.predicted, result.measured
    figures = {"success": measured.probability, "predicted": predicted.probability}
    return figures | {"latent_value": predicted.value, "measured_value": measured.value}


def job(seed, options):
    with nullcontext(options.keep) if options.keep else TemporaryDirectory() as folder:
        run, rows = Path(folder, f"run-{seed}"), Rows(Path(folder, f"rows-{seed}.json"))
        if run.exists():
            trained = roomwise.train(None, run, resume=True, **ALONE).trained()
        else:
            tables = (
                _grid.settings(options.quick, {"training": {"steps": options.steps}} if options.steps else {}) | ALONE
            )
            trained = roomwise.train(
                _grid.map_of("rooms-9", options), run, config=CONFIG, seed=seed, **tables
            ).trained()
        for case in ROWS["rooms-9"][: 1 if options.quick else 5]:
            rows.get(dict(zip(("map", "lives", "room_steps"), case, strict=True)), row, run, *case, options)
    return {"rows": list(rows), "steps": trained.steps}


def measure(options):
    seeds = _grid.run_jobs(job, [(seed,) for seed in range(1 if options.quick else options.seeds)], options)

    def means(records):
        return {
            key: fmean(one[key] for one in records) if isinstance(cell, float) else cell
            for key, cell in records[0].items()
        }

    rows = [means(records) for records in zip(*(seed["rows"] for seed in seeds), strict=True)]
    return {"seeds": len(seeds), "steps": seeds[0]["steps"], "rows": rows}


def show(figures):
    return roomwise.table(figures["rows"], f"Means over {figures['seeds']} seeds, of {figures['steps']:,} steps each")
