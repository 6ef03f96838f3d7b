"""The rules of the grid world, compiled.

The kernels allocate nothing, so they are compiled without reference counting, which would cost more than they do.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from rooms.chance import GAMMA, mix, unit
from rooms.graph import OUTSIDE
from rooms.grid.features import CHASER, CHERRY_STEPS, COLUMN_STEP, FAR, LAVA, PATROLLER, ROW_STEP, THING_RANGE
from rooms.grid.tables import Tables
from rooms.protocol import NONE, Step

LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
kernel = njit(cache=True, nogil=True, **LEAN)
inlined = njit(inline="always", **LEAN)

AGENT = np.dtype(
    [("random", np.uint64), ("noise", np.uint64)]
    + [
        (name, np.int32)
        for name in ("row", "column", "room", "entry_row", "entry_column", "lives", "clock", "power")
        + ("adversaries", "cherries")
    ],
    align=True,
)
"""`noise` decides which detections are missed; `adversaries` and `cherries` count the slot's rows in use."""

Agent = Any
"""A record of type `AGENT`."""

STAY = 4
_CHOICES = np.array([([way for way in range(4) if free >> way & 1] + [STAY] * 5)[:5] for free in range(16)], np.int8)
_CHOICE_COUNTS = np.array([free.bit_count() + 1 for free in range(16)], np.int8)
_ROWS, _COLUMNS = np.array([*ROW_STEP, 0], np.int8), np.array([*COLUMN_STEP, 0], np.int8)
_CLEARANCE = 4
_HURRY = 5
"""With no more steps than these to spare, a move that gains nothing is charged `late_cost`."""


class State(NamedTuple):
    """Arrays with one row per slot."""

    agents: np.ndarray
    adversaries: np.ndarray
    cherries: np.ndarray
    poses: np.ndarray


@inlined
def _uniform(agent: Agent) -> float:
    agent.random += GAMMA
    return unit(mix(agent.random))


@inlined
def _below(agent: Agent, count: int) -> int:
    return int(_uniform(agent) * count)


@inlined
def gap(pose: Any, row: int, column: int) -> int:
    """How many rows or columns a cell lies outside the box around a vehicle's pose."""
    return max(pose.top - row, row - pose.bottom, pose.left - column, column - pose.right)


@kernel
def _stock(world: Tables, state: State, slot: int) -> None:
    """Put adversaries and cherries where the map has them."""
    agent = state.agents[slot]
    room = world.rooms[agent.room]
    agent.adversaries, agent.cherries, agent.power = room.homes, room.cherries, 0
    for index in range(room.homes):
        state.adversaries[slot, index] = world.homes[room.first_home + index]
    for index in range(room.cherries):
        state.cherries[slot, index] = world.cherries[room.first_cherry + index]


@inlined
def _begin_crossing(world: Tables, agent: Agent) -> None:
    agent.entry_row, agent.entry_column = agent.row, agent.column
    agent.lives, agent.clock = world.rules[0].lives, 0


@kernel
def _scatter(world: Tables, state: State, slot: int) -> None:
    """For practice: each adversary moves to a random cell of its room, and part of the step limit may be spent."""
    agent = state.agents[slot]
    for index in range(agent.adversaries):
        adversary = state.adversaries[slot, index]
        room = world.rooms[world.cells[adversary.row, adversary.column].room]
        spot = world.floors[room.first_floor + _below(agent, room.floors)]
        if abs(spot.row - agent.row) + abs(spot.column - agent.column) >= _CLEARANCE:
            adversary.row, adversary.column = spot.row, spot.column
    if _uniform(agent) < 0.15:
        agent.clock = max(world.rules[0].room_steps - 15 - _below(agent, 30), 0)


