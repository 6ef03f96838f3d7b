"""One real robot's side of the driver: from a user's arrays to the records that the driver reads.

An export ships this file and those that it imports as they are, so they need numpy alone.
"""

import math
from collections.abc import Mapping
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from . import driver, features, lookahead
from .chart import NONE, passed_exit, room_at
from .driver import RobotTables
from .floor import Floor
from .kinematics import BODY, PERSON, POINT, VEHICLE, distance_to, wrap
from .manoeuvres import ACTIONS
from .navigation import BLOCKED, DRIVING, is_stuck

DIRECTIONS = 90
"""Of more `points` than this, the nearest in each of so many directions stands for those behind it."""
_LARGEST = 1e10
"""A number beyond this counts as not finite."""
_CREEP = 0.05
"""A speed this many m/s below zero is taken for noise at rest."""
_JUMP = 1.0
"""A pose this many metres further from the last than the robot can drive says that it was moved."""


def pack(tables: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """A `RobotTables` as named arrays, for `numpy.savez`."""
    arrays: dict[str, np.ndarray] = {}
    for name, part in tables._asdict().items():
        arrays |= pack(part, f"{prefix}{name}.") if isinstance(part, tuple) else {prefix + name: np.asarray(part)}
    return arrays


def unpack(arrays: Mapping[str, np.ndarray], kind: Any = RobotTables, prefix: str = "") -> Any:
    """The reverse of `pack`."""
    parts = []
    for name, part in get_type_hints(kind).items():
        if prefix + name in arrays:
            parts.append(array if (array := arrays[prefix + name]).ndim else array.item())
        else:
            parts.append(unpack(arrays, part, f"{prefix}{name}."))
    return kind(*parts)


def _plain(records: np.ndarray) -> Any:
    """Records as dictionaries of Python's numbers, which interpreted code reads several times faster."""
    return [dict(zip(records.dtype.names or (), row, strict=True)) for row in records.tolist()]


def _quick(floor: Floor) -> Floor:
    """With rasters whose single pixels are read faster."""
    rasters: dict[str, Any] = {name: memoryview(getattr(floor, name)) for name in ("clearance", "leeway", "percent")}
    return floor._replace(**rasters)


def _rows(name: str, given: ArrayLike | None, *columns: str) -> np.ndarray:
    array = np.asarray(() if given is None else given, np.float64)
    if array.size and (array.ndim > 2 or array.shape[-1:] != (len(columns),)):
        raise ValueError(
            f"{name} needs {len(columns)} numbers a row ({', '.join(columns)}), not the shape {array.shape}"
        )
    return array.reshape(-1, len(columns))


def _nearest_by_direction(points: np.ndarray, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    """The nearest of `points` [n, 2] in each direction from (x, y), and discs [m, 3] that hide them all from there."""
    dx, dy, width = points[:, 0] - x, points[:, 1] - y, math.tau / DIRECTIONS
    distances, sectors = np.hypot(dx, dy), np.floor(np.arctan2(dy, dx) / width)
    order = np.argsort(distances, kind="stable")
    chosen = order[np.unique(sectors[order], return_index=True)[1]]
    distances, middles = distances[chosen], (sectors[chosen] + 0.5) * width
    discs = x + distances * np.cos(middles), y + distances * np.sin(middles), distances * width / 2
    return points[chosen], np.column_stack(discs)


class Onboard:
    """The driver for one robot. In each period call `sense`, `observe` if a decision is due, and `drive` or `stop`.

    After `sense`, `moved` says that the robot is not where it could have driven to.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        tables = unpack(arrays)
        (self.rules,), self.chart, floor = _plain(tables.rules), tables.chart, tables.floor
        self.memory = driver.new_memory(tables, 1)
        self.memory = self.memory._replace(phantoms=_plain(self.memory.phantoms))
        self._floors = floor, tables.passages
        cover = tables.shield.cover
        cover = cover._replace(
            corners=_plain(cover.corners), first=memoryview(cover.first), margins=memoryview(cover.margins)
        )
        self.tables = RobotTables(
            _plain(tables.rules),
            _quick(floor),
            _quick(tables.passages),
            self.chart._replace(rules=_plain(self.chart.rules), home=memoryview(self.chart.home)),
            tables.shield._replace(rules=_plain(tables.shield.rules), cover=cover),
        )
        driver.begin(self.tables, self.memory, 0)
        self._work = np.zeros(1, lookahead.WORK)[0]
        self.ego = dict.fromkeys(("x", "y", "yaw", "speed", "turn"), math.inf)
        self.moved = False

    def sense(
        self,
        pose: ArrayLike,
        velocity: ArrayLike,
        people: ArrayLike | None,
        vehicles: ArrayLike | None,
        points: ArrayLike | None,
    ) -> bool:
        """Take in one period's input, as `Robot.step` describes it. Returns whether the robot can drive on it."""
        parts = (
            _rows("pose", pose, "x", "y", "yaw"),
            _rows("velocity", velocity, "speed", "turn"),
            people := _rows("people", people, "x", "y", "vx", "vy", "radius"),
            vehicles := _rows("vehicles", vehicles, "x", "y", "vx", "vy", "yaw", "length", "width"),
            points := _rows("points", points, "x", "y"),
        )
        if len(parts[0]) != 1 or len(parts[1]) != 1:
            raise ValueError("pose needs (x, y, yaw), and velocity (speed, turn)")
        x, y, yaw, speed, turn = map(float, np.concatenate([parts[0][0], parts[1][0]]))
        usable = (np.abs(np.concatenate(parts, axis=None)) < _LARGEST).all() and speed >= -_CREEP
        if not usable or (people[:, 4] < 0).any() or (vehicles[:, 5:] < 0).any():
            return False
        driven = self.rules["top_speed"] * self.rules["period"]
        self.moved = math.hypot(x - self.ego["x"], y - self.ego["y"]) > _JUMP + driven + 2 * self.rules["pose_error"]
        self.ego = {"x": x, "y": y, "yaw": wrap(yaw), "speed": max(speed, 0.0), "turn": turn}

        # As in the simulator, the robot is told of nothing beyond its sensor's range.
        far = self.rules["sensor_range"] + self.rules["pose_error"] + self.rules["obstacle_error"]
        rows = [
            (*row[:4], math.cos(row[4]), math.sin(row[4]), row[5] / 2, row[6] / 2, 0.0, VEHICLE)
            for row in vehicles.tolist()
        ]
        rows += [(*row[:4], 1.0, 0.0, 0.0, 0.0, row[4], PERSON) for row in people.tolist()]
        bodies = [dict(zip(BODY.names or (), row, strict=True)) for row in rows]
        bodies = [body for body in bodies if distance_to(body, x, y) <= far]
        points = points[np.hypot(points[:, 0] - x, points[:, 1] - y) <= far]
        points, discs = _nearest_by_direction(points, x, y) if len(points) > DIRECTIONS else (points, None)
        self.bodies: Any = bodies + [_point(*point) for point in points.tolist()]
        self._avoided: Any = self.bodies if discs is None else bodies + [_point(*disc) for disc in discs.tolist()]
        return True

    def forget_route(self) -> None:
        driver.forget_route(self.memory, 0)

    def room(self) -> int:
        """The room that the robot is in, or `NONE`."""
        return room_at(self.tables.chart, self.ego["x"], self.ego["y"])

    def distance_from(self, place: int) -> float:
        spot = self.chart.places[place]
        return math.hypot(spot["x"] - self.ego["x"], spot["y"] - self.ego["y"])

    def is_at(self, place: int) -> bool:
        """Whether the robot has reached a place, whatever the error in its position."""
        radius = self.rules["arrival_radius"]
        return self.distance_from(place) <= max(radius - self.rules["pose_error"], radius / 2)

    def passed(self, entrance: int, target: int, destination: int) -> int:
        """The exit that the robot has passed since `entrance`, or `NONE`."""
        exit = passed_exit(self.tables.chart, entrance, target, self.ego["x"], self.ego["y"])
        early = exit != NONE and self.chart.exits[exit]["place"] == destination != NONE and not self.is_at(destination)
        return NONE if early else int(exit)

    def observe(self, target: int, destination: int) -> dict[str, np.ndarray]:
        """Update the route to the exit `target` and the place `destination`, and return what the policy sees."""
        ego, bodies, memory = self.ego, self.bodies, self.memory
        driver.look(self.tables, memory, 0, target, destination, ego, bodies, len(bodies))
        view, allowed = np.zeros(features.SIZE, np.float32), np.ones(ACTIONS, np.bool_)
        chart, rules, work = self.chart, self.rules, self._work
        features.write_features(*self._floors, chart, memory, 0, rules, ego, bodies, len(bodies), work, view, allowed)
        return {features.VIEW: view, "allowed": allowed}

    def drive(self, action: int) -> tuple[float, float, str]:
        """The shielded speed and turn rate for the policy's `action`, and "driving", "waiting" or "blocked"."""
        speed, turn = driver.drive(
            self.tables, self.memory, 0, NONE, self.ego, self._avoided, len(self._avoided), action
        )
        said = BLOCKED if is_stuck(self.tables.chart, self.memory.nav.state[0]) else self.memory.state[0]["status"]
        moving = speed > 0 or abs(turn) > self.rules["top_turn"] / 10
        return (
            float(speed),
            float(turn),
            "blocked" if said == BLOCKED else "driving" if said == DRIVING and moving else "waiting",
        )

    def stop(self) -> None:
        """Note that this period's command is (0, 0)."""
        driver.issue(self.memory, 0, 0.0, 0.0)


def _point(x: float, y: float, radius: float = 0.0) -> dict[str, float]:
    return dict(zip(BODY.names or (), (x, y, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, radius, POINT), strict=True))
