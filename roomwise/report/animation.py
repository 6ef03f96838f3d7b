"""Playing a recorded episode: its captioned frames and viewports, for the page and for a GIF, and the GIF itself."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from rooms.errors import InputError
from rooms.protocol import Sprite
from rooms.seeds import Purpose, episode_seeds
from roomwise.report import drawing
from roomwise.report.drawing import AGENT, CAUGHT, HARMLESS, draw_shapes, encode, font, paint, sprite_style
from roomwise.report.drives import DrivenTrip, drive
from roomwise.report.footage import Footage, footage_of
from roomwise.report.recording import CLIP_STEPS, EpisodeFrame, RecordedEpisode, find_agent, record
from roomwise.report.risk import RiskMap, assess
from roomwise.report.scene import MapScene, Viewport
from roomwise.report.site import SiteView, site_animation
from roomwise.report.wording import ENDINGS
from roomwise.storage.outputs import check_output, write_output
from roomwise.storage.records import ResultData
from roomwise.storage.run import Run, open_run
from synthesis.plan import Plan
from synthesis.results import Failures
from synthesis.simulation.records import Ending

_WHOLE_MAP, _FOLLOW_WIDTH = 70, 52
"""In sprite sizes: the widest map that is shown whole, and the view that follows the agent on a wider one."""
_CLOSE_UP = 24
_WIDTH, _CAPTION_HEIGHT = 520, 28
_PANEL = (360, 270)
_STEP_MS, _LAST_MS = 80, 1500
_TRAIL = "#7fa6e0"
_MAX_FRAMES = 600


@dataclass(frozen=True)
class CaptionedFrame:
    frame: EpisodeFrame
    agent: Sprite
    sprites: list[Sprite]
    """The agent last, so that it is on top. When it is hit it is a ring, through which the cause shows."""
    caption: str


def sprite_size(scene: MapScene) -> float:
    return 1.0 if scene.backdrop else 0.08 * scene.span


def follow_width(scene: MapScene) -> float:
    """The width, in map units, of a viewport that follows the agent."""
    return _FOLLOW_WIDTH * sprite_size(scene)


def follows(scene: MapScene) -> bool:
    return max(scene.view.width, scene.view.height) > _WHOLE_MAP * sprite_size(scene)


def caption_frames(scene: MapScene, episode: RecordedEpisode) -> list[CaptionedFrame]:
    """Caption each frame. An agent with no known position is put at its room's centre, or on the exit just passed."""
    graph, found = scene.graph, []
    for frame in episode.frames:
        target = graph.exits[frame.target]
        sprites = frame.sprites if scene.backdrop else []
        place = scene.exits[frame.target] if frame.event == "door" else scene.rooms[target.room]
        agent = find_agent(sprites) or Sprite(AGENT, *place.round(2).tolist())
        room = graph.rooms[target.room].name
        others = [sprite for sprite in sprites if sprite is not agent]
        if frame is episode.frames[-1]:
            caption = f"{ENDINGS[episode.ending]} in {room}"
            if episode.ending == Ending.HIT:
                caption += _cause(agent, others)
        elif frame.event in ("hit", "timeout"):
            caption = f"{'A collision' if frame.event == 'hit' else 'The step limit'} costs a life in {room}"
        else:
            caption = f"In {room}, heading for {target.name}"
        if frame.event == "hit":
            shown = [*(sprite for sprite in others if sprite.kind not in HARMLESS), agent._replace(kind=CAUGHT)]
        else:
            shown = [*others, agent]
        found.append(CaptionedFrame(frame, agent, shown, caption))
    return found


def _cause(agent: Sprite, others: list[Sprite]) -> str:
    """A world does not say what the agent hit, so this says only what was there."""
    near = [(math.dist(agent[1:], sprite[1:]), sprite.kind) for sprite in others if sprite.kind not in HARMLESS]
    if not near:
        return ""
    distance, kind = min(near)
    if distance < 1:
        return f": touching a {kind}"
    return f": the nearest thing is a {kind}, {distance:.3g} {'cell' if distance == 1 else 'cells'} away"


