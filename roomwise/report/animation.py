"""An episode as a GIF."""

import io
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from rooms.errors import InputError
from rooms.seeds import Purpose, episode_seeds
from roomwise.report import playback, shapes
from roomwise.report.footage import Footage, footage_of
from roomwise.report.playback import Moment
from roomwise.report.raster import draw_shapes, encode, font, paint
from roomwise.report.recording import CLIP_STEPS, Replay, record
from roomwise.report.risk import Risks, assess
from roomwise.report.scene import Scene, View
from roomwise.report.sprites import look
from roomwise.runs import Run, opened
from roomwise.storage.records import Outcome
from roomwise.writing import check_output, write_output
from synthesis.crossings import Ending
from synthesis.plan import Plan

_WIDTH, _CAPTION_HEIGHT = 520, 28
_PANEL = (360, 270)
_STEP_MS, _LAST_MS = 80, 1500
_TRAIL = "#7fa6e0"
_MOST_FRAMES = 600


def play(
    folder: str | Path | Run,
    out: str | Path | None = None,
    *,
    failed: bool = False,
    room: str | None = None,
    seed: int | None = None,
    force: bool = False,
    code: Iterable[str | Path] | None = None,
) -> Path:
    """Write a GIF of one of the certificate's successful or `failed` episodes, or of a new one from `seed`.

    `room` names the room in which the episode failed. By default it is the one in which most did.
    """
    run, failed = opened(folder, code), failed or room is not None
    path = run.path / ("failure.gif" if failed else "episode.gif") if out is None else Path(out)
    if path.suffix.lower() != ".gif":
        raise InputError("the animation is a GIF, so its name must end in .gif", path)
    if seed is not None and (failed or seed < 0):
        raise InputError("--seed plays a new episode, however it ends: give 0 or more, and no --failed or --room")
    if out is not None:
        check_output(path, force=force, inputs=run.code)
    if stale := run.stale():
        raise InputError(f"the run is stale ({'; '.join(stale)}), so its episodes cannot be shown", run.path)
    outcome, plan = run.outcome, run.plan
    if outcome is None or plan is None:
        raise run.lacks("certificate")
    risks = assess(plan.graph, outcome)
    footage = footage_of(run, outcome, plan, risks)
    if footage.missing:
        raise InputError(footage.missing)
    if room is None and failed and footage.too_long:
        room = outcome.weakest
    if room is not None:
        replays = _failures_in(room, run, outcome, plan, footage)
    elif seed is None and (failed or (outcome.measured and (footage.replays or not footage.too_long))):
        replays = [replay for replay in footage.replays if (replay.ending != Ending.SUCCESS) == failed]
        replays = replays or ([] if failed else footage.replays)
    else:
        replays = record(run.world(), run.trained().policies, plan, int(episode_seeds(seed or 0, Purpose.SHOW, 1)[0]))
    if not replays:
        raise InputError(f"the certificate has no {'failed ' if failed else ''}episode to show", run.path)
    gif = animate(footage.scene(plan.graph), risks, replays[0])
    if out is None:
        run.write(path.name, gif)
    else:
        write_output(path, gif, force=force, inputs=run.code)
    return path


def _failures_in(name: str, run: Run, outcome: Outcome, plan: Plan, footage: Footage) -> list[Replay]:
    """From the footage or, for a room that it leaves out, from the seeds that the certificate kept."""
    graph = plan.graph
    failures = {found.room: found for found in outcome.measured.failures} if outcome.measured else {}
    if name not in failures:
        known = any(room.name == name for room in graph.rooms)
        cause = f"no measured episode failed in {name!r}" if known else f"there is no room {name!r}"
        raise InputError(cause + (f"; most failed in {outcome.weakest!r}" if failures else ""), run.path)

    def there(replays: Iterable[Replay]) -> list[Replay]:
        return [one for one in replays if one.ending != Ending.SUCCESS and graph.rooms[one.room(graph)].name == name]

    if replays := there(footage.replays):
        return replays
    world, policies = run.world(), run.trained().policies
    for seed in failures[name].examples.values():
        if replays := there(record(world, policies, plan, seed)):
            return replays
    raise InputError(f"no episode that the certificate kept fails in {name!r} when it is run again", run.path)


def animate(scene: Scene, risks: Risks, replay: Replay) -> bytes:
    moments = playback.moments(scene, replay)
    stride = -(-len(moments) // _MOST_FRAMES)
    ending = len(moments) - CLIP_STEPS
    moments = [one for index, one in enumerate(moments) if index % stride == 0 or index >= ending or one.frame.event]
    frames = _frames(scene, risks, moments)
    # One palette for all frames lets the GIF store only the pixels that change.
    first = next(frames)
    palette = _palette(first, scene, moments)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in chain([first], frames))
    durations = [_STEP_MS] * len(rest) + [_LAST_MS]
    return encode(first, "gif", save_all=True, append_images=rest, duration=durations, loop=0)


