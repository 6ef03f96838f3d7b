"""What showing a run needs of its world. It is kept in the run folder, so that showing it again runs no code."""

import io
from contextlib import suppress
from dataclasses import astuple

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict

from latent.policies import Policies
from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.protocol import Costly, Sprite, World
from roomwise.folder import digest
from roomwise.report.raster import encode
from roomwise.report.recording import Replay, record
from roomwise.report.risk import Risks
from roomwise.report.scene import Scene, build_scene, paint_ground
from roomwise.result import Outcome
from roomwise.runs import Run
from synthesis.crossings import Ending
from synthesis.plan import Plan

FOOTAGE = "footage.json"

_MOST_FAILED_REPLAYS = 2
_MOST_SPOTS, _SPOT_STEPS = 200, 150_000
"""The most failed episodes, and about the most steps, to replay for the places of failures."""


class Footage(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False)

    about: str = ""
    """A hash of the certificate that it goes with."""
    ground: bytes | None = None
    """PNG: the backdrop, with its rooms tinted by risk where `zoned`."""
    zoned: bool = False
    replays: list[Replay] = []
    spots: list[Sprite] = []
    missing: str = ""
    """Why the world could not be asked."""

    def scene(self, graph: RoomGraph) -> Scene:
        ground = Image.open(io.BytesIO(self.ground), formats=["png"]).convert("RGB") if self.ground else None
        return build_scene(graph, ground, self.zoned)


def stored_footage(run: Run, outcome: Outcome) -> Footage | None:
    """The run's footage if it goes with this outcome and is whole. It can always be shot again."""
    with suppress(InputError):
        footage = run.parse(FOOTAGE, Footage.model_validate_json)
        if footage.about == _about(outcome):
            return footage
    return None


def footage_of(
    run: Run, outcome: Outcome, plan: Plan, risks: Risks, world: World | None = None, policies: Policies | None = None
) -> Footage:
    """The stored footage, or else new footage, which is stored. A stale run's world is not the one to shoot."""
    if (footage := stored_footage(run, outcome)) is not None:
        return footage
    if run.stale():
        return Footage(missing="the run has changed since its certificate")
    try:
        world = world or run.world()
        if world.fingerprint() != outcome.certified.world:
            raise InputError("this is not the world that was certified: its rules or its code differ", run.path)
        if outcome.measured:
            policies = policies or run.trained().policies
        footage = shoot(world, policies, plan, outcome, risks)
    except InputError as error:
        return Footage(missing=str(error))
    run.write(FOOTAGE, footage.model_dump_json().encode())
    return footage


def shoot(world: World, policies: Policies | None, plan: Plan, outcome: Outcome, risks: Risks) -> Footage:
    """Draw the map, and replay some of the certificate's own episodes if it had any."""
    ground, zoned = paint_ground(world, risks.colours())
    footage = Footage(about=_about(outcome), ground=_png(ground) if ground else None, zoned=zoned)
    if outcome.measured is None or policies is None:
        return footage
    failed = {name: seeds for name, seeds in outcome.measured.examples.items() if seeds}
    won = failed.pop(Ending.SUCCESS.name.lower(), ())
    commonest = sorted(failed.values(), key=len, reverse=True)[:_MOST_FAILED_REPLAYS]
    dotted = []
    if ground and not isinstance(world, Costly):
        episodes, steps = outcome.measured.episodes, outcome.measured.steps
        # The seeds of a stream count up, so in sorted order these are the first episodes to fail, whatever the cause.
        dotted = sorted(seed for seeds in failed.values() for seed in seeds)
        dotted = dotted[: min(_MOST_SPOTS, episodes // 10, _SPOT_STEPS * episodes // max(steps, 1))]
    footage.replays, spots = record(world, policies, plan, [*won[:1], *(seeds[0] for seeds in commonest)], dotted)
    footage.spots = spots if ground else []
    return footage


def _about(outcome: Outcome) -> str:
    return digest(repr(astuple(outcome.certified)).encode())


def _png(ground: Image.Image) -> bytes:
    """With a palette where the colours are few, which is several times smaller and quicker."""
    if colours := ground.getcolors(256):
        keys = np.sort(np.array([colour for _, colour in colours]) @ (1, 1 << 8, 1 << 16))
        packed = np.asarray(ground.convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
        ground = Image.fromarray(np.searchsorted(keys, packed).astype(np.uint8))
        ground.putpalette(keys.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    return encode(ground)
