"""Replaying episodes from their seeds, and recording their frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from latent.policies import Policies
from rooms.graph import RoomGraph
from rooms.protocol import NONE, Filming, Simulator, Sketching, Sprite, Step, World, slots_for
from roomwise.report.drawing import AGENT, encode
from synthesis.plan import Plan
from synthesis.simulation.records import Ending
from synthesis.simulation.rollouts import Spectator, replay

_MAX_FRAMES, _MIN_FRAMES, _MAX_FILMED = 1500, 60, 300
_SPRITE_BUDGET = 60_000
"""Sprites in one episode. With more, frames are left out."""
_MAX_SPRITES = 250
"""In one frame; the nearest to the agent are kept."""
_CAMERA = (240, 180)
CLIP_STEPS, _FILMED_CLIP_STEPS = 60, 24
"""The last steps of an episode. None of them is skipped, and a clip has no others."""
_CLIP_SPRITES, _MIN_SPRITES = 1500, 20
"""In one frame of all the clips together, and in one frame of each."""

Event = Literal["", "door", "hit", "timeout"]


@dataclass(frozen=True)
class EpisodeFrame:
    step: int
    target: int
    event: Event
    sprites: list[Sprite]
    camera: bytes | None
    """JPEG."""


@dataclass(frozen=True)
class RecordedEpisode:
    seed: int
    ending: Ending
    frames: list[EpisodeFrame]

    def room(self, graph: RoomGraph) -> int:
        """The room in which it ended."""
        return graph.exits[self.frames[-1].target].room


class EpisodeEnd(NamedTuple):
    """How an episode ended, from a replay that records no frames."""

    seed: int
    ending: Ending
    room: int
    steps: int
    spot: Sprite | None
    """Where the agent lost its last life, of the kind "hit" or "timeout"."""


@dataclass
class _FrameBuffer:
    """One episode's frames. When they are too many, every other one is dropped and the stride doubles."""

    length: int
    """The steps that the episode is expected to take."""
    whole: bool = True
    max_sprites: int = _MAX_SPRITES
    frames: list[EpisodeFrame] = field(default_factory=list)
    steps: int = 0
    stride: int = 1

    def watch(self, simulator: Simulator, slot: int, target: int, step: Step | None) -> None:
        self.steps += step is not None
        ending = self.steps >= self.length - (_FILMED_CLIP_STEPS if isinstance(simulator, Filming) else CLIP_STEPS)
        if not (self.whole or ending):
            return
        event: Event = ""
        if step is not None:
            passed = step.exit[slot] != NONE
            event = "hit" if step.hit[slot] else "timeout" if step.timeout[slot] else "door" if passed else ""
            if event == "hit" and not step.failed[slot] and self.frames:
                # By now the agent may have been put back, so the hit is shown on the frame before.
                self.frames[-1], event = replace(self.frames[-1], event="hit"), "door" if passed else ""
        # A nondeterministic world can run past the length expected, and is then thinned again.
        ending &= self.steps <= self.length
        if not (event or ending) and self.steps % self.stride:
            return
        sprites = _nearest(simulator.sprites(slot), self.max_sprites) if isinstance(simulator, Sketching) else []
        camera = _jpeg(simulator.frame(slot)) if isinstance(simulator, Filming) else None
        self.frames.append(EpisodeFrame(self.steps, target, event, sprites, camera))
        limit = max(_MIN_FRAMES, min(_MAX_FILMED if camera else _MAX_FRAMES, _SPRITE_BUDGET // (len(sprites) + 1)))
        if not ending and self.steps >= limit * self.stride:
            self.stride *= 2
            self.frames = [frame for frame in self.frames if frame.event or frame.step % self.stride == 0]


class _TooLongError(Exception):
    """Stops a batch of episodes."""


class _EndTracker:
    """Keeps each slot's last target, its count of steps, and the spot where it failed."""

    def __init__(self, size: int, max_steps: float) -> None:
        self.targets, self.steps = np.zeros((2, size), np.int64)
        self.max_steps, self.spots = max_steps, dict[int, Sprite]()

    def watch(self, simulator: Simulator, targets: np.ndarray, step: Step | None) -> None:
        if step is None:
            return
        running = targets != NONE
        self.targets[running] = targets[running]
        self.steps += running
        if self.steps.max() > self.max_steps:
            raise _TooLongError
        for slot in np.flatnonzero(step.failed).tolist():
            if isinstance(simulator, Sketching) and (agent := find_agent(simulator.sprites(slot))):
                self.spots[slot] = _rounded(agent._replace(kind="hit" if step.hit[slot] else "timeout"))


@dataclass
class Recorder:
    """Runs the episodes of `seeds`, always in the same batches, so that a policy draws the same random numbers."""

    world: World
    policies: Policies
    plan: Plan
    seeds: Sequence[int]
    too_long: list[int] = field(default_factory=list)

    def find_ends(self, max_steps: float = math.inf) -> list[EpisodeEnd]:
        """How each episode ends. One that is over before its first step is left out.

        One that goes on after `max_steps` is moved from `seeds` to `too_long`.
        """
        found: list[EpisodeEnd] = []
        for batch in self._batches():
            tracker = _EndTracker(len(batch), max_steps)
            try:
                endings = self._run(batch, tracker.watch)
            except _TooLongError:
                self.too_long += [seed for slot, seed in enumerate(batch) if tracker.steps[slot] > max_steps]
                self.seeds = [seed for seed in self.seeds if seed not in self.too_long]
                return self.find_ends(max_steps)
            for slot in np.flatnonzero(tracker.steps).tolist():
                room, steps = self.plan.graph.exits[tracker.targets[slot]].room, int(tracker.steps[slot])
                found.append(EpisodeEnd(batch[slot], endings[slot], room, steps, tracker.spots.get(slot)))
        return found

    def record(self, whole: Sequence[EpisodeEnd], clips: Sequence[EpisodeEnd] = ()) -> list[RecordedEpisode]:
        """Record `whole` episodes from their start, then `clips` near their end. Each has the ending of this replay."""
        most = min(max(_CLIP_SPRITES // max(len(clips), 1), _MIN_SPRITES), _MAX_SPRITES)
        buffers = {one.seed: _FrameBuffer(one.steps) for one in whole}
        buffers |= {one.seed: _FrameBuffer(one.steps, whole=False, max_sprites=most) for one in clips}
        endings: dict[int, Ending] = {}
        for batch in self._batches():
            if recorded := {slot: buffers[seed] for slot, seed in enumerate(batch) if seed in buffers}:
                endings.update(zip(batch, self._run(batch, partial(_capture, recorded)), strict=True))
        return [RecordedEpisode(seed, endings[seed], one.frames) for seed, one in buffers.items() if one.frames]

    def _batches(self) -> Iterator[Sequence[int]]:
        slots = slots_for(self.world, max(1, len(self.seeds)))
        return (self.seeds[first : first + slots] for first in range(0, len(self.seeds), slots))

    def _run(self, seeds: Sequence[int], spectator: Spectator) -> list[Ending]:
        sample = replay(self.world, self.policies, self.plan, np.array(seeds, np.int64), spectator)
        return [Ending(ending) for ending in sample.episodes.ending.tolist()]


def record(world: World, policies: Policies, plan: Plan, seed: int) -> list[RecordedEpisode]:
    """The whole episode of one seed, unless it is over before its first step."""
    recorder = Recorder(world, policies, plan, [seed])
    return recorder.record(recorder.find_ends())


def _capture(buffers: Mapping[int, _FrameBuffer], simulator: Simulator, targets: np.ndarray, step: Step | None) -> None:
    for slot, buffer in buffers.items():
        if targets[slot] != NONE:
            buffer.watch(simulator, slot, int(targets[slot]), step)


def find_agent(sprites: list[Sprite]) -> Sprite | None:
    return next((sprite for sprite in reversed(sprites) if sprite.kind == AGENT), None)


def _nearest(sprites: list[Sprite], most: int) -> list[Sprite]:
    if len(sprites) > most and (agent := find_agent(sprites)):
        sprites = sorted(sprites, key=lambda sprite: -abs(sprite.row - agent.row) - abs(sprite.column - agent.column))
    return [_rounded(sprite) for sprite in sprites[-most:]]


def _rounded(sprite: Sprite) -> Sprite:
    if type(sprite.row) is type(sprite.column) is int:
        return sprite
    return Sprite(sprite.kind, round(float(sprite.row), 2), round(float(sprite.column), 2))


def _jpeg(pixels: np.ndarray) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail(_CAMERA)
    return encode(image, "jpeg", quality=60, optimize=True)
