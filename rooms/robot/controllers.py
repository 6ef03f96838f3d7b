"""A controller other than the learned one: the user's own, or a classical baseline, run through the same shield."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import ValidationError

from rooms.config import Settings, explain_error
from rooms.errors import Breach, InputError, breach_from, refusing_exit, suggestion
from rooms.plugins import is_reference
from rooms.protocol import NONE, Observation, Step
from rooms.registry import Source
from rooms.robot import driver, piloting
from rooms.robot.baselines import CONTROLLERS
from rooms.robot.compiling import kernel
from rooms.robot.guide import TripGuide
from rooms.robot.kinematics import PERSON, VEHICLE
from rooms.robot.physics import TripState
from rooms.robot.settings import RobotSettings
from rooms.robot.simulator import RobotSimulator
from rooms.robot.site import Site
from rooms.robot.traffic import SiteTraffic

_IDLE = "idle"
NO_OBSERVATION = spaces.Dict({_IDLE: spaces.MultiBinary(1)})
"""No policy reads it."""


@dataclass(frozen=True)
class ControllerFactory:
    """Makes one controller for each trip, so that no trip depends on another."""

    name: str
    make: Callable[..., Any]
    """It takes a `TripGuide` and the `arguments`."""
    arguments: Mapping[str, Any]
    digest: str
    """A hash of the user's file, or empty for a shipped controller."""


def load_controller(source: Source, settings: RobotSettings) -> ControllerFactory | None:
    """The controller that the settings name, or None for the learned one."""
    name, arguments = settings.controller, settings.controller_arguments
    if name is None:
        if arguments or settings.controller_route != "planner":
            raise InputError("controller_arguments and controller_route need a controller; set world.controller")
        return None
    if is_reference(name):
        make = source.code.load(name, source.base)
        digest = source.code.hashes[name.rpartition(":")[0]]
    elif name in CONTROLLERS:
        make, digest = CONTROLLERS[name], ""
    else:
        raise InputError(f"unknown controller {name!r}{suggestion(name, [*CONTROLLERS, 'file.py:name'])}")
    try:
        inspect.signature(make).bind(None, **arguments)
    except TypeError as error:
        call = ", ".join(["guide", *(f"{key}=..." for key in arguments)])
        raise InputError(f"the controller {name} is made by calling it with ({call}), which fails: {error}") from None
    return ControllerFactory(name, make, arguments, digest)


class ControlledSimulator(RobotSimulator):
    """Trips that a controller drives. Actions are ignored, and so are targets if it follows the shortest route."""

    def __init__(
        self, site: Site, traffic: SiteTraffic, size: int, deadlines: np.ndarray, factory: ControllerFactory
    ) -> None:
        super().__init__(site, traffic, size, deadlines)
        self._factory, self._seeds = factory, np.zeros(size, np.int64)
        self._guides: dict[int, TripGuide] = {}
        self._controllers: dict[int, Any] = {}
        self._places: dict[int, str | None] = {}

    def observe(self, targets: np.ndarray) -> Observation:
        return {_IDLE: np.zeros((self.size, 1), np.uint8)}

    def advise(self, targets: np.ndarray) -> np.ndarray:
        return np.full(self.size, NONE)

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        targets, slots = self._checked(targets)
        aims = targets
        if self.site.settings.controller_route == "shortest":
            aims = np.where(self.destinations == NONE, targets, np.int32(NONE))
        piloting.look(self.tables, self.memory, self.state, slots, aims, self.destinations)
        with refusing_exit(f"the controller {self._factory.name}"):
            for slot in slots.tolist():
                self._brief(slot)
            return self.step_with(self._command, targets)

    def _begin(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray, scatter: bool) -> None:
        super()._begin(slots, seeds, entrances, scatter)
        self._seeds[slots] = seeds
        for slot in np.arange(self.size)[slots].tolist():
            self._controllers.pop(slot, None)

    def _brief(self, slot: int) -> None:
        """Make a slot's controller when its trip begins, and tell it of each new place to go to."""
        try:
            if slot not in self._controllers:
                guide = self._guides[slot] = TripGuide(self.site, self.memory, slot, int(self._seeds[slot]))
                self._controllers[slot], self._places[slot] = self._factory.make(guide, **self._factory.arguments), None
            if (place := self._guides[slot].place) != self._places[slot]:
                self._places[slot] = place
                if hasattr(self._controllers[slot], "go_to"):
                    self._controllers[slot].go_to(place)
        except Exception as error:
            raise self._fault(error, "starting") from error

    def _command(self, slots: np.ndarray) -> np.ndarray:
        state = self.state
        _search(self.tables, self.memory, slots)
        # The controllers may keep or change what they are given, so the arrays are new in every period.
        bodies, points = state.bodies.shape[1], state.seen.shape[1] - state.bodies.shape[1]
        inputs = [np.empty((len(slots), rows, columns)) for rows, columns in ((bodies, 5), (bodies, 7), (points, 2))]
        counts = np.zeros((len(slots), 3), np.int64)
        _sort_bodies(state, slots, *inputs, counts)
        commands = []
        for slot, ego, people, vehicles, standing, (walking, driving, still) in zip(
            slots.tolist(), state.egos[slots].tolist(), *inputs, counts.tolist(), strict=True
        ):
            try:
                command = self._controllers[slot].step(
                    pose=ego[:3], velocity=ego[3:], people=people[:walking], vehicles=vehicles[:driving],
                    points=standing[:still],
                )  # fmt: skip
            except Exception as error:
                raise self._fault(error, "step of") from error
            commands.append(self._as_pair(command))
        return np.array(commands)

    def _as_pair(self, command: Any) -> tuple[float, float]:
        try:
            speed, turn = (command.speed, command.turn) if hasattr(command, "speed") else command
            return float(speed), float(turn)
        except (TypeError, ValueError, AttributeError):
            problem = f"step of the controller {self._factory.name} returned {command!r:.60}"
            raise Breach(problem, "Return (speed, turn), in m/s and rad/s") from None

    def _fault(self, error: Exception, doing: str) -> InputError:
        call = f"{doing} the controller {self._factory.name}"
        if isinstance(error, ValidationError) and not self._factory.digest:
            return InputError(explain_error(error, Settings, ("world", "controller_arguments"))[1])
        return breach_from(error, call)


@kernel
def _search(tables: Any, memory: Any, slots: np.ndarray) -> None:
    for slot in slots:
        driver.search(tables, memory, slot)


@kernel
def _sort_bodies(
    state: TripState,
    slots: np.ndarray,
    people: np.ndarray,
    vehicles: np.ndarray,
    points: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Lay out what each of `slots` sees as the inputs of `step`. `counts` [n, 3] are by kind."""
    for index, slot in enumerate(slots):
        for body in state.seen[slot, : state.counts[slot]]:
            kind = body.kind
            row = (people if kind == PERSON else vehicles if kind == VEHICLE else points)[index, counts[index, kind]]
            counts[index, kind] += 1
            row[0], row[1] = body.x, body.y
            if kind == PERSON:
                row[2], row[3], row[4] = body.vx, body.vy, body.radius
            elif kind == VEHICLE:
                row[2], row[3], row[4] = body.vx, body.vy, math.atan2(body.sin, body.cos)
                row[5], row[6] = 2 * body.half_length, 2 * body.half_width
