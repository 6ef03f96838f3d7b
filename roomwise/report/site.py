"""A site in metres: what the report stores of it, and its pictures as PIL images.

The page draws the same things as SVG, in which y is negated, since it grows downward there.
"""

import io
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from pydantic import BaseModel, ConfigDict
from scipy import ndimage

from rooms.graph import OUTSIDE
from roomwise.report.drawing import FAILURE, INK, PAPER, PLAN, TIMEOUT, encode, font
from roomwise.report.drives import TRAFFIC_CELL, DrivenTrip, Recording

COLOURS = {
    "robot": PLAN,
    "attentive": "#13895a",
    "inattentive": "#d9560b",
    "vehicle": "#e0a526",
    "lane": "#dcc58d",
    "place": "#13693c",
    "room": "#8b95a5",
    "at_fault": FAILURE,
    "struck": "#f08a00",
    "late": TIMEOUT,
    "violated": "#566173",
    "cut": "#566173",
    "trail": "#7fa6e0",
}
SPEED_BANDS = ((0.8, "#1d5fc4"), (0.4, "#19a7a0"), (0.0, "#d0243a"))
"""The least share of the top speed at which a path has each colour."""
_BORDER, _CROWD = (196, 203, 214), (19, 137, 90)
_WIDTH, _MARGIN, _CAPTION = 880, 36, 28
_WHOLE_SITE, _FOLLOWING = 45.0, (24.0, 15.0)
"""In metres: the largest site that an animation shows whole, and the view that follows the robot on a larger one."""
_SPEED_UP, _LAST_MS = 3, 1500


class Extent(NamedTuple):
    """A rectangle in the map's frame, in metres."""

    left: float
    bottom: float
    width: float
    height: float

    @property
    def top(self) -> float:
        return self.bottom + self.height

    def ticks(self, axis: int) -> list[float]:
        """Round values of x (axis 0) or of y (axis 1)."""
        longest, low = max(self.width, self.height), self[axis]
        stride = next(step for step in (1, 2, 5, 10, 20, 50, 100, 200, 10**6) if 12 * step >= longest)
        return [stride * n for n in range(math.ceil(low / stride), math.floor((low + self[axis + 2]) / stride) + 1)]

    def around(self, x: float, y: float, width: float, height: float) -> "Extent":
        """The part of this size whose middle is nearest to (x, y)."""
        width, height = min(width, self.width), min(height, self.height)
        left = min(max(x - width / 2, self.left), self.left + self.width - width)
        return Extent(left, min(max(y - height / 2, self.bottom), self.top - height), width, height)


class CrowdMap(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False)

    image: bytes
    """PNG, more opaque where more people are."""
    extent: Extent
    densest: float
    """People per square metre, on average over time, at full opacity."""


class SiteView(BaseModel):
    """Points are x and y in metres."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False)

    ground: bytes
    """PNG: the world's backdrop, with the borders of its rooms."""
    transform: tuple[float, float, float, float, float, float]
    """Row by row, the affine map from (right, down, 1), in pixels from the image's corner, to x and y."""
    extent: Extent
    legend: dict[str, tuple[int, int, int]]
    robot_radius: float
    top_speed: float
    lanes: list[list[list[float]]]
    rooms: dict[str, tuple[float, float]]
    places: dict[str, tuple[float, float]]
    trips: list[DrivenTrip] = []
    crowd: CrowdMap | None = None

    @classmethod
    def of(cls, world: Any) -> "SiteView":
        """The empty site of a `Scaled` world."""
        plan, graph, pixels, zones = world.site_plan(), world.graph, world.backdrop().copy(), world.zones()
        for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
            pixels[here][(zones[here] != zones[there]) & (zones[here] >= 0) & (zones[there] >= 0)] = _BORDER
        transform = plan.to_metres @ [[0, 1, -0.5], [1, 0, -0.5], [0, 0, 1]]
        corners = transform @ [[0, zones.shape[1]] * 2, [0, 0, len(zones), len(zones)], [1] * 4]

        def point(position: tuple[float, float]) -> list[float]:
            return (plan.to_metres @ (*position, 1)).round(3).tolist()

        places = [exit for exit in graph.exits if exit.room == exit.to != OUTSIDE]
        return cls(
            ground=encode(Image.fromarray(pixels).quantize(dither=Image.Dither.NONE)),
            transform=transform.ravel().tolist(),
            extent=Extent(*corners.min(axis=1).round(6).tolist(), *np.ptp(corners, axis=1).round(6).tolist()),
            legend=dict(plan.legend),
            robot_radius=plan.robot_radius,
            top_speed=plan.top_speed,
            lanes=plan.lanes.round(2).tolist(),
            rooms={room.name: point(room.position) for room in graph.rooms},
            places={exit.name: point(exit.position) for exit in places},
        )

    @cached_property
    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.ground), formats=["png"]).convert("RGB")

    @property
    def watchable(self) -> list[DrivenTrip]:
        return [trip for trip in self.trips if trip.recording]

    def paths(self) -> dict[str, list[np.ndarray]]:
        """For each colour of `SPEED_BANDS`, the stretches [point, 2] of the arrivals' paths at that speed."""
        stretches: dict[str, list[np.ndarray]] = {colour: [] for _, colour in SPEED_BANDS}
        for path in (np.array(trip.path) for trip in self.trips if trip.path):
            shares = (path[:-1, 2] + path[1:, 2]) / 2 / self.top_speed
            bands, first = [next(colour for least, colour in SPEED_BANDS if share >= least) for share in shares], 0
            for colour, steps in groupby(bands):
                last = first + len(list(steps))
                stretches[colour].append(path[first : last + 1, :2])
                first = last
        return stretches


