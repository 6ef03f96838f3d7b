"""The frozen plan, a finite-memory high-level policy: the exit to aim for, by entrance, automaton state and time."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rooms.graph import OUTSIDE, Exit, Room, RoomGraph
from rooms.protocol import NONE
from synthesis.logic.goals import VIOLATED, Goal


class DecisionTable(NamedTuple):
    """One entry for each rule, in order of the first three columns."""

    entrance: np.ndarray
    state: np.ndarray
    after: np.ndarray
    """The rule holds from this many steps on, until the next one for its entrance and state."""
    target: np.ndarray
    policy: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """Decision rules over the exits of `graph` and the states of `goal`. Exits and policies go by index."""

    graph: RoomGraph
    goal: Goal
    policies: tuple[str, ...]
    """The names of all the policies, sorted."""
    rules: DecisionTable

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._key(self.rules.entrance, self.rules.state, self.rules.after)

    def _key(self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        latest = self.goal.deadline or 0
        untimed = np.asarray(entrances, np.int64) * len(self.goal.states) + states
        return untimed * (latest + 1) + elapsed.clip(0, latest)

    def choose(self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Targets [n] and policies [n], from entrances, automaton states and elapsed steps [n]; `NONE` with no rule."""
        rules = self.rules
        if not len(rules.target):
            return np.full(len(entrances), NONE), np.full(len(entrances), NONE)
        rule = np.searchsorted(self._keys, self._key(entrances, states, elapsed), "right") - 1
        found = (rule >= 0) & (rules.entrance[rule] == entrances) & (rules.state[rule] == states)
        return np.where(found, rules.target[rule], NONE), np.where(found, rules.policy[rule], NONE)

    def route(
        self, start: int | None = None, steps: Callable[[int, int, int], float] | None = None
    ) -> list[tuple[int, int, int]]:
        """Each crossing's entrance, target and policy if all reach their targets, by default from the likeliest start.

        Under a deadline the plan reads the clock, and `steps` says how long a crossing takes.
        """
        exits = self.graph.exits
        entrance = max(self.graph.starts, key=lambda index: exits[index].chance) if start is None else start
        state, elapsed = int(self.goal.after(self.goal.initial, entrance)), float(exits[entrance].delay)
        legs: dict[tuple[int, int], tuple[int, int, int]] = {}
        while state > VIOLATED and (entrance, state) not in legs:
            situation = np.array([[entrance], [state], [round(elapsed)]])
            target, policy = (int(column[0]) for column in self.choose(*situation))
            if target == NONE:
                break
            legs[entrance, state] = (entrance, target, policy)
            elapsed += exits[target].delay + (steps(entrance, target, policy) if steps else 0)
            entrance, state = target, int(self.goal.after(state, target))
        return list(legs.values())

    def fingerprint(self) -> str:
        """A hash of all that its choices and its verdicts depend on."""
        goal, exits = self.goal, self.graph.exits
        names = [[exit.name for exit in exits], [int(exit.delay) for exit in exits], self.policies]
        digest = hashlib.sha256(json.dumps([goal.spec, goal.deadline, goal.initial, *names]).encode())
        for array in (goal.table, goal.letter, *self.rules):
            digest.update(array.astype("<i8").tobytes())
        return digest.hexdigest()

    def to_json(self) -> str:
        """The plan by name, with the graph and the goal's automaton: all that a controller needs but the policies."""
        goal, rooms, exits = self.goal, self.graph.rooms, self.graph.exits
        room_names = {OUTSIDE: None} | {index: room.name for index, room in enumerate(rooms)}
        sections: dict[str, Any] = {
            "goal": {"spec": goal.spec, "deadline": goal.deadline, "initial": goal.initial},
            "policies": list(self.policies),
            "rules": [
                {
                    "room": room_names[exits[entrance].to],
                    "entrance": exits[entrance].name,
                    "state": state,
                    "after": after,
                    "target": exits[target].name,
                    "policy": self.policies[policy],
                }
                for entrance, state, after, target, policy in np.column_stack(self.rules).tolist()
            ],
            "states": [{"left": text, "next": row} for text, row in zip(goal.states, goal.table.tolist(), strict=True)],
            "rooms": [{"name": room.name, "position": room.position} for room in rooms],
            "exits": [
                {field: getattr(exit, field) for field in Exit.__dataclass_fields__}
                | {"room": room_names[exit.room], "to": room_names[exit.to], "labels": sorted(exit.labels)}
                | {"letter": letter}
                for exit, letter in zip(exits, goal.letter.tolist(), strict=True)
            ],
        }
        # Worlds may hand over numpy's numbers.
        return json.dumps(sections, default=lambda number: number.item())

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        """Raises ValueError where the text is not a plan."""
        try:
            return _read(json.loads(text))
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise ValueError(f"not a plan ({type(error).__name__}: {error})") from None


def _read(data: dict[str, Any]) -> Plan:
    def placed(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"position": fields["position"] and tuple(fields["position"])}

    rooms = tuple(Room(**placed(room)) for room in data["rooms"])
    room_numbers = {None: OUTSIDE} | {room.name: index for index, room in enumerate(rooms)}
    letter = np.array([exit.pop("letter") for exit in data["exits"]], np.int64)
    for exit in data["exits"]:
        exit.update(room=room_numbers[exit["room"]], to=room_numbers[exit["to"]], labels=frozenset(exit["labels"]))
    exits = tuple(Exit(**placed(exit)) for exit in data["exits"])
    goal = Goal(
        **data["goal"],
        states=tuple(state["left"] for state in data["states"]),
        table=np.array([state["next"] for state in data["states"]], np.int64),
        letter=letter,
    )
    numbers = {exit.name: index for index, exit in enumerate(exits)}
    policies = {name: index for index, name in enumerate(data["policies"])}
    rows = sorted(
        (numbers[rule["entrance"]], rule["state"], rule["after"], numbers[rule["target"]], policies[rule["policy"]])
        for rule in data["rules"]
    )
    rules = DecisionTable(*np.array(rows, np.int64).reshape(-1, 5).T)
    return Plan(RoomGraph(rooms, exits), goal, tuple(policies), rules)
