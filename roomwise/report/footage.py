"""The backdrop and recorded episodes of a run. The run folder caches them, so showing it again runs no code."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from itertools import zip_longest
from typing import TypeVar

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict

from latent.policies import Policies
from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.protocol import Costly, Scaled, Sprite, World
from roomwise import claims
from roomwise.report.drawing import encode
from roomwise.report.drives import drive
from roomwise.report.recording import EpisodeEnd, RecordedEpisode, Recorder
from roomwise.report.risk import RiskMap
from roomwise.report.scene import MapScene, build_scene, paint_backdrop
from roomwise.report.site import SiteView, crowd_map
from roomwise.storage.folder import digest
from roomwise.storage.layout import FOOTAGE
from roomwise.storage.records import ResultData
from roomwise.storage.run import Run
from synthesis.plan import Plan
from synthesis.simulation.driving import OUTCOMES
from synthesis.simulation.records import Ending

_EDITION = 2
"""The version of the cache. Older footage is recorded again if possible: version 1 lacks a failure for each room."""
MAX_STEPS = 20_000
"""The longest episode that is replayed by default. Steps are sequential, so a longer one would delay the run."""
_MAX_FAILURES, _MAX_COSTLY_FAILURES = 100, 8
_MAX_SPOTS, _SPOT_STEPS = 200, 150_000
"""The most failed episodes, and about the most steps, to replay for the places of failures."""

T = TypeVar("T")


class Footage(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False)

    about: str = ""
    """A hash of the certificate that it goes with."""
    edition: int = 1
    ground: bytes | None = None
    """PNG: the backdrop, with its rooms tinted by risk where `zoned`."""
    zoned: bool = False
    replays: list[RecordedEpisode] = []
    spots: list[Sprite] = []
    site: SiteView | None = None
    """In a world in metres, this stands in for all the above."""
    conditions: dict[str, str] = {}
    horizon: str = ""
    """The world's rules and the horizon in words, where the result was stored without them."""
    too_long: bool = False
    """Whether an episode was left out for taking more than `MAX_STEPS`."""
    missing: str = ""
    """Why the world could not be loaded."""

    def scene(self, graph: RoomGraph) -> MapScene:
        ground = Image.open(io.BytesIO(self.ground), formats=["png"]).convert("RGB") if self.ground else None
        return build_scene(graph, ground, self.zoned)


def stored_footage(run: Run, result: ResultData) -> Footage | None:
    """The run's cached footage, if it is readable and belongs to this result."""
    with suppress(InputError):
        footage = run.parse(FOOTAGE, Footage.model_validate_json)
        if footage.about == _certificate_hash(result):
            return footage
    return None


def footage_of(
    run: Run,
    result: ResultData,
    plan: Plan,
    risks: RiskMap,
    world: World | None = None,
    policies: Policies | None = None,
) -> Footage:
    """The cached footage, or else new footage, which is cached. A stale run's world is never recorded."""
    stored = stored_footage(run, result)
    if stored and stored.edition == _EDITION and not run.stale(FOOTAGE):
        return stored
    if run.stale():
        return stored or Footage(missing="the run has changed since its certificate")
    try:
        world = world or run.world()
        if world.fingerprint() != result.certified.world:
            raise InputError("this is not the world that was certified: its rules or its code differ", run.path)
        if result.measured:
            policies = policies or run.trained().policies
        footage = record_footage(world, policies, plan, result, risks)
        if not result.horizon:
            job = run.job()
            footage.conditions, footage.horizon = claims.conditions(job), claims.horizon(job, plan)
    except InputError as error:
        return stored or Footage(missing=str(error))
    run.record(FOOTAGE, footage.model_dump_json().encode())
    return footage


def record_footage(world: World, policies: Policies | None, plan: Plan, result: ResultData, risks: RiskMap) -> Footage:
    """Draw the map, and replay some of the certificate's own episodes if it had any."""
    if isinstance(world, Scaled) and result.driving and policies:
        site = SiteView.of(world)
        site.trips, people = drive(
            world, policies, plan, {name: result.driving.examples.get(name, ()) for name in OUTCOMES}
        )
        site.crowd = crowd_map(people)
        return Footage(about=_certificate_hash(result), edition=_EDITION, site=site)
    backdrop, zoned = paint_backdrop(world, risks.colours())
    png = _png(backdrop) if backdrop else None
    footage = Footage(about=_certificate_hash(result), edition=_EDITION, ground=png, zoned=zoned)
    if result.measured is None or policies is None:
        return footage
    measured, costly = result.measured, isinstance(world, Costly)
    most = _MAX_COSTLY_FAILURES if costly else _MAX_FAILURES
    numbers = {room.name: index for index, room in enumerate(plan.graph.rooms)}
    known = [
        (numbers[found.room], found.examples[ending])
        for found in measured.failures
        for ending in sorted(found.examples, key=found.endings.__getitem__, reverse=True)
    ]
    ranks = {numbers[found.room]: (-found.total, numbers[found.room]) for found in measured.failures}
    failed = {name: seeds for name, seeds in measured.examples.items() if name != Ending.SUCCESS.name.lower()}
    # The seeds of a stream count up, so in sorted order these are the first episodes to fail, whatever the cause.
    dotted = sorted(seed for seeds in failed.values() for seed in seeds)
    dotted = dotted[: 0 if costly else min(_MAX_SPOTS, _SPOT_STEPS * measured.episodes // max(measured.steps, 1))]
    won = measured.examples.get(Ending.SUCCESS.name.lower(), ())[:1]
    wanted = _round_robin(known, ranks)[:most] or [seed for seeds in failed.values() for seed in seeds[:1]]
    recorder = Recorder(world, policies, plan, list(dict.fromkeys([*won, *wanted, *dotted])))
    ends = recorder.find_ends(MAX_STEPS)
    footage.too_long = bool(recorder.too_long)
    firsts: dict[tuple[int, Ending], EpisodeEnd] = {}
    for one in ends:
        if one.ending != Ending.SUCCESS:
            firsts.setdefault((one.room, one.ending), one)
    failures = _round_robin([(one.room, one) for one in firsts.values()], ranks)[:most]
    successes = [one for one in ends if one.ending == Ending.SUCCESS]
    footage.replays = recorder.record(successes[:1] + failures[:1], failures[1:])
    footage.spots = [one.spot for one in ends if one.spot] if backdrop else []
    return footage


def _round_robin(items: list[tuple[int, T]], ranks: Mapping[int, tuple[int, int]]) -> list[T]:
    """Round robin over the rooms of (room, item) pairs, in the order of `ranks`, so truncation loses few rooms."""
    by_room: dict[int, list[T]] = {}
    for room, item in sorted(items, key=lambda pair: ranks.get(pair[0], (0, pair[0]))):
        by_room.setdefault(room, []).append(item)
    return [item for turn in zip_longest(*by_room.values()) for item in turn if item is not None]


def _certificate_hash(result: ResultData) -> str:
    """Of the fields that every release has had, which include the hashes of the controller and the world."""
    return digest(repr(astuple(result.certified)[:11]).encode())


def _png(ground: Image.Image) -> bytes:
    """With a palette where the colours are few, which is several times smaller and quicker."""
    if colours := ground.getcolors(256):
        keys = np.sort(np.array([colour for _, colour in colours]) @ (1, 1 << 8, 1 << 16))
        packed = np.asarray(ground.convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
        ground = Image.fromarray(np.searchsorted(keys, packed).astype(np.uint8))
        ground.putpalette(keys.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    return encode(ground)
