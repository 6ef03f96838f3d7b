"""Vector shapes for maps and sprites, and their rasteriser. The page shows the same shapes as SVG.

Points are (row, column) and sizes are in the same map units, except `min_pixels`, a lower limit on the size drawn.
"""

import io
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rooms.graph import OUTSIDE
from roomwise.report.scene import MapScene, Viewport

INK, PAPER, PLAN, FAILURE, TIMEOUT = "#1c2430", "#ffffff", "#1d5fc4", "#c21f30", "#6b3fa0"
SIDE_PLAN, _DOOR, _PASSAGE, _PLACE = "#8fadd9", "#d9982b", "#c5cbd4", "#13693c"
AGENT, CAUGHT = "agent", "agent, hit"
HARMLESS = ("power", "cherry")
_MAX_LABELS = 300
_SMALLEST_TEXT = 8
_MAX_SMOOTHED = 2_500_000
"""Pictures of up to this many pixels are drawn at twice the size and reduced, which smooths their edges."""


@dataclass(frozen=True)
class Lines:
    """Strokes with round ends. A stroke of one point is a disc."""

    strokes: list[np.ndarray]
    colour: str
    width: float
    min_pixels: float = 0.0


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
    min_pixels: float = 0.0


Shape = Lines | Areas | Text


def discs(points: Iterable[np.ndarray], colour: str, width: float, min_pixels: float = 0.0) -> Lines:
    return Lines([np.array([point]) for point in points], colour, width, min_pixels)


def font_size(scene: MapScene) -> float:
    if scene.backdrop is None:
        return 0.07 * scene.span
    return min(0.11 * scene.span, max(scene.view.width, scene.view.height) / 45)


def room_shapes(scene: MapScene, colours: np.ndarray) -> list[Shape]:
    """What the backdrop does not show: rooms as discs of their `colours`, uint8 [room, RGB], and their links."""
    shapes: list[Shape] = []
    if scene.backdrop is None:
        inside = [(index, exit.room) for index, exit in enumerate(scene.graph.exits) if exit.room != OUTSIDE]
        ways = [np.array([scene.rooms[room], scene.exits[index]]) for index, room in inside]
        shapes += [Lines(ways, _PASSAGE, 0.04 * scene.span), discs(scene.rooms, _PASSAGE, 0.62 * scene.span)]
    if not scene.zoned:
        width = (0.3 if scene.backdrop else 0.59) * scene.span
        for colour in np.unique(colours, axis=0):
            shapes.append(discs(scene.rooms[(colours == colour).all(axis=1)], "#" + bytes(colour).hex(), width))
    return shapes + ([] if scene.backdrop else [door_marks(scene)])


def door_marks(scene: MapScene) -> Shape:
    doors = {exit.door: scene.exits[index] for index, exit in enumerate(scene.graph.exits) if exit.door}
    return discs(doors.values(), _DOOR, 0.07 * scene.span)


def room_labels(scene: MapScene, texts: dict[int, str], lift: float = 0.0) -> list[Shape]:
    """Each text at its room's centre, or `lift` spans above it."""
    size = font_size(scene)
    return [Text(scene.rooms[room] - (lift * scene.span, 0), _short(text), size) for room, text in texts.items()]


def landmarks(scene: MapScene) -> list[Shape]:
    """The starts and the labelled exits, such as the goal."""
    names: dict[tuple[float, ...], set[str]] = {}
    centres: dict[tuple[float, ...], float] = {}
    for index, exit in enumerate(scene.graph.exits):
        if found := exit.labels & scene.graph.labels | ({"start"} if exit.room == OUTSIDE else set()):
            place = tuple(scene.exits[index].tolist())
            names.setdefault(place, set()).update(found)
            centres[place] = scene.rooms[exit.to if exit.room == OUTSIDE else exit.room, 0]
    shapes: list[Shape] = []
    top, left, height, width = scene.view
    size = font_size(scene)
    for (row, column), held in sorted(names.items(), key=lambda item: "goal" not in item[1])[:_MAX_LABELS]:
        colour, text = PLAN if "start" in held else _PLACE, _short(", ".join(sorted(held)))
        here = [np.array([row, column])]
        shapes += [discs(here, PAPER, size, 13), discs(here, colour, 0.7 * size, 9)]
        # The name goes on the side away from the room's own name, unless the picture ends there.
        letter = max(size, max(width, height) / 60)
        aside = 1.1 * letter if row >= centres[row, column] else -1.1 * letter
        aside *= 1 if top <= row + 1.5 * aside <= top + height else -1
        margin = min(0.35 * max(letter, width / 36) * (len(text) + 1), width / 2)  # on a phone, letters are larger
        point = np.array([row + aside, np.clip(column, left + margin, left + width - margin)])
        shapes.append(Text(point, text, size, colour, min_pixels=12 if len(names) <= 20 else 0))
    return shapes


