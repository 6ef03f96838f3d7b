"""Pilot episodes, which decide whether a candidate is worth an attempt. No bound rests on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rooms.seeds import Purpose, episode_seeds
from roomwise import claims
from roomwise.job import Job
from roomwise.storage.records import Candidate
from roomwise.workers import Resources
from synthesis.results import Leg, LegFigures
from synthesis.simulation.measuring import measure_prefixes

_FAILURES = 5
"""A pilot has as many episodes as the target allows this many failures in."""
_SHARE = 0.1
"""And at least this share of the certificate's episodes."""


class PilotRun(NamedTuple):
    promising: bool
    success: float
    """The share of its episodes that met the goal and broke no rule, or the prediction if none was run."""
    episodes: int = 0
    suspects: tuple[Leg, ...] = ()
    """The leg that most often led to the one on which most episodes were lost, if any did, and then that one."""

    def __str__(self) -> str:
        if not self.episodes:
            return f"predicted {self.success:.4f}"
        return f"{round((1 - self.success) * self.episodes):,} of {self.episodes:,} pilot episodes failed"


def run_pilot(job: Job, resources: Resources, candidate: Candidate, attempt: int) -> PilotRun:
    """Whether attempt number `attempt` would certify the target. It stops once too many episodes have failed."""
    config, predicted = job.config, candidate.predicted.probability
    if config.certificate.target is None or not job.method.runs_episodes:
        return PilotRun(claims.expected_to_certify(job, predicted, attempt), predicted)
    fewest = math.ceil(_SHARE * config.certificate.episodes)
    most = max(math.ceil(_FAILURES / (1 - config.certificate.target)), fewest)
    sizes = np.geomspace(most, fewest, 1 + math.ceil(math.log2(most / fewest)))[::-1].round().astype(int).tolist()

    def seeds(first: int, count: int) -> np.ndarray:
        return episode_seeds(config.seed, Purpose.PILOT, count, stream=candidate.trained.spent, first=first)

    controller = job.world, candidate.trained.policies, candidate.plan
    for measured in measure_prefixes(*controller, seeds, sorted(set(sizes)), config, **resources.stage("pilot")):
        failures = measured.episodes - measured.wins
        if not (promising := claims.expected_to_certify(job, 1 - failures / most, attempt)):
            break
    return PilotRun(promising, 1 - failures / measured.episodes, measured.episodes, _suspects(measured.legs))


def _suspects(legs: Sequence[LegFigures]) -> tuple[Leg, ...]:
    weakest = max(legs, key=lambda one: (one.failure or 0) * one.crossings, default=None)
    if weakest is None or not weakest.failure:
        return ()
    before = sorted((one for one in legs if one.leg.target == weakest.leg.entrance), key=lambda one: one.crossings)
    return (*(one.leg for one in before[-1:]), weakest.leg)
