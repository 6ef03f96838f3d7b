"""What a certificate adds in a `Physical` world: the proof against fault, the worst trip, and rates per hour."""

from typing import Any

from rooms.protocol import FaultProof
from synthesis.intervals import lower_bound, mean_upper_bound
from synthesis.results import Certificate, Driving

_STATISTICAL = "at_fault is a statistical bound, and not proved: "
_ASSUMED = "For at_fault = 0: "


def driving_bounds(driving: Driving, proof: FaultProof, sampled: dict[str, float], delta: float) -> dict[str, Any]:
    """Fields of a `Certificate`, given the `sampled` bounds on events. It spends `delta` twice.

    The least of the trips' bounds can exceed the least of their true probabilities only if the bound of that one
    trip fails, so it costs one share of the error budget however many trips there are.
    """
    trips, overall = driving.trips, driving.overall
    worst = lower_bound([trip.arrived for trip in trips], [trip.episodes for trip in trips], delta).min()
    longest = max(trip.deadline for trip in trips)
    spare = mean_upper_bound(1 - driving.seconds / overall.episodes / longest, overall.episodes, delta)
    mean_seconds = float(longest * (1 - spare))
    proved = not proof.broken and not overall.at_fault
    at_fault = 0.0 if proved else sampled["at_fault"]

    def hourly(bound: float) -> float | None:
        return 3600 * bound / mean_seconds if mean_seconds > 0 else None

    return {
        "at_fault": at_fault,
        "at_fault_proved": proved,
        "worst_trip": float(worst),
        "mean_seconds": mean_seconds,
        "strikes_per_hour": hourly(sampled["struck"]),
        "faults_per_hour": 0.0 if proved else hourly(at_fault),
    }


def fault_statements(driving: Driving, proof: FaultProof) -> tuple[str, ...]:
    """What the bound on fault rests on: the proof's assumptions, or why there is no proof."""
    if proof.broken:
        return tuple(_STATISTICAL + cause for cause in proof.broken)
    if count := driving.overall.at_fault:
        return (f"{_STATISTICAL}{count:,} simulated trips ended at fault, so one of the shield's assumptions fails.",)
    return tuple(_ASSUMED + assumption for assumption in proof.assumptions)


def unproved(certificate: Certificate) -> list[str]:
    """The statements of a certificate that say why its bound on fault is statistical."""
    return [text for text in certificate.assumptions if text.startswith(_STATISTICAL)]


def assumed_by_shield(certificate: Certificate) -> list[str]:
    """The assumptions of the proof against fault, if there is one."""
    return [text.removeprefix(_ASSUMED) for text in certificate.assumptions if text.startswith(_ASSUMED)]


def assumed_by_all(certificate: Certificate) -> list[str]:
    """The assumptions that are not about fault alone."""
    return [text for text in certificate.assumptions if not text.startswith((_ASSUMED, _STATISTICAL))]
