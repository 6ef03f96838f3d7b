"""Certificates that hold together, for several trips under a sweep of settings, with the policies frozen."""

import itertools
import math
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from latent.policies import Policies
from rooms.config import Settings, read_toml, validate
from rooms.errors import InputError
from roomwise import claims
from roomwise.config import MAX_BYTES, Layer, leaves, merge, nest
from roomwise.formatting import exact, lower, nearest, percent, printable, rate, table, upper
from roomwise.job import Job
from roomwise.progress import Bars
from roomwise.storage.layout import PREDICTION, TRIPS
from roomwise.storage.run import Run
from roomwise.summaries import conditions_text, fault_bound
from synthesis.certificates.driving import unproved
from synthesis.certificates.protocol import Attempt
from synthesis.certificates.registry import GENERAL, METHODS, find_method
from synthesis.plan import Plan
from synthesis.results import Certificate, Measured

MAX_CASES = 1000
_DRIVING_COLUMNS = (
    "certified: a lower bound on arriving in time and untouched. at fault, struck and late are for one trip. "
    "s/m: measured seconds for each metre of the shortest path."
)

Trips = str | Path | Sequence[Mapping[str, Any]] | None
"""A TOML file with [[trips]] and perhaps [sweep], or the trips themselves."""

Sweep = Mapping[str, Sequence[Any]] | None
"""Keys of [world], dotted where nested, with the values to try."""


class Trip(Settings):
    """One task on the run's map. What it leaves out is as in the run.

    `start` and `goal` are a row and column or a place, `start_xy` and `goal_xy` metres, and `deadline` steps.
    """

    name: str | None = None
    start: Any = None
    goal: Any = None
    start_xy: Any = None
    goal_xy: Any = None
    spec: str | None = None
    deadline: int | None = None

    def title(self) -> str:
        given = self.model_dump(exclude_none=True)
        return self.name or ", ".join(f"{key} {value}" for key, value in given.items()) or "the run's own"

    def options(self, table: Mapping[str, Any], setting: Mapping[str, Any]) -> dict[str, Any]:
        """The options of this trip under one setting, for a run whose [world] is `table`."""
        ends = self.model_dump(exclude_none=True, exclude={"name", "spec", "deadline"})
        # An end replaces the run's, whether that was in cells or in metres.
        moved = {key.removesuffix("_xy") for key in ends}
        cleared = {key: None for key in table if key.removesuffix("_xy") in moved}
        world = merge(cleared, ends, *(nest(key.split("."), value) for key, value in setting.items()))
        return {"world": world, "spec": self.spec, "deadline": self.deadline}


class TripSettings(Settings):
    """A file of `--trips`: the trips, and the values to try for each key of [world]."""

    trips: list[Trip] = Field([Trip()], min_length=1)
    sweep: dict[str, Annotated[list[bool | int | float | str], Field(min_length=1)]] = {}

    def settings(self) -> list[dict[str, Any]]:
        """Every combination of the sweep's values. The last key changes fastest."""
        return [dict(zip(self.sweep, values, strict=True)) for values in itertools.product(*self.sweep.values())]


def read_trip_settings(trips: Trips, sweep: Sweep) -> TripSettings:
    """A key of `sweep` replaces the same key in the file."""
    document = read_toml(trips, MAX_BYTES) if isinstance(trips, str | Path) else None
    data: dict[str, Any] = dict(document.data) if document else {} if trips is None else {"trips": trips}
    if isinstance(table := data.get("sweep", {}), Mapping):
        given = [*leaves(table), *leaves(sweep or {})]
        data["sweep"] = {".".join(keys).removeprefix("world."): values for keys, values in given}
    found = validate(TripSettings, data, document)
    cases = len(found.trips) * math.prod(map(len, found.sweep.values()))
    if cases > MAX_CASES:
        cause = f"the trips times the settings come to {cases:,} certificates; the limit is {MAX_CASES:,}"
        raise InputError(cause, document.path if document else None)
    return found


