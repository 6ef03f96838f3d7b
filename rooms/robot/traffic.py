"""The true world that the robot drives in, of which its own map may say less: walls, people and vehicles."""

import math
from typing import NamedTuple

import numpy as np

from rooms.errors import InputError
from rooms.robot.contact import TOUCHING
from rooms.robot.footpaths import NO_FOOTPATHS, Footpaths, lay_footpaths
from rooms.robot.people import CROWD
from rooms.robot.settings import ParkedSettings
from rooms.robot.site import Site
from rooms.robot.tracks import lay_track, park
from rooms.robot.vehicles import MODEL
from rooms.robot.walls import Walls

MAX_VEHICLES = 300


class SiteTraffic(NamedTuple):
    """What never changes. In a slot's list of bodies the vehicles come first, in the order of `models`."""

    walls: Walls
    people: int
    crowd: np.ndarray
    """One `CROWD` record."""
    footpaths: Footpaths
    models: np.ndarray
    """`MODEL` [vehicle], parked ones included."""
    poses: np.ndarray
    """[n, 3]: x, y and yaw along all tracks."""
    points: np.ndarray
    """[n, 2]: points on walls that the robot's map lacks, which it is told of when they are in sight."""


def build_traffic(site: Site, points: np.ndarray | None = None) -> SiteTraffic:
    """The true world of `site`. Raises `InputError` for vehicles that do not fit their routes."""
    settings, floor, period = site.settings, site.floor, site.settings.control.period
    walls, people = Walls.of(site.blocked, floor.left, floor.bottom, floor.resolution), settings.people
    room = math.hypot(people.radius, people.top_speed * period / 2)
    crowd = people.attentive, people.radius, room, people.slowest, people.fastest, people.top_speed, people.pause
    footpaths = lay_footpaths(walls, room, site.place_xy[0]) if settings.crowd else NO_FOOTPATHS

    if (count := sum(fleet.count for fleet in settings.vehicles.values())) > MAX_VEHICLES:
        raise InputError(f"there are {count:,} vehicles, and the most is {MAX_VEHICLES}")
    models, tracks = [], [np.zeros((0, 3))]
    for name, fleet in sorted(settings.vehicles.items()):
        if fleet.count:
            track = lay_track(name, fleet, site.loops[name], site.routes, walls, period)
            fastest, first = max(fleet.speed, fleet.corner_speed), sum(map(len, tracks))
            model = fleet.length / 2, fleet.width / 2, fleet.speed, fastest, first, len(track), fleet.yields
            models += [model] * fleet.count
            tracks.append(track)
    for parked in settings.parked:
        models.append((parked.length / 2, parked.width / 2, 0.0, 0.0, sum(map(len, tracks)), 1, False))
        tracks.append(park(parked, walls))
        _require_clear_starts(parked, site)
    return SiteTraffic(
        walls,
        settings.crowd,
        np.array([crowd], CROWD),
        footpaths,
        np.array(models, MODEL),
        np.concatenate(tracks),
        np.zeros((0, 2)) if points is None else np.ascontiguousarray(points, np.float64).reshape(-1, 2),
    )


def _require_clear_starts(parked: ParkedSettings, site: Site) -> None:
    cos, sin = math.cos(parked.yaw), math.sin(parked.yaw)
    for place in np.unique(site.origin[list(site.graph.starts)]):
        dx, dy = site.place_xy[place] - parked.xy
        outside = abs(dx * cos + dy * sin) - parked.length / 2, abs(dy * cos - dx * sin) - parked.width / 2
        if math.hypot(*np.maximum(outside, 0)) <= site.settings.robot_radius + TOUCHING:
            where = f"{parked.xy[0]:g},{parked.xy[1]:g}"
            raise InputError(f"the vehicle parked at {where} stands on {site.place_names[place]!r}, where trips begin")
