"""The paper's own setup, configs/paper.toml: trained on 9 rooms, and reused on 25 and 49."""

from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import roomwise
from benchmarks import Clock, _grid
from benchmarks._grid import ALONE
from benchmarks.quality import PEER_EPISODES, ROWS

CONFIG = Path(__file__).parent.parent / "configs" / "paper.toml"
SAMPLES = {
    "verify": {"crossings": 4000},
    "planner": {"rounds": 2, "episodes": 400, "predict_episodes": 400, "steps": 100_000},
}


def arguments(parser):
    _grid.arguments(parser)
    parser.add_argument("--episodes", type=int, default=PEER_EPISODES, help="for each seed and row")


def job(seed, options):
    tables = _grid.settings(options.quick, SAMPLES, {"certificate": {"episodes": options.episodes}})
    rows = []
    with TemporaryDirectory() as scratch:
        with Clock() as clock:
            map = _grid.map_of("rooms-9", options)
            run = roomwise.train(map, Path(scratch, "run"), config=CONFIG, seed=seed, **ALONE, **tables)
        losses = {check.policy: check.transition_loss for check in roomwise.verify(run, **ALONE).policies}
        for name, lives, room_steps in ROWS["rooms-9"][: 1 if options.quick else 5]:
            result = roomwise.synthesize(_grid.map_of(name, options), run, lives=lives, room_steps=room_steps, **ALONE)
            figures = {"success": result.measured.probability, "latent_value": result.predicted.value}
            rows.append(figures | {"measured_value": result.measured.value})
    return {"rows": rows, "losses": losses, "cpu_seconds": clock.cpu}


def measure(options):
    seeds = _grid.run_jobs(job, [(seed,) for seed in range(1 if options.quick else options.seeds)], options)

    def means(records):
        return {key: fmean(record[key] for record in records) for key in records[0]}

    by_row = zip(ROWS["rooms-9"], zip(*(seed["rows"] for seed in seeds), strict=True), strict=False)
    return {
        "seeds": len(seeds),
        "training_cpu_seconds": fmean(seed["cpu_seconds"] for seed in seeds),
        "rows": [dict(zip(("map", "lives", "room_steps"), row, strict=True)) | means(each) for row, each in by_row],
        "losses": [
            {"policy": name, "transition_loss": loss} for name, loss in means([s["losses"] for s in seeds]).items()
        ],
    }


def show(figures):
    title = f"Means over {figures['seeds']} seeds, each trained for {figures['training_cpu_seconds']:.0f} s of one core"
    return f"{roomwise.table(figures['rows'], title)}\n\n{roomwise.table(figures['losses'], 'Transition losses')}"
