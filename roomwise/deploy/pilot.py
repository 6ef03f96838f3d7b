"""Runs a controller that `roomwise export --format onnx` wrote. It needs numpy and onnxruntime alone.

An export ships this file as it is, as the package `roomwise_pilot`.
"""

import hashlib
import importlib
import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

FORMAT = 1
ACCEPTED, VIOLATED = 0, 1
"""The two final states of a goal's automaton."""

RUNNING, ARRIVED, UNMET = "running", "arrived", "the goal can no longer be met"

ONBOARD = "robot"
"""The subpackage that holds a wheeled robot's code."""
_NONE = -1


def _open(model: Path, runner: str) -> tuple[dict[str, Any], onnxruntime.InferenceSession, dict[str, np.ndarray]]:
    """An export's description, policies and arrays, once it is known to be whole and for the class named `runner`."""
    about = json.loads(model.with_suffix(".json").read_text())
    if about.get("format") != FORMAT:
        raise ValueError(f"{model} was exported for another version of this package")
    if (meant := about.get("runner", "Pilot")) != runner:
        kind = "a wheeled robot's export" if meant == "Robot" else "not a wheeled robot's export"
        raise ValueError(f"{model} is {kind}; run it with roomwise_pilot.{meant}, not {runner}")
    files = {"model": model, "arrays": model.with_suffix(".npz"), "__init__.py": Path(__file__)}
    for name, digest in about["hashes"].items():
        path = files.get(name, Path(__file__).parent / name)
        if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            raise ValueError(f"{path} is not the file that was exported with {model.with_suffix('.json')}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one small row at a time
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    if "arrays" not in about["hashes"]:
        return about, session, {}
    with np.load(files["arrays"], allow_pickle=False) as arrays:
        return about, session, dict(arrays)


def _inputs(about: Mapping[str, Any], observation: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """One observation as a batch for the ONNX model."""
    parts = about["inputs"].items()
    return {name: np.asarray(observation[name], part["type"]).reshape(1, *part["shape"]) for name, part in parts}


class DriveCommand(NamedTuple):
    speed: float
    """Forward, in m/s."""
    turn: float
    """Anticlockwise, in rad/s."""


class Robot:
    """A wheeled robot's controller for its whole site: the plan, the policy, navigation and the shield.

    Call `step` every `period` seconds, and give the drive each command as it is. `status` is "driving", "waiting",
    "arrived" or "blocked", and `places` are the names that `go_to` takes.
    """

    def __init__(self, model: str | Path) -> None:
        self.about, self._session, arrays = _open(Path(model), "Robot")
        self._onboard = importlib.import_module(f".{ONBOARD}.onboard", __package__).Onboard(arrays)
        self._plan, chart = self.about["plan"], self._onboard.chart
        self._place_exits = chart.places["exit"].tolist()
        self._into, self._place_of = chart.exits["to"].tolist(), chart.exits["place"].tolist()
        self._destinations, self._next_place = arrays["destination"].tolist(), arrays["next_place"]
        self._by_destination = bool(arrays["by_destination"])
        numbers = {exit["name"]: number for number, exit in enumerate(self._plan["exits"])}
        self._rules = {
            (numbers[rule["entrance"]], rule["state"]): (
                numbers[rule["target"]],
                self.about["policies"].index(rule["policy"]),
            )
            for rule in self._plan["rules"]
        }
        self.period: float = self._onboard.rules["period"]
        self.places: tuple[str, ...] = tuple(self._plan["exits"][exit]["name"] for exit in self._place_exits)
        self.status = "waiting"
        self._asked: int | None = None
        self._begun = False
        self._state: int | None = None
        """Of the goal's automaton, or None on a trip that the plan does not cover."""
        self._entrance = self._target = self._passed = self._heading = self._last_place = _NONE
        self._policy = self._action = self._held = 0

    def go_to(self, place: str | None = None) -> None:
        """Head for a place, at any time and from any pose.

        If the run's goal was a formula that names no destination, such as a tour, give no place to follow that.
        """
        if place not in self.places and (place is not None or self._by_destination):
            raise ValueError(f"the site has no place {place!r}; it has {', '.join(self.places)}")
        asked = _NONE if place is None else self.places.index(place)
        if asked != self._asked or self.status == "arrived":
            self._asked, self._begun, self.status = asked, False, "driving"

    def step(
        self, pose: Any, velocity: Any, people: Any = None, vehicles: Any = None, points: Any = None
    ) -> DriveCommand:
        """This period's command. All input is in the map's frame, in metres, seconds and radians.

        Args:
            pose: x, y and yaw.
            velocity: the measured speed and turn rate.
            people: [n, 5]: x, y, vx, vy and radius.
            vehicles: [n, 7]: x, y, vx, vy, yaw, length and width, parked ones included.
            points: [n, 2]: x and y of standing things that the map does not show.

        Input that is not finite, a negative size and a speed backwards give a stop. A wrong shape raises ValueError.
        """
        onboard, usable = self._onboard, False
        try:
            usable = onboard.sense(pose, velocity, people, vehicles, points)
        finally:
            if not usable:
                self._stop("arrived" if self.status == "arrived" else "waiting")
        if not usable:
            return DriveCommand(0.0, 0.0)
        if self._asked is None or self.status == "arrived":
            return self._stop(self.status)
        if not (under_way := self._begun):
            self._begin(self._asked)
        elif onboard.moved or self._entrance == _NONE:
            self._locate()
        if self._passed == _NONE and self._entrance != _NONE and (under_way or self._is_there()):
            self._passed = onboard.passed(self._entrance, self._target, self._heading)
        if self._passed != _NONE and (self._held == 0 or self._place_of[self._passed] == self._heading != _NONE):
            self._enter(self._passed)
        if self._state == ACCEPTED or (self._state is None and self._is_there()):
            return self._stop("arrived")
        if self._held == 0:
            (actions,) = self._session.run(
                ["actions"], _inputs(self.about, onboard.observe(self._target, self._heading))
            )
            self._action, self._held = int(actions[0, self._policy]), onboard.rules["hold"]
        self._held -= 1
        speed, turn, self.status = onboard.drive(self._action)
        return DriveCommand(speed, turn)

    def _is_there(self) -> bool:
        return self._heading != _NONE and self._onboard.is_at(self._heading)

    def _stop(self, status: str) -> DriveCommand:
        self._onboard.stop()
        self.status, self._held = status, 0
        return DriveCommand(0.0, 0.0)

    def _begin(self, asked: int) -> None:
        """Take up the certified trip whose origin is nearest. Where none leads to `asked`, take the shortest route."""
        onboard = self._onboard
        trips = [exit for exit, to in enumerate(self._destinations) if to != _NONE and asked in (to, _NONE)]
        self._begun, self._heading, self._state = True, asked, None
        self._locate()
        if trips and (self._by_destination or asked == _NONE):
            start = min(trips, key=lambda exit: onboard.distance_from(self._place_of[exit]))
            entrance, self._state = self._entrance, self._plan["goal"]["initial"]
            self._enter(start)
            if onboard.room() != self._into[start] or onboard.distance_from(self._place_of[start]) > 1.0:
                self._entrance = entrance
                self._aim(None)

    def _locate(self) -> None:
        """Go on from a pose to which no exit led."""
        self._onboard.forget_route()
        room = self._onboard.room()
        self._entrance = self._into.index(room) if room in self._into else _NONE
        self._aim(None)

    def _enter(self, exit: int) -> None:
        """Take note of an exit passed, and let the plan choose the next."""
        self._entrance = exit
        if self._place_of[exit] != _NONE:
            self._last_place = self._place_of[exit]
        if self._state is not None:
            self._state = self._plan["states"][self._state]["next"][self._plan["exits"][exit]["letter"]]
            if self._next_place.size:
                self._heading = int(self._next_place[self._state, self._last_place])
        self._aim(self._rules.get((exit, self._state)))

    def _aim(self, rule: tuple[int, int] | None) -> None:
        """Follow the plan's `rule`, or with none the shortest route."""
        own = _NONE if self._heading == _NONE else self._place_exits[self._heading]
        here = own != _NONE and self._entrance != _NONE and self._into[own] == self._into[self._entrance]
        self._target, self._policy = rule or (own if here else _NONE, 0)
        self._passed, self._held = _NONE, 0


class Pilot:
    """One episode at a time. `status` is "running", "arrived", or the reason why it stopped.

    In a world with positions, call `step` with them. In any other, call `reset`, and then `act` and `advance`.
    """

    def __init__(self, model: str | Path) -> None:
        self.about, self.session, arrays = _open(Path(model), "Pilot")
        self.plan, self.conduct = self.about["plan"], self.about["conduct"]
        self.exits = self.plan["exits"]
        self.numbers = {exit["name"]: number for number, exit in enumerate(self.exits)}
        self.reactions = self.plan.get("reactions")
        # By entrance, state of the goal and latent class, which is None on the first step of a crossing.
        self.rules: dict[tuple[str, int, int | None], list[dict[str, Any]]] = {}
        by_class = enumerate(self.reactions["rules"] if self.reactions else ())
        for latent_class, rules in [(None, self.plan["rules"]), *by_class]:
            for rule in rules:
                self.rules.setdefault((rule["entrance"], rule["state"], latent_class), []).append(rule)
        self.tracker: Any = importlib.import_module(".tracker", __package__).Tracker(arrays) if arrays else None
        self.reset()

    def reset(self, start: str | None = None) -> None:
        """Begin an episode. Without a name, the start is the map's only one, or where `step` first finds the robot."""
        self.status, self.state, self.elapsed = RUNNING, self.plan["goal"]["initial"], 0
        self.target: str | None = None
        self.crossings = 0
        self.latent_class: int | None = None
        """Of the crossing's first step, until the plan has reacted to it."""
        self.memory = self.conduct and self.conduct["start"]
        starts = [exit["name"] for exit in self.exits if exit["room"] is None]
        if start is None and self.tracker is None and len(starts) == 1:
            (start,) = starts
        if start is not None:
            self._enter(start)

    def step(
        self,
        position: Any,
        obstacles: Mapping[str, Any] | None = None,
        *,
        hit: bool = False,
        power: int = 0,
        sensed: Collection[str] = (),
    ) -> Any:
        """The next `Move`, or None once the robot has arrived or is off the plan.

        `obstacles` gives the positions of each kind. `hit` says that the last move ended in a collision.
        """
        tracker = self.tracker
        if tracker is None:
            raise ValueError("this world has no positions; use act() and advance()")
        if self.status != RUNNING:
            return None
        begun, obstacles = self.target is not None, obstacles or {}
        if begun:
            exit = tracker.follow(position, self.numbers[str(self.target)], hit, obstacles)
        else:
            exit = tracker.begin(position)
        if tracker.lost:
            self.status = tracker.lost
        elif not begun:
            self._enter(self.exits[exit]["name"])
        elif not tracker.blocked and (move := tracker.forced()):
            return move
        elif tracker.touched >= 0 and self._state_after(self.exits[tracker.touched]) == VIOLATED:
            self.status = UNMET
        else:
            name = self.exits[exit]["name"] if exit >= 0 else None
            self.advance(name, hit=hit, timeout=tracker.late, forced=tracker.carried if tracker.carried >= 0 else None)
        if self.status != RUNNING:
            return None
        self._begin_step(sensed)
        if tracker.blocked:
            return tracker.forced()
        target = self.numbers[str(self.target)]
        action = self._choose(tracker.observe(target, obstacles, power))
        if tracker.must_wait(action, target, obstacles):
            return tracker.stay(action)
        self._moved(action)
        return tracker.move(action, target)

    def act(self, observation: Mapping[str, Any], sensed: Collection[str] = ()) -> Any:
        """The world's action, for an observation made with `target`. `sensed` names the sensors that hold."""
        if self.status != RUNNING or self.target is None:
            ended = f" ({self.status})" * (self.status != RUNNING)
            raise RuntimeError(f"no episode is running{ended}; call reset() with a start")
        self._react()
        self._begin_step(sensed)
        action = self._choose(observation)
        self._moved(action)
        return action

    def _begin_step(self, sensed: Collection[str]) -> None:
        if self.conduct:
            if unknown := set(sensed) - set(self.conduct["sensors"]):
                raise ValueError(f"the scenarios have no sensor {unknown.pop()!r}")
            self._signal([sensor for sensor in self.conduct["sensors"] if sensor in sensed])
        self.elapsed += 1

    def _choose(self, observation: Mapping[str, Any]) -> Any:
        moves = np.asarray(observation.get("moves", range(len(self.about["actions"]))))
        observation = {"clock": self.elapsed - 1 - self.attempt_began, **observation}
        if self.conduct:
            observation |= self._rules_seen(moves)
        actions, codes = self.session.run(["actions", "codes"], _inputs(self.about, observation))
        column = self.about["policies"].index(self.policy)
        if self.reactions and self.elapsed == self.began + 1 and self.crossings < self.reactions["limit"]:
            self.latent_class = int(codes[0, column]) >> self.reactions["shifts"][self.policy]
        return actions[0, column] if actions.ndim > 2 else int(moves[actions[0, column]])

    def _moved(self, action: int) -> None:
        if self.conduct:
            self.memory = self.conduct["after"][self.memory][action]

    def advance(self, exit: str | None, *, hit: bool = False, timeout: bool = False, forced: int | None = None) -> None:
        """Take note of what the last action led to: the exit that it passed, a life lost, and a forced move."""
        self._react()
        if forced is not None:
            self._moved(forced)
        through = None if exit is None else self.exits[self.numbers[exit]]
        door = through is not None and through["to"] != through["room"]
        events = {"hit": hit, "timeout": timeout, "door": door, "place": through is not None and not door}
        self._signal([event for event, happened in events.items() if happened])
        if hit or timeout:
            self.attempt_began = self.elapsed
        if exit is not None:
            self._enter(exit)
            self.crossings += 1
            if self.status == RUNNING and self.crossings >= self.about.get("max_crossings", math.inf):
                self.status = f"the robot has not arrived after {self.crossings} crossings"
        deadline = self.plan["goal"]["deadline"]
        if deadline is not None and self.elapsed + (self.status != ARRIVED) > deadline:
            self.status = "the deadline has passed"

    def _state_after(self, exit: Mapping[str, Any]) -> int:
        return self.plan["states"][self.state]["next"][exit["letter"]]

    def _enter(self, name: str) -> None:
        exit = self.exits[self.numbers[name]]
        self.state = self._state_after(exit)
        self.elapsed += exit["delay"]
        self.entrance, self.began, self.target = name, self.elapsed, None
        self.attempt_began = self.elapsed
        if self.state in (ACCEPTED, VIOLATED):
            self.status = ARRIVED if self.state == ACCEPTED else UNMET
        elif not self._follow_rule(None):
            self.status = f"the plan has no way on from {name}"

    def _react(self) -> None:
        if self.latent_class is not None:
            self._follow_rule(self.latent_class)
            self.latent_class = None

    def _follow_rule(self, latent_class: int | None) -> bool:
        """Take the target and the policy of this crossing's rule for a class, if there is one."""
        rules = self.rules.get((self.entrance, self.state, latent_class), ())
        if due := [rule for rule in rules if rule["after"] <= self.began]:
            self.target, self.policy = due[-1]["target"], due[-1]["policy"]
        return bool(due)

    def _signal(self, events: Collection[str]) -> None:
        for event in events if self.conduct else ():
            self.memory = self.conduct["after"][self.memory][self.conduct["events"].index(event)]

    def _rules_seen(self, moves: np.ndarray) -> dict[str, np.ndarray]:
        """What a policy sees of the rules of conduct, and the actions that a shield allows."""
        blocked, requested = (np.array(self.conduct[key][self.memory])[moves] for key in ("blocked", "requested"))
        rules = np.concatenate([blocked, requested, self.conduct["memory"][self.memory]])
        return {"rules": rules, "allowed": ~blocked | blocked.all()}
