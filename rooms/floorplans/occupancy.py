"""ROS map_server maps at full resolution: from a YAML file and its image to an occupancy grid, as Nav2 loads it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
import yaml
from PIL import Image, ImageFile
from pydantic import ConfigDict, Field, field_validator

from rooms.config import Settings, validate
from rooms.errors import InputError
from rooms.files import IMAGE_ENDINGS, read_text

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
"""As in nav_msgs/OccupancyGrid."""

UNEXPLORED = 205
"""The grey that mapping tools write where they have not looked."""

LOSSY_SPREAD = 24
"""How far lossy compression is taken to move that grey: halfway to the 254 of free space."""

MAX_YAML_BYTES = 2**16
MAX_PIXELS = 500_000_000
STRIP_PIXELS = 2**21
"""Pixels converted at a time, so that the working arrays stay small beside the image."""

# Ranks order what a pixel may be, so that the worse of two readings is their maximum. Ranks below 100 are occupancies.
_UNEXPLORED, _UNKNOWN, _OCCUPIED = 100, 101, 102
_VALUE_OF_RANK = np.array([*range(100), UNKNOWN, UNKNOWN, OCCUPIED], np.int8)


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

    @field_validator("negate", mode="before")
    @classmethod
    def _any_integer(cls, negate: object) -> object:
        return bool(negate) if isinstance(negate, int) else negate

    @field_validator("origin", mode="before")
    @classmethod
    def _yaw_is_a_number(cls, origin: object) -> object:
        if isinstance(origin, list) and len(origin) == 3 and str(origin[2]).lower().lstrip("+-.") == "nan":
            raise ValueError(f"the yaw is {origin[2]}, as some map savers write for a map that is not turned; write 0")
        return origin


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """A map, or a keep-out or speed mask."""

    values: np.ndarray
    """int8 [rows, columns], with row 0 at the top: `FREE` to `OCCUPIED`, or `UNKNOWN`."""
    resolution: float
    """Metres a pixel."""
    origin: tuple[float, float, float]
    """The lower-left corner as the YAML gives it: x and y in metres, and a yaw in radians."""
    free_up_to: int = FREE
    occupied_from: int = OCCUPIED
    """The highest free value and the lowest occupied one. Only mode raw leaves the thresholds still to apply."""
    unexplored: int = 0
    """How many pixels the thresholds make free, but are `UNKNOWN` for their grey."""
    mode: str = "trinary"

    @property
    def free(self) -> np.ndarray:
        return self.values.view(np.uint8) <= self.free_up_to  # `UNKNOWN` is 255 there

    def counts(self) -> dict[str, int]:
        """How many pixels are free, occupied and neither."""
        free = int(np.count_nonzero(self.free))
        occupied = int(np.count_nonzero(self.values >= self.occupied_from))
        return {"free_pixels": free, "occupied_pixels": occupied, "unknown_pixels": self.values.size - free - occupied}


def read_occupancy(path: Path, find: Callable[[str], Path], enter_unexplored: bool = False) -> OccupancyGrid:
    """The map of the YAML at `path`. `find` gives the path of the image that it names.

    With `enter_unexplored`, grey 205 is read like any other, as a mask needs.
    """
    metadata = _read_metadata(path)
    with _opened(_image_path(metadata.image, find, path)) as image:
        values, unexplored = np.empty(image.size[::-1], np.int8), 0
        for rows, ranks in _ranked_strips(image, metadata, enter_unexplored):
            values[rows] = _VALUE_OF_RANK[ranks]
            unexplored += int(np.count_nonzero(ranks == _UNEXPLORED))
    limits = FREE, OCCUPIED
    if metadata.mode == "raw":
        limits = math.floor(100 * metadata.free_thresh + 1e-9), math.ceil(100 * metadata.occupied_thresh - 1e-9)
    return OccupancyGrid(values, metadata.resolution, metadata.origin, *limits, unexplored, metadata.mode)


def unexplored_note(grid: OccupancyGrid) -> str:
    """What to tell the user of a map that has `unexplored` pixels."""
    return (
        f"{grid.unexplored:,} pixels of grey {UNEXPLORED} are free by free_thresh, but mapping tools write that "
        "grey for unexplored space, so they are blocked. Set enter_unexplored = true to free them."
    )


def _read_metadata(path: Path) -> Metadata:
    try:
        # Nav2's parser takes tabs between words, and PyYAML does not. Web pages leave no-break spaces.
        data = yaml.safe_load(read_text(path, MAX_YAML_BYTES).replace("\t", " ").replace("\xa0", " "))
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


def _image_path(name: str, find: Callable[[str], Path], named_in: Path) -> Path:
    path = find(name)
    try:
        if path.is_file():
            return path
    except OSError:  # such as another user's home folder
        pass
    wanted = PureWindowsPath(name.lower())  # which takes both kinds of slash
    beside = [file for file in sorted(named_in.parent.glob("*")) if file.suffix.lower() in IMAGE_ENDINGS]
    likely = [file for file in beside if file.name.lower() == wanted.name]
    likely += [file for file in beside if file.stem.lower() in (wanted.stem, named_in.stem.lower())]
    hint = (
        f"; {likely[0].name} lies beside the YAML, so if that is it, write `image: {likely[0].name}`" if likely else ""
    )
    raise InputError(f"its image {path} does not exist{hint}", named_in)


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    # Pillow's own limit is a global, and is below the size of a large site's map.
    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                size = f"{image.width:,} x {image.height:,}"
                raise InputError(f"the image is {size}, and the limit is {MAX_PIXELS:,} pixels", path)
            if image.mode == "F":
                raise InputError("the image has floating-point pixels; save it with 8 or 16 bits", path)
            yield image
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot read the image: {error}", path) from None
    finally:
        Image.MAX_IMAGE_PIXELS = usual


def _ranked_strips(
    image: ImageFile.ImageFile, metadata: Metadata, enter_unexplored: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """The ranks of the image's pixels, some rows at a time."""
    lossy = image.format in ("JPEG", "MPO", "JPEG2000", "WEBP", "AVIF") or "jpeg" in str(image.info.get("compression"))
    spread = None if enter_unexplored else LOSSY_SPREAD if lossy else 0
    by_grey, by_sum, by_word = (_ranks(np.arange(255 * n + 1) / n, metadata, spread) for n in (1, 3, 257))
    # Tools widen a grey to 16 bits by 257 or by 256, and Nav2 narrows it to 8 again.
    by_word = np.maximum(by_word, by_grey.repeat(256))
    transparent = _transparent_colour(image)
    height = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, height):
        strip = image.crop((0, top, image.width, min(top + height, image.height)))
        if image.mode == "L" or image.mode.startswith("I"):
            greys = np.asarray(strip)
            ranks = by_grey[greys] if image.mode == "L" else by_word.take(greys, mode="clip")
            if transparent is not None:
                ranks[greys == transparent] = _UNKNOWN
        else:
            if transparent is not None:
                strip.info["transparency"] = transparent
            strip = strip.convert("RGBA")
            red, green, blue, alpha = np.moveaxis(np.asarray(strip), -1, 0)
            # Older versions of Nav2 take the mean of the channels, and newer ones the luma.
            ranks = np.maximum(by_sum[red.astype(np.uint16) + green + blue], by_grey[np.asarray(strip.convert("L"))])
            ranks[alpha < 255] = _UNKNOWN
        yield slice(top, top + height), ranks


