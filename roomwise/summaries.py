"""Results and verification as text for a terminal."""

import json
from collections.abc import Mapping, Sequence

from roomwise.formatting import exact, lower, nearest, percent, printable, table, upper
from roomwise.storage.records import ResultData
from synthesis.certificates.registry import find_method
from synthesis.results import Figures, LegFigures, RoomCheck, Verification

ROWS = 24
"""The most legs in one table. JSON has them all."""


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
    rows = [row("success", predicted.probability, success, at_least(certified.probability))]
    if certified.compliant is not None:
        rows.append(row("success, no rule broken", None, compliant, at_least(certified.compliant)))
    rows += [
        row("any collision", None, collision, f"at most {upper(certified.collision):f}"),
        row("time-out", None, timeout, None),
        row("discounted value", predicted.value, measured.value if measured else None, None),
    ]
    return table(rows)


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
    return table(rows, f"Route{start}{which}. A leg's risk is the chance that a crossing of it {event}:")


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


def result_text(result: ResultData) -> str:
    """The goal and conditions, the route, the three figures and the certificate's assumptions."""
    certified, goal, training = result.certified, result.goal, result.training
    runs_episodes = find_method(certified.method).runs_episodes
    basis = f"{result.measured.episodes:,} fresh episodes" if runs_episodes and result.measured else ""
    notes = [
        f"Certified with {percent(exact(certified.confidence))} confidence by the {certified.method} method"
        + (f", from {basis}" if basis else "")
        + f" (attempt {certified.attempt}). It assumes:",
        *(f"- {printable(assumption)}" for assumption in certified.assumptions),
    ]
    if result.pac:
        notes.append(f"PAC: transition loss {result.pac.transition_loss:.3f}, value gap {_gap(result.pac.value_gap)}.")
    if training.steps:
        notes.append(f"Training: {training.steps:,} steps in {training.seconds:,.0f} s.")
    ending = [_weakest(result)]
    if goal.target is not None:
        ruled = "" if certified.compliant is None else ", for success with no rule broken,"
        ending.append(f"The target {goal.target}{ruled} is {'certified' if result.met else 'NOT certified'}.")
    route = result.predicted.route
    parts = [
        _subject(result),
        _route(route, result.measured.legs if result.measured else (), "starts" in result.conditions) if route else "",
        _figures(result),
        "\n".join(notes),
        " ".join(ending),
    ]
    return "\n\n".join(filter(None, parts))


def _pair(figures: Figures | None) -> str | None:
    return None if figures is None else f"{figures.probability:.3f} / {figures.value:.3f}"


def _room_row(check: RoomCheck, several: bool) -> dict[str, object]:
    return {
        "entrance": check.leg.entrance,
        "target": check.leg.target,
        **({"policy": check.leg.policy} if several else {}),
        "refitted": _pair(check.refitted),
        "measured": _pair(check.measured),
        "learned": _pair(check.learned),
        "first life": _pair(check.first_life),
        "value gap": check.gap and f"{check.gap[0]:+.3f} to {check.gap[1]:+.3f}",
        "loss": check.transition_loss,
        "loop": f"{len(check.loop)} codes" if check.loop else None,
    }


def verification_text(verification: Verification, rows: int | None = ROWS) -> str:
    """Tables of the `rows` weakest legs (all, for None) and of the latent models."""
    checks = sorted(verification.rooms, key=lambda check: check.refitted.probability)[:rows]
    title = f"Crossings, weakest first ({len(checks):,} of {verification.legs:,} legs), as probability / value:"
    legend = (
        "refitted: the latent chain refitted from counts, with all lives; measured: held-out crossings.\n"
        "learned: the learned transition network, for one life; first life: held-out crossings, for one life.\n"
        f"value gap: refitted minus true, with {percent(exact(verification.confidence))} confidence each. "
        "loss: the transition loss."
    )
    models = [
        {
            "policy": check.policy,
            "transitions": check.model,
            "codes": check.codes,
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
        table(models, "Latent models and their PAC bounds:"),
        table(prediction_errors, "Squared error in predicting how held-out crossings end (lower is better):"),
    ]
    return "\n\n".join(parts)
