"""Results and verification as text for a terminal."""

import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

from roomwise.formatting import duration, exact, lower, nearest, percent, printable, rate, table, upper
from roomwise.storage.records import ResultData
from synthesis.certificates.driving import assumed_by_all, assumed_by_shield, unproved
from synthesis.certificates.registry import find_method
from synthesis.results import (
    Certificate,
    Driving,
    Figures,
    Gap,
    LegFigures,
    RoomCheck,
    Skill,
    TripFigures,
    Verification,
)

_OFF_ROUTE = 0.05
ROWS = 24
"""The most legs in one table. JSON has them all."""
TRIP_ROWS = 6


def _gap(bound: float | None) -> str:
    if bound is None:
        return "not on bits"
    return f"{bound:.3g}, vacuous" if bound >= 1 else f"{upper(bound):f}"


def _figures(result: ResultData) -> str:
    predicted, measured, certified = result.predicted, result.measured, result.certified

    def row(name: str, estimate: float | None, seen: float | None, bound: str | None) -> dict[str, object]:
        first, second = (None if value is None else nearest(value) for value in (estimate, seen))
        return {"": name, "predicted": first, "measured": second, "certified": bound}

    def share(count: int | None) -> float | None:
        return count / measured.episodes if measured and count is not None else None

    def at_least(bound: float) -> str:
        return f"at least {lower(bound, result.goal.target):f}"

    seen = (measured.successes, measured.collisions, measured.timeouts, measured.compliant) if measured else [None] * 4
    success, collision, timeout, compliant = map(share, seen)
    driving = result.driving
    name = "in time and untouched" if driving else "success"
    rows = [row(name, predicted.probability, success, at_least(certified.probability))]
    if certified.compliant is not None:
        rows.append(row("success, no rule broken", None, compliant, at_least(certified.compliant)))
    if driving:
        overall = driving.overall
        rows += [
            row("contact, at fault", None, share(overall.at_fault), fault_bound(certified, "at most ")),
            row("contact, struck", None, share(overall.struck), f"at most {upper(certified.struck or 0):f}"),
            row("late", None, share(overall.late + overall.cut), f"at most {upper(certified.late or 0):f}"),
            *[row("goal violated", None, share(overall.violated), None)] * bool(overall.violated),
        ]
        averaged = f", averaged over the {len(driving.trips):,} trips" * (len(driving.trips) > 1)
        return table(rows, f"The chance of each ending of one trip{averaged}:")
    others = {
        name: sum(room.endings.get(ending, 0) for room in (measured.failures if measured else ()))
        for ending, name in (("violated", "goal violated"), ("off_plan", "off the plan, no way on"))
    }
    rows += [
        row("any collision", None, collision, f"at most {upper(certified.collision):f}"),
        row("time-out", None, timeout, None),
        *(row(name, None, share(count), None) for name, count in others.items() if count),
        row("discounted value", predicted.value, measured.value if measured else None, None),
    ]
    return table(rows)


def fault_bound(certified: Certificate, prefix: str = "") -> str:
    """The bound on contacts at fault, and what kind of bound it is."""
    return "0, by proof" if certified.at_fault_proved else f"{prefix}{upper(certified.at_fault or 0):f}, not proved"


def worst_trip(certified: Certificate, driving: Driving) -> str:
    worst = driving.worst_first[0]
    failed = worst.episodes - worst.arrived
    seen = f"{worst.name}, which failed {failed:,} of {worst.episodes:,} times" if failed else "none, as none failed"
    bound = f"at least {lower(certified.worst_trip or 0):f}"
    return f"Worst trip: {seen}. Certified for each trip on its own: a chance of success of {bound}."


def _driving_notes(certified: Certificate, driving: Driving) -> list[str]:
    """Sentences on a missing proof, the worst trip, the rates per hour and the trip times."""
    overall, notes = driving.overall, unproved(certified) + [worst_trip(certified, driving)] * (len(driving.trips) > 1)
    if certified.strikes_per_hour is not None:
        faults = certified.faults_per_hour
        notes.append(
            f"Per hour on trips, certified: at most {rate(certified.strikes_per_hour)} strikes, and "
            f"{f'at most {rate(faults)}' if faults else 'no'} contacts at fault. Counted in the "
            f"{duration(driving.seconds)} driven: {overall.struck:,} and {overall.at_fault:,}."
            + " With no strike counted, that bound only reflects how little was driven; more --episodes lower it."
            * (not overall.struck)
        )
    if driving.seconds_per_metre:
        notes.append(
            f"Arrivals took {overall.median_seconds:,.1f} s at the median, and 95% at most {overall.p95_seconds:,.1f} s"
            f": {driving.seconds_per_metre:.2f} s for each metre of the shortest path."
        )
    return notes


