"""What a short exhaustive search finds against each move. It reads the scene, and needs numpy alone.

The search takes chasers to chase at every step. Any other adversary may be anywhere that it could have walked to, so
it is followed for a few steps only. Positions and packs are those of `pursuit`.
"""

import numpy as np

from .boards import REACH, around, on_board
from .pursuit import SPOT_BITS, STACKS_AT, ChaseRoute, Nearest, follow, holds, offset, spot, stances
from .scene import CHASER, CHERRY, COLUMN_STEP, DOOR, FAR, LAVA, ROW_STEP, Scene, cell

LETHAL, EXPOSED, CROWDED, DOORWAY, SHADOWED, CORNERED = range(6)
DOOMED = CORNERED + 3
PER_MOVE = DOOMED + 4
RISKS = (1.0, 0.22, 0.2, 0.1, 0.7, 0.06, 0.02, 0.006, 0.9, 0.7, 0.45, 0.25)
"""About the chance of being caught that each finding adds. The move ends:

LETHAL: on an adversary.
EXPOSED, CROWDED: beside one that is no chaser, and beside several.
DOORWAY: in a door, whose far side one of those can reach in time.
SHADOWED: beside a chaser that will then share the agent's cell until the power is gone.
CORNERED, and the next two: where the adversaries together can cut off every way 1, 2 or 3 steps later. Or where
    one that is no chaser may come to share the agent's cell as the power runs out.
DOOMED, and the next three: where the chasers do catch the agent: at once, or within 3, 7 or 11 more steps.
"""
PER_TIER = 4 * PER_MOVE
TIER_WEIGHTS = (1.0, 0.1)
"""Findings go in the second tier, where a veto counts for less, if time is short or the adversaries are slow."""
LAG_RISKS = (0.015, 0.05)
"""What a move adds that leaves the way to the target, with few steps to spare and with very few."""
DAWDLE_COSTS = (0.2, 0.07)
"""What a move adds that leaves a way which is known to be good: where no chaser matters, and against one."""

_HURRY, _FEW_STEPS = 20, 60
_NEAR_STEPS, _FAR_STEPS = 4, 12
_CHASER_RANGE = 6
_BUDGET = 200
"""With so many positions tried and more to go, the agent is taken to have a way out."""


def write_hazards(
    bits: np.ndarray,
    first: int,
    moves: np.ndarray,
    scene: Scene,
    near: Nearest,
    passable: int,
    spare: int,
    speed: float,
    workspace: np.ndarray,
) -> None:
    """Set the findings in `bits` from `first` on. `passable` is a board, and `spare` the steps left over."""
    things, chasers, others, nearest_chaser = scene.things, 0, 0, FAR
    for thing in range(len(things)):
        kind, row, column = int(things[thing, 0]), int(things[thing, 1]), int(things[thing, 2])
        away = abs(row) + abs(column)
        if kind == CHASER:
            nearest_chaser = min(nearest_chaser, away)
        if away <= REACH and kind != CHERRY:
            chasers |= on_board(row, column) * (kind == CHASER)
            others |= on_board(row, column) * (kind != CHASER)
    if others == 0 and nearest_chaser > _CHASER_RANGE or scene.power > _FAR_STEPS:
        return
    first += PER_TIER * (spare < _HURRY or speed < 0.5)
    searching = scene.power <= 1 and speed > 0
    pack, cherries = near.chasers if searching and nearest_chaser <= _CHASER_RANGE else 0, near.cherries
    for move in range(4):
        way, at = int(moves[move]), first + move * PER_MOVE
        row, column = end_of(scene, 0, 0, way)
        there = on_board(row, column)
        if holds(cherries, spot(row, column)):
            continue
        if scene.power == 0 and there & (chasers | others):
            bits[at + LETHAL] = 1
        elif scene.power > 0 and speed > 0 and around(there) & chasers:
            bits[at + SHADOWED] = steps_to_stand(scene, row, column) >= scene.power
        elif 1 < scene.power <= _NEAR_STEPS and speed > 0 and around(there) & others and not there & others:
            # A patroller that shares the agent's cell goes straight on, so turning at every step shakes it off.
            bits[at + CORNERED] = others & on_board(0, 0) != 0 and way & 1 == scene.power & 1
            bits[at + CORNERED + 1] = scene.power == 2
        elif searching and not there & (chasers | others):
            beside = around(there) & others
            bits[at + EXPOSED], bits[at + CROWDED] = beside != 0, beside & beside - 1 != 0
            steps = survival(scene, pack, cherries, 0, 0, way, workspace) if pack else _FAR_STEPS
            if steps < _FAR_STEPS:
                bits[at + DOOMED + (steps > 0) + (steps > 3) + (steps > 7)] = 1
            elif others and not beside:
                steps = survival(scene, pack, cherries, others, passable, way, workspace)
                if steps < _NEAR_STEPS:
                    bits[at + (CORNERED + steps - 1 if steps else DOORWAY)] = 1


