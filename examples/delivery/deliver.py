"""A delivery robot among forklifts, from the floor plan to a controller that runs without roomwise.

python examples/delivery/deliver.py FOLDER [--short]
"""

import shutil
import subprocess
import sys
from pathlib import Path

import roomwise

HERE = Path(__file__).parent
CONFIG = HERE.parent.parent / "configs" / "warehouse.toml"

SHORT = {
    "training": {"steps": 5_000, "slots": 32, "batch": 64, "buffer": 5_000, "practice": False},
    "verify": {"crossings": 20},
    "planner": {"rounds": 0, "predict_episodes": 4},
    "episodes": 4,
}
"""Budgets that show the steps in seconds, and learn next to nothing."""


def main(folder: Path, short: bool) -> None:
    run, robot = folder / "run", folder / "robot"
    workers = 1 if short else None
    print(roomwise.run(config=CONFIG, out=run, workers=workers, **(SHORT if short else {})))
    print(roomwise.certify(run, trips=HERE / "trips.toml", target=None if short else 0.9, workers=workers))
    roomwise.export(run, "onnx", robot / "robot.onnx")
    shutil.copy(HERE / "drive.py", robot)
    subprocess.run([sys.executable, "drive.py", "robot.onnx"], cwd=robot, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--short" in sys.argv[2:])