def _trips(trips: Sequence[TripFigures]) -> str:
    def seconds(time: float | None) -> Decimal | None:
        return None if time is None else round(Decimal(time), 1)

    rows = [
        {"trip": trip.name, "shortest, m": seconds(trip.metres), "median, s": seconds(trip.median_seconds)}
        | {"deadline, s": seconds(trip.deadline), "driven": trip.episodes, "at fault": trip.at_fault}
        | {"struck": trip.struck, "late": trip.late + trip.cut}
        for trip in trips[:TRIP_ROWS]
    ]
    which = f"The {TRIP_ROWS} worst of the {len(trips):,} trips" if len(trips) > TRIP_ROWS else "Trips"
    return table(rows, f"{which}, as measured:")


def _route(route: Sequence[LegFigures], measured: Sequence[LegFigures], name_start: bool) -> str:
    # A result stored without the chances of failing can only say how often the target was missed.
    event = "misses its target exit" if route[0].failure is None else "loses the episode"

    def risk(figures: LegFigures) -> float:
        return 1 - figures.probability if figures.failure is None else figures.failure

    seen = {figures.leg: risk(figures) for figures in measured}
    risks = [seen.get(figures.leg, risk(figures)) for figures in route]
    shown = sorted(sorted(range(len(route)), key=lambda index: -risks[index])[:ROWS])
    several = len({figures.leg.policy for figures in route}) > 1
    rows = [
        {"leg": index + 1, "room": leg.room, "target": leg.target}
        | ({"policy": leg.policy} if several else {})
        | {"predicted risk": risk(route[index]), "measured risk": seen.get(leg)}
        for index in shown
        for leg in [route[index].leg]
    ]
    start = f" from {printable(route[0].leg.entrance)}" if name_start else ""
    which = f", the {ROWS} riskiest of its {len(route):,} legs" if len(route) > ROWS else ""
    text = table(rows, f"Route{start}{which}. A leg's risk is the chance that a crossing of it {event}:")
    ways = {(figures.leg.entrance, figures.leg.target) for figures in route}
    off = sum(one.crossings for one in measured if (one.leg.entrance, one.leg.target) not in ways)
    if not name_start and off > _OFF_ROUTE * (total := sum(one.crossings for one in measured)):
        cause = "the plan can react to the risk that it sees, to the clock and to a wrong door"
        text += f"\n{off / total:.0%} of the measured crossings were off this route: {cause}."
    return text


def conditions_text(conditions: Mapping[str, str]) -> list[str]:
    """The lines that state a world's rules."""
    lines = [printable(f"- {name}: {words}") for name, words in conditions.items()]
    return ["World:", *lines] if lines else []


def _subject(result: ResultData) -> str:
    """What the figures are about."""
    goal = result.goal
    lines = [
        f"Goal: {printable(goal.spec)}"
        + (f", read as {printable(goal.reading)}" if goal.reading else "")
        + (f", within {goal.deadline:,} steps" if goal.deadline else "")
    ]
    if result.horizon:
        lines.append(f"Horizon: {result.horizon}")
    lines += conditions_text(result.conditions)
    if result.inherited:
        settings = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in result.inherited.items())
        lines.append(printable(f"Inherited from the policies' run: {', '.join(settings)}."))
    return "\n".join(lines)


def _weakest(result: ResultData) -> str:
    if result.weakest is None:
        return f"Weakest room: none, as no episode {'failed' if result.measured else 'is predicted to fail'}."
    if result.measured is None:
        return f"Weakest room: {printable(result.weakest)}, as predicted."
    totals = [failures.total for failures in result.measured.failures]
    return f"Weakest room: {printable(result.weakest)}, with {max(totals):,} of the {sum(totals):,} failures."


def gap_text(gap: Gap) -> str:
    off = f"{upper(gap.bounds.probability):f} in probability and {upper(gap.bounds.value):f} in value"
    return f"The prediction is off by at most {off}, with {percent(exact(gap.confidence))} confidence."


