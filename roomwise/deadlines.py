"""Refusing a deadline that no controller can meet."""

import heapq

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import Walkable, World
from synthesis.logic.goals import ACCEPTED, VIOLATED, Goal


def check_deadline(world: World, goal: Goal) -> None:
    """Run Dijkstra's algorithm on the product of the exits and the goal's automaton, with no obstacle in the way."""
    if goal.deadline is None:
        return
    graph, seen = world.graph, set()
    fewest = world.fewest_steps if isinstance(world, Walkable) else lambda entrance, target: 1
    queue = sorted((graph.exits[start].delay, start, int(goal.after(goal.initial, start))) for start in graph.starts)
    while queue and queue[0][2] != ACCEPTED:
        steps, entrance, state = heapq.heappop(queue)
        if state == VIOLATED or (entrance, state) in seen or (room := graph.exits[entrance].to) == OUTSIDE:
            continue
        seen.add((entrance, state))
        for target in graph.exits_of[room]:
            if (after := (target, int(goal.after(state, target)))) not in seen:
                heapq.heappush(queue, (steps + fewest(entrance, target) + graph.exits[target].delay, *after))
    if queue and (least := queue[0][0]) > goal.deadline:
        cause = f"the goal takes at least {least:,} steps, so no controller can meet the deadline of {goal.deadline:,}"
        raise InputError(f"{cause}. Raise --deadline")