def plan_arrows(scene: MapScene, legs: Iterable[tuple[int, int]], main: bool) -> list[Shape]:
    """A schematic arrow for each leg, given as (entrance, target) exit indices. `main` is for the route's legs."""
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


class SpriteStyle(NamedTuple):
    colour: str
    outline: list[tuple[float, float]]
    """(row, column) offsets from the sprite's position."""


def _polygon(corners: int, radius: float, turn: float = 0.0) -> list[tuple[float, float]]:
    angles = [2 * math.pi * (corner + turn) / corners for corner in range(corners)]
    return [(round(-radius * math.cos(angle), 2), round(radius * math.sin(angle), 2)) for angle in angles]


def _ring(outer: float, inner: float) -> list[tuple[float, float]]:
    """One outline, which goes round the outside and back round the hole."""
    outside, hole = _polygon(20, outer), _polygon(20, inner)
    return [*outside, outside[0], hole[0], *reversed(hole)]


_STYLES = {
    CAUGHT: SpriteStyle(PLAN, _ring(1.0, 0.76)),
    AGENT: SpriteStyle(PLAN, _polygon(20, 0.62)),
    "power": SpriteStyle("#ffc93c", _polygon(20, 0.95)),
    "cherry": SpriteStyle("#e0559b", _polygon(12, 0.3)),
    "chaser": SpriteStyle("#d02b2b", _polygon(3, 0.7)),
    "patroller": SpriteStyle("#7a45b8", _polygon(4, 0.62, 0.5)),
    "wanderer": SpriteStyle("#dd6b0d", _polygon(4, 0.62)),
    "monster": SpriteStyle("#d02b2b", _polygon(5, 0.6)),
    "vehicle": SpriteStyle("#b9770e", _polygon(4, 0.72, 0.5)),
}
_SPARE_COLOURS = ("#0f8b8d", "#8c564b", "#a23b9c", "#6b7a12", "#c2410c", "#475569")


def sprite_style(kind: str) -> SpriteStyle:
    number = zlib.crc32(ascii(kind).encode())
    colour = _SPARE_COLOURS[number % len(_SPARE_COLOURS)]
    return _STYLES.get(kind) or SpriteStyle(colour, _polygon(5 + number % 2, 0.55))


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def paint(scene: MapScene, shapes: Iterable[Shape], view: Viewport, scale: float) -> Image.Image:
    """Rasterise the part `view` of the scene with `shapes` on it, at `scale` pixels a map unit."""
    size = max(1, round(view.width * scale)), max(1, round(view.height * scale))
    oversampling = 2 if size[0] * size[1] <= _MAX_SMOOTHED else 1
    large = size[0] * oversampling, size[1] * oversampling
    if scene.backdrop:
        left, top = view.left + 0.5, view.top + 0.5
        sampling = Image.Resampling.NEAREST if scale * oversampling >= 1 else Image.Resampling.BOX
        image = scene.backdrop.resize(large, sampling, (left, top, left + view.width, top + view.height))
    else:
        image = Image.new("RGB", large, PAPER)
    draw_shapes(image, shapes, view, scale, oversampling)
    return image.reduce(oversampling)


def draw_shapes(image: Image.Image, shapes: Iterable[Shape], view: Viewport, scale: float, oversampling: int) -> None:
    """Draw in place on an image of `view` at `scale` pixels a map unit, supersampled by the factor `oversampling`."""
    draw = ImageDraw.Draw(image)

    def pixels(points: np.ndarray) -> list[float]:
        return ((points[..., ::-1] - (view.left, view.top)) * (scale * oversampling)).ravel().tolist()

    def near(point: np.ndarray) -> bool:
        row, column = point.tolist()
        return -view.height < row - view.top < 2 * view.height and -view.width < column - view.left < 2 * view.width

    for shape in shapes:
        match shape:
            case Lines():
                width = max(shape.width * scale, shape.min_pixels) * oversampling
                for stroke in shape.strokes:
                    if near(stroke[0]) or near(stroke[-1]):
                        _stroke(draw, pixels(stroke), shape.colour, width)
            case Areas():
                for outline in shape.outlines:
                    draw.polygon(pixels(outline), shape.colour)
            case Text() if (size := max(shape.size * scale, shape.min_pixels)) >= _SMALLEST_TEXT and near(shape.point):
                x, y = pixels(shape.point)
                letters, halo = font(round(size * oversampling)), round(size * oversampling / 9)
                draw.text((x, y), shape.text, shape.colour, letters, "mm", stroke_width=halo, stroke_fill=PAPER)


def _stroke(draw: ImageDraw.ImageDraw, points: list[float], colour: str, width: float) -> None:
    if len(points) > 2:
        draw.line(points, colour, max(1, round(width)), joint="curve")
        if width <= 2:  # round ends would only be bumps
            return
    for x, y in {(points[0], points[1]), (points[-2], points[-1])}:
        draw.ellipse((x - width / 2, y - width / 2, x + width / 2, y + width / 2), colour)


def encode(image: Image.Image, format: str = "png", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()
