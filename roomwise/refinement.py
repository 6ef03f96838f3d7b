"""The loop of `--target`: train further, where the plan is weakest, until the target is certified or the budget ends.

A resumed run comes here too, since it may already have a checkpoint and a result to improve on.
"""

from dataclasses import replace

from latent.policies import Trained
from roomwise import claims, pipeline
from roomwise.config import Config
from roomwise.job import Job
from roomwise.result import Result, stored_result
from roomwise.storage.records import Candidate, Training
from roomwise.storage.run import Run, Storage
from roomwise.workers import Resources


def refine(
    job: Job,
    resources: Resources,
    storage: Storage,
    trained: Trained | None = None,
    best: Result | None = None,
    untried: Candidate | None = None,
) -> Result:
    """The result with the highest bound. Attempts go to candidates that are predicted to meet the target.

    `trained` is the checkpoint to start from, `best` the best result so far, and `untried` the best candidate that
    has had no attempt. That one gets an attempt at the end if nothing better was found.
    """

    def try_candidate(candidate: Candidate) -> Result:
        if best is None:
            storage.save_candidate(candidate)
        return pipeline.certify(job, resources, storage, candidate, best=best)

    focus, schedule = None, _schedule(job.config, trained)
    for steps in schedule:
        trained = pipeline.train(job, resources, storage, steps, trained, focus)
        verification, leg_models = pipeline.verify_if_sampling(job, resources, trained)
        candidate = pipeline.plan(job, resources, trained, verification, leg_models)
        if claims.expected_to_certify(job, candidate.predicted.probability, storage.attempts + 1):
            best = try_candidate(candidate)
        elif untried is None or candidate.predicted.probability > untried.predicted.probability:
            untried = candidate
            if best is None:
                storage.save_candidate(candidate)
        if (best and best.goal.target and best.met) or job.training_done(trained, schedule[-1]):
            break
        focus = _focus(resources, candidate)
    if untried and not (best and (best.met or best.predicted.probability >= untried.predicted.probability)):
        best = try_candidate(untried)
    assert best is not None and trained is not None
    best = replace(best, training=Training(trained.steps, trained.seconds))
    storage.save_result(best, best.candidate.kinds, best.job.config if best.job else None)
    return best


def resume(job: Job, resources: Resources, run: Run, checkpoint: Trained) -> Result:
    """Continue from a run's last checkpoint. Its result counts if it has the job's confidence and method."""
    best, settings = stored_result(run), job.config.certificate
    if (
        best is None
        or best.certified.confidence != settings.confidence
        or settings.method not in ("auto", best.certified.method)
    ):
        return refine(job, resources, run, checkpoint, untried=run.candidate())
    best = replace(best, goal=replace(best.goal, target=settings.target))
    up_to_date = best.training.steps + best.training.inherited_steps == checkpoint.steps
    exhausted = up_to_date and job.training_done(checkpoint, _schedule(job.config)[-1])
    if exhausted or (settings.target is not None and best.met):
        run.save_result(best, best.candidate.kinds, None)
        return best
    return refine(job, resources, run, checkpoint, best)


def _schedule(config: Config, start: Trained | None = None) -> list[int]:
    """The training steps taken in all by the end of each round, from the last round that `start` completed."""
    rounds = 0 if config.certificate.target is None else config.refine.rounds
    totals = [round(config.training.steps * (1 + config.refine.share * number)) for number in range(rounds + 1)]
    completed = sum(start.spent >= total for total in totals) if start else 0
    return totals[max(completed - 1, 0) :]


def _focus(resources: Resources, candidate: Candidate) -> pipeline.Focus:
    from synthesis.planning.prediction import focus

    predicted = candidate.predicted
    where = f", most in room {predicted.weakest!r}" if predicted.weakest else ""
    resources.bars.say(f"The target is not certified yet (predicted {predicted.probability:.4f}). Training on{where}.")
    return focus(predicted, candidate.plan.graph)
