"""Figures and claims in plain words. A bound is only ever rounded toward the safe side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from roomwise import formatting as rounding
from roomwise.storage.records import GoalSummary, ResultData
from synthesis.simulation.records import Ending

ENDINGS = {
    Ending.SUCCESS: "Goal met",
    Ending.HIT: "Collision",
    Ending.TIMEOUT: "Out of steps",
    Ending.LATE: "Deadline missed",
    Ending.VIOLATED: "Goal violated",
    Ending.OFF_PLAN: "Off the plan",
    Ending.CUT: "Going in circles",
}
_PLACES = 3


def percent(share: float) -> str:
    return rounding.percent(rounding.nearest(share, _PLACES))


def at_least(share: float, target: float | None = None) -> str:
    return rounding.percent(rounding.lower(share, target, _PLACES))


def at_most(share: float) -> str:
    return rounding.percent(rounding.upper(share, _PLACES))


def exactly(share: float) -> str:
    return rounding.percent(rounding.exact(share))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Headline:
    status: Literal["certified", "met", "short", "vacuous", "stale", "none"]
    heading: str
    claim: tuple[str, str, str]
    """A sentence, whose middle part is stressed."""
    more: tuple[str, ...] = ()
    alert: str = ""


def verdict(outcome: ResultData | None, stale: Sequence[str]) -> Headline:
    """What a reader may rely on."""
    if outcome is None:
        return Headline("none", "No certificate", ("", "Nothing is certified", ": this run has no certificate yet."))
    certified = outcome.certified
    if stale:
        claim = ("This certificate is ", "stale", ". It says nothing about what is now in the run folder.")
        alert = f"Since it was issued: {'; '.join(stale)}. The figures below are from before. Do not rely on them."
        return Headline("stale", "Stale certificate", claim, alert=alert)
    more, alert = _side_claims(outcome), ""
    ruled = "" if certified.compliant is None else ", with no rule of conduct broken"
    if not outcome.met and outcome.goal.target is not None:
        alert = f"The target of {exactly(outcome.goal.target)}{ruled + ',' if ruled else ''} is not certified."
    if certified.probability <= 0:
        claim = ("The lower bound on success is 0, which is ", "vacuous", ": it guarantees nothing.")
        return Headline("vacuous", "Vacuous certificate", claim, more, alert)
    lead = (
        f"With {exactly(certified.confidence)} confidence, the controller {_deed(outcome.goal)} with a probability of "
    )
    claim = (lead, f"at least {at_least(certified.probability, outcome.goal.target)}", ".")
    if alert:
        return Headline("short", "Certified, below the target", claim, more, alert)
    if outcome.goal.target is not None:
        met = f"That meets the target of {exactly(outcome.goal.target)}{ruled}."
        return Headline("met", "Certified", claim, (*more, met))
    return Headline("certified", "Certified", claim, more)


def _deed(aim: GoalSummary) -> str:
    deed = "reaches the goal" if aim.spec.split() == ["F", "goal"] else f"meets the goal “{aim.reading or aim.spec}”"
    return deed if aim.deadline is None else f"{deed} within {counted(aim.deadline, 'step')}"


def _side_claims(outcome: ResultData) -> tuple[str, ...]:
    collision, compliant, target = outcome.certified.collision, outcome.certified.compliant, outcome.goal.target
    claims = [
        f"The chance of any collision in an episode, fatal or not, is at most {at_most(collision)}."
        if collision < 1
        else "The bound on collisions is vacuous: they are not ruled out in any share of episodes."
    ]
    if compliant is not None:
        claims.append(
            f"The chance of success with no rule of conduct broken is at least {at_least(compliant, target)}."
            if compliant > 0
            else "The bound on success with no rule of conduct broken is vacuous."
        )
    return tuple(claims)
