"""Train, verify, plan, certify; and again, where a target is not yet certified."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from latent.trained import Trained
from rooms.protocol import Located
from roomwise import claims, composing
from roomwise.result import Candidate, Result, Training
from roomwise.steps import Focus, Steps
from synthesis.compositional.store import KindStore


class Journal(Protocol):
    """Where the pipeline keeps its work as it goes. A `Run` is one."""

    @property
    def path(self) -> Path | None: ...

    @property
    def attempts(self) -> int: ...

    def next_attempt(self) -> int: ...

    def checkpoint(self, trained: Trained) -> None: ...

    def keep(self, candidate: Candidate) -> None: ...

    def conclude(self, result: Result) -> None: ...


class Unsaved:
    """The journal of a job with no folder."""

    path = None
    attempts = 0

    def next_attempt(self) -> int:
        self.attempts += 1
        return self.attempts

    def checkpoint(self, trained: Trained) -> None: ...

    def keep(self, candidate: Candidate) -> None: ...

    def conclude(self, result: Result) -> None: ...


def solve(
    steps: Steps,
    journal: Journal,
    trained: Trained | None = None,
    best: Result | None = None,
    untried: Candidate | None = None,
) -> Result:
    """The whole job. A resumed run gives its last checkpoint, and its best controller so far, certified or not."""
    focus = None
    for total in _budgets(steps, trained):
        trained = steps.train(trained, total, focus, journal.checkpoint)
        verified = steps.verify(trained)
        candidate = steps.plan(trained, verified)
        if claims.promising(steps.job, candidate.predicted.probability, journal.attempts + 1):
            best = _challenge(steps, journal, candidate, best)
        elif untried is None or candidate.predicted.probability > untried.predicted.probability:
            untried = candidate
            if best is None:
                journal.keep(candidate)
        if (best and best.goal.target and best.met) or steps.spent(trained, _budgets(steps)[-1]):
            break
        focus = _focus(steps, candidate)
    if untried and not (best and (best.met or best.predicted.probability >= untried.predicted.probability)):
        best = _challenge(steps, journal, untried, best)
    assert best is not None and trained is not None
    return replace(best, training=Training(trained.steps, trained.seconds))


def synthesize(steps: Steps, journal: Journal, trained: Trained, kinds: KindStore | None) -> Result:
    """The job with no training."""
    candidate = replan(steps, trained, kinds)
    journal.keep(candidate)
    result = certify(steps, journal, candidate, Training(inherited_steps=trained.steps))
    journal.conclude(result)
    return result


def replan(steps: Steps, trained: Trained, kinds: KindStore | None) -> Candidate:
    """A plan for policies that are trained already: with no simulation, if the map's kinds of room are known."""
    return composing.recall(steps, trained, kinds) or replace(steps.plan(trained, steps.verify(trained)), kinds=kinds)


def certify(steps: Steps, journal: Journal, candidate: Candidate, training: Training) -> Result:
    """One attempt at a certificate. It is on record before it samples, so that a kill cannot hide it."""
    job, plan = steps.job, candidate.plan
    if composing.method(job) == "rollouts" and (cost := claims.cost(job, journal.attempts + 1)):
        steps.bars.say(cost)
    certified, measured, candidate = steps.certify(candidate, journal.next_attempt())
    return Result(
        predicted=candidate.predicted,
        measured=measured,
        certified=certified,
        pac=candidate.pac,
        training=training,
        goal=claims.aim(job, plan),
        waypoints=_waypoints(steps, candidate),
        conditions=claims.conditions(job),
        horizon=claims.horizon(job, plan),
        inherited=job.inherited,
        candidate=candidate,
        path=journal.path,
        job=job,
    )


def incumbent(steps: Steps, kept: Result | None) -> Result | None:
    """A resumed run's result, held against today's target; None if it has another confidence or method."""
    settings = steps.job.config.certificate
    if kept is None or kept.certified.confidence != settings.confidence:
        return None
    if settings.method not in ("auto", kept.certified.method):
        return None
    return replace(kept, goal=replace(kept.goal, target=settings.target))


def finished(steps: Steps, trained: Trained, best: Result) -> bool:
    """Whether going on from this checkpoint and result could change nothing."""
    seen = best.training.steps + best.training.inherited_steps == trained.steps
    spent = seen and steps.spent(trained, _budgets(steps)[-1])
    return spent or (best.goal.target is not None and best.met)


def _budgets(steps: Steps, start: Trained | None = None) -> list[int]:
    """The training steps taken in all by the end of each round, from the last round that `start` completed."""
    config = steps.job.config
    rounds = 0 if config.certificate.target is None else config.refine.rounds
    totals = [round(config.training.steps * (1 + config.refine.share * number)) for number in range(rounds + 1)]
    completed = sum(start.steps >= total for total in totals) if start else 0
    return totals[max(completed - 1, 0) :]


def _challenge(steps: Steps, journal: Journal, candidate: Candidate, best: Result | None) -> Result:
    """Certify a candidate, and keep it if its bound is the highest yet. The attempts' bounds hold jointly."""
    if best is None:
        journal.keep(candidate)
    result = certify(steps, journal, candidate, Training(candidate.trained.steps, candidate.trained.seconds))
    if best is not None:
        if result.bound <= best.bound:
            return best
        journal.keep(candidate)
    journal.conclude(result)
    return result


def _waypoints(steps: Steps, candidate: Candidate) -> list[dict[str, Any]] | None:
    world, route = steps.job.bare, candidate.plan.route()
    return world.waypoints([route[0][0], *(leg[1] for leg in route)]) if route and isinstance(world, Located) else None


def _focus(steps: Steps, candidate: Candidate) -> Focus:
    from synthesis.prediction import focus

    predicted = candidate.predicted
    where = f", most in room {predicted.weakest!r}" if predicted.weakest else ""
    steps.bars.say(f"The target is not certified yet (predicted {predicted.probability:.4f}). Training on{where}.")
    return focus(predicted, candidate.plan.graph)
