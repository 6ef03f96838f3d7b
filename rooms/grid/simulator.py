"""A batch of grid-world episodes, and two scripted baselines that act on its observations."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from rooms.grid import dynamics, features, pursuit, sensing
from rooms.grid.features import VIEW
from rooms.grid.state import AGENT, State, kernel
from rooms.grid.tables import ADVERSARY, PAD, SPOT, Tables
from rooms.grid.tracker import KINDS
from rooms.protocol import MOVES, NONE, PACKED, Observation, Sprite, Step


@kernel
def _are_moves(actions: np.ndarray, targets: np.ndarray) -> bool:
    right = True
    for slot in range(len(targets)):
        right &= (actions[slot] >> 2 == 0) | (targets[slot] == NONE)
    return right


@kernel
def _are_exits(targets: np.ndarray, exits: np.ndarray, agents: np.ndarray) -> bool:
    for slot, target in enumerate(targets):
        if target != NONE and not (0 <= target < len(exits) and exits[target].room == agents[slot].room):
            return False
    return True


class GridSimulator:
    def __init__(self, tables: Tables, size: int, bitmap: bool) -> None:
        self.tables, self.size, self.bitmap = tables, size, bitmap
        self.state = State(
            np.zeros(size, AGENT),
            np.zeros((size, tables.rooms["homes"].max() + tables.rules["crowd"][0]), ADVERSARY),
            np.zeros((size, tables.rooms["cherries"].max()), SPOT),
            np.zeros((size, len(tables.vehicles)), np.int32),
            np.zeros((0, 3), np.int32),
            np.zeros(pursuit.WORKSPACE, np.int64),
        )
        self._words, self._shaped = np.zeros(-(-features.SIZE // 8), np.uint64), True
        self._cherry_counts = self.state.agents["cherries"]
        self.state.agents["room"] = -2
        self._make_room_for_cherries()

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self._begin(slots, seeds, np.full(len(slots), NONE, np.int32))

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        if (self.tables.exits["to"][entrances] < 0).any():
            raise ValueError("an entrance must lead into a room")
        self._begin(slots, seeds, np.array(entrances, np.int32))

    def observe(self, targets: np.ndarray) -> Observation:
        if self.bitmap:
            bits = np.zeros((self.size, sensing.BITMAP_SIZE), np.uint8)
            sensing.observe_bitmap(self.tables, self.state, self._checked(targets), bits)
            return {VIEW: bits}
        seen = self.observe_packed(targets)
        return {VIEW: np.unpackbits(seen.pop(PACKED), axis=1, count=features.SIZE, bitorder="little"), **seen}

    def observe_packed(self, targets: np.ndarray) -> Observation:
        if self.bitmap:
            return {PACKED: np.packbits(self.observe(targets)[VIEW], axis=1, bitorder="little")}
        packed, moves = np.zeros((self.size, len(self._words)), np.uint8), np.zeros((self.size, 4), np.int8)
        scratch = self._words.view(np.uint8), self._words
        sensing.observe_features(self.tables, self.state, self._checked(targets), *scratch, packed, moves)
        return {PACKED: packed, MOVES: moves}

    def skip_rewards(self) -> None:
        self._shaped = False

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        targets, actions = self._checked(targets), np.ascontiguousarray(actions, np.int64)
        if actions.shape != targets.shape or not _are_moves(actions, targets):
            raise ValueError("each slot needs an action from 0 to 3")
        if self._cherry_counts.max() + 2 > self.state.cherries.shape[1]:
            self._make_room_for_cherries()
        result = Step.quiet(self.size)
        dynamics.step(self.tables, self.state, actions, targets, self._shaped, result)
        return result

    def touched(self) -> np.ndarray:
        return self.state.agents["touched"].copy()

    def moves_made(self) -> np.ndarray:
        return np.column_stack([self.state.agents["action"], self.state.agents["forced"]])

    def close(self) -> None:
        """There is nothing to release."""

    def sprites(self, slot: int) -> list[Sprite]:
        state, agent = self.state, self.state.agents[slot]
        adversaries, own = state.adversaries[slot, : agent["adversaries"]], state.agents[slot, None]
        found = _sprites(repeat("cherry"), state.cherries[slot, : agent["cherries"]])
        found += _sprites([KINDS[kind] for kind in adversaries["kind"].tolist()], adversaries)
        for pose in self.tables.poses[state.poses[slot]]:
            found += _sprites(repeat("vehicle"), self.tables.footprints[pose["first_cell"] :][: pose["cells"]])
        return found + _sprites(["power"] * bool(agent["power"]), own) + _sprites(["agent"], own)

    # The kernels check no bounds, so their arguments are checked here.

    def _begin(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> np.ndarray:
        slots, seeds = np.arange(self.size)[slots], np.ascontiguousarray(seeds, np.int64)
        if not len(slots) == len(seeds) == len(entrances) or (entrances < NONE).any():
            raise ValueError("each slot needs one seed and one entrance")
        dynamics.reset(self.tables, self.state, slots, seeds, entrances)
        return entrances

    def _checked(self, targets: np.ndarray) -> np.ndarray:
        targets = np.ascontiguousarray(targets, np.int32)
        if targets.shape != (self.size,) or not _are_exits(targets, self.tables.exits, self.state.agents):
            raise ValueError("each slot must have been reset, and its target must be an exit of its room")
        return targets

    def _make_room_for_cherries(self) -> None:
        old = self.state.cherries
        cherries = np.concatenate([old, np.zeros((self.size, old.shape[1] + 8), SPOT)], axis=1)
        covered = len(self.tables.vehicles) * self.tables.poses["cells"].max(initial=0)
        covered += self.state.adversaries.shape[1] * len(self.tables.body)
        things = np.zeros((cherries.shape[1] + covered + 1, 3), np.int32)
        self.state = self.state._replace(cherries=cherries, things=things)


def _moves(observation: Observation) -> np.ndarray:
    """uint8 [slot, move, bit]: the features of each of the policy's four moves."""
    return observation[VIEW][:, features.MOVE_BITS : features.GROUND_BITS].reshape(-1, 4, features.PER_MOVE)


def _score(moves: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Closer beats staying, which beats farther; ties fall at random."""
    progress = moves[..., features.CLOSER].astype(np.float32) - moves[..., features.FARTHER]
    return progress - 100.0 * moves[..., features.DEADLY] + 0.5 * random.random(progress.shape, np.float32)


def shortest(observation: Observation, random: np.random.Generator) -> np.ndarray:
    """Follow a shortest path."""
    return _score(_moves(observation), random).argmax(1)


def dodger(observation: Observation, random: np.random.Generator) -> np.ndarray:
    """Follow a shortest path, but without power never end on or beside an adversary if another move avoids it."""
    moves = _moves(observation)
    exposed = moves[..., features.THREAT :].reshape(*moves.shape[:2], -1, 3)[..., :2].any((2, 3))
    return (_score(moves, random) - 10.0 * exposed).argmax(1)


def _sprites(kinds: Iterable[str], cells: np.ndarray) -> list[Sprite]:
    return list(map(Sprite, kinds, (cells["row"] - PAD).tolist(), (cells["column"] - PAD).tolist()))
