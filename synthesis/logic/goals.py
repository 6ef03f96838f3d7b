"""Goals as automata over the exits passed, built by formula progression."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.protocol import Limited, World
from synthesis.logic.formulas import Formula, parse

ACCEPTED = 0
VIOLATED = 1
"""The two states that end an episode. Every automaton has both."""

MAX_STATES = 5000
MAX_WORK = 5_000_000
"""The most comparisons of alternatives in building one automaton: a few seconds."""
_MAX_TEXT = 300

Alternatives = frozenset[frozenset[Formula]]
"""A remaining obligation in disjunctive normal form: all the formulas of any one alternative must hold."""

_TRUE: Alternatives = frozenset({frozenset()})
_FALSE: Alternatives = frozenset()


@dataclass(frozen=True, eq=False)
class Goal:
    """A minimal DFA for the good prefixes of a co-safe formula. It reads the start and then each exit passed."""

    spec: str
    deadline: int | None
    states: tuple[str, ...]
    """What is left to do in each state, for people to read."""
    initial: int
    table: np.ndarray
    """[state, letter]: the next state."""
    letter: np.ndarray
    """For each exit, its column of the table."""

    def after(self, states: np.ndarray | int, exits: np.ndarray | int) -> np.ndarray:
        """The automaton's states after passing `exits`, given as indices. The arguments broadcast."""
        return self.table[states, self.letter[exits]]


def compile_goal(spec: str, graph: RoomGraph, deadline: int | None = None) -> Goal:
    """The goal's automaton. A formula is refused if it is bad, or if it or one of its operands can never hold."""
    from synthesis.logic.vacuity import vacuous_operand  # SciPy is slow to import, and a controller does without it

    formula, named = parse(spec, graph.labels)
    if graph.destinations and "goal" in named:
        goal = Goal(spec, deadline, *_by_destination(spec, graph))
        labels = _with_goal(graph, set(graph.destinations.values()))
        exits = (replace(exit, labels=held) for exit, held in zip(graph.exits, labels, strict=True))
        graph = replace(graph, exits=tuple(exits))
    else:
        goal = Goal(spec, deadline, *automaton(spec, [exit.labels for exit in graph.exits]))
    vacuous, read = vacuous_operand(formula, graph), formula.bracketed()[:_MAX_TEXT]
    if not _can_be_met(goal, graph):
        why = f". It is read as {read}, where {vacuous}" if vacuous else ""
        raise InputError(f"no way through the map's rooms meets the goal {spec[:_MAX_TEXT]!r}{why}")
    if vacuous:
        raise InputError(f"the goal {spec[:_MAX_TEXT]!r} is read as {read}, where {vacuous}")
    return goal


def automaton(spec: str, labels: Sequence[frozenset[str]]) -> tuple[tuple[str, ...], int, np.ndarray, np.ndarray]:
    """The fields of a `Goal` from `states` on, for exits with the given labels."""
    formula, named = parse(spec, frozenset().union(*labels))
    letters: dict[frozenset[str], int] = {}
    letter = np.array([letters.setdefault(held & named, len(letters)) for held in labels], np.int64)
    progression = _Progression()
    first = progression.alternatives(formula)
    numbers = {_TRUE: ACCEPTED, _FALSE: VIOLATED}
    numbers.setdefault(first, len(numbers))
    found, rows = list(numbers), []
    for state in found:
        row = []
        for held in letters:
            after = progression.step(state, held)
            if after not in numbers:
                numbers[after] = len(found)
                found.append(after)
            row.append(numbers[after])
        rows.append(row)
        if len(found) > MAX_STATES:
            raise InputError(f"the goal needs more memory than the limit of {MAX_STATES:,} states; split it up")
    table = np.array(rows, np.int64)
    classes, kept = _equivalent(table)
    return tuple(_text(found[state]) for state in kept), int(classes[numbers[first]]), classes[table[kept]], letter


def _with_goal(graph: RoomGraph, places: set[str]) -> list[frozenset[str]]:
    """Each exit's labels, with `goal` on these places and nowhere else."""
    return [exit.labels | {"goal"} if exit.labels & places else exit.labels - {"goal"} for exit in graph.exits]


def _by_destination(spec: str, graph: RoomGraph) -> tuple[tuple[str, ...], int, np.ndarray, np.ndarray]:
    """As `automaton`, with a copy of the formula's automaton for each destination. The start selects the copy."""
    states = ["true", "false", "read the trip's destination"]
    rows = [np.repeat([[ACCEPTED], [VIOLATED], [VIOLATED]], len(graph.exits), axis=1)]
    for place in sorted(set(graph.destinations.values())):
        texts, initial, table, letter = automaton(spec, _with_goal(graph, {place}))
        by_exit = np.where(table > VIOLATED, table + len(states) - 2, table)[:, letter]
        starts = [start for start, destination in graph.destinations.items() if destination == place]
        rows[0][2, starts] = by_exit[initial, starts]
        rows.append(by_exit[2:])
        states += [f"{text}, where the goal is {place}" for text in texts[2:]]
        if len(states) > MAX_STATES:
            raise InputError(f"over all destinations, the goal needs more than {MAX_STATES:,} states; give one goal")
    table, letter = np.unique(np.concatenate(rows), axis=1, return_inverse=True)
    return tuple(states), 2, table.astype(np.int64), letter.ravel().astype(np.int64)


