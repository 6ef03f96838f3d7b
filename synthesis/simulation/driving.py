"""Adding up the trips of a `Physical` world: how each ended, whose fault a contact was, and how long it took."""

from collections import Counter

import numpy as np

from rooms.protocol import AT_FAULT, Physical
from synthesis.results import Driving, TripFigures
from synthesis.simulation.records import Ending, Episodes

EXAMPLES = 100
"""The most seeds that are kept for each outcome."""

OUTCOMES = ("arrived", "at_fault", "struck", "late", "violated", "cut")
_OF_ENDING = {Ending.SUCCESS: "arrived", Ending.HIT: "struck", Ending.VIOLATED: "violated", Ending.CUT: "cut"}


def outcomes_of(episodes: Episodes) -> np.ndarray:
    """[episode]: an index into `OUTCOMES`. A robot that has left its plan stops, and so is late."""
    outcomes = np.array([OUTCOMES.index(_OF_ENDING.get(ending, "late")) for ending in Ending])[episodes.ending]
    outcomes[episodes.hits > 0] = OUTCOMES.index("struck")
    outcomes[episodes.broken & AT_FAULT != 0] = OUTCOMES.index("at_fault")
    return outcomes


class DrivingTally:
    """Counts in memory that does not grow with the episodes."""

    def __init__(self, world: Physical) -> None:
        self.step_seconds = world.step_seconds
        journeys = world.journeys()
        self.journeys = list({journey.name: journey for journey in journeys.values()}.values())
        numbers = {journey.name: number for number, journey in enumerate(self.journeys)}
        self.trip_of = np.zeros(max(journeys) + 1, np.int64)
        self.trip_of[list(journeys)] = [numbers[journey.name] for journey in journeys.values()]
        self.deadlines = np.array([journey.deadline for journey in self.journeys])
        self.counts = np.zeros((len(self.journeys), len(OUTCOMES)), np.int64)
        self.arrivals = [Counter[int]() for _ in self.journeys]
        """For each trip, how many arrivals took each number of steps."""
        self.examples: dict[str, tuple[int, ...]] = {}
        self.seconds = 0.0

    def add(self, seeds: np.ndarray, episodes: Episodes) -> None:
        trips, outcomes = self.trip_of[episodes.start], outcomes_of(episodes)
        np.add.at(self.counts, (trips, outcomes), 1)
        arrived = outcomes == OUTCOMES.index("arrived")
        for trip, steps in zip(trips[arrived].tolist(), episodes.elapsed[arrived].tolist(), strict=True):
            self.arrivals[trip][steps] += 1
        self.seconds += float(((episodes.elapsed - 1) * self.step_seconds).clip(0, self.deadlines[trips]).sum())
        for number in np.unique(outcomes):
            found = seeds[outcomes == number][:EXAMPLES].tolist()
            self.examples[OUTCOMES[number]] = (*self.examples.get(OUTCOMES[number], ()), *found)[:EXAMPLES]

    def result(self) -> Driving:
        trips = tuple(
            TripFigures(*journey, sum(counts), *counts, *self._times(arrivals))
            for journey, counts, arrivals in zip(self.journeys, self.counts.tolist(), self.arrivals, strict=True)
        )
        totals, arrivals = self.counts.sum(axis=0).tolist(), sum(self.arrivals, Counter[int]())
        drawn = self.counts.sum(axis=1)
        metres, deadline = np.average([journey[1:] for journey in self.journeys], axis=0, weights=drawn).tolist()
        overall = TripFigures("all trips", metres, deadline, sum(totals), *totals, *self._times(arrivals))
        covered = sum(trip.metres * trip.arrived for trip in trips)
        taken = self.step_seconds * sum(steps * count for steps, count in arrivals.items())
        times = tuple((round(steps * self.step_seconds, 6), count) for steps, count in sorted(arrivals.items()))
        return Driving(overall, trips, self.seconds, taken / covered if covered else None, times, self.examples)

    def _times(self, arrivals: Counter[int]) -> list[float | None]:
        """The median, the 95th percentile and the longest, in seconds."""
        if not arrivals:
            return [None] * 3
        steps, counts = np.array(sorted(arrivals.items())).T
        found = steps[np.searchsorted(counts.cumsum(), np.array([0.5, 0.95, 1]) * counts.sum())]
        return (found * self.step_seconds).round(6).tolist()
