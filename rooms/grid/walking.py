"""Walking distances over free cells, and the crossings that they show to be too long for the step limit."""

import numpy as np
from numba import njit

from rooms.grid.layout import Cell
from rooms.grid.rules import GridRules
from rooms.grid.scene import FAR
from rooms.grid.segmentation import Segmentation
from rooms.grid.tables import DETOUR, Tables, distance_field


def walking_distances(free: np.ndarray, start: Cell) -> np.ndarray:
    """int32 [rows, columns]: the steps from `start` over the bool mask `free`, or -1 where none lead."""
    unseen = np.ascontiguousarray(np.pad(free, 1))
    distances = np.full(unseen.shape, -1, np.int32)
    width = unseen.shape[1]
    _breadth_first(unseen.ravel(), distances.ravel(), width, (start[0] + 1) * width + start[1] + 1)
    return distances[1:-1, 1:-1]


@njit(cache=True)
def _breadth_first(unseen: np.ndarray, distances: np.ndarray, width: int, start: int) -> None:
    queue = np.empty(len(unseen), np.int32)
    queue[0], distances[start], unseen[start] = start, 0, False
    head, tail = 0, 1
    while head < tail:
        here = queue[head]
        head += 1
        for there in (here + 1, here + width, here - 1, here - width):
            if unseen[there]:
                queue[tail], distances[there], unseen[there] = there, distances[here] + 1, False
                tail += 1


def farthest(free: np.ndarray, among: np.ndarray, start: Cell) -> tuple[Cell, int]:
    """The cell of `among` that is the longest walk from `start`, and that walk's steps."""
    distances = np.where(among, walking_distances(free, start), -1)
    return divmod(int(distances.argmax()), free.shape[1]), int(distances.max())


def farthest_pair(free: np.ndarray, among: np.ndarray) -> tuple[Cell, Cell, int]:
    """Two cells of `among` that are far apart, by two sweeps, and the steps between them."""
    one, _ = farthest(free, among, divmod(int(among.argmax()), free.shape[1]))
    other, steps = farthest(free, among, one)
    return other, one, steps


def overlong(rules: GridRules, segments: Segmentation, tables: Tables) -> dict[tuple[int, int], str]:
    """The cause for each entrance and target whose shortest walk outlasts all lives, with nothing in the way."""
    graph, fields = segments.graph, tables.fields
    allowed = f"room_steps is {rules.room_steps}" + (f", with {rules.lives} lives" if rules.lives > 1 else "")
    budget, causes = rules.room_steps * rules.lives, {}
    if fields.max(initial=0, where=fields < FAR) <= budget:
        return {}
    for entrance, way_in in enumerate(graph.exits):
        for target in graph.targets(entrance):
            steps = fewest_steps(segments, tables, entrance, target, budget)
            if budget < steps < FAR:
                room, goal = graph.rooms[way_in.to].name, graph.exits[target].name
                cause = f"crossing {room} from {way_in.name} to {goal} takes {steps} steps, but {allowed}"
                causes[entrance, target] = cause
    return causes


def fewest_steps(segments: Segmentation, tables: Tables, entrance: int, target: int, enough: int = 0) -> int:
    """The steps of a crossing with nothing in the way, or `FAR`. A figure up to `enough` may include a detour."""
    field, top, left = distance_field(tables, target)
    starts = np.array([passage.landing for passage in segments.passages[entrance]]) - (top, left)
    if not max(enough, DETOUR) < (steps := int(field[tuple(starts.T)].min())) < FAR:
        return steps
    # The field may have charged for passing another exit.
    walks = (walking_distances(field != FAR, (row, column))[field == 0] for row, column in starts.tolist())
    return int(min(walk[walk >= 0].min(initial=FAR) for walk in walks))
