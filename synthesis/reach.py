"""What a world's step limit rules out, which is known before any training."""

from collections.abc import Collection

from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.protocol import Limited, World
from synthesis.goals import ACCEPTED, VIOLATED, Goal

Leg = tuple[int, int]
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


def _search(graph: RoomGraph, goal: Goal, closed: Collection[Leg]) -> tuple[bool, list[Leg]]:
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
