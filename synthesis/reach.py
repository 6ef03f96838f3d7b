"""What a world's step limit rules out, which is known before any training."""

from collections.abc import Collection

from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.protocol import Limited, World
from synthesis.goals import ACCEPTED, VIOLATED, Goal


def step_limit_warnings(world: World, goal: Goal) -> list[str]:
    """A line on the crossings that cannot be made in time, if any. A goal that needs one of them is refused."""
    causes = world.overlong() if isinstance(world, Limited) else {}
    if not causes:
        return []
    barring = _barring(world.graph, goal, causes)
    if barring:
        raise InputError(f"no route meets the goal within the step limit: {causes[barring[-1]]}. Raise --room-steps")
    others = f", and {len(causes) - 1:,} more crossings are too long" if len(causes) > 1 else ""
    return [f"The step limit rules out some routes: {next(iter(causes.values()))}{others}."]


def _barring(graph: RoomGraph, goal: Goal, closed: Collection[tuple[int, int]]) -> list[tuple[int, int]]:
    """The closed crossings that a search from the starts runs into, or none if it meets the goal without them."""
    table, letter = goal.table.tolist(), goal.letter.tolist()
    waiting = [(start, table[goal.initial][letter[start]]) for start in graph.starts]
    seen, met = set(waiting), []
    for entrance, state in waiting:
        if state == ACCEPTED:
            return []
        for target in graph.targets(entrance) if state != VIOLATED else ():
            after = (target, table[state][letter[target]])
            if (entrance, target) in closed:
                met.append((entrance, target, after))
            elif after not in seen:
                seen.add(after)
                waiting.append(after)
    return [(entrance, target) for entrance, target, after in met if after not in seen and after[1] != VIOLATED]
