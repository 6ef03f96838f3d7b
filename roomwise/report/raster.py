"""Shapes as pixels."""

import io
from collections.abc import Iterable
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from roomwise.report.scene import Scene, View
from roomwise.report.shapes import PAPER, Areas, Lines, Shape, Text

_SMALLEST_TEXT = 8
_MOST_SMOOTHED = 2_500_000
"""Pictures of up to this many pixels are drawn at twice the size and reduced, which smooths their edges."""


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def paint(scene: Scene, shapes: Iterable[Shape], view: View, scale: float) -> Image.Image:
    """The part `view` of the scene, at `scale` pixels a unit."""
    size = max(1, round(view.width * scale)), max(1, round(view.height * scale))
    fine = 2 if size[0] * size[1] <= _MOST_SMOOTHED else 1
    large = size[0] * fine, size[1] * fine
    if scene.ground:
        left, top = view.left + 0.5, view.top + 0.5
        sampling = Image.Resampling.NEAREST if scale * fine >= 1 else Image.Resampling.BOX
        image = scene.ground.resize(large, sampling, (left, top, left + view.width, top + view.height))
    else:
        image = Image.new("RGB", large, PAPER)
    draw_shapes(image, shapes, view, scale, fine)
    return image.reduce(fine)


def draw_shapes(image: Image.Image, shapes: Iterable[Shape], view: View, scale: float, fine: int) -> None:
    """Draw on an image that has `fine` times `scale` pixels a unit."""
    draw = ImageDraw.Draw(image)

    def pixels(points: np.ndarray) -> list[float]:
        return ((points[..., ::-1] - (view.left, view.top)) * (scale * fine)).ravel().tolist()

    def near(point: np.ndarray) -> bool:
        row, column = point.tolist()
        return -view.height < row - view.top < 2 * view.height and -view.width < column - view.left < 2 * view.width

    for shape in shapes:
        match shape:
            case Lines():
                width = max(shape.width * scale, shape.least) * fine
                for stroke in shape.strokes:
                    if near(stroke[0]) or near(stroke[-1]):
                        _stroke(draw, pixels(stroke), shape.colour, width)
            case Areas():
                for outline in shape.outlines:
                    draw.polygon(pixels(outline), shape.colour)
            case Text() if (size := max(shape.size * scale, shape.least)) >= _SMALLEST_TEXT and near(shape.point):
                x, y = pixels(shape.point)
                letters, halo = font(round(size * fine)), round(size * fine / 9)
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
