"""What the verbs return: a certified controller with its figures. `summaries` and `report` render it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from latent.policies import Policies
from roomwise import claims
from roomwise.job import Job
from roomwise.storage.reading import StoredResult
from roomwise.storage.records import Candidate, Training
from roomwise.storage.run import Run
from synthesis.certificates.protocol import Certification
from synthesis.controller import Controller
from synthesis.plan import Plan
from synthesis.results import Verification
from synthesis.verification.gaps import controller_gap


@dataclass(frozen=True, repr=False)
class Result(StoredResult):
    """The figures of result.json, with the controller that they are about."""

    candidate: Candidate = field(compare=False)
    path: Path | None = None
    """The run folder, if one was written."""
    job: Job | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls, job: Job, candidate: Candidate, found: Certification, training: Training | None, path: Path | None
    ) -> "Result":
        """A newly certified candidate. By default, all training of its policies counts as this run's."""
        plan, trained = candidate.plan, candidate.trained
        certified, gap = found.certificate, None
        if found.measured:
            share = certified.delta / max(len(certified.looks), 1)
            gap = controller_gap(candidate.predicted, found.measured, certified.confidence, share)
        return cls(
            predicted=candidate.predicted,
            measured=found.measured,
            certified=found.certificate,
            pac=candidate.pac,
            gap=gap,
            training=training or Training.of(trained),
            goal=claims.goal_summary(job, plan),
            waypoints=claims.waypoints(job, plan),
            conditions=claims.conditions(job),
            horizon=claims.horizon(job, plan),
            inherited=job.inherited,
            candidate=replace(candidate, kinds=found.store, recalled=False),
            path=path,
            job=job,
        )

    @property
    def plan(self) -> Plan:
        return self.candidate.plan

    @property
    def policies(self) -> Policies:
        return self.candidate.trained.policies

    @property
    def verification(self) -> Verification | None:
        return self.candidate.verification

    def controller(self) -> Controller:
        return Controller(self.plan, self.policies)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from roomwise.report.page import result_html

        return result_html(self, self.plan.graph, self.path)


def stored_result(run: Run) -> Result | None:
    """The run's result, unless it has none or it is stale."""
    outcome = run.outcome
    candidate = run.candidate() if outcome and not run.stale() else None
    return Result(**vars(outcome), candidate=candidate, path=run.path) if candidate else None