def close_up(scene: MapScene, captioned: CaptionedFrame) -> Viewport:
    """The agent's surroundings, moved to lie within the scene."""
    whole, side = scene.view, _CLOSE_UP * sprite_size(scene)
    height, width = min(whole.height, 0.75 * side), min(whole.width, side)
    top = min(max(whole.top, captioned.agent.row - height / 2), whole.top + whole.height - height)
    left = min(max(whole.left, captioned.agent.column - width / 2), whole.left + whole.width - width)
    return Viewport(top, left, height, width)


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
    `out` defaults to a file in the run folder, `force` replaces it, and `code` names Python files that may run.
    """
    run, failed = open_run(folder, code), failed or room is not None
    path = run.path / ("failure.gif" if failed else "episode.gif") if out is None else Path(out)
    if path.suffix.lower() != ".gif":
        raise InputError("the animation is a GIF, so its name must end in .gif", path)
    if seed is not None and (failed or seed < 0):
        raise InputError("--seed plays a new episode, however it ends: give 0 or more, and no --failed or --room")
    if out is not None:
        check_output(path, force=force, inputs=run.code)
    if stale := run.stale():
        raise InputError(f"the run is stale ({'; '.join(stale)}), so its episodes cannot be shown", run.path)
    result, plan = run.outcome, run.plan
    if result is None or plan is None:
        raise run.lacks("certificate")
    risks = assess(plan.graph, result)
    footage = footage_of(run, result, plan, risks)
    if footage.missing:
        raise InputError(footage.missing)
    if footage.site:
        gif = site_animation(footage.site, _trip(run, result, plan, footage.site, failed, room, seed))
    else:
        gif = animate(footage.scene(plan.graph), risks, _episode(run, result, plan, footage, failed, room, seed))
    if out is None:
        run.write(path.name, gif)
    else:
        write_output(path, gif, force=force, inputs=run.code)
    return path


def _trip(
    run: Run, result: ResultData, plan: Plan, site: SiteView, failed: bool, room: str | None, seed: int | None
) -> DrivenTrip:
    """A robot's trip, for the arguments of `play`."""
    recorded, seeds = site.watchable, []
    if seed is not None:
        recorded, seeds = [], episode_seeds(seed, Purpose.SHOW, 1).tolist()
    elif room is not None:
        seeds = list(_failures_of(room, run, result, plan).examples.values())
    found = [trip for trip in recorded if (trip.outcome != "arrived") == failed and room in (None, trip.room)]
    if not found and seeds:
        found = drive(run.world(), run.trained().policies, plan, {"arrived": seeds[:1]})[0]
    if not (found := [trip for trip in found or ([] if failed else recorded) if trip.recording]):
        raise InputError(f"the certificate has no {'failed ' if failed else ''}trip to show", run.path)
    return found[0]


def _episode(
    run: Run, result: ResultData, plan: Plan, footage: Footage, failed: bool, room: str | None, seed: int | None
) -> RecordedEpisode:
    """The episode for the arguments of `play`."""
    if room is None and failed and footage.too_long:
        room = result.weakest
    if room is not None:
        episodes = _failures_in(room, run, result, plan, footage)
    elif seed is None and (failed or (result.measured and (footage.replays or not footage.too_long))):
        episodes = [episode for episode in footage.replays if (episode.ending != Ending.SUCCESS) == failed]
        episodes = episodes or ([] if failed else footage.replays)
    else:
        episodes = record(run.world(), run.trained().policies, plan, int(episode_seeds(seed or 0, Purpose.SHOW, 1)[0]))
    if not episodes:
        raise InputError(f"the certificate has no {'failed ' if failed else ''}episode to show", run.path)
    return episodes[0]


def _failures_of(name: str, run: Run, result: ResultData, plan: Plan) -> Failures:
    graph = plan.graph
    failures = {found.room: found for found in result.measured.failures} if result.measured else {}
    if name not in failures:
        known = any(room.name == name for room in graph.rooms)
        cause = f"no measured episode failed in {name!r}" if known else f"there is no room {name!r}"
        raise InputError(cause + (f"; most failed in {result.weakest!r}" if failures else ""), run.path)
    return failures[name]


def _failures_in(name: str, run: Run, result: ResultData, plan: Plan, footage: Footage) -> list[RecordedEpisode]:
    """From the footage or, for a room that it leaves out, from the seeds that the certificate kept."""
    graph, failures = plan.graph, _failures_of(name, run, result, plan)

    def there(episodes: Iterable[RecordedEpisode]) -> list[RecordedEpisode]:
        return [one for one in episodes if one.ending != Ending.SUCCESS and graph.rooms[one.room(graph)].name == name]

    if episodes := there(footage.replays):
        return episodes
    world, policies = run.world(), run.trained().policies
    for seed in failures.examples.values():
        if episodes := there(record(world, policies, plan, seed)):
            return episodes
    raise InputError(f"no episode that the certificate kept fails in {name!r} when it is run again", run.path)


def animate(scene: MapScene, risks: RiskMap, episode: RecordedEpisode) -> bytes:
    """The episode as a GIF. A long one skips frames, but none with an event and none of its last `CLIP_STEPS`."""
    frames = caption_frames(scene, episode)
    stride = -(-len(frames) // _MAX_FRAMES)
    ending = len(frames) - CLIP_STEPS
    frames = [one for index, one in enumerate(frames) if index % stride == 0 or index >= ending or one.frame.event]
    images = _images(scene, risks, frames)
    # One palette for all frames lets the GIF store only the pixels that change.
    first = next(images)
    palette = _palette(first, scene, frames)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in chain([first], images))
    durations = [_STEP_MS] * len(rest) + [_LAST_MS]
    return encode(first, "gif", save_all=True, append_images=rest, duration=durations, loop=0)


