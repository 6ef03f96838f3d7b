"""A site that has changed under a deployed robot: the true walls are the edited map's, and the robot's are the old."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from rooms.errors import InputError
from rooms.floorplans.occupancy import read_occupancy
from rooms.floorplans.plan import is_turned
from rooms.registry import Source
from rooms.robot.settings import SitePoint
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
    second = _SecondMap(**vars(source) | {"map": source.file(name)})
    second.name = name
    assert second.map is not None and source.map is not None
    grids = [read_occupancy(one.map, one.beside_map) for one in (source, second) if one.map]
    try:
        if is_turned(grids[0].origin[2] - grids[1].origin[2]):
            raise InputError(f"its yaw is {grids[1].origin[2]:g}, and was {grids[0].origin[2]:g}")
        # The places are those that the robot knows, chosen ends included. The masks are part of the controller.
        points = dict(zip(known.place_names, map(tuple, known.place_xy.tolist()), strict=True))
        ends = {f"{end}_xy": points.pop(end) for end in ("start", "goal") if end in points}
        places = {place: SitePoint(xy=xy) for place, xy in points.items()}
        settings = known.settings.model_copy(update=ends | {"places": places | known.settings.places})
        site = build_site(second, settings, known.frame)
    except InputError as error:
        cause = str(error).removeprefix(f"{second.map}: ")
        raise InputError(f"the deployed controller no longer fits: {cause}. {_REMEDY}", second.map) from None
    added = site.blocked & ~known.blocked
    parts = ndimage.label(~site.blocked)[0]
    row, column = np.floor((site.place_xy[0] - known.frame[:2]) / known.frame.resolution).astype(int)[::-1]
    removed = known.blocked & (parts == parts[row, column])
    if (share := (added | removed).sum() / np.count_nonzero(~known.blocked)) > _MOST_CHANGED:
        cause = f"its walls differ from the robot's map on {share:.0%} of the floor, so it seems to be of another frame"
        raise InputError(f"the deployed controller no longer fits: {cause}. {_REMEDY}", second.map)
    corners = np.argwhere(_at_corners(added) & _at_corners(~site.blocked))[:, ::-1]
    if len(corners) > MAX_POINTS:
        cause = f"the added walls have an outline of {len(corners):,} pixels, and the limit is {MAX_POINTS:,}"
        raise InputError(f"the deployed controller no longer fits: {cause}. {_REMEDY}", second.map)
    return EditedSite(site, added, removed, known.frame[:2] + corners * known.frame.resolution)


_REMEDY = "To give the robot the new map, use `roomwise synthesize` with --policies, and export again"


def _at_corners(pixels: np.ndarray) -> np.ndarray:
    """bool [rows + 1, columns + 1]: the corners that belong to any of these pixels."""
    padded = np.pad(pixels, 1)
    return padded[:-1, :-1] | padded[1:, :-1] | padded[:-1, 1:] | padded[1:, 1:]
