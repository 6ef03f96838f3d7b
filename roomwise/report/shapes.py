"""A drawing as plain shapes, which the page shows as SVG and pictures show as pixels.

Points are (row, column) and sizes are in the same units, except `least`: the fewest pixels that a size may come to.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rooms.graph import OUTSIDE
from roomwise.report.scene import Scene

INK, PAPER, PLAN, FAILURE, TIMEOUT = "#1c2430", "#ffffff", "#1d5fc4", "#c21f30", "#6b3fa0"
SIDE_PLAN, _DOOR, _PASSAGE, _PLACE = "#8fadd9", "#d9982b", "#c5cbd4", "#13693c"
_MOST_LABELS = 300


@dataclass(frozen=True)
class Lines:
    """Strokes with round ends. A stroke of one point is a disc."""

    strokes: list[np.ndarray]
    colour: str
    width: float
    least: float = 0.0


@dataclass(frozen=True)
class Areas:
    outlines: list[np.ndarray]
    colour: str


@dataclass(frozen=True)
class Text:
    """Centred on its point, and left out where it would be too small to read."""

    point: np.ndarray
    text: str
    size: float
    colour: str = INK
    least: float = 0.0


Shape = Lines | Areas | Text


def discs(points: Iterable[np.ndarray], colour: str, width: float, least: float = 0.0) -> Lines:
    return Lines([np.array([point]) for point in points], colour, width, least)


def letter_size(scene: Scene) -> float:
    if scene.ground is None:
        return 0.07 * scene.span
    return min(0.11 * scene.span, max(scene.view.width, scene.view.height) / 45)


def room_shapes(scene: Scene, colours: np.ndarray) -> list[Shape]:
    """What the ground does not show: rooms as discs of their `colours`, and the ways between them."""
    shapes: list[Shape] = []
    if scene.ground is None:
        inside = [(index, exit.room) for index, exit in enumerate(scene.graph.exits) if exit.room != OUTSIDE]
        ways = [np.array([scene.rooms[room], scene.exits[index]]) for index, room in inside]
        shapes += [Lines(ways, _PASSAGE, 0.04 * scene.span), discs(scene.rooms, _PASSAGE, 0.62 * scene.span)]
    if not scene.zoned:
        width = (0.3 if scene.ground else 0.59) * scene.span
        for colour in np.unique(colours, axis=0):
            shapes.append(discs(scene.rooms[(colours == colour).all(axis=1)], "#" + bytes(colour).hex(), width))
    return shapes + ([] if scene.ground else [door_marks(scene)])


def door_marks(scene: Scene) -> Shape:
    doors = {exit.door: scene.exits[index] for index, exit in enumerate(scene.graph.exits) if exit.door}
    return discs(doors.values(), _DOOR, 0.07 * scene.span)


def room_labels(scene: Scene, texts: dict[int, str], lift: float = 0.0) -> list[Shape]:
    """Each text at its room's centre, or `lift` spans above it."""
    size = letter_size(scene)
    return [Text(scene.rooms[room] - (lift * scene.span, 0), _short(text), size) for room, text in texts.items()]


def landmarks(scene: Scene) -> list[Shape]:
    """The starts and the labelled exits, such as the goal."""
    names: dict[tuple[float, ...], set[str]] = {}
    centres: dict[tuple[float, ...], float] = {}
    for index, exit in enumerate(scene.graph.exits):
        if found := exit.labels | ({"start"} if exit.room == OUTSIDE else set()):
            place = tuple(scene.exits[index].tolist())
            names.setdefault(place, set()).update(found)
            centres[place] = scene.rooms[exit.to if exit.room == OUTSIDE else exit.room, 0]
    shapes: list[Shape] = []
    top, left, height, width = scene.view
    size = letter_size(scene)
    for (row, column), held in sorted(names.items(), key=lambda item: "goal" not in item[1])[:_MOST_LABELS]:
        colour, text = PLAN if "start" in held else _PLACE, _short(", ".join(sorted(held)))
        here = [np.array([row, column])]
        shapes += [discs(here, PAPER, size, 13), discs(here, colour, 0.7 * size, 9)]
        # The name goes on the side away from the room's own name, unless the picture ends there.
        letter = max(size, max(width, height) / 60)
        aside = 1.1 * letter if row >= centres[row, column] else -1.1 * letter
        aside *= 1 if top <= row + 1.5 * aside <= top + height else -1
        margin = min(0.35 * max(letter, width / 36) * (len(text) + 1), width / 2)  # on a phone, letters are larger
        point = np.array([row + aside, np.clip(column, left + margin, left + width - margin)])
        shapes.append(Text(point, text, size, colour, least=12 if len(names) <= 20 else 0))
    return shapes


def plan_arrows(scene: Scene, legs: Iterable[tuple[int, int]], main: bool) -> list[Shape]:
    """An arrow from entrance to target for each leg. It bends toward the room's centre and is no path."""
    colour, width = (PLAN, 0.028) if main else (SIDE_PLAN, 0.016)
    width *= min(scene.span, max(scene.view.width, scene.view.height) / 4)
    ways = {(*scene.exits[entrance], *scene.exits[target]): target for entrance, target in legs}
    strokes, heads = [], []
    for way, target in ways.items():
        start, end = np.reshape(way, (2, 2))
        curve = _curve(start, scene.rooms[scene.graph.exits[target].room], end)
        if (*end, *start) in ways and (reach := np.linalg.norm(end - start)):
            # The way there and the way back each keep to their right.
            curve += 2.2 * width * (end - start)[::-1] * (1, -1) / reach
        left = np.linalg.norm(curve - curve[-1], axis=1)
        clear = np.flatnonzero(left > 4 * width)
        if not len(clear):
            continue
        forward = (curve[-1] - curve[clear[-1]]) / left[clear[-1]]
        base, aside = curve[-1] - 4 * width * forward, 1.9 * width * np.array([forward[1], -forward[0]])
        strokes.append(np.vstack([curve[: clear[-1] + 1], base]))
        heads.append(np.array([curve[-1], base + aside, base - aside]))
    casing = [Lines(strokes, PAPER, 1.7 * width, 4.5)] if main else []
    return [*casing, Lines(strokes, colour, width, 2.5 if main else 0), Areas(heads, colour)]


def _curve(start: np.ndarray, centre: np.ndarray, end: np.ndarray) -> np.ndarray:
    middle = (start + end) / 2
    bend = centre - middle
    reach = np.linalg.norm(end - start)
    if reach > 0:  # otherwise it goes back out by the door that it came in by
        bend *= min(0.8, 0.5 * reach / max(np.linalg.norm(bend), 1e-9))
    along = np.linspace(0, 1, 13)[:, None]
    return (1 - along) ** 2 * start + 2 * along * (1 - along) * (middle + bend) + along**2 * end


def _short(text: str) -> str:
    return text if len(text) <= 28 else text[:27] + "…"
