from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rooms.floorplans.settings import FloorPlanSettings
from rooms.floorplans.world import build
from rooms.registry import Source

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def samples():
    folder = ROOT.parent / "shared" / "maps"
    if not (folder / "ros").is_dir():
        pytest.skip("the MovingAI and Nav2 maps are not part of the project, and ../shared/maps is absent")
    return folder


@pytest.fixture(scope="session")
def floor():
    """Build the world of a map file from keys of [world]."""
    return lambda path, **settings: build(Source(Path(path)), FloorPlanSettings(**settings))


@pytest.fixture
def movingai(tmp_path):
    """Write rows of symbols as a .map file."""

    def write(*rows):
        path = tmp_path / "plan.map"
        path.write_text("\n".join(["type octile", f"height {len(rows)}", f"width {len(rows[0])}", "map", *rows, ""]))
        return path

    return write


@pytest.fixture
def ros(tmp_path):
    """Write pixels as a ROS map. A key given as None is left out."""

    def write(pixels, image="plan.png", **keys):
        if pixels is not None:
            (pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.asarray(pixels))).save(tmp_path / image)
        usual = {"resolution": 0.25, "origin": [0, 0, 0], "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
        path = tmp_path / "plan.yaml"
        lines = [f"{key}: {value}\n" for key, value in {"image": image, **usual, **keys}.items() if value is not None]
        path.write_text("".join(lines))
        return path

    return write
