"""ROS map_server maps: a YAML file and an occupancy image."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import yaml
from PIL import Image
from pydantic import ConfigDict, Field, field_validator
from scipy import ndimage, spatial

from rooms.documents import validate
from rooms.errors import InputError
from rooms.files import read_text
from rooms.floorplans.frame import Frame
from rooms.floorplans.plan import MAX_SIDE, FloorPlan, check_size
from rooms.settings import Settings

CELL_SIZE = 0.25
"""Metres."""

UNEXPLORED = 205
"""The grey that mapping tools write where they have not looked."""

MAX_YAML_BYTES = 2**16


class Metadata(Settings):
    model_config = ConfigDict(extra="ignore")

    image: str = Field(min_length=1)
    resolution: float = Field(ge=1e-4, le=1e3)
    origin: tuple[float, float, float]
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Literal["trinary", "scale", "raw"] = "trinary"

    @field_validator("mode", mode="before")
    @classmethod
    def _any_case(cls, mode: object) -> object:
        return mode.lower() if isinstance(mode, str) else mode


def read_ros(
    path: Path,
    find: Callable[[str], Path],
    cell_size: float | None = None,
    robot_radius: float | None = None,
    enter_unexplored: bool = False,
) -> FloorPlan:
    """The cells that the robot's centre may stand on. `find` gives the path of the image that the YAML names."""
    metadata = _read_metadata(path)
    cell_size = cell_size or max(CELL_SIZE, metadata.resolution)
    if cell_size < metadata.resolution:
        raise InputError(f"cell_size {cell_size:g} m is finer than the map's {metadata.resolution:g} m pixels", path)
    notes = []
    if robot_radius is None:
        robot_radius = cell_size / 2
        notes.append(f"No robot_radius was given, so the robot is one cell wide: radius {robot_radius:g} m.")

    grey, opaque = _read_image(find(metadata.image), path)
    free, occupied = _classify(grey, metadata)
    free &= opaque
    occupied &= opaque
    unexplored = free & (grey == UNEXPLORED)
    if not enter_unexplored and unexplored.any():
        free &= ~unexplored
        notes.append(
            f"{unexplored.sum():,} pixels of grey {UNEXPLORED} are free by free_thresh, but mapping tools write that "
            "grey for unexplored space, so they are blocked. Set enter_unexplored = true to free them."
        )

    cells = _free_cells(free, cell_size / metadata.resolution, robot_radius / metadata.resolution)
    if not cells.any():
        raise InputError(f"no {cell_size:g} m cell is free for a robot of radius {robot_radius:g} m", path)
    counts = {"free_pixels": free.sum(), "occupied_pixels": occupied.sum(), "unknown_pixels": (~free & ~occupied).sum()}
    return replace(
        FloorPlan.of_floor(cells, path),
        frame=Frame(cell_size, metadata.origin, len(cells)),
        robot_radius=robot_radius,
        counts={name: int(count) for name, count in counts.items()},
        notes=tuple(notes),
    )


def _read_metadata(path: Path) -> Metadata:
    try:
        data = yaml.safe_load(read_text(path, MAX_YAML_BYTES))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = (mark.line + 1, mark.column + 1) if mark else ()
        raise InputError(f"this is not valid YAML: {error.problem}", path, *place) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"this is not valid YAML: {str(error).splitlines()[0]}", path) from None
    if not isinstance(data, dict):
        raise InputError("expected a ROS map's keys, such as `image: map.pgm` and `resolution: 0.05`", path)
    metadata = validate(Metadata, data, path)
    if metadata.free_thresh >= metadata.occupied_thresh:
        raise InputError("free_thresh must be below occupied_thresh", path)
    return metadata


def _read_image(path: Path, named_in: Path) -> tuple[np.ndarray, np.ndarray | bool]:
    """Each pixel's grey from 0 to 255, and whether it is opaque."""
    try:
        if not path.is_file():
            raise InputError(f"its image {path} does not exist", named_in)
        # Our own limit is lower than the one that Pillow warns of.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            check_size(*image.size, path)
            if image.mode.startswith("I"):
                return np.asarray(image, np.float32) / 257, True
            if image.mode == "L" and not image.has_transparency_data:
                return np.asarray(image), True
            colours = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise InputError(f"the image is larger than the limit of {MAX_SIDE:,} x {MAX_SIDE:,}", path) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot read the image: {error}", path) from None
    return colours[..., :3].mean(-1, dtype=np.float32), colours[..., 3] == 255


def _classify(grey: np.ndarray, metadata: Metadata) -> tuple[np.ndarray, np.ndarray]:
    """The free and the occupied pixels. Modes trinary and scale differ only between the two, which is blocked."""
    levels = grey.astype(np.float64)  # grey 205 is 0.196078, against a usual threshold of 0.196
    if metadata.mode == "raw":
        occupancy = np.where(levels <= 100, levels / 100, np.nan)
    else:
        occupancy = (levels if metadata.negate else 255 - levels) / 255
    return occupancy <= metadata.free_thresh, occupancy >= metadata.occupied_thresh


def _free_cells(free: np.ndarray, size: float, radius: float) -> np.ndarray:
    """Cells of `size` pixels, laid from the lower-left corner, that keep `radius` from every blocked pixel.

    A point at least hypot(radius, size / 2) from two neighbouring centres is at least `radius` from the line
    between them, so moves are clear too. No radius is so small that a pixel inside the cell is missed.
    """
    reach = math.hypot(max(radius, size / 2), size / 2)
    upright = np.pad(free[::-1], 1)  # off the image is unknown
    centres = [(np.arange(math.ceil(side / size - 1e-9)) + 0.5) * size + 0.5 for side in free.shape]
    under = [np.minimum(np.rint(axis).astype(int), side + 1) for axis, side in zip(centres, free.shape, strict=True)]
    cells = upright[np.ix_(*under)]
    edges = spatial.KDTree(np.argwhere(ndimage.binary_dilation(upright) & ~upright), balanced_tree=False)
    for row, y in zip(cells, centres[0], strict=True):
        xs = centres[1][row]
        distances, _ = edges.query(np.column_stack([np.full_like(xs, y), xs]), distance_upper_bound=reach + 1e-9)
        row[row.copy()] = np.isinf(distances)
    return cells[::-1]
