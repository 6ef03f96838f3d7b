"""Certificates that hold together, for several trips under a sweep of settings, with the policies frozen."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from latent.policies import Policies
from rooms.errors import InputError
from roomwise.itinerary import Itinerary, Trip
from roomwise.job import Job
from roomwise.progress import Bars
from roomwise.runs import Run
from roomwise.tables import printable, table
from synthesis.results import Certificate, Measured

if TYPE_CHECKING:
    from synthesis.plan import Plan

TRIPS = "trips.json"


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
    """The content of trips.json. All its bounds hold together, and with the run's others, at `confidence`."""

    confidence: float
    target: float | None
    cases: tuple[Case, ...]
    limits: tuple[Limit, ...]

    @property
    def met(self) -> bool:
        return all(case.holds is not False for case in self.cases)

    def to_dict(self) -> dict[str, Any]:
        return TypeAdapter(TripResults).dump_python(self, mode="json")

    def __str__(self) -> str:
        title = f"These {len(self.cases)} certificates hold together with {100 * self.confidence:g}% confidence."
        lines = [table([self._row(case) for case in self.cases], title), ""]
        for limit in self.limits:
            where = f"{limit.trip}, with {_words(limit.others)}" if limit.others else limit.trip
            holds = f"{self.target} is certified at {limit.key} = {limit.holds_at}, and not at {limit.stops_at}."
            lines.append(printable(f"{where}: {holds}"))
        return "\n".join(lines).rstrip()

    def _row(self, case: Case) -> dict[str, object]:
        # A bound is rounded towards safety, so that what is printed is true too.
        row: dict[str, object] = {"trip": case.trip, **{key: str(value) for key, value in case.setting.items()}}
        row["measured"] = case.measured.probability
        row["certified"] = case.certified.probability * 10**4 // 1 / 10**4
        row["collision at most"] = -(-case.certified.collision * 10**4 // 1) / 10**4
        return row if self.target is None else row | {f"{self.target} holds": case.holds}


def certify_trips(
    run: Run, itinerary: Itinerary, options: Mapping[str, Any], executor: Executor | None, bars: Bars
) -> TripResults:
    """Each trip is planned once, under the run's own settings, and that controller then faces every setting.

    The whole sweep is one attempt, whose error budget its cases share equally.
    """
    from synthesis.certificate import certify

    if options.get("method") == "compositional":
        raise InputError("trips and sweeps are certified by rollouts; leave out --method compositional")
    policies, settings, own = run.trained().policies, itinerary.settings(), run.config.world

    def job_for(trip: Trip, setting: Mapping[str, Any]) -> Job:
        try:
            job = run.job(**options, **trip.options(own, setting))
            job.check()
            job.check_policies(policies)
        except InputError as error:
            under = f" with {_words(setting)}" if setting else ""
            raise InputError(f"the trip {trip.title()!r}{under}: {error}") from None
        return job

    # Bad input is found before any sampling, and before the attempt is spent.
    for trip in itinerary.trips:
        for setting in settings:
            config = job_for(trip, setting).config
    wanted, seed = config.certificate, config.seed

    attempt, total = run.next_attempt(), len(itinerary.trips) * len(settings)
    cases: list[Case] = []
    limits: list[Limit] = []
    for trip in itinerary.trips:
        kept = run.plan if trip == Trip(name=trip.name) and not run.stale() else None
        plan = kept or _plan(job_for(trip, {}), policies, executor)
        for setting in settings:
            bars.update("trips", len(cases), total, f"{trip.title()} {_words(setting)}")
            job = job_for(trip, setting)
            fitting = plan if job.world.graph == plan.graph else _plan(job, policies, executor)
            certified, measured = certify(
                job.world, policies, fitting, job.config, seed=seed, attempt=attempt, trips=total, executor=executor
            )
            holds = None if wanted.target is None else certified.meets(wanted.target)
            cases.append(Case(trip.title(), setting, certified, measured, holds, fitting is not plan))
        limits += _limits(cases[-len(settings) :])
        results = TripResults(wanted.confidence, wanted.target, tuple(cases), tuple(limits))
        run.write(TRIPS, TypeAdapter(TripResults).dump_json(results, indent=1))
    bars.update("trips", total, total, "")
    return results


def _plan(job: Job, policies: Policies, executor: Executor | None) -> "Plan":
    """The plan that `synthesize` makes for the same job."""
    from synthesis.search import find_plan
    from synthesis.verification import verify

    seed = job.config.seed
    _, survey = verify(job.world, policies, job.config, seed=seed, executor=executor)
    return find_plan(job.world, policies, job.goal, job.config, seed=seed, survey=survey, executor=executor).plan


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


def _words(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in setting.items())
