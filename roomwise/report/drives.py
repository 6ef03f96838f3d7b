"""Replaying a robot's trips from their seeds, and what the report keeps of them, in metres and seconds."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from latent.policies import Policies
from rooms.protocol import NONE, Moment, Physical, Simulator, Step, Tracking, World
from synthesis.plan import Plan
from synthesis.simulation.driving import OUTCOMES, outcomes_of
from synthesis.simulation.rollouts import replay

CLIP_SECONDS = 12
"""How much of the end of a failed trip is kept."""
TRAFFIC_CELL = 0.5
"""The side in metres of the squares in which people are counted."""
_WHOLE, _CLIPS = 3, 6
"""How many arrivals can be watched, and how many failures of each kind."""
_MAX_BODIES, _MAX_FRAMES = 60, 1500
"""The most people, the most vehicles and the most frames in one recording."""
_TOUCHING = 0.02
"""A body is taken for the one that was touched if it is within this many metres of the point of contact."""

HEADINGS = {
    "arrived": "Arrived",
    "at_fault": "At fault",
    "struck": "Struck",
    "late": "Late",
    "violated": "Goal violated",
    "cut": "Going in circles",
}


@dataclass(frozen=True)
class Recording:
    """A trip, or the end of one, with a frame for each step."""

    seconds: list[float]
    robot: list[list[float]]
    """[frame]: x, y, yaw and speed."""
    people: list[list[list[float]]]
    """[frame, person]: x and y."""
    vehicles: list[list[list[float]]]
    """[frame, vehicle]: x, y and yaw."""
    radii: list[float]
    attentive: list[bool]
    sizes: list[list[float]]
    """[vehicle]: length and width."""


@dataclass(frozen=True)
class DrivenTrip:
    """How one episode went."""

    seed: int
    trip: str
    outcome: str
    """One of `OUTCOMES`."""
    room: str
    """Where it ended."""
    seconds: float
    metres: float
    speed: float
    """At its end."""
    spot: tuple[float, float]
    """The point of contact if there was one, and otherwise where the robot ended."""
    touched: str
    """What it touched and where, in words; empty without a contact."""
    path: list[list[float]]
    """[step]: x, y and speed. Only arrivals have it."""
    recording: Recording | None

    @property
    def caption(self) -> str:
        if self.touched:
            motion = f"drove at {self.speed:.2f} m/s" if self.speed > 0 else "stood still"
            return f"{HEADINGS[self.outcome]} after {self.seconds:.1f} s: {self.touched}, while the robot {motion}"
        return f"{HEADINGS[self.outcome]} after {self.seconds:.1f} s and {self.metres:.1f} m"


@dataclass
class _Watched:
    frames: deque[Moment]
    path: list[list[float]] = field(default_factory=list)
    target: int = NONE


def drive(
    world: World, policies: Policies, plan: Plan, seeds: Mapping[str, Sequence[int]]
) -> tuple[list[DrivenTrip], dict[tuple[int, int], float]]:
    """Run the episodes of `seeds`, which are listed by their expected outcome.

    It also returns the mean number of people in each square of `TRAFFIC_CELL`, by its x and y in squares, during the
    trips that are listed as "arrived".
    """
    assert isinstance(world, Physical)
    listed = [(outcome, rank, seed) for outcome, some in seeds.items() for rank, seed in enumerate(some)]
    clip = math.ceil(CLIP_SECONDS / world.step_seconds) + 1
    kept = [
        (_MAX_FRAMES if rank < _WHOLE else 1) if outcome == "arrived" else (clip if rank < _CLIPS else 1)
        for outcome, rank, _ in listed
    ]
    slots, crowds = [_Watched(deque(maxlen=frames)) for frames in kept], list[np.ndarray]()

    def watch(simulator: Simulator, targets: np.ndarray, step: Step | None) -> None:
        assert isinstance(simulator, Tracking)
        for slot in np.flatnonzero(targets != NONE).tolist():
            moment, watched = simulator.snapshot(slot), slots[slot]
            watched.frames.append(moment)
            watched.target = int(targets[slot])
            if listed[slot][0] == "arrived":
                watched.path.append([*moment.pose[:2], moment.speed])
                crowds.append(np.floor(moment.people[:, :2] / TRAFFIC_CELL).astype(np.int32))

    episodes = replay(world, policies, plan, np.array([seed for *_, seed in listed], np.int64), watch).episodes
    journeys, trips = world.journeys(), []
    for (*_, seed), watched, start, outcome in zip(listed, slots, episodes.start, outcomes_of(episodes), strict=True):
        if not watched.frames:
            continue
        last, contact = watched.frames[-1], OUTCOMES[outcome] in ("at_fault", "struck")
        x, y = _rounded(last.contact if contact else last.pose[:2])
        trips.append(
            DrivenTrip(
                seed=seed,
                trip=journeys[start].name,
                outcome=OUTCOMES[outcome],
                room=plan.graph.rooms[plan.graph.exits[watched.target].room].name,
                seconds=float(last.seconds),
                metres=float(last.metres),
                speed=float(last.speed),
                spot=(x, y),
                touched=touched(last) if contact else "",
                path=_rounded(watched.path),
                recording=_recording(watched.frames) if len(watched.frames) > 1 else None,
            )
        )
    squares, counts = np.unique(np.concatenate([np.zeros((0, 2), np.int32), *crowds]), axis=0, return_counts=True)
    return trips, {(x, y): count / len(crowds) for (x, y), count in zip(squares.tolist(), counts.tolist(), strict=True)}


def touched(moment: Moment) -> str:
    """What is at the point of contact, and on which side of the robot, such as "a vehicle, from behind"."""
    gaps = {"a wall": _TOUCHING}
    for (x, y, _, _, radius), attentive in zip(moment.people.tolist(), moment.attentive, strict=True):
        name = "an attentive person" if attentive else "an inattentive person"
        gaps[name] = min(gaps.get(name, math.inf), math.dist((x, y), moment.contact) - radius)
    for x, y, _, _, yaw, length, width in moment.vehicles.tolist():
        offset = complex(*(moment.contact - (x, y))) * complex(math.cos(yaw), -math.sin(yaw))
        gap = math.hypot(max(abs(offset.real) - length / 2, 0), max(abs(offset.imag) - width / 2, 0))
        gaps["a vehicle"] = min(gaps.get("a vehicle", math.inf), gap)
    right, up = moment.contact - moment.pose[:2]
    bearing = abs(math.remainder(math.atan2(up, right) - moment.pose[2], math.tau))
    side = "in front" if bearing < math.pi / 4 else "at the side" if bearing < 3 * math.pi / 4 else "at the back"
    return f"{min(gaps, key=gaps.__getitem__)} {side}"


def _recording(frames: Iterable[Moment]) -> Recording:
    """With the people and vehicles that come nearest to the robot."""
    seconds, poses, speeds, _, people, attentive, vehicles, _ = map(np.array, zip(*frames, strict=True))

    def nearest(bodies: np.ndarray) -> np.ndarray:
        return np.linalg.norm(bodies[..., :2] - poses[:, None, :2], axis=2).min(axis=0).argsort()[:_MAX_BODIES]

    persons, cars = nearest(people), nearest(vehicles)
    return Recording(
        seconds=_rounded(seconds),
        robot=_rounded(np.column_stack([poses, speeds])),
        people=_rounded(people[:, persons, :2]),
        vehicles=_rounded(vehicles[:, cars][..., [0, 1, 4]]),
        radii=_rounded(people[0, persons, 4]),
        attentive=attentive[0, persons].astype(bool).tolist(),
        sizes=_rounded(vehicles[0, cars, 5:]),
    )


def _rounded(numbers: np.ndarray | list) -> list:
    return np.round(np.asarray(numbers, np.float64), 2).tolist()
