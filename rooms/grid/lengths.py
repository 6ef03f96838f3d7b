"""Crossings that are longer than the step limit allows."""

import numpy as np

from rooms.floorplans.walking import walking_distances
from rooms.graph import OUTSIDE
from rooms.grid.kit import distance_field
from rooms.grid.rules import GridRules
from rooms.grid.scene import FAR
from rooms.grid.survey import Survey
from rooms.grid.tables import DETOUR, Tables


def overlong(rules: GridRules, found: Survey, tables: Tables) -> dict[tuple[int, int], str]:
    """The cause for each entrance and target whose shortest walk outlasts all lives, with nothing in the way."""
    graph, passages, fields = found.graph, found.passages, tables.fields
    allowed = f"room_steps is {rules.room_steps}" + (f", with {rules.lives} lives" if rules.lives > 1 else "")
    budget, causes = rules.room_steps * rules.lives, {}
    if fields.max(initial=0, where=fields < FAR) <= budget:
        return {}
    for entrance, way_in in enumerate(graph.exits):
        if way_in.to == OUTSIDE:
            continue
        landings = np.array([passage.landing for passage in passages[entrance]])
        for target in graph.targets(entrance):
            field, top, left = distance_field(tables, target)
            starts = landings - (top, left)
            steps = int(field[tuple(starts.T)].min())
            if max(budget, DETOUR) < steps < FAR:
                # The field may have charged for passing another exit.
                steps = _shortest(field, starts)
            if budget < steps < FAR:
                room, goal = graph.rooms[way_in.to].name, graph.exits[target].name
                causes[entrance, target] = (
                    f"crossing {room} from {way_in.name} to {goal} takes {steps} steps, but {allowed}"
                )
    return causes


def _shortest(field: np.ndarray, starts: np.ndarray) -> int:
    walks = (walking_distances(field != FAR, (row, column))[field == 0] for row, column in starts.tolist())
    return int(min(walk[walk >= 0].min(initial=FAR) for walk in walks))