def parse_sweep(words: Iterable[str]) -> dict[str, list[Any]]:
    """From options such as `slip=0,0.05,0.1`."""
    sweep = {}
    for word in words:
        key, _, values = word.partition("=")
        try:
            (sweep[key.strip()],) = tomllib.loads(f"values = [{values}]").values()
        except (ValueError, RecursionError):
            raise InputError(f"--sweep needs KEY=V1,V2, such as slip=0,0.05,0.1, and not {word!r}") from None
    return sweep


_ENDS = ("start", "start_xy", "goal", "goal_xy")


@dataclass(frozen=True)
class Case:
    """One trip under one setting."""

    trip: str
    setting: dict[str, Any]
    certified: Certificate
    measured: Measured
    holds: bool | None
    """Whether the target is certified; None where there is none."""
    replanned: bool
    """Whether the setting changed the rooms, so that the trip's own plan did not fit."""
    ends: dict[str, Any] = field(default_factory=dict)
    """Its `start` and `goal`, or `start_xy` and `goal_xy` in metres. An end that the map itself marks is left out."""
    spec: str | None = None
    deadline: int | None = None
    starts: int = 1
    """How many starts an episode is drawn from. The figures are averages over them."""

    @property
    def ends_text(self) -> str:
        """Such as "from (1.5, 2) m to dock"."""
        if driving := self.measured.driving:
            trips = driving.trips
            return trips[0].name if len(trips) == 1 else f"a random one of {len(trips):,} trips (figures are averages)"

        def end(key: str) -> str:
            if (point := self.ends.get(f"{key}_xy")) is not None:
                return f"({point[0]:g}, {point[1]:g}) m"
            given = self.ends.get(key, f"the map's {key}")
            return given if isinstance(given, str) else f"cell {', '.join(map(str, given))}"

        start = end("start") if self.starts == 1 else f"a random one of {self.starts:,} starts (figures are averages)"
        return f"from {start} to {end('goal')}"

    @property
    def deadline_text(self) -> str:
        if self.measured.driving:
            return "within its deadline in seconds"
        return f"within {self.deadline:,} steps" if self.deadline else "with no deadline"


@dataclass(frozen=True)
class Limit:
    """Along one key of the sweep, with the others fixed, the first value at which the target is not certified."""

    trip: str
    others: dict[str, Any]
    key: str
    holds_at: Any
    stops_at: Any