class _Progression:
    def __init__(self) -> None:
        self.known: dict[tuple[Formula, frozenset[str]], Alternatives] = {}
        self.work = 0

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise InputError("the goal has too many alternatives to keep track of; split it up")

    def either(self, options: Iterable[Alternatives]) -> Alternatives:
        kept: list[frozenset[Formula]] = []
        for option in sorted(_FALSE.union(*options), key=len):
            self.spend(1 + len(kept))
            if not any(other <= option for other in kept):
                kept.append(option)
        return frozenset(kept)

    def every(self, options: Iterable[Alternatives]) -> Alternatives:
        result = _TRUE
        for option in options:
            self.spend(len(result) * len(option))
            result = self.either([frozenset(left | right for left in result for right in option)])
        return result

    def alternatives(self, formula: Formula) -> Alternatives:
        if formula.operator in ("&", "|"):
            combine = self.every if formula.operator == "&" else self.either
            return combine([self.alternatives(part) for part in formula.parts])
        return {"true": _TRUE, "false": _FALSE}.get(formula.operator, frozenset({frozenset({formula})}))

    def step(self, state: Alternatives, held: frozenset[str]) -> Alternatives:
        return self.either([self.every([self.progress(formula, held) for formula in option]) for option in state])

    def progress(self, formula: Formula, held: frozenset[str]) -> Alternatives:
        """What must hold from the next exit on, for `formula` to hold from one with the labels `held`."""
        if (formula, held) in self.known:
            return self.known[formula, held]
        operator = formula.operator
        parts = [] if operator == "X" else [self.progress(part, held) for part in formula.parts]
        if operator in ("label", "not"):
            result = _TRUE if (formula.label in held) == (operator == "label") else _FALSE
        elif operator == "X":
            result = self.alternatives(formula.parts[0])
        elif operator == "F":
            result = self.either([parts[0], self.alternatives(formula)])
        elif operator == "U":
            result = self.either([parts[1], self.every([parts[0], self.alternatives(formula)])])
        else:
            result = self.every(parts) if operator in ("&", "true") else self.either(parts)
        self.known[formula, held] = result
        return result


def _equivalent(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moore's minimisation: each state's class, and each class's first state, in the order of those."""
    classes = (np.arange(len(table)) != ACCEPTED).astype(np.int64)
    while True:
        _, kept, finer = np.unique(
            np.column_stack([classes, classes[table]]), axis=0, return_index=True, return_inverse=True
        )
        if len(kept) == classes.max() + 1:
            return np.argsort(np.argsort(kept))[finer], np.sort(kept)
        classes = finer


def _text(state: Alternatives) -> str:
    options = [" & ".join(sorted(map(str, option))) or "true" for option in state]
    text = " | ".join(sorted(options, key=lambda option: (len(option), option))) or "false"
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."


def _can_be_met(goal: Goal, graph: RoomGraph) -> bool:
    table, letter = goal.table.tolist(), goal.letter.tolist()
    waiting = [(start, table[goal.initial][letter[start]]) for start in graph.starts]
    seen = set(waiting)
    while waiting:
        entrance, state = waiting.pop()
        if state == ACCEPTED:
            return True
        if state != VIOLATED:
            new = {(target, table[state][letter[target]]) for target in graph.targets(entrance)} - seen
            seen |= new
            waiting += new
    return False


_Pair = tuple[int, int]
"""An entrance and a target."""


def step_limit_warnings(world: World, goal: Goal | None) -> list[str]:
    """A line on the crossings that cannot be made in time, if any. A goal that needs one of them is refused."""
    causes = world.overlong() if isinstance(world, Limited) else {}
    legs = list(causes)
    if causes and goal is not None:
        possible, legs = _search(world.graph, goal, causes)
        if not possible:
            raise InputError(f"no route meets the goal within the step limit: {causes[legs[-1]]}. Raise --room-steps")
    others = f"; {len(legs):,} crossings are too long in all" if len(legs) > 1 else ""
    return [f"The step limit rules out some routes: {causes[leg]}{others}." for leg in legs[:1]]


def _search(graph: RoomGraph, goal: Goal, closed: Collection[_Pair]) -> tuple[bool, list[_Pair]]:
    """Whether the goal can be met without the closed crossings, and those of them that a route could run into.

    The last are those that lead where no other way does.
    """
    table, letter = goal.table.tolist(), goal.letter.tolist()
    found = [(start, table[goal.initial][letter[start]]) for start in graph.starts]
    seen, met = set(found), {}
    for entrance, state in found:
        for target in () if state in (ACCEPTED, VIOLATED) else graph.targets(entrance):
            after = (target, table[state][letter[target]])
            if after[1] == VIOLATED:
                continue
            if (entrance, target) in closed:
                met[entrance, target] = after
            elif after not in seen:
                seen.add(after)
                found.append(after)
    return any(state == ACCEPTED for _, state in found), sorted(met, key=lambda leg: met[leg] not in seen)
