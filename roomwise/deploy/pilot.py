"""Runs a controller that `roomwise export --format onnx` wrote. It needs numpy and onnxruntime alone.

An export ships this file as it is, as the package `roomwise_pilot`.
"""

import hashlib
import importlib
import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

FORMAT = 1
ACCEPTED, VIOLATED = 0, 1
"""The two final states of a goal's automaton."""

RUNNING, ARRIVED, UNMET = "running", "arrived", "the goal can no longer be met"


class Pilot:
    """One episode at a time. `status` is "running", "arrived", or the reason why it stopped.

    In a world with positions, call `step` with them. In any other, call `reset`, and then `act` and `advance`.
    """

    def __init__(self, model: str | Path) -> None:
        model = Path(model)
        self.about = json.loads(model.with_suffix(".json").read_text())
        if self.about.get("format") != FORMAT:
            raise ValueError(f"{model} was exported for another version of this package")
        files = {"model": model, "arrays": model.with_suffix(".npz"), "__init__.py": Path(__file__)}
        for name, digest in self.about["hashes"].items():
            path = files.get(name, Path(__file__).with_name(name))
            if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
                raise ValueError(f"{path} is not the file that was exported with {model.with_suffix('.json')}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # one small row at a time
        self.session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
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
        self.tracker: Any = None
        if "arrays" in self.about["hashes"]:
            with np.load(files["arrays"], allow_pickle=False) as arrays:
                self.tracker = importlib.import_module(".tracker", __package__).Tracker(arrays)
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
            raise RuntimeError(f"no episode is running ({self.status}); call reset() with a start")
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
        feed = {
            name: np.asarray(observation[name], part["type"]).reshape(1, *part["shape"])
            for name, part in self.about["inputs"].items()
        }
        actions, codes = self.session.run(["actions", "codes"], feed)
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