def result_text(result: ResultData) -> str:
    """The goal and conditions, the route, the three figures and the certificate's assumptions."""
    certified, goal, training = result.certified, result.goal, result.training
    runs_episodes = find_method(certified.method).runs_episodes
    basis = f"{result.measured.episodes:,} fresh episodes" if runs_episodes and result.measured else ""
    notes = [
        f"Certified with {percent(exact(certified.confidence))} confidence by the {certified.method} method"
        + (f", from {basis}" if basis else "")
        + f" (attempt {certified.attempt}). It assumes:",
        *(f"- {printable(assumption)}" for assumption in assumed_by_all(certified)),
    ]
    if shielded := assumed_by_shield(certified):
        notes += ["The proof that the robot is never at fault assumes:", *(f"- {text}" for text in shielded)]
    if result.gap:
        notes.append(gap_text(result.gap))
    if pac := result.pac:
        notes.append(f"PAC, step by step: transition loss {pac.transition_loss:.3f}, value gap {_gap(pac.value_gap)}.")
    if training.steps:
        notes.append(f"Training: {training.steps:,} steps in {training.seconds:,.0f} s.")
    ending = [_weakest(result)]
    if goal.target is not None:
        ruled = "" if certified.compliant is None else ", for success with no rule broken,"
        ending.append(f"The target {goal.target}{ruled} is {'certified' if result.met else 'NOT certified'}.")
    route, driving = result.predicted.route, result.driving
    legs = result.measured.legs if result.measured else ()
    parts = [
        _subject(result),
        _trips(driving.worst_first) if driving else _route(route, legs, "starts" in result.conditions) if route else "",
        _figures(result),
        "\n".join(map(printable, _driving_notes(certified, driving))) if driving else "",
        "\n".join(notes),
        " ".join(ending),
    ]
    return "\n\n".join(filter(None, parts))


def _pair(figures: Figures | None) -> str | None:
    return None if figures is None else f"{figures.probability:.3f} / {figures.value:.3f}"


def _interval(ends: tuple[float, float]) -> str:
    return f"{math.floor(1000 * ends[0]) / 1000:+.3f} to {math.ceil(1000 * ends[1]) / 1000:+.3f}"


def _skill(skill: Skill) -> str:
    row = {"risk classes": skill.classes, "value error": skill.value_error, "log loss": skill.log_loss}
    row |= {"class hidden": skill.without_class, "constant": skill.constant}
    return table([row], f"The crossing model on {skill.crossings:,} held-out crossings (lower is better):")


def _room_row(check: RoomCheck, several: bool) -> dict[str, object]:
    return {
        "entrance": check.leg.entrance,
        "target": check.leg.target,
        **({"policy": check.leg.policy} if several else {}),
        "learned": _pair(check.learned),
        "refitted": _pair(check.refitted),
        "measured": _pair(check.measured),
        "probability gap": check.probability_gap and _interval(check.probability_gap),
        "value gap": check.gap and _interval(check.gap),
        "loss": check.transition_loss,
        "loop": f"{len(check.loop)} codes" if check.loop else None,
    }


def verification_text(verification: Verification, rows: int | None = ROWS) -> str:
    """Tables of the `rows` weakest legs (all, for None) and of the latent models."""
    checks = sorted(verification.rooms, key=lambda check: check.refitted.probability)[:rows]
    title = f"Crossings, weakest first ({len(checks):,} of {verification.legs:,} legs), as probability / value:"
    legend = (
        "learned: the crossing model; refitted: the latent chain from counts; measured: held-out crossings.\n"
        f"gaps: learned minus true, with {percent(exact(verification.confidence))} confidence for each leg. "
        "loss: the transition loss."
    )
    models = [
        {
            "policy": check.policy,
            "transitions": check.model,
            "codes": check.codes,
            "information, bits": check.information,
            "loss": check.transition_loss,
            "loss at most": check.loss_bound and upper(check.loss_bound),
            "average gap at most": _gap(check.average_gap),
            "gap from the start at most": _gap(check.start_gap),
        }
        for check in verification.policies
    ]
    prediction_errors = [
        {"policy": check.policy, "of the": name, "bits": errors.bits, "action alone": errors.action}
        | {"random code": errors.random_code, "constant": errors.constant}
        for check in verification.policies
        for name, errors in (("outcome", check.outcome), ("value", check.value))
    ]
    parts = [
        table([_room_row(check, len(models) > 1) for check in checks], title),
        legend,
        *([_skill(verification.skill)] if verification.skill else []),
        table(models, "Latent models and their PAC bounds:"),
        table(prediction_errors, "Squared error in predicting how held-out crossings end (lower is better):"),
    ]
    return "\n\n".join(parts)