def crowd_map(people: Mapping[tuple[int, int], float]) -> CrowdMap | None:
    """From the mean number of people in each square, by its x and y in squares."""
    if not people:
        return None
    squares = np.array(list(people))
    low = squares.min(axis=0) - 1
    counts = np.zeros(np.ptp(squares, axis=0) + 3)
    counts[tuple((squares - low).T)] = list(people.values())
    density = ndimage.gaussian_filter(counts.T[::-1], 0.7) / TRAFFIC_CELL**2
    densest = float(np.quantile(density[density > 0], 0.995))
    image = Image.new("RGB", density.shape[::-1], _CROWD)
    image.putalpha(Image.fromarray((np.minimum(density / densest, 1) * 190).astype(np.uint8)))
    extent = Extent(*(TRAFFIC_CELL * np.append(low, counts.shape)).tolist())
    return CrowdMap(image=encode(image), extent=extent, densest=densest)


def corners(x: float, y: float, yaw: float, length: float, width: float) -> np.ndarray:
    """[4, 2]: the outline of a vehicle."""
    offsets = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    turned = (offsets.real * length + 1j * offsets.imag * width) / 2 * np.exp(1j * yaw)
    return np.column_stack([x + turned.real, y + turned.imag])


class _Canvas:
    """Draws in metres, at twice the final size, which smooths the edges."""

    def __init__(self, site: SiteView, view: Extent, scale: float) -> None:
        self.view, self.scale = view, 2 * scale
        to_metres = np.array([[1 / self.scale, 0, view.left], [0, -1 / self.scale, view.top], [0, 0, 1]])
        to_ground = np.linalg.inv(np.vstack([np.reshape(site.transform, (2, 3)), [0, 0, 1]])) @ to_metres
        size = 2 * round(view.width * scale), 2 * round(view.height * scale)
        self.image = site.image.transform(size, Image.Transform.AFFINE, to_ground[:2].ravel().tolist(), fillcolor=PAPER)
        for lane in site.lanes:
            self.line(lane, COLOURS["lane"], 1.5)
        for name, point in site.places.items():
            self.disc(point, 5 / scale, PAPER, COLOURS["place"])
            margin = (4 * len(name) + 4) / scale
            x = min(max(point[0], view.left + margin), view.left + view.width - margin)
            if abs(x - point[0]) < margin:
                self.text((x, point[1] + (15 if point[1] + 24 / scale < view.top else -15) / scale), name, "place")

    def pixels(self, points: Any) -> list[float]:
        return ((np.asarray(points) - (self.view.left, self.view.top)) * (self.scale, -self.scale)).ravel().tolist()

    def line(self, points: Any, colour: str, pixels: float) -> None:
        ImageDraw.Draw(self.image).line(self.pixels(points), colour, round(2 * pixels), "curve")

    def disc(self, centre: Any, radius: float, colour: str, outline: str | None = None) -> None:
        (x, y), size = self.pixels(centre), radius * self.scale
        ImageDraw.Draw(self.image).ellipse((x - size, y - size, x + size, y + size), colour, outline, 4)

    def text(self, point: Any, text: str, kind: str) -> None:
        (x, y), draw = self.pixels(point), ImageDraw.Draw(self.image)
        draw.text((x, y), text[:28], COLOURS[kind], font(26), "mm", stroke_width=4, stroke_fill=PAPER)

    def frame(self, recording: Recording, number: int, robot_radius: float) -> Image.Image:
        """The canvas with one frame of a recording on it. The canvas itself stays as it is."""
        empty, self.image = self.image, self.image.copy()
        self.line([state[:2] for state in recording.robot[: number + 1]] * (1 + (number == 0)), COLOURS["trail"], 2)
        for pose, size in zip(recording.vehicles[number], recording.sizes, strict=True):
            ImageDraw.Draw(self.image).polygon(self.pixels(corners(*pose, *size)), COLOURS["vehicle"], INK, 2)
        for point, radius, attentive in zip(
            recording.people[number], recording.radii, recording.attentive, strict=True
        ):
            self.disc(point, radius, COLOURS["attentive" if attentive else "inattentive"])
        x, y, yaw, _ = recording.robot[number]
        self.disc((x, y), robot_radius, COLOURS["robot"])
        self.line([(x, y), (x + robot_radius * math.cos(yaw), y + robot_radius * math.sin(yaw))], PAPER, 2)
        drawn, self.image = self.image, empty
        return drawn.reduce(2)