def _transparent_colour(image: ImageFile.ImageFile) -> Any:
    """The colour that stands for transparency, if any. Pillow rescales a PNG's pixels to 8 bits, but not this."""
    colour: Any = image.info.get("transparency")
    if colour is None or image.format != "PNG":
        return colour
    stored_as = image.tile[0][3]
    if stored_as == "RGB;16B":
        return tuple(channel >> 8 for channel in colour)
    white = {"L;2": 3, "L;4": 15}.get(str(stored_as))
    return colour * 255 // white if white and colour <= white else colour


def _ranks(greys: np.ndarray, metadata: Metadata, spread: int | None) -> np.ndarray:
    """The rank of each grey from 0 to 255. Free ones within `spread` of `UNEXPLORED` are taken for it."""
    if metadata.mode == "raw":
        levels = np.rint(greys)
        return np.select([levels < 100, levels == 100], [levels, _OCCUPIED], _UNKNOWN).astype(np.uint8)
    shades = 255 - greys if metadata.negate else greys
    occupancy = (255 - shades) / 255  # in float64: grey 205 is 0.196078, against a usual threshold of 0.196
    low, high = metadata.free_thresh, metadata.occupied_thresh
    between = np.floor(100 * (occupancy - low) / (high - low) + 0.5) if metadata.mode == "scale" else _UNKNOWN
    ranks = np.select([occupancy <= low, occupancy >= high], [FREE, _OCCUPIED], between)
    ranks[ranks == OCCUPIED] = _OCCUPIED
    if spread is not None:
        ranks[(ranks == FREE) & (np.abs(np.rint(shades) - UNEXPLORED) <= spread)] = _UNEXPLORED
    return ranks.astype(np.uint8)
