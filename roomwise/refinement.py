"""The loop of `--target`: train in rounds of growing length, until the target is certified or the budget ends.

A resumed run comes here too, since it may already have a checkpoint and a result to improve on.
"""

from dataclasses import replace

from latent.policies import Trained
from rooms.protocol import box_of
from roomwise import pipeline
from roomwise.job import Job
from roomwise.piloting import PilotRun, run_pilot
from roomwise.result import Result, stored_result
from roomwise.storage.records import Candidate, Training
from roomwise.storage.run import Run, Storage
from roomwise.workers import Resources
from synthesis.results import Leg

_EARLY_SHARES = (1 / 64, 1 / 16, 1 / 4)
"""The shares of the training budget after which an easy target may be in reach already."""
_FEWEST_STEPS, _LEAST_SAMPLING = 50_000, 0.05
_STEPS_PER_EPISODE = 100
"""Early rounds need a training budget of so many steps for each of 1 / (1 - target) episodes.

With less, piloting a controller costs about as much as training it to the end, and certifying it far more.
"""
_RARELY_FAILING = 0.998


def refine(
    job: Job,
    resources: Resources,
    storage: Storage,
    trained: Trained | None = None,
    best: Result | None = None,
    untried: Candidate | None = None,
) -> Result:
    """The result with the highest bound. Attempts go to candidates whose pilot episodes promise the target.

    `trained` is the checkpoint to start from, `best` the best result so far, and `untried` the best candidate that
    has had no attempt. That one gets an attempt at the end if nothing better was found.
    """

    def try_candidate(candidate: Candidate) -> Result:
        if best is None:
            storage.save_candidate(candidate)
        return pipeline.certify(job, resources, storage, candidate, best=best)

    focus, schedule, promise = None, _schedule(job, trained), untried.predicted.probability if untried else 0.0
    for steps in schedule:
        trained = pipeline.train(job, resources, storage, steps, trained, focus)
        last = job.training_done(trained, schedule[-1])
        candidate, pilot = _best_candidate(job, resources, trained, storage.attempts + 1, last)
        if pilot.promising:
            best = try_candidate(candidate)
        elif untried is None or pilot.success >= promise:
            untried, promise = candidate, pilot.success
            if best is None:
                storage.save_candidate(candidate)
        if (best and best.goal.target and best.met) or last:
            break
        resources.bars.say(_shortfall(pilot, candidate))
        focus = _focus(candidate) if trained.spent >= job.config.training.steps else None
    if untried and not (best and (best.met or (best.measured or best.predicted).probability >= promise)):
        best = try_candidate(untried)
    assert best is not None and trained is not None
    best = replace(best, training=Training.of(trained))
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
    up_to_date = best.training.steps + best.training.inherited_steps == checkpoint.all_steps
    exhausted = up_to_date and job.training_done(checkpoint, _schedule(job)[-1])
    if exhausted or (settings.target is not None and best.met):
        run.save_result(best, best.candidate.kinds, None)
        return best
    return refine(job, resources, run, checkpoint, best)


def _best_candidate(
    job: Job, resources: Resources, trained: Trained, attempt: int, last: bool
) -> tuple[Candidate, PilotRun]:
    """A plan for these policies, with its pilot.

    The planner cannot see failures that are rare. So where a pilot finds too many of those, it plans again without the
    leg that led to them. That gives another route, or the patient policy, which enters the weak room better prepared.
    """
    sampling = job if last else _with_less_sampling(job, trained)
    verification, leg_models = pipeline.verify_if_sampling(sampling, resources, trained)
    tried, shunned = list[tuple[Candidate, PilotRun]](), list[Leg]()
    for _ in range(1 + job.config.refine.detours):
        candidate = pipeline.plan(sampling, resources, trained, verification, leg_models, shunned)
        tried.append((candidate, pilot := run_pilot(job, resources, candidate, attempt)))
        suspects = [leg for leg in pilot.suspects if leg not in shunned]
        if pilot.promising or pilot.success < _RARELY_FAILING or not suspects:
            break
        shunned.append(suspects[0])
        resources.bars.say(f"{pilot}, most in room {pilot.suspects[-1].room!r}. Trying another way.")
    return max(tried, key=lambda pair: (pair[1].promising, pair[1].success))


def _schedule(job: Job, start: Trained | None = None) -> list[int]:
    """The training steps taken in all by the end of each round, from the last round that `start` completed."""
    config, steps = job.config, job.config.training.steps
    if config.certificate.target is None:
        return [steps]
    totals = [round(steps * (1 + config.refine.share * number)) for number in range(config.refine.rounds + 1)]
    # A learner that stops itself, or that is not ours, needs its whole budget to schedule its search.
    cheap = (1 - config.certificate.target) * steps >= _STEPS_PER_EPISODE
    if cheap and not (config.training.early_stop or config.policies or box_of(job.world)):
        early = [round(share * steps) for share in _EARLY_SHARES]
        totals = [total for total in early if total >= _FEWEST_STEPS] + totals
    if start and start.inherited:
        totals = [0] + [total for total in totals if total >= _EARLY_SHARES[-1] * steps]
    completed = sum(start.spent >= total for total in totals) if start else 0
    return totals[max(completed - 1, 0) :]


def _with_less_sampling(job: Job, trained: Trained) -> Job:
    """The job for a round before the whole training budget, which verifies and plans in proportion to its training."""
    config = job.config
    share = min(max((trained.inherited + trained.spent) / config.training.steps, _LEAST_SAMPLING), 1)
    if share == 1:
        return job
    verify = config.verify.model_copy(update={"crossings": max(round(share * config.verify.crossings), 2)})
    planner = config.planner.model_copy(update={"episodes": max(round(share * config.planner.episodes), 1)})
    return job.with_config(config.model_copy(update={"verify": verify, "planner": planner}))


def _shortfall(pilot: PilotRun, candidate: Candidate) -> str:
    weakest = pilot.suspects[-1].room if pilot.suspects else candidate.predicted.weakest
    where = f" The weakest room is {weakest!r}." if weakest else ""
    return f"The target is not certified yet ({pilot}).{where} Training on."


def _focus(candidate: Candidate) -> pipeline.Focus:
    from synthesis.planning.prediction import focus

    return focus(candidate.predicted, candidate.plan.graph)
