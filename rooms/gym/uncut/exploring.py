"""Finding the rooms and doors of an uncut environment, in the manner of Go-Explore (Ecoffet et al., 2021).

An episode depends only on its seed and actions, so replaying them returns to any state that was seen, with no reset at
an entrance. From there a burst of random actions looks for doors. Rooms take turns, the nearest first, so that the
trail to a room is short before others are built on it.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from rooms.checker import USE_THE_SEED
from rooms.errors import Breach, suggestion
from rooms.gym.actions import HOLDS, random_actions
from rooms.gym.observations import Codec
from rooms.gym.pool import SingleAdapter, take_step
from rooms.gym.simulator import attempt_seed
from rooms.gym.uncut.naming import RoomNamer
from rooms.gym.uncut.schema import MAX_DOORS, MAX_ROOMS, FoundDoor, FoundRoom, FoundStart, UncutMap
from rooms.plugins import is_reference
from rooms.seeds import Purpose

_RESETS = 300
"""Episodes that are begun to count the starts."""
_TURN = 12
"""Bursts from one room before the next has its turn. Every room has at least one turn."""
_BURST = 60
_FEWEST_STEPS = 30_000
_CELLS = 1000
"""The most states to return to in one room."""
_STRIDE = 4
"""One state in this many is considered for that."""


@dataclass
class _Trail:
    """The way to a state: the first `length` of `actions`, from `seed`."""

    seed: int
    actions: list[Any]
    length: int
    tries: int = 0


@dataclass
class _Visited:
    shortest: _Trail
    cells: dict[int, _Trail] = field(default_factory=dict)
    """The shortest trail to each coarse class of observations."""
    tries: int = 0


class DoorFinder:
    def __init__(self, map: UncutMap, adapter: SingleAdapter, namer: RoomNamer, codec: Codec) -> None:
        self.map, self.adapter, self.namer, self.codec = map, adapter, namer, codec
        self.random = np.random.default_rng(0)
        self.rooms: dict[str, _Visited] = {}
        self.doors: dict[tuple[str, str], list[np.ndarray]] = {}
        """For each door, the observation's numbers after each time that it was passed."""
        self.endings: set[str | None] = set()
        """The rooms outside the goal in which episodes terminated."""
        self.unmet = {name for name in map.bad if not is_reference(name)}
        """The bad rooms that no step has entered, which may be misspelt."""
        self.starts: Counter[str] = Counter()
        self.steps = self.episodes = self.found_at = 0
        self.low: Any = np.inf
        self.high: Any = -np.inf

    def run(self, budget: int) -> UncutMap:
        """The map with the rooms, doors and starts that are found in about `budget` steps at most."""
        for _ in range(_RESETS):
            seed = self._fresh_seed()
            if (name := self._reset(seed)) is not None and name not in self.namer.goal_rooms:
                self.starts[name] += 1
                self._note_room(name, _Trail(seed, [], 0))
        if not self.starts:
            raise Breach("every episode begins in the goal or in a bad state", "Correct `goal` or `bad`")
        while self.steps < budget:
            name, room = min(self.rooms.items(), key=lambda item: (item[1].tries // _TURN, item[1].shortest.length))
            settled = room.tries >= _TURN and self.steps >= max(_FEWEST_STEPS, 1.1 * self.found_at)
            if settled and not self._missing():
                break
            self._burst(name, room)
        return self._result()

    def _reached(self) -> set[str]:
        return {*self.rooms, *(to for _, to in self.doors)}

    def _missing(self) -> list[str]:
        """The rooms that the map names and that have not been reached. Any one goal is enough."""
        reached, goals = self._reached(), self.namer.goal_rooms
        return sorted((goals if goals.isdisjoint(reached) else set()) | (self.map.rooms.keys() - reached))

    def _fresh_seed(self) -> int:
        self.episodes += 1
        return attempt_seed(Purpose.TRAIN << 56, self.episodes)

    def _reset(self, seed: int) -> str | None:
        ((observation, info),) = self.adapter.reset([0], [seed], [self.map.options])
        return self.namer.first(observation, info)

    def _note_room(self, name: str, trail: _Trail) -> None:
        if name not in self.rooms:
            self.rooms[name], self.found_at = _Visited(trail), self.steps
        elif trail.length < self.rooms[name].shortest.length:
            self.rooms[name].shortest = trail
        if len(self.rooms) + len(self.namer.goal_rooms) > MAX_ROOMS or len(self.doors) > MAX_DOORS:
            raise Breach(
                f"the room function gives over {MAX_ROOMS} rooms or {MAX_DOORS:,} doors, such as {name!r}",
                "Make the rooms larger, and round any number that names one",
            )

    def _note_cell(self, name: str, observation: Any, trail: _Trail) -> None:
        """Numbers fall into eight classes over the range seen so far, rounded to a power of two. Images are exact."""
        encoded, cells = self.codec.encode([observation]), self.rooms[name].cells
        numbers = self.codec.numbers(encoded)[0]
        self.low, self.high = np.minimum(self.low, numbers), np.maximum(self.high, numbers)
        width = np.exp2(np.ceil(np.log2(np.maximum(self.high - self.low, 1e-6)))) / 8
        rest = (rows.tobytes() for rows in encoded.values() if rows.dtype == np.uint8)
        key = zlib.crc32(b"".join([width.tobytes(), (numbers // width + 0.0).tobytes(), *rest]))
        if key not in cells or trail.length < cells[key].length:
            cells[key] = trail
        if len(cells) > _CELLS:
            del cells[next(iter(cells))]

    def _choose(self, room: _Visited) -> _Trail:
        """The shortest trail in a room's first turn, and later mostly the least tried of its cells."""
        if room.tries < _TURN or not room.cells or self.random.random() < 0.25:
            return room.shortest if room.shortest.length else _Trail(self._fresh_seed(), [], 0)
        trails = list(room.cells.values())
        weights = np.array([(1.0 + trail.tries) ** -2 for trail in trails])
        return trails[self.random.choice(len(trails), p=weights / weights.sum())]

    def _burst(self, name: str, room: _Visited) -> None:
        trail, env = self._choose(room), self.adapter.env
        trail.tries, room.tries = trail.tries + 1, room.tries + 1
        here, actions = self._reset(trail.seed), trail.actions[: trail.length]
        self.steps += 1 + trail.length
        for action in actions:
            step = take_step(env, action)
            if step.terminated or step.truncated:
                raise Breach("the same seed and actions gave different episodes", USE_THE_SEED)
        if actions and (here := self.namer.after(step, name)) != name:
            raise Breach("the same seed and actions led to different rooms", USE_THE_SEED)
        if here not in self.rooms:
            return
        moves = random_actions(self.adapter.action_space, self.random, HOLDS[room.tries % len(HOLDS)])
        for action in islice(moves, _BURST + trail.length // 4):
            step = take_step(env, action)
            actions.append(action)
            self.steps += 1
            if (there := self.namer.after(step, here)) is None:
                self.endings.add(self.namer.after(step._replace(terminated=False), here))
                if self.unmet:
                    self.unmet.discard(self.namer.named(step))
                return
            if there != here:
                self.doors.setdefault((here, there), []).append(
                    self.codec.place(self.codec.encode([step.observation]))[0]
                )
            if there in self.namer.goal_rooms or step.truncated:
                return
            if there != here:
                self._note_room(there, _Trail(trail.seed, actions, len(actions)))
            if self.steps % _STRIDE == 0:
                self._note_cell(there, step.observation, _Trail(trail.seed, actions, len(actions)))
            here = there

    def _result(self) -> UncutMap:
        reached = self._reached()
        if missing := self._missing():
            seen = sorted(filter(None, reached | self.endings))[:30]
            hint = suggestion(missing[0], seen).replace("the choices are", "it found").rstrip("?")
            raise Breach(
                f"exploring for {self.steps:,} steps did not reach {missing[0]!r}{hint}",
                "Check that name, cut the way there into more rooms, raise world.explore, or list `doors` and `start`",
            )
        if not self.doors:
            raise Breach(f"exploring for {self.steps:,} steps found no door", "Give a `goal`, or more than one room")
        order = {name: index for index, name in enumerate([*self.rooms, *sorted(reached - self.rooms.keys())])}
        doors = [
            FoundDoor(**{"from": room}, to=to, at=tuple(float(f"{value:.4g}") for value in np.mean(passed, 0)))
            for (room, to), passed in sorted(self.doors.items(), key=lambda door: [order[end] for end in door[0]])
        ]
        rooms = {name: self.map.rooms.get(name, FoundRoom()) for name in order}
        starts = [FoundStart(room=room, weight=count) for room, count in self.starts.items()]
        return self.map.model_copy(update={"rooms": rooms, "doors": tuple(doors), "start": tuple(starts)})
