"""What the report claims, and how it rounds."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import roomwise
from roomwise.report.charts import lay_out, ticks
from roomwise.report.wording import at_least, at_most, exactly, headline, percent
from synthesis.verification.chains import LatentChain


@given(st.floats(0, 1))
def test_bounds_are_rounded_to_the_safe_side(share):
    low, high = (Decimal(text(share)[:-1]) / 100 for text in (at_least, at_most))
    assert low <= Decimal(repr(share)) <= high and high - low <= Decimal("0.001")


def test_figures_show_their_distance_from_certainty():
    assert [at_least(0.999401), at_most(0.00060), percent(0.5), percent(1)] == ["99.940%", "0.060%", "50.0%", "100%"]
    assert [at_least(1 - 1e-12), exactly(0.99), exactly(0.9995), exactly(0.9)] == [
        "99.99999999%",
        "99%",
        "99.95%",
        "90%",
    ]


def test_vacuous_bounds_and_missed_targets_are_named(corridor_run):
    outcome = roomwise.Run(corridor_run).outcome
    nothing = headline(
        replace(outcome, certified=replace(outcome.certified, probability=0, collision=1, compliant=0)), []
    )
    assert nothing.status == "vacuous" and [" vacuous" in claim for claim in nothing.more] == [True, True]
    short = headline(replace(outcome, goal=replace(outcome.goal, spec="F a", deadline=30, target=0.95)), [])
    assert (short.status, short.alert) == ("short", "The target of 95% is not certified.")
    assert "“F a” within 30 steps" in short.claim[0]


@given(st.integers(-(10**6), 10**6), st.integers(0, 10**6), st.sampled_from([1e-7, 1e-3, 1, 1e3]))
def test_ticks_cover_their_range(low, reach, unit):
    found = np.array(ticks(low * unit, (low + reach) * unit)) / unit
    assert 2 <= len(found) <= 7 and found[0] <= low + 1e-3 and found[-1] >= low + reach - 1e-3


def test_a_chain_s_states_are_merged_by_their_visits():
    # Code 7 is visited 30 times early, always going on to code 5, and 10 times late, when it fails half the time.
    matrix = sparse.csr_array([[0, 1, 0], [0, 0, 1 / 3], [0, 0, 0]])
    outcomes = np.array([[0, 0], [0, 2 / 3], [0.5, 0.5]])
    codes, phases, entrance, visits = np.array([[7, 5, 7], [0, 0, 1], [1, 0, 0], [30, 30, 10]])
    _, edges = lay_out(LatentChain(codes, phases, entrance, visits, matrix, np.array([-1, 4]), outcomes), target=4)
    assert {f"{edge.source.name}>{edge.end.name}": edge.chance for edge in edges} == pytest.approx(
        {"entrance>7": 1, "7>5": 0.75, "5>7": 1 / 3, "5>target": 2 / 3, "7>target": 0.125, "7>failure": 0.125}
    )
