"""What a certificate is about, in words, and what can be said of it before any episode is run."""

import json
from typing import TYPE_CHECKING, Any

from rooms.protocol import Located, Physical, Ruled
from roomwise.config import leaves
from roomwise.formatting import nearest
from roomwise.job import Job
from roomwise.storage.records import GoalSummary, ResultData
from synthesis.certificates.budget import ErrorBudget

if TYPE_CHECKING:
    from synthesis.certificates.protocol import CertificateMethod
    from synthesis.plan import Plan

_MODES = {
    "auto": "breaking one is possible, and was penalised in training",
    "fixed": "breaking one is possible, and was penalised in training",
    "shield": "a shield blocks the actions that would break one",
    "watch": "breaking one is possible, and is only counted",
}
_SIGNIFICANCE = 0.001
"""The error probability of the upper confidence bound by which a target is ruled out."""


def goal_summary(job: Job, plan: "Plan") -> GoalSummary:
    from synthesis.logic.formulas import reading

    goal = plan.goal
    return GoalSummary(goal.spec, goal.deadline, job.config.certificate.target, reading(goal.spec, plan.graph.labels))


def waypoints(job: Job, plan: "Plan") -> list[dict[str, Any]] | None:
    """The planned route in the map's own coordinates, where the world has such."""
    world, route = job.world, plan.route()
    return world.waypoints([route[0][0], *(leg[1] for leg in route)]) if route and isinstance(world, Located) else None


def conditions(job: Job) -> dict[str, str]:
    """The world's rules as its type states them or, for a type that states none, its table [world]."""
    stated = dict(job.type.conditions(job.built)) or {
        ".".join(keys): value if isinstance(value, str) else json.dumps(value)
        for keys, value in leaves(job.config.world)
    }
    graph = job.world.graph
    starts = [graph.exits[start] for start in graph.starts if graph.exits[start].chance]
    if isinstance(job.world, Physical):
        stated = _journeys(job.world) | stated
    elif len(starts) > 1 and "starts" not in stated:
        listed = ", ".join(f"{start.name} ({start.chance:.3g})" for start in starts[:8]) + ", ..." * (len(starts) > 8)
        stated["starts"] = (
            f"one of {len(starts):,}, drawn with these chances: {listed}. Every figure is an average over the starts; "
            "from a single one, success may be less likely than the bound"
        )
    scenarios = job.config.scenarios
    if scenarios.file is not None and isinstance(job.world, Ruled):
        names = ", ".join(job.world.rule_names)
        stated["rules of conduct"] = f"{names}, from {scenarios.file}; mode {scenarios.mode}: {_MODES[scenarios.mode]}"
    return stated


def _journeys(world: Physical) -> dict[str, str]:
    names, metres, _ = zip(*set(world.journeys().values()), strict=True)
    if len(names) == 1:
        return {"trips": f"only {names[0]}, {metres[0]:,.1f} m by the shortest path"}
    return {
        "trips": f"one of {len(names):,}, all equally likely, of {min(metres):,.1f} to {max(metres):,.1f} m by the "
        "shortest path. Figures are averages over them, unless they say otherwise"
    }


def horizon(job: Job, plan: "Plan") -> str:
    """How long an episode may last before it counts as failed."""
    from synthesis.simulation.rollouts import crossing_limit

    if isinstance(job.world, Physical):
        deadlines = [journey.deadline for journey in job.world.journeys().values()]
        span = " to ".join(dict.fromkeys(f"{end(deadlines):,.1f}" for end in (min, max)))
        return f"one trip from rest, which ends on arrival, at the first contact or at its deadline of {span} s."
    deadline, room_steps = plan.goal.deadline, job.config.world.get("room_steps")
    limits = [f"{deadline:,} steps for the whole task" if deadline else "no deadline for the whole task"]
    crossings = [f"at most {crossing_limit(plan):,} crossings"] if job.method.runs_episodes else []
    if own := job.type.step_limit(job.built):
        # The world's words come last, since they may end in a clause of their own.
        limits = [*(limits if deadline else []), *crossings, own]
    elif isinstance(room_steps, int):
        limits += [f"{room_steps:,} steps for each try at crossing a room", *crossings]
    else:
        limits += crossings
    return f"one episode, with {', '.join(limits[:-1])}{' and ' * (len(limits) > 1)}{limits[-1]}."


def episodes_note(job: Job, method: "CertificateMethod", budget: ErrorBudget) -> str | None:
    """How far the target raises the number of episodes, if it does. One that needs too many is refused."""
    settings, cases = job.config.certificate, budget.cases
    episodes = method.episodes(job.world, settings, budget)
    if episodes == settings.episodes:
        return None
    each = f" for each of {cases:,} cases" if cases > 1 else ""
    return f"The target {settings.target} takes up to {episodes:,} episodes{each}."


def expected_to_certify(job: Job, probability: float, attempt: int) -> bool:
    """Whether attempt number `attempt` would certify the target, if the success rate were `probability`."""
    settings = job.config.certificate
    if settings.target is None:
        return True
    return job.method.expected_bound(probability, job.world, settings, job.budget(attempt)) >= settings.target


def out_of_reach(job: Job, earlier: ResultData, attempt: int) -> str | None:
    """Why the job's target is not worth an attempt, where the same controller's earlier episodes rule it out."""
    from synthesis.intervals import upper_bound

    measured, settings = earlier.measured, job.config.certificate
    if measured is None or settings.target is None:
        return None
    wins = measured.wins
    at_best = float(upper_bound(wins, measured.episodes, _SIGNIFICANCE))
    if wins / measured.episodes >= settings.target or expected_to_certify(job, at_best, attempt):
        return None
    price = f"attempt {attempt}"
    if job.method.runs_episodes:
        episodes = job.method.episodes(job.world, settings, job.budget(attempt))
        price += f" and up to {episodes:,} episodes (about {episodes * measured.steps // measured.episodes:,} steps)"
    ruled = "" if measured.compliant is None else " with no rule broken"
    return (
        f"The target {settings.target} is out of this controller's reach: it measured "
        f"{nearest(wins / measured.episodes):f}{ruled} in {measured.episodes:,} episodes. Trying would cost {price}, "
        "so no attempt is spent, and the stored certificate stands. To train toward the target, give it to "
        "`roomwise run`; for a fresh certificate, leave --target out."
    )
