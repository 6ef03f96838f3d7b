"""Small worlds given by tables, and exact answers about them from dense linear algebra."""

import hashlib
import itertools
from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces

from latent.policies import Policies
from latent.protocol import Decision, Label
from rooms.graph import OUTSIDE, Exit, Room, RoomGraph
from rooms.protocol import NONE, Step
from synthesis.logic.goals import ACCEPTED, VIOLATED
from synthesis.settings import SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs

HIT, TIMEOUT = "hit", "timeout"


def graph_of(*ways, delay=0, **labels):
    """Exits are named "a>b", with anything after a colon to tell them apart. ">a" is a start.

    An exit into the room "goal" has that label. Keywords give more: `key=["a>a"]`.
    """
    ends = [way.split(":")[0].split(">") for way in ways]
    names = list(dict.fromkeys(name for pair in ends for name in pair if name))
    number = {"": OUTSIDE} | {name: index for index, name in enumerate(names)}
    starts = sum(not room for room, _ in ends)
    exits = [
        Exit(
            way,
            number[room],
            number[to],
            frozenset({label for label, held in labels.items() if way in held} | ({to} & {"goal"})),
            delay=delay if room else 0,
            chance=0 if room else 1 / starts,
        )
        for way, (room, to) in zip(ways, ends, strict=True)
    ]
    return RoomGraph(tuple(map(Room, names)), tuple(exits))


def number(graph, name):
    return [exit.name for exit in graph.exits].index(name)


@dataclass(frozen=True)
class TabularWorld:
    """The state is a cell. Aiming for a target, an action leads to a cell, an exit, a hit or a time-out."""

    graph: RoomGraph
    entry: np.ndarray
    """Each exit's first cell."""
    chances: np.ndarray
    """[cell, target, action, each cell and each exit and then a hit and a time-out]"""
    lives: int = 1
    opened: list = field(default_factory=list)
    sharing = "all"
    observation_space = spaces.Dict({"cell": spaces.Box(0, np.inf, (1,))})

    @property
    def actions(self):
        return tuple(map(str, range(self.chances.shape[2])))

    def fingerprint(self):
        return hashlib.sha256(self.chances.tobytes() + str(self.lives).encode()).hexdigest()

    def simulator(self, size):
        self.opened.append(TabularSimulator(self, size))
        return self.opened[-1]


class TabularSimulator:
    def __init__(self, world, size):
        self.entry, self.cumulative, self.most_lives = world.entry, world.chances.cumsum(axis=-1), world.lives
        self.starts = np.array(world.graph.starts)
        self.cell, self.origin, self.lives = np.zeros((3, size), np.int64)
        self.stream = np.zeros(size, np.uint64)
        self.closed = False

    def uniform(self, slots):
        self.stream[slots] += np.uint64(0x9E3779B97F4A7C15)
        return (_mixed(self.stream[slots]) >> np.uint64(11)) / 2**53

    def reset(self, slots, seeds):
        starts = self.starts[_mixed(seeds.astype(np.uint64) + np.uint64(1)) % np.uint64(len(self.starts))]
        self.reset_at(slots, seeds, starts)
        return starts

    def reset_at(self, slots, seeds, entrances):
        self.stream[slots] = _mixed(seeds.astype(np.uint64))
        self.enter(slots, entrances)

    def enter(self, slots, entrances):
        self.cell[slots] = self.origin[slots] = self.entry[entrances]
        self.lives[slots] = self.most_lives

    def observe(self, targets):
        return {"cell": self.cell[:, None].astype(np.float32)}

    def step(self, actions, targets):
        step, slots = Step.quiet(len(targets)), np.flatnonzero(targets != NONE)
        cells, exits = len(self.cumulative), len(self.entry)
        rows = self.cumulative[self.cell[slots], targets[slots], actions[slots]]
        drawn = (rows <= self.uniform(slots)[:, None] * rows[:, -1:]).sum(axis=1)
        step.hit[slots], step.timeout[slots] = drawn == cells + exits, drawn == cells + exits + 1
        self.lives -= step.hit | step.timeout
        step.failed[slots] = self.lives[slots] == 0
        self.cell[slots] = np.where(drawn < cells, drawn, self.origin[slots])
        passed = (drawn >= cells) & (drawn < cells + exits)
        step.exit[slots[passed]] = drawn[passed] - cells
        self.enter(slots[passed], drawn[passed] - cells)
        return step

    def close(self):
        self.closed = True


def _mixed(bits):
    """SplitMix64's finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True)
class TablePolicy:
    """It always takes one action. Its code is the cell, or a table's entry for it."""

    action: int = 0
    codes: np.ndarray | None = None
    model: np.ndarray | None = None
    """[code, each code and then each label]"""
    bits = 8
    on_bits = True

    def decide(self, observation):
        cells = observation["cell"][:, 0].astype(np.int64)
        return Decision(cells if self.codes is None else self.codes[cells], np.full(len(cells), self.action))

    def predict(self, codes):
        return None if self.model is None else self.model[np.ix_(codes, [*codes, *range(-len(Label), 0)])]

    def fingerprint(self):
        return str(self.action)