@dataclass(frozen=True)
class TripResults:
    """The content of trips.json. All its bounds hold together at `confidence`; see also `joint_confidence`."""

    confidence: float
    target: float | None
    cases: tuple[Case, ...]
    limits: tuple[Limit, ...]
    conditions: dict[str, str] = field(default_factory=dict)
    """The rules of the world, in words and units. One that the sweep changes is marked as swept, with its values."""

    @classmethod
    def judged(
        cls, confidence: float, target: float | None, cases: Sequence[Case], conditions: dict[str, str]
    ) -> "TripResults":
        """With each case held against the target. A trip's cases come together, in the order of the sweep."""
        cases = [replace(case, holds=None if target is None else case.certified.meets(target)) for case in cases]
        trips = itertools.groupby(cases, lambda case: (case.trip, case.ends, case.spec))
        limits = [limit for _, trip in trips for limit in _limits(list(trip))]
        return cls(confidence, target, tuple(cases), tuple(limits), conditions)

    @classmethod
    def from_json(cls, data: bytes) -> "TripResults":
        """The verdicts are drawn from the stored bounds again, as an older file's may ignore rules of conduct."""
        stored = TypeAdapter(cls).validate_json(data)
        return cls.judged(stored.confidence, stored.target, stored.cases, stored.conditions)

    @property
    def met(self) -> bool:
        return all(case.holds is not False for case in self.cases)

    @property
    def unproved(self) -> list[str]:
        """Why some cases have no proof against contacts at fault."""
        return list(dict.fromkeys(text for case in self.cases for text in unproved(case.certified)))

    def to_dict(self) -> dict[str, Any]:
        return TypeAdapter(TripResults).dump_python(self, mode="json")

    def __str__(self) -> str:
        confidence = percent(exact(self.confidence))
        title = f"These {len(self.cases)} certificates hold together with {confidence} confidence."
        notes = self.limit_texts()
        if any(case.certified.compliant is not None for case in self.cases):
            notes.insert(0, "compliant: the bound on success with no rule broken, which a target is held against.")
        if any(case.measured.driving for case in self.cases):
            notes.insert(0, _DRIVING_COLUMNS)
            notes += self.unproved
        parts = [
            [*dict.fromkeys(map(_trip_text, self.cases)), *conditions_text(self.conditions)],
            [table([self._row(case) for case in self.cases], title)],
            [printable(note) for note in notes],
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def limit_texts(self) -> list[str]:
        """A sentence for each place where the target stops being certified."""
        return [
            (f"{limit.trip}, with {_words(limit.others)}" if limit.others else limit.trip)
            + f": {self.target} is certified at {limit.key} = {limit.holds_at}, and not at {limit.stops_at}."
            for limit in self.limits
        ]

    def _row(self, case: Case) -> dict[str, object]:
        certified = case.certified
        row: dict[str, object] = {"trip": case.trip, **{key: str(value) for key, value in case.setting.items()}}
        if any(other.replanned for other in self.cases):
            row["replanned"] = case.replanned
        row["episodes"] = case.measured.episodes
        row["measured"] = nearest(case.measured.probability)
        row["certified"] = lower(certified.probability, self.target)
        if certified.compliant is not None:
            row["compliant"] = lower(certified.compliant, self.target)
        if driving := case.measured.driving:
            hourly, pace = certified.strikes_per_hour, driving.seconds_per_metre
            row |= {"at fault at most": fault_bound(certified), "struck at most": upper(certified.struck or 0)}
            row["late at most"] = upper(certified.late or 0)
            row["strikes an hour at most"] = None if hourly is None else rate(hourly)
            row["s/m"] = pace and f"{pace:.2f}"
        else:
            row["collision at most"] = upper(certified.collision)
        return row if self.target is None else row | {f"{self.target} holds": case.holds}


def certify_trips(
    run: Run, requested: TripSettings, options: Mapping[str, Any], executor: Executor | None, bars: Bars
) -> TripResults:
    """Each trip is planned once, under the run's own settings, and that controller then faces every setting.

    The whole sweep is one attempt, whose error budget its cases share equally.
    """
    name = options["method"] if options.get("method") in METHODS else GENERAL
    if not (method := find_method(name)).runs_episodes:
        raise InputError(f"trips and sweeps are certified by {GENERAL}; leave out --method {name}")
    policies, settings, own = run.trained().policies, requested.settings(), run.config.world

    def job_for(trip: Trip, setting: Mapping[str, Any]) -> Job:
        try:
            # Cases are compared with each other, so none stops early with a looser bound.
            job = run.job(Layer({"certificate": {"looks": 1}}), **options, **trip.options(own, setting))
            job.check()
            job.check_policies(policies)
        except InputError as error:
            under = f" with {_words(setting)}" if setting else ""
            raise InputError(f"the trip {trip.title()!r}{under}: {error}") from None
        return job

    # Bad input is found before any sampling, and before the attempt is spent.
    stated = []
    for trip in requested.trips:
        job = base = job_for(trip, {})
        stated.append([claims.conditions(base)])
        for setting in settings:
            job = job_for(trip, setting) if setting else base
            _refuse_moved_points(trip, setting, base, job)
            stated[-1].append(claims.conditions(job))
    wanted, seed, total = job.config.certificate, job.config.seed, len(requested.trips) * len(settings)
    run.check_writable(TRIPS)
    if cost := claims.episodes_note(job, method, job.budget(run.attempts + 1, total)):
        bars.say(cost)

    attempt, conditions = run.next_attempt(), _swept_conditions(stated)
    cases: list[Case] = []
    for trip in requested.trips:
        kept = run.plan if trip == Trip(name=trip.name) and not run.stale(PREDICTION) else None
        plan = kept or _plan(job_for(trip, {}), policies, executor)
        for setting in settings:
            bars.update("trips", len(cases), total, f"{trip.title()} {_words(setting)}")
            job = job_for(trip, setting)
            fitting = plan if job.world.graph == plan.graph else _plan(job, policies, executor)
            budget = job.budget(attempt, total)
            certified, measured, _ = method.certify(
                Attempt(job.world, policies, fitting, job.config, seed, budget, executor=executor)
            )
            assert measured is not None
            ends = {key: value for key, value in job.config.world.items() if key in _ENDS}
            starts = sum(way.chance > 0 for way in fitting.graph.exits)
            about = ends, fitting.goal.spec, fitting.goal.deadline, starts
            cases.append(Case(trip.title(), setting, certified, measured, None, fitting is not plan, *about))
        results = TripResults.judged(wanted.confidence, wanted.target, cases, conditions)
        run.record(TRIPS, TypeAdapter(TripResults).dump_json(results, indent=1))
    bars.update("trips", total, total, "")
    return results


def _refuse_moved_points(trip: Trip, setting: Mapping[str, Any], base: Job, job: Job) -> None:
    """Raise if `job`, which is `base` under `setting`, has other cells and so puts a point elsewhere on the floor."""
    before, after = (one.type.describe(one.built) for one in (base, job))
    if not {"cell_size", "points"} <= before.keys():
        return
    sizes, swept = (before["cell_size"], after["cell_size"]), {part for key in setting for part in key.split(".")}
    stops = [stop for fleet in job.config.world.get("vehicles", {}).values() for stop in fleet["route"]]
    resized = sizes[0] != sizes[1]
    moved = ["a vehicle's route" for stop in stops if resized and isinstance(stop, dict) and "cell" in stop]
    for name, old in before["points"].items():
        new = after["points"].get(name, old)
        if name in swept or "x" not in old or "x" not in new:
            moved += [name] * (resized and name not in swept)
        # A point that is fixed in metres is within half a diagonal of both cells' centres.
        elif math.dist((old["x"], old["y"]), (new["x"], new["y"])) > sum(sizes) / math.sqrt(2) + 1e-5:
            moved.append(f"{name} (now at {old['x']:g},{old['y']:g} m)")
    if moved:
        raise InputError(
            f"the trip {trip.title()!r} with {_words(setting)} would be another trip: the new cells move "
            f"{', '.join(dict.fromkeys(moved))}. Give points in metres: start_xy and goal_xy in --trips, otherwise xy"
        )


def _swept_conditions(trips: Sequence[Sequence[Mapping[str, str]]]) -> dict[str, str]:
    """The conditions of all cases as one. Each trip gives those of the run's own settings, then those of its cases."""
    merged = {}
    for name in dict.fromkeys(name for trip in trips for stated in trip for name in stated):
        values = list(dict.fromkeys(stated.get(name, "does not apply") for trip in trips for stated in trip[1:]))
        swept = any(stated.get(name) != trip[0].get(name) for trip in trips for stated in trip)
        mark = "swept: " if swept else "by trip: " if len(values) > 1 else ""
        merged[name] = mark + " | ".join(values if len(values) <= 4 else [values[0], "...", values[-1]])
    return merged


def _plan(job: Job, policies: Policies, executor: Executor | None) -> Plan:
    """The plan that `synthesize` makes for the same job."""
    from synthesis.planning.search import find_plan
    from synthesis.verification.verify import verify

    seed = job.config.seed
    sample = job.config.planner.sample
    leg_models = verify(job.world, policies, job.config, seed=seed, executor=executor)[1] if sample else None
    return find_plan(
        job.world, policies, job.goal, job.config, seed=seed, leg_models=leg_models, executor=executor
    ).plan


def _limits(cases: list[Case]) -> Iterator[Limit]:
    """For the cases of one trip. Values count in the order given, from easy to hard."""
    for key in cases[0].setting:
        lines = defaultdict(list)
        for case in cases:
            lines[tuple(item for item in case.setting.items() if item[0] != key)].append(case)
        for others, line in lines.items():
            stop = next((index for index, case in enumerate(line) if not case.holds), 0)
            if stop:
                yield Limit(line[0].trip, dict(others), key, line[stop - 1].setting[key], line[stop].setting[key])


def _trip_text(case: Case) -> str:
    task = f"; {case.ends_text}; {case.spec}, {case.deadline_text}" if case.spec else ""
    return printable(f"Trip: {case.trip}{task}")


def _words(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in setting.items())
