"""The pipeline's steps under the compositional certificate."""

from dataclasses import replace
from typing import TYPE_CHECKING

from latent.trained import Trained
from roomwise.result import Candidate
from synthesis.compositional.store import KindStore
from synthesis.results import Certificate, Measured

if TYPE_CHECKING:
    from roomwise.job import Job
    from roomwise.steps import Steps


def method(job: "Job") -> str:
    """The method of the job's certificates. One that would not be sound in its world is refused."""
    from synthesis.compositional.catalogue import dependence, require_independence

    asked = job.config.certificate.method
    if asked == "auto":
        return "rollouts" if dependence(job.world) else "compositional"
    if asked == "compositional":
        require_independence(job.world)
    return asked


def recall(steps: "Steps", trained: Trained, store: KindStore | None) -> Candidate | None:
    """A plan made from the store alone, if the store knows every kind of room on the job's map."""
    from synthesis.compositional.planning import plan_from_store
    from synthesis.survey import Survey

    job = steps.job
    if store is None or method(job) != "compositional":
        return None
    recalled = plan_from_store(job.world, trained.policies, job.goal, store, job.config)
    if recalled is None:
        steps.bars.say("The stored room kinds do not cover this map, so its rooms are simulated.")
        return None
    survey = Survey.unsampled(recalled.legs, recalled.estimates)
    return Candidate(trained, recalled.plan, recalled.predicted, survey=survey, kinds=store, recalled=True)


def certify(steps: "Steps", candidate: Candidate, attempt: int) -> tuple[Certificate, Measured | None, Candidate]:
    """Unless the plan was recalled, whole episodes are measured too, which checks the claim of independence."""
    from synthesis.certificate import fresh_seeds
    from synthesis.compositional import certificate
    from synthesis.measuring import measure

    world, config, policies, plan = steps.job.world, steps.job.config, candidate.trained.policies, candidate.plan
    certified, store = certificate.certify(
        world,
        policies,
        plan,
        candidate.kinds,
        config,
        config.compositional,
        seed=config.seed,
        attempt=attempt,
        frugal=candidate.recalled,
        executor=steps.executor,
        watch=steps.bars.watcher("certify"),
    )
    measured = None
    if not candidate.recalled:
        seeds = fresh_seeds(world, policies, plan, config.certificate.episodes, seed=config.seed, attempt=attempt)
        watch = steps.bars.watcher("measure")
        measured = measure(world, policies, plan, seeds, config, executor=steps.executor, watch=watch)
        certificate.require_agreement(certified, measured)
    return certified, measured, replace(candidate, kinds=store, recalled=False)
