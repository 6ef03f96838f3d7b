"""The sizes past which a grid world is refused. It is refused when it is built, before any work begins."""

import numpy as np
from scipy import ndimage

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.grid.features import MARGIN
from rooms.grid.layout import CHASER, CHERRY, PATROLLER, WANDERER, Layout
from rooms.grid.rules import GridRules, Traffic
from rooms.grid.survey import Survey
from rooms.grid.tracker import body

MAX_FIELD_CELLS = 400_000_000
MAX_IN_PLAY = 100_000
"""Adversaries and cherries, of which every slot has its own copy."""
MAX_REACH = 100
"""In cells."""
MAX_COVERED = 20_000_000
"""Cells under all adversaries' bodies."""


def check_size(layout: Layout, found: Survey, rules: GridRules, traffic: Traffic) -> None:
    owners = found.room_of[np.isin(layout.cells, (PATROLLER, CHASER, WANDERER, CHERRY))]
    most = traffic.crowd + (int(np.bincount(owners).max(initial=0)) if rules.independent else len(owners))
    if most > MAX_IN_PLAY:
        raise InputError(f"{most:,} adversaries and cherries are in play; the limit is {MAX_IN_PLAY:,}", layout.source)
    if (covered := most * len(body(0, 0, traffic.reach))) > MAX_COVERED:
        cause = f"the adversaries' bodies cover {covered:,} cells; the limit is {MAX_COVERED:,}"
        raise InputError(f"{cause}. Use fewer adversaries or larger cells", layout.source)
    names = {room.name for room in found.graph.rooms}
    if unknown := sorted(rules.room_rewards.keys() - names):
        raise InputError(f"room_rewards names {unknown[0]!r}, but the rooms are r0 to r{len(names) - 1}", layout.source)
    # Doors add a little to these areas, so the tables check their own sum too.
    boxes = ndimage.find_objects(found.room_of + 1)
    areas = [(rows.stop - rows.start + 2 * MARGIN) * (cols.stop - cols.start + 2 * MARGIN) for rows, cols in boxes]
    check_fields(sum(areas[exit.room] for exit in found.graph.exits if exit.room != OUTSIDE), layout.source)


def check_fields(cells: int, source: str) -> None:
    if cells > MAX_FIELD_CELLS:
        cause = f"the rooms' areas times their exits come to {cells:,} cells; the limit is {MAX_FIELD_CELLS:,}"
        raise InputError(f"{cause}. Divide the largest rooms with doors", source)


def check_reach(reach: float, source: str) -> None:
    if reach > MAX_REACH:
        cause = f"robot_radius and adversary_radius come to {reach:,.0f} cells; the limit is {MAX_REACH}"
        raise InputError(f"{cause}. Use larger cells", source)
