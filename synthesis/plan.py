"""The frozen plan, a finite-memory high-level policy: the exit to aim for, by entrance, automaton state and time.

A plan may also have *reactions*, which read the class of the latent code on the first step of a crossing.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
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
class Reactions:
    """Rules that take over after the first step of a crossing, according to the class of that step's latent code.

    An observation is made for a target, so some rule must hold before there is a code to read.
    """

    shifts: np.ndarray
    """[policy]: the class of a code is its top bits, `code >> shift`."""
    rules: tuple[DecisionTable, ...]
    """For each class. Where it has no rule, the crossing goes on as it began."""
    limit: int
    """The crossings of an episode in which they hold. After that the plan makes for the goal, so it cannot circle."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Decision rules over the exits of `graph` and the states of `goal`. Exits and policies go by index."""

    graph: RoomGraph
    goal: Goal
    policies: tuple[str, ...]
    """The names of all the policies, sorted."""
    rules: DecisionTable
    reactions: Reactions | None = None

    @property
    def tables(self) -> tuple[DecisionTable, ...]:
        """`rules`, and then the reactions' table for each class."""
        return (self.rules, *(self.reactions.rules if self.reactions else ()))

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sorted keys, targets and policies of all the tables' rules, after one rule that nothing matches."""
        keys = [self._key(number, *rules[:3]) for number, rules in enumerate(self.tables)]
        targets, policies = zip(*(rules[3:] for rules in self.tables), strict=True)
        return np.concatenate([[-1], *keys]), np.concatenate([[NONE], *targets]), np.concatenate([[NONE], *policies])

    def _key(self, table: Any, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        untimed = (table * len(self.graph.exits) + np.asarray(entrances, np.int64)) * len(self.goal.states) + states
        latest = self.goal.deadline
        return untimed if latest is None else untimed * (latest + 1) + elapsed.clip(0, latest)

    def _rule(self, table: Any, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """[n]: the place in `_lookup` of the rule that holds, or 0."""
        keys, wanted = self._lookup[0], self._key(table, entrances, states, elapsed)
        rule, times = keys.searchsorted(wanted, "right") - 1, (self.goal.deadline or 0) + 1
        return rule * ((keys[rule] // times == wanted // times) & (entrances >= 0) & (states >= 0))

    def choose(
        self, entrances: np.ndarray, states: np.ndarray, elapsed: np.ndarray, classes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Targets [n] and policies [n], from entrances, automaton states and elapsed steps [n]; `NONE` with no rule.

        They are for the first step of a crossing, or, given the latent `classes` [n] of that step, for the rest of it.
        """
        rule = self._rule(0, entrances, states, elapsed)
        if classes is not None and self.reactions:
            reaction = self._rule(classes + 1, entrances, states, elapsed)
            rule = np.where(reaction, reaction, rule)
        return self._lookup[1][rule], self._lookup[2][rule]

    def route(
        self, start: int | None = None, steps: Callable[[int, int, int], float] | None = None
    ) -> list[tuple[int, int, int]]:
        """Each crossing's entrance, target and policy if all reach their targets, by default from the likeliest start.

        It leaves reactions out. Under a deadline the plan reads the clock, and `steps` says how long a crossing takes.
        """
        likeliest = max(self.graph.starts, key=lambda index: self.graph.exits[index].chance)
        return self.routes([likeliest if start is None else start], steps)[0]

    def routes(
        self, starts: Sequence[int] | None = None, steps: Callable[[int, int, int], float] | None = None
    ) -> list[list[tuple[int, int, int]]]:
        """The `route` from each of `starts`, by default from all. One that would circle ends where it closes."""
        exits, entrances = self.graph.exits, np.array(self.graph.starts if starts is None else starts)
        routes: list[dict[tuple[int, int], tuple[int, int, int]]] = [{} for _ in entrances]
        states, elapsed = np.full(len(entrances), self.goal.initial), np.zeros(len(entrances))
        going = list(range(len(entrances)))
        while going:
            states[going] = self.goal.after(states[going], entrances[going])
            elapsed[going] += [exits[entrance].delay for entrance in entrances[going]]
            chosen = self.choose(entrances[going], states[going], np.rint(elapsed[going]).astype(np.int64))
            rows, going = np.column_stack([going, entrances[going], states[going], *chosen]).tolist(), []
            for index, entrance, state, target, policy in rows:
                if state > VIOLATED and target != NONE and (entrance, state) not in routes[index]:
                    routes[index][entrance, state] = entrance, target, policy
                    elapsed[index] += steps(entrance, target, policy) if steps else 0
                    entrances[index] = target
                    going.append(index)
        return [list(route.values()) for route in routes]

    def fingerprint(self) -> str:
        """A hash of all that its choices and its verdicts depend on."""
        goal, exits = self.goal, self.graph.exits
        names = [[exit.name for exit in exits], [int(exit.delay) for exit in exits], self.policies]
        digest = hashlib.sha256(json.dumps([goal.spec, goal.deadline, goal.initial, *names]).encode())
        for array in (goal.table, goal.letter, *self.rules):
            digest.update(array.astype("<i8").tobytes())
        if reactions := self.reactions:
            tables = [np.column_stack(rules).tolist() for rules in reactions.rules]
            digest.update(json.dumps([reactions.shifts.tolist(), tables, int(reactions.limit)]).encode())
        return digest.hexdigest()

    def to_json(self) -> str:
        """The plan by name, with the graph and the goal's automaton: all that a controller needs but the policies."""
        goal, rooms, exits = self.goal, self.graph.rooms, self.graph.exits
        room_names = {OUTSIDE: None} | {index: room.name for index, room in enumerate(rooms)}

        def named(rules: DecisionTable) -> list[dict[str, Any]]:
            return [
                {
                    "room": room_names[exits[entrance].to],
                    "entrance": exits[entrance].name,
                    "state": state,
                    "after": after,
                    "target": exits[target].name,
                    "policy": self.policies[policy],
                }
                for entrance, state, after, target, policy in np.column_stack(rules).tolist()
            ]

        sections: dict[str, Any] = {
            "goal": {"spec": goal.spec, "deadline": goal.deadline, "initial": goal.initial},
            "policies": list(self.policies),
            "rules": named(self.rules),
            "states": [{"left": text, "next": row} for text, row in zip(goal.states, goal.table.tolist(), strict=True)],
            "rooms": [{"name": room.name, "position": room.position} for room in rooms],
            "exits": [
                {field: getattr(exit, field) for field in Exit.__dataclass_fields__}
                | {"room": room_names[exit.room], "to": room_names[exit.to], "labels": sorted(exit.labels)}
                | {"letter": letter}
                for exit, letter in zip(exits, goal.letter.tolist(), strict=True)
            ],
        }
        if reactions := self.reactions:
            sections["reactions"] = {
                "limit": reactions.limit,
                "rules": [named(rules) for rules in reactions.rules],
                "shifts": dict(zip(self.policies, reactions.shifts.tolist(), strict=True)),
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

    def table(rules: list[dict[str, Any]]) -> DecisionTable:
        rows = sorted(
            (numbers[rule["entrance"]], rule["state"], rule["after"], numbers[rule["target"]], policies[rule["policy"]])
            for rule in rules
        )
        return DecisionTable(*np.array(rows, np.int64).reshape(-1, 5).T)

    reactions = None
    if stored := data.get("reactions"):
        shifts = np.array([stored["shifts"][name] for name in policies], np.int64)
        reactions = Reactions(shifts, tuple(map(table, stored["rules"])), int(stored["limit"]))
    return Plan(RoomGraph(rooms, exits), goal, tuple(policies), table(data["rules"]), reactions)
