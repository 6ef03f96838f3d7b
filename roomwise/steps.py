"""The steps of the pipeline, each bound to one job, its workers and its progress bars."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from latent.settings import LearningSettings
from latent.trained import Progress, Trained
from rooms.breach import refusing_exit
from roomwise import composing
from roomwise.job import Job, factories
from roomwise.progress import Bars
from roomwise.result import Candidate
from roomwise.workers import pool
from synthesis.reach import step_limit_warnings
from synthesis.results import Certificate, Measured, Verification

if TYPE_CHECKING:
    from synthesis.survey import Survey

Focus = Mapping[tuple[int, int], float]
Verified = tuple[Verification, "Survey"]


@dataclass(frozen=True)
class Crew:
    """Where work is done, and whether its progress is shown."""

    workers: int | Executor | None
    scheduler: str | None
    progress: bool

    @contextmanager
    def steps(self, job: Job) -> Iterator["Steps"]:
        with pool(self.workers, self.scheduler) as executor, Bars(self.progress) as bars, refusing_exit():
            # A command that needs the goal has compiled it by now; `train` may have none.
            for note in (*job.notes(), *step_limit_warnings(job.world, vars(job).get("goal"))):
                bars.say(f"note: {note}")
            yield Steps(job, executor, bars)


@dataclass(frozen=True)
class Steps:
    job: Job
    executor: Executor | None
    bars: Bars

    def check_training(self) -> None:
        """Refuse settings and policies that cannot work in this world."""
        from latent.training import check

        check(self.job.world, self.job.config)
        _ = self.job.own

    def train(
        self, start: Trained | None, total: int, focus: Focus | None, checkpoint: Callable[[Trained], None]
    ) -> Trained:
        """Train on from `start` until `total` steps have been taken in all."""
        from latent.fitting import train_with
        from latent.training import train

        if start is not None and self.spent(start, total):
            return start

        def watch(progress: Progress) -> None:
            note = f"{progress.steps:,} steps, {progress.success:.1%} of crossings succeed"
            self.bars.update("train", progress.steps, progress.total, note)

        job = self.job
        self.bars.update("train", start.steps if start else 0, total)
        more = factories(job.config, job.source)
        more.update(start=start, focus=focus, checkpoint=checkpoint)
        method = partial(train_with, job.own) if job.own else train
        trained = method(
            job.world, self._budget(total), seed=job.config.seed, executor=self.executor, watch=watch, **more
        )
        checkpoint(trained)
        return trained

    def spent(self, trained: Trained, total: int) -> bool:
        """Whether training has used `total` steps, or all its time."""
        from latent.fitting import finished

        return finished(self.job.own, self.job.world, self._budget(total), trained)

    def verify(self, trained: Trained) -> Verified:
        from synthesis.verification import verify

        return verify(self.job.world, trained.policies, self.job.config, **self._sampling("verify"))

    def plan(self, trained: Trained, verified: Verified) -> Candidate:
        from synthesis.prediction import predict
        from synthesis.search import find_plan

        job, policies, (verification, survey) = self.job, trained.policies, verified
        search = find_plan(job.world, policies, job.goal, job.config, survey=survey, **self._sampling("plan"))
        predicted, pac, survey = predict(
            job.world, policies, search, job.config, survey=survey, **self._sampling("predict")
        )
        return Candidate(trained, search.plan, predicted, pac, verification, survey)

    def certify(self, candidate: Candidate, attempt: int) -> tuple[Certificate, Measured | None, Candidate]:
        from synthesis.certificate import certify

        job, policies = self.job, candidate.trained.policies
        if composing.method(job) == "compositional":
            return composing.certify(self, candidate, attempt)
        found = certify(job.world, policies, candidate.plan, job.config, attempt=attempt, **self._sampling("certify"))
        return *found, candidate

    def _budget(self, steps: int) -> LearningSettings:
        config = self.job.config
        tables = {name: getattr(config, name) for name in LearningSettings.model_fields}
        return LearningSettings(**tables | {"training": config.training.model_copy(update={"steps": steps})})

    def _sampling(self, bar: str) -> dict[str, Any]:
        self.bars.update(bar, 0, 1)
        return {"seed": self.job.config.seed, "executor": self.executor, "watch": self.bars.watcher(bar)}