def _frames(scene: Scene, risks: Risks, moments: list[Moment]) -> Iterator[Image.Image]:
    drawing = risks.shapes(scene, arrows=False)
    view, trail = None, []
    for moment, before in zip(moments, [None, *moments], strict=False):
        step = (
            [moment.agent[1:]]
            if before is None or before.frame.event == "hit"
            else [before.agent[1:], moment.agent[1:]]
        )
        trail.append(np.array(step))
        if (wanted := _view(scene, view, moment)) != view:
            view, scale = wanted, _scale(scene, wanted, moment)
            ground, fresh = paint(scene, drawing, view, scale), trail
        else:
            fresh = trail[-1:]
        draw_shapes(ground, [shapes.Lines(fresh, _TRAIL, 0, 2)], wanted, scale, 1)
        picture = ground.copy()
        size = max(playback.sprite_size(scene) * scale, 6)
        for kind, row, column in moment.sprites:
            stamp = _stamp(kind, round(size))
            x, y = (column - wanted.left) * scale, (row - wanted.top) * scale
            picture.paste(stamp, (round(x - stamp.width / 2), round(y - stamp.height / 2)), stamp)
        yield _framed(picture, moment)


def _view(scene: Scene, view: View | None, moment: Moment) -> View:
    """The whole scene, or a part that moves only when the agent nears its edge, which keeps the GIF small."""
    if not playback.follows(scene):
        return scene.view
    whole, (_, row, column) = scene.view, moment.agent
    height, width = min(whole.height, 0.75 * playback.sight(scene)), min(whole.width, playback.sight(scene))
    if view and abs(row - view.top - height / 2) < 0.35 * height and abs(column - view.left - width / 2) < 0.38 * width:
        return view
    top = whole.top + min(max(0, round(row - height / 2 - whole.top)), whole.height - height)
    left = whole.left + min(max(0, round(column - width / 2 - whole.left)), whole.width - width)
    return View(top, left, height, width)


def _scale(scene: Scene, view: View, moment: Moment) -> float:
    if moment.frame.camera:
        return min(_PANEL[0] / view.width, _PANEL[1] / view.height)
    scale = _WIDTH / max(view.width, view.height)
    return round(scale) if scene.ground else scale


@cache
def _stamp(kind: str, size: int) -> Image.Image:
    """A sprite with smooth edges, `size` pixels to the unit."""
    colour, outline = look(kind)
    large = Image.new("RGBA", (8 * size, 8 * size))
    ImageDraw.Draw(large).polygon([(4 * size * (1 + column), 4 * size * (1 + row)) for row, column in outline], colour)
    return large.reduce(4)


def _framed(picture: Image.Image, moment: Moment) -> Image.Image:
    """The picture, with the camera's beside it and the caption below."""
    if moment.frame.camera:
        photo = Image.open(io.BytesIO(moment.frame.camera), formats=["jpeg"])
        # Each room may have a camera of its own size.
        parts = [ImageOps.pad(part, _PANEL, color=shapes.PAPER) for part in (photo, picture)]
    else:
        parts = [picture]
    width, height = max(sum(part.width for part in parts), 320), max(part.height for part in parts)
    sheet = Image.new("RGB", (width, height + _CAPTION_HEIGHT), shapes.PAPER)
    sheet.paste(parts[0])
    sheet.paste(parts[-1], (sum(part.width for part in parts[:-1]), 0))
    draw, middle = ImageDraw.Draw(sheet), height + _CAPTION_HEIGHT / 2
    harmed = moment.frame.event in ("hit", "timeout")
    caption = " ".join(moment.caption[:80].split())
    draw.text((6, middle), caption, shapes.FAILURE if harmed else shapes.INK, font(14), "lm")
    draw.text((width - 6, middle), f"step {moment.frame.step}", shapes.INK, font(14), "rm")
    return sheet


def _palette(first: Image.Image, scene: Scene, moments: list[Moment]) -> Image.Image:
    """The first frame's colours, and those that come later from sprites, the ground and the camera."""
    later = [_TRAIL, shapes.FAILURE, *sorted({look(sprite.kind).colour for one in moments for sprite in one.sprites})]
    ground = [colour for _, colour in (scene.ground and scene.ground.getcolors(64)) or ()]
    patches = [Image.new("RGB", (1, 1), colour) for colour in (*later, *ground)]
    cameras = [moment.frame.camera for moment in moments[:: len(moments) // 8 + 1] if moment.frame.camera]
    patches += [Image.open(io.BytesIO(camera), formats=["jpeg"]) for camera in cameras]
    sheet = Image.new("RGB", (first.width + 64 * len(patches), first.height), shapes.PAPER)
    sheet.paste(first)
    for index, patch in enumerate(patches):
        sheet.paste(patch.resize((64, first.height)), (first.width + 64 * index, 0))
    return sheet.quantize(255 if cameras else 127)