def has_hazard(bits: np.ndarray, first: int, move: int) -> bool:
    """Whether `write_hazards` found anything against a move."""
    found = 0
    for at in range(first + move * PER_MOVE, first + (move + 1) * PER_MOVE):
        found |= int(bits[at]) | int(bits[at + PER_TIER])
    return found != 0


def write_lag(bits: np.ndarray, first: int, moves: np.ndarray, scene: Scene, way: ChaseRoute, spare: int) -> None:
    """Mark the moves that leave the way past the chasers, or any shortest way. That ends a policy's endless loops."""
    spare -= 2 * way.detour
    if spare >= _FEW_STEPS or (way.move < 0 and way.tried):
        return
    for move in range(4):
        row, column = end_of(scene, 0, 0, int(moves[move]))
        closer = scene.field[cell(scene, row, column)] < scene.field[scene.here]
        bits[first + 4 * (spare < _FEW_STEPS // 2) + move] = move != way.move if way.move >= 0 else not closer


def end_of(scene: Scene, row: int, column: int, way: int) -> tuple[int, int]:
    """The offset at which a move from an offset ends."""
    moves = int(scene.field[cell(scene, row + ROW_STEP[way], column + COLUMN_STEP[way])] != FAR)
    return row + moves * ROW_STEP[way], column + moves * COLUMN_STEP[way]


def steps_to_stand(scene: Scene, row: int, column: int) -> int:
    """The steps from an offset, in a straight line, until one into a wall. That removes a chaser on the same cell."""
    if scene.field[cell(scene, row, column)] == 0:
        return 2 * int(scene.ground[cell(scene, row, column)] == DOOR)
    fewest = _FAR_STEPS
    for way in range(4):
        for steps in range(1, fewest):
            index = cell(scene, row + steps * ROW_STEP[way], column + steps * COLUMN_STEP[way])
            if scene.field[index] == FAR or scene.field[index] == 0:
                fewest = min(fewest, steps + 2 * int(scene.field[index] == 0) + FAR * int(scene.ground[index] == LAVA))
                break
    return fewest


def survival(
    scene: Scene, chasers: int, cherries: int, others: int, passable: int, way: int, workspace: np.ndarray
) -> int:
    """The most steps for which the agent stays uncaught if it begins in direction `way`, by depth-first search.

    It looks `_FAR_STEPS` ahead against the pack `chasers`, or `_NEAR_STEPS` if there is a board of `others` too. The
    target or a cherry counts as all those steps. An entry of the stack is a position, its steps and a direction.
    """
    horizon, top = _NEAR_STEPS if others else _FAR_STEPS, STACKS_AT + _NEAR_STEPS + 1
    for steps in range(_NEAR_STEPS + 1):
        others |= around(others) & passable
        workspace[STACKS_AT + steps] = others
    bottom, longest = top, 0
    workspace[top] = (chasers << SPOT_BITS | spot(0, 0)) << 6 | way
    for _ in range(_BUDGET):
        if top < bottom:
            return longest
        entry, top = int(workspace[top]), top - 1
        position, steps, way = entry >> 6, entry >> 2 & 15, entry & 3
        row, column = offset(position)
        there = cell(scene, row + ROW_STEP[way], column + COLUMN_STEP[way])
        row, column = end_of(scene, row, column, way)
        if holds(cherries, spot(row, column)):
            break
        position, index = follow(scene, position, stances(scene, position), there, way), cell(scene, row, column)
        if position < 0 or others and int(workspace[STACKS_AT + steps]) & on_board(row, column):
            continue
        if scene.field[index] == 0 and scene.ground[index] == DOOR and others:
            landing = on_board(row + ROW_STEP[way], column + COLUMN_STEP[way])
            if int(workspace[STACKS_AT + steps + 1]) & landing:
                continue
        longest = max(longest, steps + 1)
        if scene.field[index] == 0 or longest == horizon:
            break
        # The last entry is tried first, and straight on is the likeliest way out.
        for turn in (2, 1, 3, 0):
            top += 1
            workspace[top] = position << 6 | steps + 1 << 2 | (way + turn) % 4
    return horizon


def veto_tables(dawdling: tuple[bool, bool]) -> tuple[np.ndarray, np.ndarray]:
    """float32 [bits, 4] each: the risk that each bit from the hazards on adds to each move, and its cost as dawdling.

    `dawdling` says whether that counts where no chaser matters, and whether it does against one.
    """
    by_move = np.kron(np.eye(4), np.array(RISKS)[:, None])
    parts = [weight * by_move for weight in TIER_WEIGHTS] + [risk * np.eye(4) for risk in LAG_RISKS]
    risks, costs = np.concatenate(parts), np.kron(np.multiply(dawdling, DAWDLE_COSTS)[:, None], np.eye(4))
    tables = np.concatenate([risks, 0 * costs]), np.concatenate([0 * risks, costs])
    return tables[0].astype(np.float32), tables[1].astype(np.float32)
