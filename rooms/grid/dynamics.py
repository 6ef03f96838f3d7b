"""The rules of the grid world, compiled."""

import numpy as np

from rooms.chance import GAMMA, mix, unit
from rooms.graph import OUTSIDE
from rooms.grid.features import PATIENT_STEPS, THING_RANGE, is_overdue
from rooms.grid.pursuit import NOTICE
from rooms.grid.scene import CHASER, COLUMN_STEP, FAR, LAVA, PATROLLER, ROW_STEP, WANDERER
from rooms.grid.sensing import sees_obstacle, way_around
from rooms.grid.state import Agent, State, gap, inlined, kernel
from rooms.grid.tables import Tables
from rooms.protocol import NONE, Step

STAY = 4
_CHOICES = np.array([([way for way in range(4) if free >> way & 1] + [STAY] * 5)[:5] for free in range(16)], np.int8)
_CHOICE_COUNTS = np.array([free.bit_count() + 1 for free in range(16)], np.uint64)
_HALF, _LOWER_HALF = np.uint64(32), np.uint64(2**32 - 1)
_ROWS, _COLUMNS = np.array([*ROW_STEP, 0], np.int8), np.array([*COLUMN_STEP, 0], np.int8)
_CLEARANCE = 4
_DRAWS = 1000
"""After so many draws that are too close to the agent, a wanderer begins there all the same."""
_MIN_SLACK = 5
"""With no more steps than these to spare, a move that gains nothing is charged `late_cost`."""


@inlined
def _uniform(agent: Agent) -> float:
    agent.random += GAMMA
    return unit(mix(agent.random))


@inlined
def _below(agent: Agent, count: int) -> int:
    return int(_uniform(agent) * count)


@inlined
def _is_clear(world: Tables, agent: Agent, row: int, column: int) -> bool:
    """Whether an adversary may begin on a cell."""
    return abs(row - agent.row) + abs(column - agent.column) >= _CLEARANCE + world.rules[0].span


@inlined
def _draw_crowd(world: Tables, state: State, slot: int) -> None:
    """With independent rooms, only those that fall in the agent's room are in play."""
    agent, rules = state.agents[slot], world.rules[0]
    room = world.rooms[agent.room]
    choices = world.floors[room.first_floor : room.first_floor + room.floors] if rules.independent else world.crowd
    for _ in range(rules.crowd):
        spot = world.crowd[_below(agent, len(world.crowd))]
        if rules.independent and world.cells[spot.row, spot.column].room != agent.room:
            continue
        for _ in range(_DRAWS):
            if _is_clear(world, agent, spot.row, spot.column):
                break
            spot = choices[_below(agent, len(choices))]
        adversary = state.adversaries[slot, agent.adversaries]
        adversary.row, adversary.column, adversary.kind = spot.row, spot.column, WANDERER
        agent.adversaries += 1


@kernel
def _populate(world: Tables, state: State, slot: int) -> None:
    """Put adversaries and cherries where the map has them, and draw the crowd."""
    agent = state.agents[slot]
    room = world.rooms[agent.room]
    agent.adversaries, agent.cherries, agent.power = room.homes, room.cherries, 0
    for index in range(room.homes):
        state.adversaries[slot, index] = world.homes[room.first_home + index]
    for index in range(room.cherries):
        state.cherries[slot, index] = world.cherries[room.first_cherry + index]
    _draw_crowd(world, state, slot)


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
        if _is_clear(world, agent, spot.row, spot.column):
            adversary.row, adversary.column = spot.row, spot.column
    if _uniform(agent) < 0.15:
        agent.clock = max(world.rules[0].room_steps - 15 - _below(agent, 30), 0)