@kernel
def reset(world: Tables, state: State, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
    """Begin episodes at `entrances`. Where one is `NONE`, a start is drawn and written there."""
    for index in range(len(slots)):
        slot = slots[index]
        agent = state.agents[slot]
        agent.random = mix(np.uint64(seeds[index]))
        agent.noise = mix(~agent.random)
        if entrances[index] == NONE:
            entrances[index] = world.starts[_below(agent, len(world.starts))]
        exit = world.exits[entrances[index]]
        passage = world.passages[exit.first_passage + _below(agent, exit.passages)]
        agent.row, agent.column, agent.room = passage.landing_row, passage.landing_column, exit.to
        _begin_crossing(world, agent)
        _stock(world, state, slot)
        if world.rules[0].scatter:
            _scatter(world, state, slot)
        for number in range(len(world.vehicles)):
            vehicle = world.vehicles[number]
            # A vehicle does not begin on top of the agent: it drives on to the first pose that is clear of it.
            stage = _below(agent, vehicle.poses)
            for later in range(vehicle.poses):
                state.poses[slot, number] = vehicle.first_pose + (stage + later) % vehicle.poses
                if gap(world.poses[state.poses[slot, number]], agent.row, agent.column) >= _CLEARANCE:
                    break


@inlined
def _patrol(adversary: Any, free: int) -> int:
    if free == 0:
        return STAY
    if free >> adversary.former & 1:
        adversary.heading = adversary.former
    while not free >> adversary.heading & 1:
        adversary.former = adversary.heading
        adversary.heading = (adversary.heading + 1) % 4
    return adversary.heading


@inlined
def _chase(rows: int, columns: int, free: int) -> int:
    """The first free move that gets closer to an agent so far away. Any other move loses ground, so else it stays."""
    closer = free & ((columns > 0) | (rows > 0) << 1 | (columns < 0) << 2 | (rows < 0) << 3)
    return _CHOICES[closer, 0]


@inlined
def _move_adversaries(world: Tables, state: State, slot: int) -> None:
    agent, speed = state.agents[slot], world.rules[0].adversary_speed
    index = 0
    while index < agent.adversaries:
        adversary = state.adversaries[slot, index]
        rows, columns = agent.row - adversary.row, agent.column - adversary.column
        if agent.power > 0 and rows == 0 and columns == 0:
            agent.adversaries -= 1
            state.adversaries[slot, index] = state.adversaries[slot, agent.adversaries]
            continue
        index += 1
        if speed < 1 and _uniform(agent) >= speed:
            continue
        free = world.cells[adversary.row, adversary.column].free
        if adversary.kind == PATROLLER:
            way = _patrol(adversary, free)
        elif adversary.kind == CHASER and _uniform(agent) < world.chase[abs(rows) + abs(columns)]:
            way = _chase(rows, columns, free)
        else:
            way = _CHOICES[free, _below(agent, _CHOICE_COUNTS[free])]
        adversary.row += _ROWS[way]
        adversary.column += _COLUMNS[way]
    for number in range(len(world.vehicles)):
        vehicle = world.vehicles[number]
        if _uniform(agent) < vehicle.speed:
            stage = state.poses[slot, number] - vehicle.first_pose
            state.poses[slot, number] = vehicle.first_pose + (stage + 1) % vehicle.poses


@inlined
def _is_caught(world: Tables, state: State, slot: int) -> bool:
    agent = state.agents[slot]
    row, column = agent.row, agent.column
    caught = False
    for index in range(agent.adversaries if agent.power == 0 else 0):
        adversary = state.adversaries[slot, index]
        caught |= (adversary.row == row) & (adversary.column == column)
    for number in range(len(world.vehicles)):
        pose = world.poses[state.poses[slot, number]]
        if gap(pose, row, column) <= 0:
            for index in range(pose.first_cell, pose.first_cell + pose.cells):
                caught |= (world.footprints[index].row == row) & (world.footprints[index].column == column)
    return caught


@inlined
def _cherry_at(state: State, slot: int, row: int, column: int) -> int:
    found = -1
    for index in range(state.agents[slot].cherries):
        if state.cherries[slot, index].row == row and state.cherries[slot, index].column == column:
            found = index
    return found


@inlined
def _tick(world: Tables, state: State, slot: int, result: Step) -> bool:
    """All that follows the agent's move. Returns whether it was caught."""
    agent, rules = state.agents[slot], world.rules[0]
    taken = _cherry_at(state, slot, agent.row, agent.column)
    if taken >= 0:
        agent.cherries -= 1
        state.cherries[slot, taken] = state.cherries[slot, agent.cherries]
        agent.power += rules.cherry_power
        result.reward[slot] += rules.cherry_reward
    if _uniform(agent) < rules.cherry_chance:
        room = world.rooms[agent.room]
        spot = world.floors[room.first_floor + _below(agent, room.floors)]
        if _cherry_at(state, slot, spot.row, spot.column) < 0:
            state.cherries[slot, agent.cherries] = spot
            agent.cherries += 1
    caught = world.cells[agent.row, agent.column].ground == LAVA or _is_caught(world, state, slot)
    if not caught:
        _move_adversaries(world, state, slot)
        caught = _is_caught(world, state, slot)
        agent.power = max(agent.power - 1, 0)
    return caught


@inlined
def _passage_at(world: Tables, room: int, row: int, column: int, target: int) -> int:
    """The passage out of `room` on a cell, the target's if there are several, or -1."""
    found, passage = -1, world.cells[row, column].first_passage
    while passage >= 0:
        exit = world.passages[passage].exit
        if world.exits[exit].room == room and (found < 0 or exit == target):
            found = passage
        passage = world.passages[passage].next
    return found


@inlined
def _is_calm(world: Tables, state: State, slot: int) -> bool:
    """Whether the agent has no reason to leave the shortest way."""
    agent, calm = state.agents[slot], True
    for index in range(agent.adversaries):
        adversary = state.adversaries[slot, index]
        calm &= max(abs(adversary.row - agent.row), abs(adversary.column - agent.column)) > THING_RANGE
    for number in range(len(world.vehicles)):
        calm &= gap(world.poses[state.poses[slot, number]], agent.row, agent.column) > THING_RANGE
    for index in range(agent.cherries if agent.clock < CHERRY_STEPS else 0):
        calm &= world.cells[state.cherries[slot, index].row, state.cherries[slot, index].column].room != agent.room
    return calm


@inlined
def _walk(world: Tables, state: State, slot: int, way: int, target: int) -> float:
    """Move the agent, and return the move's shaping reward."""
    agent = state.agents[slot]
    room, rules = world.rooms[agent.room], world.rules[0]
    here = world.exits[target].field + (agent.row - room.top) * room.width + agent.column - room.left
    there = here + _ROWS[way] * room.width + _COLUMNS[way]
    row, column = agent.row + _ROWS[way], agent.column + _COLUMNS[way]
    gained = 0
    if world.fields[there] != FAR:
        gained = 1 if world.fields[there] < world.fields[here] else -1
    reward = gained * rules.progress_reward + room.reward
    if gained < 1:
        reward -= rules.late_cost * (agent.clock + world.fields[here] + _HURRY >= rules.room_steps)
        reward -= rules.idle_cost * _is_calm(world, state, slot)
    if gained != 0 or world.cells[row, column].ground == LAVA:
        agent.row, agent.column = row, column
    return reward


@kernel
def step(world: Tables, state: State, actions: np.ndarray, targets: np.ndarray, result: Step) -> None:
    """A slot must have room for two more cherries. Its target must be an exit of the room that it is in."""
    rules = world.rules[0]
    for slot in range(len(targets)):
        target = targets[slot]
        if target == NONE:
            continue
        agent = state.agents[slot]
        stood_on = _passage_at(world, agent.room, agent.row, agent.column, target)
        way = _below(agent, 4) if rules.slip > 0 and _uniform(agent) < rules.slip else actions[slot]
        result.reward[slot] = _walk(world, state, slot, way, target)
        agent.clock += 1
        agent.noise = mix(agent.noise + np.uint64(1))

        # A door adds a second, forced tick.
        for forced in range(2):
            hit = _tick(world, state, slot, result)
            result.hit[slot] |= hit
            if hit and agent.lives == 1:
                break
            if hit:
                agent.row, agent.column = agent.entry_row, agent.entry_column
            if forced:
                break
            passage = _passage_at(world, agent.room, agent.row, agent.column, target)
            if passage < 0:
                break
            index = world.passages[passage].exit
            exit = world.exits[index]
            if exit.door < 0 and index != target and stood_on >= 0 and world.passages[stood_on].exit == index:
                break
            result.exit[slot] = index
            if exit.to == OUTSIDE:
                agent.clock = 0
                break
            if exit.door >= 0:
                agent.row, agent.column = world.passages[passage].landing_row, world.passages[passage].landing_column
                agent.room = exit.to
            if exit.door >= 0 or (rules.independent and not hit):
                _begin_crossing(world, agent)
            if rules.independent and not hit:
                _stock(world, state, slot)
            if exit.door < 0 or rules.independent:
                break

        # Reaching the target on the last allowed step is in time; the next crossing then has one step left.
        late = agent.clock >= rules.room_steps and result.exit[slot] != target
        if result.hit[slot] or late:
            result.timeout[slot] = not result.hit[slot]
            agent.lives -= 1
            agent.clock = 0
            if agent.lives == 0:
                result.failed[slot], result.exit[slot] = True, NONE
