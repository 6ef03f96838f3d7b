"""Figures and claims in plain words. A bound is only ever rounded toward the safe side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from roomwise import formatting
from roomwise.storage.records import ResultData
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
    return formatting.percent(formatting.nearest(share, _PLACES))


def at_least(share: float, target: float | None = None) -> str:
    return formatting.percent(formatting.lower(share, target, _PLACES))


def at_most(share: float) -> str:
    return formatting.percent(formatting.upper(share, _PLACES))


def exactly(share: float) -> str:
    return formatting.percent(formatting.exact(share))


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


def headline(result: ResultData | None, stale: Sequence[str]) -> Headline:
    """What a reader may rely on, given the result and the reasons, if any, why it is `stale`."""
    if result is None:
        return Headline("none", "No certificate", ("", "Nothing is certified", ": this run has no certificate yet."))
    certified = result.certified
    if stale:
        claim = ("This certificate is ", "stale", ". It says nothing about what is now in the run folder.")
        alert = f"Since it was issued: {'; '.join(stale)}. The figures below are from before. Do not rely on them."
        return Headline("stale", "Stale certificate", claim, alert=alert)
    more, alert = _side_claims(result), ""
    ruled = "" if certified.compliant is None else ", with no rule of conduct broken"
    if not result.met and result.goal.target is not None:
        alert = f"The target of {exactly(result.goal.target)}{ruled + ',' if ruled else ''} is not certified."
    if certified.probability <= 0:
        claim = ("The lower bound on success is 0, which is ", "vacuous", ": it guarantees nothing.")
        return Headline("vacuous", "Vacuous certificate", claim, more, alert)
    confidence = exactly(certified.confidence)
    lead = f"With {confidence} confidence, {_success_phrase(result)} with a probability of "
    claim = (lead, f"at least {at_least(certified.probability, result.goal.target)}", ".")
    if alert:
        return Headline("short", "Certified, below the target", claim, more, alert)
    if result.goal.target is not None:
        met = f"That meets the target of {exactly(result.goal.target)}{ruled}."
        return Headline("met", "Certified", claim, (*more, met))
    return Headline("certified", "Certified", claim, more)


def _success_phrase(result: ResultData) -> str:
    goal = result.goal
    default, meets = goal.spec.split() == ["F", "goal"], f"meets the goal “{goal.reading or goal.spec}”"
    if driving := result.driving:
        trips = driving.trips
        trip = f"on the trip {trips[0].name}" if len(trips) == 1 else f"on average over its {len(trips):,} trips,"
        return f"{trip} the robot {'arrives' if default else meets} in time and untouched"
    phrase = f"the controller {'reaches the goal' if default else meets}"
    return phrase if goal.deadline is None else f"{phrase} within {counted(goal.deadline, 'step')}"


def _side_claims(result: ResultData) -> tuple[str, ...]:
    collision, compliant, target = result.certified.collision, result.certified.compliant, result.goal.target
    if result.certified.at_fault_proved:
        claims = ["It is never at fault in a contact, by proof, under the shield’s assumptions below."]
    elif (at_fault := result.certified.at_fault) is not None:
        claims = [f"The chance that a trip ends in a contact at fault is at most {at_most(at_fault)}, with no proof."]
    elif collision < 1:
        claims = [f"The chance of any collision in an episode, fatal or not, is at most {at_most(collision)}."]
    else:
        claims = ["The bound on collisions is vacuous: they are not ruled out in any share of episodes."]
    if compliant is not None:
        claims.append(
            f"The chance of success with no rule of conduct broken is at least {at_least(compliant, target)}."
            if compliant > 0
            else "The bound on success with no rule of conduct broken is vacuous."
        )
    return tuple(claims)
