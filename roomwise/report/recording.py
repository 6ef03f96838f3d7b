"""Replaying episodes from their seeds, to see what they looked like."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
from PIL import Image

from latent.policies import Policies
from rooms.protocol import NONE, Filming, Simulator, Sketching, Sprite, Step, World, slots_for
from roomwise.report.raster import encode
from roomwise.report.sprites import AGENT
from synthesis.crossings import Ending
from synthesis.plan import Plan
from synthesis.rollouts import replay

_MOST_FRAMES, _FEWEST_FRAMES, _MOST_FILMED = 1500, 60, 300
_SPRITE_BUDGET = 60_000
"""Sprites in one episode. With more, frames are left out."""
_MOST_SPRITES = 250
"""In one frame; the nearest to the agent are kept."""
_CAMERA = (240, 180)

Event = Literal["", "door", "hit", "timeout"]


@dataclass(frozen=True)
class Frame:
    step: int
    target: int
    event: Event
    sprites: list[Sprite]
    camera: bytes | None
    """JPEG."""


@dataclass(frozen=True)
class Replay:
    seed: int
    ending: Ending
    frames: list[Frame]


@dataclass
class _Reel:
    """One episode's frames. When they are too many, every other one is dropped and the rest are taken as sparsely."""

    frames: list[Frame] = field(default_factory=list)
    steps: int = 0
    stride: int = 1

    def watch(self, simulator: Simulator, slot: int, target: int, step: Step | None) -> None:
        event: Event = ""
        if step is not None:
            self.steps += 1
            passed = step.exit[slot] != NONE
            event = "hit" if step.hit[slot] else "timeout" if step.timeout[slot] else "door" if passed else ""
            if event == "hit" and not step.failed[slot]:
                # By now the agent may have been put back, so the hit is shown on the frame before.
                self.frames[-1], event = replace(self.frames[-1], event="hit"), ""
        if not event and self.steps % self.stride:
            return
        sprites = simulator.sprites(slot) if isinstance(simulator, Sketching) else []
        camera = _photo(simulator.frame(slot)) if isinstance(simulator, Filming) else None
        self.frames.append(Frame(self.steps, target, event, _nearest(sprites), camera))
        room = max(_FEWEST_FRAMES, min(_MOST_FILMED if camera else _MOST_FRAMES, _SPRITE_BUDGET // (len(sprites) + 1)))
        if self.steps >= room * self.stride:
            self.stride *= 2
            self.frames = [frame for frame in self.frames if frame.event or frame.step % self.stride == 0]


def record(
    world: World, policies: Policies, plan: Plan, seeds: Sequence[int], unfilmed: Sequence[int] = ()
) -> tuple[list[Replay], list[Sprite]]:
    """Each seed's episode with the ending that it had this time, and where the agent lost its last life in each of
    these and of the `unfilmed` episodes. Such a spot's kind is "hit" or "timeout"."""
    everything = [*seeds, *(seed for seed in unfilmed if seed not in seeds)]
    reels, spots = [_Reel() for _ in seeds], []

    def watch(first: int, simulator: Simulator, targets: np.ndarray, step: Step | None) -> None:
        for slot, (reel, target) in enumerate(zip(reels[first:], targets[: len(reels)].tolist(), strict=False)):
            if target != NONE:
                reel.watch(simulator, slot, target, step)
        if step is not None and step.failed.any() and isinstance(simulator, Sketching):
            for slot in np.flatnonzero(step.failed).tolist():
                if agent := find_agent(simulator.sprites(slot)):
                    spots.append(_rounded(agent._replace(kind="hit" if step.hit[slot] else "timeout")))

    endings, slots = [], slots_for(world, max(1, len(everything)))
    for first in range(0, len(everything), slots):
        batch = np.array(everything[first : first + slots], np.int64)
        endings += replay(world, policies, plan, batch, partial(watch, first)).episodes.ending.tolist()
    found = zip(seeds, endings, reels, strict=False)
    return [Replay(seed, Ending(ending), reel.frames) for seed, ending, reel in found if reel.frames], spots


def find_agent(sprites: list[Sprite]) -> Sprite | None:
    return next((sprite for sprite in reversed(sprites) if sprite.kind == AGENT), None)


def _nearest(sprites: list[Sprite]) -> list[Sprite]:
    if len(sprites) > _MOST_SPRITES and (agent := find_agent(sprites)):
        sprites = sorted(sprites, key=lambda sprite: -abs(sprite.row - agent.row) - abs(sprite.column - agent.column))
    return [_rounded(sprite) for sprite in sprites[-_MOST_SPRITES:]]


def _rounded(sprite: Sprite) -> Sprite:
    if type(sprite.row) is type(sprite.column) is int:
        return sprite
    return Sprite(sprite.kind, round(float(sprite.row), 2), round(float(sprite.column), 2))


def _photo(pixels: np.ndarray) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail(_CAMERA)
    return encode(image, "jpeg", quality=60, optimize=True)
