"""Obstacles with a footprint, which drive loops."""

import math
from collections.abc import Mapping

import numpy as np

from rooms.errors import InputError
from rooms.floorplans.placement import Locator
from rooms.floorplans.settings import Fleet, Spot
from rooms.grid.rules import Vehicle
from rooms.grid.tracker import footprint

MAX_SIDE = 200
"""Of a vehicle, in cells."""

MAX_COVERED = 20_000_000
"""Cells over all poses of all vehicles."""

POSE_CELLS = 40
"""The least that a pose counts as, since even a small one takes time to draw."""


def build_vehicles(fleets: Mapping[str, Fleet], locator: Locator, seed: int) -> list[Vehicle]:
    """The vehicles of all `fleets`, as footprints in cells. `seed` draws the tours of those with no route."""
    plan = locator.plan
    scale = plan.frame.cell_size if plan.frame else 1.0
    radius = plan.robot_radius / scale
    vehicles, covered = [], 0.0
    for group, (name, fleet) in enumerate(sorted(fleets.items())):
        length, width = fleet.length / scale, fleet.width / scale
        if max(length, width) + 2 * radius > MAX_SIDE:
            cause = f"the vehicles {name!r} are over {MAX_SIDE} cells long or wide, with the robot"
            raise InputError(cause, plan.source)
        for number in range(fleet.count):
            stops = _stops(f"the route of {name!r}", fleet, locator, np.random.default_rng([seed, group, number]))
            reach = math.hypot(length, width) / 2 + radius
            stages = np.linalg.norm(stops - np.roll(stops, 1, 0), axis=1).sum() + len(stops) * (reach + 1)
            covered += stages * max(POSE_CELLS, (length + 2 * radius) * (width + 2 * radius))
            if covered > MAX_COVERED:
                cause = f"the vehicles' footprints along their routes come to over {MAX_COVERED:,} cells"
                raise InputError(f"{cause}; use fewer vehicles, shorter routes or larger cells", plan.source)
            poses = [footprint(*pose, length, width, radius) for pose in drive(stops, reach)]
            vehicles.append(Vehicle(poses, fleet.speed))
    return vehicles


def _stops(role: str, fleet: Fleet, locator: Locator, random: np.random.Generator) -> np.ndarray:
    """The corners of a vehicle's loop as rows and columns."""
    if not fleet.route:
        corners = [Spot(node=node) for node in locator.routes(f"{role} is not given, so it").tour(random)]
        return np.array([locator.position(role, corner) for corner in corners])
    stops = [locator.spot(f"a stop on {role}", stop) for stop in fleet.route]
    positions = [locator.position(role, stop) for stop in stops]
    loop = []
    for position, stop, following in zip(positions, stops, stops[1:] + stops[:1], strict=True):
        loop.append(position)
        if stop.node is not None and following.node is not None:
            between = locator.routes(role).way(stop.node, following.node)[1:]
            loop += [locator.position(role, Spot(node=node)) for node in between]
    return np.array(loop)


def drive(stops: np.ndarray, reach: float) -> list[tuple[float, float, float]]:
    """Row, column and heading around a loop, so close that no point within `reach` moves over a cell at once.

    The vehicle turns on the spot. Its footprint is the same both ways, so it reverses where that is the lesser turn.
    """
    legs = [(start, end - start) for start, end in zip(stops, np.roll(stops, -1, 0), strict=True)]
    legs = [(start, span) for start, span in legs if math.hypot(*span) > 1e-6]
    if not legs:
        return [(stops[0, 0], stops[0, 1], 0.0)]
    # Nodes that all but coincide give no heading worth turning to.
    headings = [math.atan2(*span) if math.hypot(*span) >= 0.5 else None for _, span in legs]
    heading = next((one for one in reversed(headings) if one is not None), 0.0)
    poses = []
    for (start, span), wanted in zip(legs, headings, strict=True):
        turn = 0.0 if wanted is None else math.remainder(wanted - heading, math.pi)
        for share in np.linspace(0, 1, math.ceil(abs(turn) * reach - 1e-9), endpoint=False):
            poses.append((start[0], start[1], heading + share * turn))
        heading += turn
        for share in np.linspace(0, 1, math.ceil(math.hypot(*span) - 1e-9), endpoint=False):
            poses.append((start[0] + share * span[0], start[1] + share * span[1], heading))
    return poses
