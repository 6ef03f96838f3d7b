"""The legs that a plan takes, and how much risk each room holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rooms.graph import RoomGraph
from roomwise.report.drawing import Shape, discs, landmarks, plan_arrows, room_labels, room_shapes
from roomwise.report.scene import MapScene
from roomwise.report.wording import percent
from roomwise.storage.records import ResultData
from synthesis.results import Leg, LegFigures

_MAX_SIDE_ARROWS = 600
_MAX_NAMED_ROOMS = 150
_MAX_TINTED = 35
"""With more rooms than this along a side, those at risk get a dot too."""


class Band(NamedTuple):
    limit: float
    tint: tuple[int, int, int]
    dot: str
    """A stronger colour, for rooms too small to show a tint."""
    name: str


BANDS = (
    Band(0, (218, 244, 232), "#5cb88a", "none"),
    Band(0.001, (255, 252, 214), "#d6c22b", "up to 0.1%"),
    Band(0.01, (255, 236, 178), "#f0a51a", "up to 1%"),
    Band(0.1, (255, 210, 178), "#ec6c22", "up to 10%"),
    Band(1, (255, 182, 184), "#d0243a", "over 10%"),
)


@dataclass(frozen=True)
class PlannedLeg:
    """A leg of the plan, with its room and exits as indices."""

    leg: Leg
    room: int
    entrance: int
    target: int
    on_route: bool
    predicted: LegFigures | None
    measured: LegFigures | None


@dataclass(frozen=True)
class RiskMap:
    graph: RoomGraph
    legs: list[PlannedLeg]
    """The route in order, then the others, the most crossed first."""
    rooms: dict[int, float]
    """The share of a room's crossings that ended the episode in failure or, where none were measured, the highest
    predicted chance that a crossing of it fails. Rooms that the controller keeps out of have none."""

    @property
    def counts_misses(self) -> bool:
        """Whether the legs' figures are for missing the target. See `failure_chance`."""
        return any(one and one.failure is None for leg in self.legs for one in (leg.predicted, leg.measured))

    def colours(self) -> np.ndarray:
        colours = np.full((len(self.graph.rooms), 3), 255, np.uint8)
        for room, risk in self.rooms.items():
            colours[room] = band(risk).tint
        return colours

    def shapes(self, scene: MapScene, arrows: bool = True, marks: Sequence[Shape] = ()) -> list[Shape]:
        """The rooms with their names and, with `arrows`, the plan, any `marks`, and each room's risk."""
        route = [(planned.entrance, planned.target) for planned in self.legs if planned.on_route]
        others = [(planned.entrance, planned.target) for planned in self.legs if not planned.on_route]
        shapes = room_shapes(scene, self.colours())
        few = len(self.graph.rooms) <= _MAX_NAMED_ROOMS
        named = range(len(self.graph.rooms)) if few else list(self.rooms)[: 2 * _MAX_SIDE_ARROWS]
        if arrows:
            shapes += plan_arrows(scene, others[:_MAX_SIDE_ARROWS], main=False) + plan_arrows(scene, route, main=True)
            if dotted(scene):
                for found in BANDS[1:]:
                    rooms = [room for room, risk in self.rooms.items() if band(risk) is found]
                    shapes.append(discs(scene.rooms[rooms], found.dot, 0, 8))
            shapes += marks
            percents = {room: percent(self.rooms[room]) for room in named if self.rooms.get(room)}
            shapes += room_labels(scene, percents, -0.13)
        shapes += room_labels(scene, {room: self.graph.rooms[room].name for room in named}, 0.13)
        return shapes + landmarks(scene)


def failure_chance(figures: LegFigures) -> float:
    """The probability that a crossing fails. For a result stored without it: that of missing the target."""
    return 1 - figures.probability if figures.failure is None else figures.failure


def dotted(scene: MapScene) -> bool:
    return max(scene.view.width, scene.view.height) > _MAX_TINTED * scene.span


def band(risk: float) -> Band:
    return next((found for found in BANDS if risk <= found.limit), BANDS[-1])


def assess(graph: RoomGraph, result: ResultData) -> RiskMap:
    """Join the result's predicted and measured figures to the legs and rooms of `graph`."""
    exits = {exit.name: index for index, exit in enumerate(graph.exits)}
    route = {figures.leg: figures for figures in result.predicted.route}
    predicted = {figures.leg: figures for figures in result.predicted.legs} | route
    seen = sorted(result.measured.legs if result.measured else (), key=lambda figures: -figures.crossings)
    measured = {figures.leg: figures for figures in seen}
    legs = []
    for leg in route | (measured if result.measured else predicted):
        entrance, target = exits[leg.entrance], exits[leg.target]
        room = graph.exits[target].room
        legs.append(PlannedLeg(leg, room, entrance, target, leg in route, predicted.get(leg), measured.get(leg)))
    return RiskMap(graph, legs, _room_risks(graph, legs, result))


def crossings_by_room(legs: list[PlannedLeg]) -> Counter[int]:
    crossings: Counter[int] = Counter()
    for planned in legs:
        if planned.measured:
            crossings[planned.room] += planned.measured.crossings
    return crossings


def _room_risks(graph: RoomGraph, legs: list[PlannedLeg], result: ResultData) -> dict[int, float]:
    if result.measured:
        failed = {found.room: found.total for found in result.measured.failures}
        crossings = +crossings_by_room(legs)
        return {room: min(1, failed.get(graph.rooms[room].name, 0) / count) for room, count in crossings.items()}
    risks: dict[int, float] = {}
    for planned in legs:
        if planned.predicted:
            risks[planned.room] = max(risks.get(planned.room, 0.0), failure_chance(planned.predicted))
    return risks
