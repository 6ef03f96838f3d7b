"""A site that has changed under a deployed robot: the true walls are the edited map's, and the robot's are the old."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from rooms.errors import InputError
from rooms.registry import Source
from rooms.robot.rasters import read_rasters
from rooms.robot.site import Site, build_site

MAX_POINTS = 20_000
"""On the outline of the added walls."""
_MOST_CHANGED = 0.25
"""The share of the robot's floor beyond which a map is taken for another site's, or for one of another frame."""


@dataclass(frozen=True, eq=False)
class EditedSite:
    site: Site
    """The site as it now is, on the rasters of the one that the robot knows."""
    added: np.ndarray
    removed: np.ndarray
    """bool [rows, columns]: walls that the robot's map lacks, and those of its map that are now open floor."""
    points: np.ndarray
    """[n, 2]: x and y of the pixel corners along the added walls, which the robot's scanner reports as `points`."""


class _SecondMap(Source):
    """A map that the settings name. Its image is a side file too, so it may have the same name as the first map's."""

    name: str

    def beside_map(self, name: str) -> Path:
        return self.file(str(Path(self.name).parent / name))


def read_edited_site(source: Source, known: Site, name: str) -> EditedSite:
    """The site of the map file `name`. Raises `InputError` if the controller made for `known` no longer fits it."""
    path = source.file(name)
    second = _SecondMap(**vars(source))
    second.map, second.name = path, name
    blocked = read_rasters(second, known.settings, known.frame).blocked
    try:
        return _compared(second, known, blocked)
    except InputError as error:
        cause = f"the deployed controller no longer fits: {str(error).removeprefix(f'{path}: ')}"
        remedy = "To give the robot the new map, use `roomwise synthesize` with --policies, and export again"
        raise InputError(f"{cause}. {remedy}", path) from None


def _compared(source: Source, known: Site, blocked: np.ndarray) -> EditedSite:
    corner, size = np.array(known.frame[:2]), known.frame.resolution
    if (share := np.count_nonzero(blocked != known.blocked) / np.count_nonzero(~known.blocked)) > _MOST_CHANGED:
        raise InputError(
            f"this map differs from the robot's on {min(share, 1):.0%} of the floor, as one of another frame would"
        )
    # The places are those that the robot knows, chosen ends included.
    points = dict(zip(known.place_names, map(tuple, known.place_xy.tolist()), strict=True))
    ends = {f"{end}_xy": points[end] for end in ("start", "goal") if end in points}
    site = build_site(source, known.settings.model_copy(update=ends), known.frame)
    parts = ndimage.label(~blocked)[0]
    column, row = np.floor((known.place_xy[0] - corner) / size).astype(int)
    added, removed = blocked & ~known.blocked, known.blocked & (parts == parts[row, column])
    outline = np.argwhere(_at_corners(added) & _at_corners(~blocked))[:, ::-1]
    if len(outline) > MAX_POINTS:
        raise InputError(f"the added walls have an outline of {len(outline):,} pixels, and the limit is {MAX_POINTS:,}")
    return EditedSite(site, added, removed, corner + outline * size)


def _at_corners(pixels: np.ndarray) -> np.ndarray:
    """bool [rows + 1, columns + 1]: the corners that belong to any of these pixels."""
    padded = np.pad(pixels, 1)
    return padded[:-1, :-1] | padded[1:, :-1] | padded[:-1, 1:] | padded[1:, 1:]