ONE = Policies.single(TablePolicy())
TWO = Policies({"first": TablePolicy(0), "second": TablePolicy(1)}, {"first": "all", "second": "all"})

QUICK = SynthesisSettings(
    verify={"per_leg": 200},
    planner={"rounds": 6, "episodes": 400, "predict_episodes": 2000},
    certificate={"episodes": 2000},
)


def corridors(graph, outcomes=None, steps=1):
    """A world in which each crossing takes `steps`, and its last step decides.

    `outcomes[entrance, target]` is the chance of the target (else a hit), or a dict of chances by exit name, HIT or
    TIMEOUT. By default the target is certain.
    """
    exits = len(graph.exits)
    cells = exits * steps
    chances = np.zeros((cells, exits, 1, cells + exits + 2))
    column = {exit.name: cells + index for index, exit in enumerate(graph.exits)} | {HIT: -2, TIMEOUT: -1}
    for cell, target in itertools.product(range(cells), range(exits)):
        name = graph.exits[target].name
        given = (outcomes or {}).get((graph.exits[cell // steps].name, name), 1.0)
        if (cell + 1) % steps:
            chances[cell, target, 0, cell + 1] = 1
            continue
        for outcome, chance in (given if isinstance(given, dict) else {name: given, HIT: 1 - given}).items():
            chances[cell, target, 0, column[outcome]] = chance
    return TabularWorld(graph, np.arange(exits) * steps, chances)


def random_world(graph, seed, cells=3, actions=2, danger=0.3):
    """Each room has `cells` cells, among which a crossing wanders until it passes some exit of the room or is hit."""
    random = np.random.default_rng(seed)
    size, exits = len(graph.rooms) * cells, len(graph.exits)
    weights = np.zeros((size, exits, actions, size + exits + 2))
    for cell, target in itertools.product(range(size), range(exits)):
        room = cell // cells
        weights[cell, target, :, room * cells : (room + 1) * cells] = 1
        weights[cell, target, :, [size + index for index, exit in enumerate(graph.exits) if exit.room == room]] = 0.2
        weights[cell, target, :, size + target], weights[cell, target, :, -2] = 2, danger
    weights *= random.exponential(size=weights.shape)
    entry = np.array([exit.to * cells + random.integers(cells) for exit in graph.exits])
    return TabularWorld(graph, entry, weights / weights.sum(axis=-1, keepdims=True))


def exact_estimates(world, policies, discount=0.99, longest=150):
    """The true outcomes of every leg, with one life."""
    legs, cells, rows = Legs.of(world.graph, policies), len(world.chances), []
    for leg in range(len(legs)):
        table = world.chances[:, legs.target[leg], policies.members[legs.policies[legs.policy[leg]]].action]
        here = np.eye(cells)[world.entry[legs.entrance[leg]]]
        for steps in range(1, longest + 1):
            after = here @ table
            rows += [(leg, exit, steps, chance) for exit, chance in enumerate(after[cells:-2]) if chance > 1e-16]
            here = after[:cells]
    leg, exit, steps, chance = map(np.array, zip(*rows, strict=True))
    return legs, Estimates.plain(leg, exit, steps, chance, chance * discount**steps)


def exact_value(world, policies, goal, choose, discount=1.0):
    """The true value, with one life, of a controller that takes `choose(entrance, state, elapsed)`.

    It gives a target and a policy's name, or None. The chances are pushed forward step by step, sharing nothing with
    the planner.
    """
    exits, cells, won = world.graph.exits, len(world.chances), 0.0
    waiting = {}

    def enter(entrance, state, elapsed, chance):
        state, elapsed = int(goal.after(state, entrance)), elapsed + exits[entrance].delay
        if state == ACCEPTED:
            return chance * discount**elapsed * (elapsed <= (goal.deadline or np.inf))
        if state != VIOLATED and (choice := choose(entrance, state, elapsed)):
            waiting.setdefault(elapsed, {}).setdefault((state, *choice), np.zeros(cells))[world.entry[entrance]] += (
                chance
            )
        return 0

    for start in world.graph.starts:
        won += enter(start, goal.initial, 0, exits[start].chance)
    for elapsed in range(goal.deadline or 3000):
        for key, here in waiting.pop(elapsed, {}).items():
            state, target, policy = key
            after = here @ world.chances[:, target, policies.members[policy].action]
            if after[:cells].sum() > 1e-14:
                waiting.setdefault(elapsed + 1, {}).setdefault(key, np.zeros(cells))[:] += after[:cells]
            for exit in np.flatnonzero(after[cells:-2] > 1e-14):
                won += enter(exit, state, elapsed + 1, after[cells + exit])
    return won


def true_value(world, policies, plan, discount=1.0):
    def choose(*situation):
        target, policy = (int(column[0]) for column in plan.choose(*np.array(situation)[:, None]))
        return None if target == NONE else (target, plan.policies[policy])

    return exact_value(world, policies, plan.goal, choose, discount)