def _images(scene: MapScene, risks: RiskMap, frames: list[CaptionedFrame]) -> Iterator[Image.Image]:
    shapes, view, trail = risks.shapes(scene, arrows=False), None, []
    for captioned, before in zip(frames, [None, *frames], strict=False):
        start = [] if before is None or before.frame.event == "hit" else [before.agent[1:]]
        trail.append(np.array([*start, captioned.agent[1:]]))
        fresh = trail[-1:]
        if (wanted := _view(scene, view, captioned)) != view:
            view, scale = wanted, _scale(scene, wanted, captioned)
            backdrop, fresh = paint(scene, shapes, view, scale), trail
        draw_shapes(backdrop, [drawing.Lines(fresh, _TRAIL, 0, 2)], wanted, scale, 1)
        picture = backdrop.copy()
        size = max(sprite_size(scene) * scale, 6)
        for kind, row, column in captioned.sprites:
            stamp = _sprite_image(kind, round(size))
            x, y = (column - wanted.left) * scale, (row - wanted.top) * scale
            picture.paste(stamp, (round(x - stamp.width / 2), round(y - stamp.height / 2)), stamp)
        yield _framed(picture, captioned)


def _view(scene: MapScene, view: Viewport | None, captioned: CaptionedFrame) -> Viewport:
    """The whole scene, or a part that moves only when the agent nears its edge, which keeps the GIF small."""
    if not follows(scene):
        return scene.view
    whole, (_, row, column) = scene.view, captioned.agent
    height, width = min(whole.height, 0.75 * follow_width(scene)), min(whole.width, follow_width(scene))
    if view and abs(row - view.top - height / 2) < 0.35 * height and abs(column - view.left - width / 2) < 0.38 * width:
        return view
    top = whole.top + min(max(0, round(row - height / 2 - whole.top)), whole.height - height)
    left = whole.left + min(max(0, round(column - width / 2 - whole.left)), whole.width - width)
    return Viewport(top, left, height, width)


def _scale(scene: MapScene, view: Viewport, captioned: CaptionedFrame) -> float:
    if captioned.frame.camera:
        return min(_PANEL[0] / view.width, _PANEL[1] / view.height)
    scale = _WIDTH / max(view.width, view.height)
    return round(scale) if scene.backdrop else scale


@cache
def _sprite_image(kind: str, size: int) -> Image.Image:
    """A sprite with smooth edges, `size` pixels to the unit."""
    colour, outline = sprite_style(kind)
    large = Image.new("RGBA", (8 * size, 8 * size))
    ImageDraw.Draw(large).polygon([(4 * size * (1 + column), 4 * size * (1 + row)) for row, column in outline], colour)
    return large.reduce(4)


def _framed(picture: Image.Image, captioned: CaptionedFrame) -> Image.Image:
    """The picture, with the camera's beside it and the caption below."""
    parts = [picture]
    if captioned.frame.camera:
        photo = Image.open(io.BytesIO(captioned.frame.camera), formats=["jpeg"])
        # Each room may have a camera of its own size.
        parts = [ImageOps.pad(part, _PANEL, color=drawing.PAPER) for part in (photo, picture)]
    width, height = max(sum(part.width for part in parts), 320), max(part.height for part in parts)
    sheet = Image.new("RGB", (width, height + _CAPTION_HEIGHT), drawing.PAPER)
    sheet.paste(parts[0])
    sheet.paste(parts[-1], (sum(part.width for part in parts[:-1]), 0))
    draw, middle = ImageDraw.Draw(sheet), height + _CAPTION_HEIGHT / 2
    harmed = captioned.frame.event in ("hit", "timeout")
    caption = " ".join(captioned.caption[:80].split())
    draw.text((6, middle), caption, drawing.FAILURE if harmed else drawing.INK, font(14), "lm")
    draw.text((width - 6, middle), f"step {captioned.frame.step}", drawing.INK, font(14), "rm")
    return sheet


def _palette(first: Image.Image, scene: MapScene, frames: list[CaptionedFrame]) -> Image.Image:
    """The first frame's colours, and those that come later from sprites, the backdrop and the camera."""
    sprites = sorted({sprite_style(sprite.kind).colour for one in frames for sprite in one.sprites})
    backdrop = [colour for _, colour in (scene.backdrop and scene.backdrop.getcolors(64)) or ()]
    patches = [Image.new("RGB", (1, 1), colour) for colour in (_TRAIL, drawing.FAILURE, *sprites, *backdrop)]
    cameras = [captioned.frame.camera for captioned in frames[:: len(frames) // 8 + 1] if captioned.frame.camera]
    patches += [Image.open(io.BytesIO(camera), formats=["jpeg"]) for camera in cameras]
    sheet = Image.new("RGB", (first.width + 64 * len(patches), first.height), drawing.PAPER)
    sheet.paste(first)
    for index, patch in enumerate(patches):
        sheet.paste(patch.resize((64, first.height)), (first.width + 64 * index, 0))
    return sheet.quantize(255 if cameras else 127)