def site_picture(site: SiteView) -> Image.Image:
    """The rooms, lanes and places, with rulers in metres."""
    view = site.extent
    scale = min(max(_WIDTH / max(view.width, view.height), 8), 4096 / max(view.width, view.height))
    canvas = _Canvas(site, view, scale)
    for name, point in site.rooms.items():
        canvas.text(point, name, "room")
    picture = canvas.image.reduce(2)
    sheet = Image.new("RGB", (picture.width + _MARGIN + 28, picture.height + _MARGIN), PAPER)
    sheet.paste(picture, (_MARGIN + 12, 8))
    draw, left, bottom = ImageDraw.Draw(sheet), _MARGIN + 12, picture.height + 8
    for x in view.ticks(0):
        across = left + (x - view.left) * scale
        draw.line((across, bottom, across, bottom + 4), INK)
        draw.text((across, bottom + 7), f"{x:g} m", INK, font(12), "mt")
    for y in view.ticks(1):
        down = bottom - (y - view.bottom) * scale
        draw.line((left - 4, down, left, down), INK)
        draw.text((left - 7, down), f"{y:g} m", INK, font(12), "rm")
    return sheet


def site_animation(site: SiteView, trip: DrivenTrip) -> bytes:
    """A recorded trip as a GIF, at three times its real speed."""
    assert trip.recording is not None
    images = _captioned_frames(site, trip, trip.recording)
    swatches = (first := next(images)).copy()
    colours = [*map(ImageColor.getrgb, COLOURS.values()), *site.legend.values()]
    for number, colour in enumerate(colours):
        swatches.paste(colour, (16 * number, 0, 16 * number + 16, 64))
    # One palette for all frames lets the GIF store only the pixels that change.
    palette = swatches.quantize(63, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in (first, *images))
    durations = np.maximum(np.diff(trip.recording.seconds) * 1000 / _SPEED_UP, 20).round().tolist()
    return encode(first, "gif", save_all=True, append_images=rest, duration=[*durations, _LAST_MS], loop=0)


def _captioned_frames(site: SiteView, trip: DrivenTrip, recording: Recording) -> Iterator[Image.Image]:
    whole, canvas = max(site.extent.width, site.extent.height) <= _WHOLE_SITE, None
    for number, (seconds, (x, y, _, speed)) in enumerate(zip(recording.seconds, recording.robot, strict=True)):
        view = site.extent if whole else site.extent.around(x, y, *_FOLLOWING)
        # The view moves only when the robot nears its edge, which keeps the GIF small.
        if canvas is None or np.abs(np.subtract(view, canvas.view)).max() > 0.3 * min(_FOLLOWING):
            canvas = _Canvas(site, view, _WIDTH / max(view.width, 1.25 * view.height))
        picture = canvas.frame(recording, number, site.robot_radius)
        sheet = Image.new("RGB", (max(picture.width, _WIDTH), picture.height + _CAPTION), PAPER)
        sheet.paste(picture)
        draw, middle = ImageDraw.Draw(sheet), picture.height + _CAPTION / 2
        if number == len(recording.seconds) - 1:
            draw.text((6, middle), trip.caption, COLOURS.get(trip.outcome, INK), font(14), "lm")
        else:
            clock = f"{seconds:.1f} s, {speed:.1f} m/s; shown {_SPEED_UP} times as fast"
            draw.text((6, middle), trip.trip, INK, font(14), "lm")
            draw.text((sheet.width - 6, middle), clock, INK, font(14), "rm")
        yield sheet