@kernel
def reset(world: Tables, state: State, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
    """Begin episodes in `slots` [n] at `entrances` [n]. Where one is `NONE`, a start is drawn and written there."""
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
        agent.in_door, agent.action, agent.forced, agent.touched = False, NONE, NONE, NONE
        _begin_crossing(world, agent)
        _populate(world, state, slot)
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


def _patrol(free: int, heading: int, former: int) -> tuple[int, int, int]:
    """A patroller's move, and its heading and former heading afterwards."""
    if free == 0:
        return STAY, heading, former
    if free >> former & 1:
        heading = former
    while not free >> heading & 1:
        former, heading = heading, (heading + 1) % 4
    return heading, heading, former


_PATROLS = np.array([_patrol(*case) for case in np.ndindex(16, 4, 4)], np.int8)


@inlined
def _chase(rows: int, columns: int, free: int) -> int:
    """The first free move that gets closer to an agent so far away. Any other move loses ground, so else it stays."""
    closer = free & ((columns > 0) | (rows > 0) << 1 | (columns < 0) << 2 | (rows < 0) << 3)
    return _CHOICES[closer, 0]


@inlined
def _remove_adversaries(state: State, slot: int) -> int:
    """Remove those on the agent's cell, and return how many of them were chasers."""
    agent, index, chasers = state.agents[slot], 0, 0
    while index < agent.adversaries:
        adversary = state.adversaries[slot, index]
        if adversary.row == agent.row and adversary.column == agent.column:
            chasers += adversary.kind == CHASER
            agent.adversaries -= 1
            state.adversaries[slot, index] = state.adversaries[slot, agent.adversaries]
        else:
            index += 1
    return chasers


@inlined
def _move_adversaries(world: Tables, state: State, slot: int) -> None:
    """Chance decides by arithmetic and tables here, since a branch on it would be mispredicted half the time."""
    agent, speed = state.agents[slot], world.rules[0].adversary_speed
    row, column, random = agent.row, agent.column, agent.random
    for index in range(agent.adversaries):
        adversary = state.adversaries[slot, index]
        if speed < 1:
            random += GAMMA
            if unit(mix(random)) >= speed:
                continue
        free = world.cells[np.uint32(adversary.row), np.uint32(adversary.column)].free
        if adversary.kind == PATROLLER:
            case = np.uint8(16 * free + 4 * adversary.heading + adversary.former)
            way, adversary.heading, adversary.former = _PATROLS[case, 0], _PATROLS[case, 1], _PATROLS[case, 2]
        else:
            # The word's lower half picks a free move, and its upper half says whether a chaser chases instead.
            random += GAMMA
            word = mix(random)
            way = _CHOICES[free, (word & _LOWER_HALF) * _CHOICE_COUNTS[free] >> _HALF]
            if adversary.kind == CHASER:
                rows, columns = row - adversary.row, column - adversary.column
                chases = np.int64(word >> _HALF) < world.chase[np.uint32(abs(rows) + abs(columns))] * 2.0**32
                way += chases * (_chase(rows, columns, free) - way)
        adversary.row += _ROWS[np.uint8(way)]
        adversary.column += _COLUMNS[np.uint8(way)]
    agent.random = random
    for number in range(len(world.vehicles)):
        vehicle = world.vehicles[number]
        if _uniform(agent) < vehicle.speed:
            stage = state.poses[slot, number] - vehicle.first_pose
            state.poses[slot, number] = vehicle.first_pose + (stage + 1) % vehicle.poses


@inlined
def _is_caught(world: Tables, state: State, slot: int) -> bool:
    agent = state.agents[slot]
    row, column, touch = agent.row, agent.column, world.rules[0].touch
    caught = False
    for index in range(agent.adversaries if agent.power == 0 else 0):
        adversary = state.adversaries[slot, index]
        rows, columns = adversary.row - row, adversary.column - column
        caught |= rows * rows + columns * columns <= touch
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
        if agent.power > 0:
            result.reward[slot] += rules.chaser_reward * _remove_adversaries(state, slot)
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
def _place_at(world: Tables, agent: Agent) -> int:
    """The exit of the place that the agent stands on, or `NONE`."""
    found, passage = NONE, world.cells[agent.row, agent.column].first_passage
    while passage >= 0:
        exit = world.passages[passage].exit
        if world.exits[exit].room == agent.room and world.exits[exit].to == agent.room:
            found = exit
        passage = world.passages[passage].next
    return found


@inlined
def _way_out(world: Tables, passage: int) -> int:
    """The direction of the step out of a door, or `NONE` if the passage has none."""
    through, found = world.passages[passage], NONE
    for way in range(4):
        if through.row + _ROWS[way] == through.landing_row and through.column + _COLUMNS[way] == through.landing_column:
            found = way
    return found


@inlined
def _is_door_blocked(world: Tables, state: State, slot: int, passage: int) -> bool:
    if passage < 0 or _way_out(world, passage) == NONE:
        return False
    through = world.passages[passage]
    return sees_obstacle(world, state, slot, through.landing_row, through.landing_column)


@kernel
def _is_blocked(world: Tables, state: State, slot: int, way: int, target: int) -> bool:
    """Whether a move ends on an obstacle in sight, or in a door with one behind it."""
    agent = state.agents[slot]
    row, column = agent.row + _ROWS[way], agent.column + _COLUMNS[way]
    passage = _passage_at(world, agent.room, row, column, target)
    return sees_obstacle(world, state, slot, row, column) or _is_door_blocked(world, state, slot, passage)


@kernel
def _nearby(state: State, slot: int) -> tuple[bool, bool]:
    """Whether any adversary is close, and whether a chaser is near enough to be led around."""
    agent, nearest, chaser = state.agents[slot], FAR, FAR
    for index in range(agent.adversaries):
        adversary = state.adversaries[slot, index]
        rows, columns = abs(adversary.row - agent.row), abs(adversary.column - agent.column)
        nearest = min(nearest, max(rows, columns))
        if adversary.kind == CHASER:
            chaser = min(chaser, rows + columns)
    return nearest <= THING_RANGE, chaser <= NOTICE


@inlined
def _is_calm(world: Tables, state: State, slot: int) -> bool:
    """Whether no vehicle or cherry gives the agent a reason to leave the shortest way."""
    agent, calm = state.agents[slot], True
    for number in range(len(world.vehicles)):
        calm &= gap(world.poses[state.poses[slot, number]], agent.row, agent.column) > THING_RANGE
    for index in range(agent.cherries if agent.clock < PATIENT_STEPS else 0):
        calm &= world.cells[state.cherries[slot, index].row, state.cherries[slot, index].column].room != agent.room
    return calm


@inlined
def _shaping(world: Tables, state: State, slot: int, way: int, target: int, gained: int, distance: int) -> float:
    """The reward of a move that is about to gain so many cells, of the `distance` to the target."""
    agent, rules = state.agents[slot], world.rules[0]
    close, chased = _nearby(state, slot)
    spare = rules.room_steps - agent.clock - distance
    around, detour = way_around(world, state, slot, target) if chased and rules.detours else (NONE, 0)
    if 0 < detour <= spare:
        # Chance often spoils such a way, so it should be begun with time for a second one.
        gained, spare = 1 if way == around else -1, spare - 2 * detour
    cost = rules.late_cost * (spare <= _MIN_SLACK)
    cost += rules.overdue_cost * is_overdue(agent.clock, rules.room_steps)
    cost += rules.idle_cost * _is_calm(world, state, slot) * (1 - close)
    return gained * rules.progress_reward + world.rooms[agent.room].reward - (gained < 1) * cost


@inlined
def _move_agent(world: Tables, state: State, slot: int, way: int, target: int, shaped: bool) -> float:
    """Move the agent, and return the move's shaping reward, or 0 if not `shaped`."""
    agent = state.agents[slot]
    room = world.rooms[agent.room]
    here = world.exits[target].field + (agent.row - room.top) * room.width + agent.column - room.left
    there = here + _ROWS[way] * room.width + _COLUMNS[way]
    row, column = agent.row + _ROWS[way], agent.column + _COLUMNS[way]
    usable = world.fields[there] != FAR and way != STAY
    gained = usable * (2 * (world.fields[there] < world.fields[here]) - 1)
    reward = _shaping(world, state, slot, way, target, gained, world.fields[here]) if shaped else 0.0
    if usable or world.cells[row, column].ground == LAVA:
        agent.row, agent.column = row, column
    return reward


@kernel
def step(world: Tables, state: State, actions: np.ndarray, targets: np.ndarray, shaped: bool, result: Step) -> None:
    """Step every slot into `result`. Each needs space for two more cherries, and a target in its current room."""
    rules = world.rules[0]
    for slot in range(len(targets)):
        agent, target = state.agents[slot], targets[slot]
        agent.action = agent.forced = agent.touched = NONE
        if target == NONE:
            continue
        stood_on = _passage_at(world, agent.room, agent.row, agent.column, target)
        if agent.in_door or (rules.stops and _is_blocked(world, state, slot, actions[slot], target)):
            way, agent.in_door = STAY, False
        else:
            agent.action = actions[slot]
            way = _below(agent, 4) if rules.slip > 0 and _uniform(agent) < rules.slip else actions[slot]
        result.reward[slot] = _move_agent(world, state, slot, way, target, shaped)
        agent.clock += 1
        agent.noise = mix(agent.noise + np.uint64(1))

        # A door adds a second, forced tick.
        for forced in range(2):
            hit = _tick(world, state, slot, result)
            result.hit[slot] |= hit
            if hit and not forced:
                agent.touched = _place_at(world, agent)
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
            if rules.stops and _is_door_blocked(world, state, slot, passage):
                agent.in_door = True
                break
            result.exit[slot], agent.forced = index, _way_out(world, passage)
            if exit.to == OUTSIDE:
                agent.clock = 0
                break
            if exit.door >= 0:
                agent.row, agent.column = world.passages[passage].landing_row, world.passages[passage].landing_column
                agent.room = exit.to
            if exit.door >= 0 or (rules.independent and not hit):
                _begin_crossing(world, agent)
            if rules.independent and not hit:
                _populate(world, state, slot)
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
