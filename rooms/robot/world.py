"""The world type `robot`: a wheeled robot on a ROS map, among people and vehicles, in metres and seconds."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from rooms.graph import RoomGraph
from rooms.protocol import FaultProof, Journey, LegDescriptions, Script, Sharing, Simulator, SitePlan
from rooms.registry import Source, WorldType
from rooms.robot import shielding, simulator, training
from rooms.robot.conditions import site_conditions
from rooms.robot.controllers import NO_OBSERVATION, ControlledSimulator, ControllerFactory, load_controller
from rooms.robot.edits import EditedSite, read_edited_site
from rooms.robot.hunting import HuntedSimulator
from rooms.robot.legs import LegAtlas
from rooms.robot.manoeuvres import ACTION_NAMES
from rooms.robot.observing import observation_space
from rooms.robot.settings import RobotSettings
from rooms.robot.shipping import onboard_files
from rooms.robot.simulator import RobotSimulator
from rooms.robot.site import Site, build_site
from rooms.robot.tours import TouringSimulator, Tours, journey
from rooms.robot.traffic import SiteTraffic, build_traffic
from rooms.robot.upgrading import written_for_the_grid

_FILES = {"keepout", "speed_mask", "route_graph", "edited_map"}
_FLOOR, _WALL = (255, 255, 255), (58, 68, 84)


@dataclass(frozen=True, eq=False)
class RobotWorld:
    site: Site
    """As the robot knows it."""
    traffic: SiteTraffic
    edited: EditedSite | None = None
    tours: Tours | None = None
    """For a goal other than reaching the trip's destination."""
    sharing: ClassVar[Sharing] = "all"

    @property
    def settings(self) -> RobotSettings:
        return self.site.settings

    @property
    def graph(self) -> RoomGraph:
        return self.site.graph

    @property
    def observation_space(self) -> spaces.Dict:
        return observation_space()

    @property
    def actions(self) -> tuple[str, ...]:
        return ACTION_NAMES

    @property
    def step_seconds(self) -> float:
        return self.settings.control.period * self.settings.control.hold

    def fingerprint(self) -> str:
        parts = simulator.REVISION, self.site.fingerprint, self.edited and self.edited.site.fingerprint
        digest = hashlib.sha256(repr(parts).encode() + self.settings.model_dump_json(exclude=_FILES).encode())
        for table in (self.tours.after, self.tours.next_place) if self.tours else ():
            digest.update(table.astype("<i8").tobytes())
        return digest.hexdigest()

    def simulator(self, size: int) -> Simulator:
        deadlines = np.full(len(self.graph.exits), np.inf)
        deadlines[list(self._journeys)] = [trip.deadline for trip in self._journeys.values()]
        plain = self._trips(size, deadlines)
        return TouringSimulator(plain, self.site, self.tours, size) if self.tours else plain

    def practice(self, seed: int) -> Sequence["RobotWorld"]:
        return [replace(self, traffic=training.practice_traffic(self.traffic))]

    def baselines(self) -> Mapping[str, Script]:
        return {"shortest": simulator.follow, "teacher": simulator.teacher_for(self.traffic)}

    def _trips(self, size: int, deadlines: np.ndarray) -> RobotSimulator:
        return (HuntedSimulator if self.settings.hunt else RobotSimulator)(self.site, self.traffic, size, deadlines)

    def lanes(self) -> np.ndarray:
        return self._atlas.lanes

    def describe_legs(self, entrances: np.ndarray, targets: np.ndarray, lanes: np.ndarray) -> LegDescriptions:
        return self._atlas.describe(entrances, targets, lanes)

    @cached_property
    def _atlas(self) -> LegAtlas:
        return LegAtlas(self.site, self.traffic.poses[:, :2], by_destination=self.tours is None)

    def journeys(self) -> Mapping[int, Journey]:
        return self._journeys

    @cached_property
    def _journeys(self) -> dict[int, Journey]:
        site = self.site
        if self.edited:
            site = replace(site, metres=self.edited.site.metres, seconds=self.edited.site.seconds)
        drawn = (start for start in self.graph.starts if self.graph.exits[start].chance)
        return {start: journey(site, start, self.tours) for start in drawn}

    def fault_proof(self) -> FaultProof:
        broken = tuple(f"{cause}." for cause in shielding.broken_assumptions(self.settings))
        if self.edited and self.edited.removed.any():
            broken += (
                "walls of the robot's map are gone, so a body can come out of what the shield takes for a wall.",
            )
        return FaultProof(shielding.assumptions(self.settings), broken)

    def deployment(self, targets: Collection[int]) -> tuple[dict[str, np.ndarray], list[Path]]:
        return onboard_files(self.site, self.tours)

    def zones(self) -> np.ndarray:
        return self.site.zones()

    def backdrop(self) -> np.ndarray:
        pixels = np.where(self.site.blocked[..., None], _WALL, _FLOOR).astype(np.uint8)
        for _, colour, where in self._markings():
            pixels[where] = colour
        return pixels[::-1]

    def _markings(self) -> list[tuple[str, tuple[int, int, int], np.ndarray]]:
        """The name, colour and pixels of each kind of zone that the site has."""
        site = self.site
        markings = [
            ("speed limit", (255, 246, 214), (site.floor.percent < 100) & ~site.blocked & ~site.keepout),
            ("keep-out zone", (247, 208, 212), site.keepout),
        ]
        if self.edited:
            markings.append(("new wall, not on the robot's map", (162, 59, 156), self.edited.added))
            markings.append(("wall that is gone", (190, 226, 240), self.edited.removed))
        return [marking for marking in markings if marking[2].any()]

    def site_plan(self) -> SitePlan:
        left, bottom, size, rows, _ = self.site.frame
        to_metres = np.array([[0, size, left + size / 2], [-size, 0, bottom + (rows - 0.5) * size]])
        legend = {name: colour for name, colour, _ in self._markings()}
        return SitePlan(to_metres, self.settings.robot_radius, self.settings.robot.speed, self._tracks(), legend)

    def _tracks(self) -> np.ndarray:
        """Where the vehicles' centres go, from the poses of their tracks."""
        lanes, poses = [np.zeros((0, 2, 2))], self.traffic.poses
        for first, count in np.unique(self.traffic.models[["first", "poses"]]).tolist():
            points = poses[first : first + count, :2]
            points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
            steps = np.diff(points, axis=0, append=points[:1])
            headings = steps / np.linalg.norm(steps, axis=1, keepdims=True)
            corners = points[np.linalg.norm(headings - np.roll(headings, 1, axis=0), axis=1) > 1e-3]
            lanes.append(np.stack([corners, np.roll(corners, -1, axis=0)], axis=1))
        return np.unique(np.concatenate(lanes).round(2), axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ControlledWorld(RobotWorld):
    """The same world, driven by a controller that is not learned here."""

    factory: ControllerFactory

    @property
    def controller(self) -> str:
        return self.factory.name

    @property
    def observation_space(self) -> spaces.Dict:
        return NO_OBSERVATION

    def fingerprint(self) -> str:
        return hashlib.sha256((super().fingerprint() + self.factory.digest).encode()).hexdigest()

    def _trips(self, size: int, deadlines: np.ndarray) -> RobotSimulator:
        kind = _HuntedController if self.settings.hunt else ControlledSimulator
        return kind(self.site, self.traffic, size, deadlines, self.factory)


class _HuntedController(ControlledSimulator, HuntedSimulator):
    """The user's controller among traffic that hunts it."""


def build(source: Source, settings: RobotSettings) -> RobotWorld:
    factory, site = load_controller(source, settings), build_site(source, settings)
    edited = None if settings.edited_map is None else read_edited_site(source, site, settings.edited_map)
    traffic = build_traffic(edited.site, edited.points) if edited else build_traffic(site)
    return ControlledWorld(site, traffic, edited, factory=factory) if factory else RobotWorld(site, traffic, edited)


def for_goal(world: RobotWorld, after: np.ndarray, initial: int, accepted: int, by_destination: bool) -> RobotWorld:
    """A start at which the goal needs no driving is not drawn, since it would count as a trip that succeeded."""
    site, exits = world.site, list(world.graph.exits)
    tours = Tours.of(site, after, initial, accepted, by_destination)
    driven = {start for start in site.graph.starts if journey(site, start, tours).metres} or set(site.graph.starts)
    for start in site.graph.starts:
        exits[start] = replace(exits[start], chance=(start in driven) / len(driven))
    rules = site.chart.rules.copy()
    rules["obeys"] = 1  # a goal may need any place, and any way round one that it forbids
    site = replace(site, graph=replace(site.graph, exits=tuple(exits)), chart=site.chart._replace(rules=rules))
    return replace(world, site=site, tours=tours)


def describe(world: RobotWorld) -> dict[str, Any]:
    site, settings = world.site, world.settings
    frame, notes = site.frame, site.notes
    if not (settings.crowd or any(fleet.count for fleet in settings.vehicles.values())):
        notes += ("Nothing moves here but the robot; people.count and vehicles add traffic.",)
    return {
        "openings": site.openings(),
        "places": list(site.place_names),
        "trips": len(world.graph.starts),
        "width_metres": round(frame.columns * frame.resolution, 3),
        "height_metres": round(frame.rows * frame.resolution, 3),
        **site.counts,
        "robot_radius": settings.robot_radius,
        "points": {
            name: {"x": x, "y": y} for name, (x, y) in zip(site.place_names, site.place_xy.tolist(), strict=True)
        },
        "notes": notes,
    }


_OF_ONE_SITE = "start goal start_xy goal_xy places people adversaries vehicles parked enter_unexplored apply_yaw"

WORLD = WorldType(
    build,
    RobotSettings,
    defaults=training.DEFAULTS,
    local=frozenset({*_OF_ONE_SITE.split(), *_FILES}),
    describe=describe,
    revision=simulator.REVISION,
    conditions=lambda world: site_conditions(world.site, world.edited),
    for_goal=for_goal,
    misread=written_for_the_grid,
)
