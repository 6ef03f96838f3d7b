import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from rooms.errors import InputError
from synthesis.logic.goals import ACCEPTED, VIOLATED, automaton, compile_goal
from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel
from tests.synthesis import queries
from tests.synthesis.tabular import graph_of

PLACES = ["a", "b", "c", "goal"]
LETTERS = [frozenset(), *(frozenset({place}) for place in PLACES)]


def verdict(spec, word):
    """`word` has a place's name, or "-", for each exit passed."""
    _, state, table, letter = automaton(spec, LETTERS)
    for place in word.split():
        state = table[state, letter[["-", *PLACES].index(place)]]
    return {ACCEPTED: "met", VIOLATED: "violated"}.get(state, "open")


@pytest.mark.parametrize(
    ("spec", "word", "expected"),
    [
        ("F goal", "- - goal", "met"),
        ("F goal", "- a", "open"),
        ("F(a & F goal)", "goal a", "open"),
        ("F(a & F goal)", "goal a - goal", "met"),
        ("!c U a", "- b a", "met"),
        ("!c U a", "- c a", "violated"),
        ("F a | F b", "b", "met"),
        ("F a & F b", "b", "open"),
        ("F a && F b", "b a", "met"),
        ("X a", "a -", "violated"),
        ("!G !a", "- a", "met"),
        ("a -> X b", "a b", "met"),
        ("a -> b -> c", "-", "met"),
        ("a U b U c", "a c", "met"),
        ("a | b & c", "a", "met"),
        ('F "a"', "a", "met"),
        ("F(a & b)", "", "violated"),
        ("  F\tgoal\r\n", "goal", "met"),
    ],
)
def test_meanings(spec, word, expected):
    assert verdict(spec, word) == expected


def formulas():
    """Co-safe ones, in our syntax and in Storm's."""
    atoms = st.sampled_from([(f"{sign}{name}", f'({sign}"{name}")') for name in "abc" for sign in ("", "!")])

    def grow(parts):
        unary = st.builds(lambda op, x: tuple(f"({op} {side})" for side in x), st.sampled_from("FX"), parts)
        binary = st.builds(
            lambda op, x, y: tuple(f"({left} {op} {right})" for left, right in zip(x, y, strict=True)),
            st.sampled_from("&|UU"),
            parts,
            parts,
        )
        return unary | binary | parts.map(lambda x: (f"!G !({x[0]})", f"(F {x[1]})"))

    return st.recursive(atoms, grow, max_leaves=6)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(formulas(), st.integers(0, 10**6), st.integers(1, 2))
def test_automata_agree_with_storms_own_ltl(formula, seed, choices):
    random, size = np.random.default_rng(seed), 6
    weights = random.random((size * choices, size)) * (random.random((size * choices, size)) < 0.25)
    weights[np.arange(size * choices), np.repeat(np.arange(size), choices)] += 0.1
    weights /= weights.sum(axis=1, keepdims=True)
    labels = [frozenset(name for name in "abc" if random.random() < 0.4) for _ in range(size)]
    held = {name: [state for state in range(size) if name in labels[state]] for name in "abc"}
    first = np.arange(size + 1) * choices
    theirs = queries.check(sparse.csr_array(weights), first, held, f"Pmax=? [{formula[1]}]")

    states, initial, table, letter = automaton(formula[0], [*labels, frozenset("abc")])
    memory, choice, to = (axis.ravel() for axis in np.indices((len(states), *weights.shape)))
    after = table[memory, letter[to]]
    product = MarkovModel.of(
        memory * len(weights) + choice,
        np.where(after == ACCEPTED, -1, after * size + to),
        weights[choice, to],
        len(states) * size,
        np.arange(len(states) * size + 1) * choices,
    )
    ours = storm.reach(product)[table[initial, letter[:size]] * size + np.arange(size)]
    assert ours == pytest.approx(theirs, abs=1e-6)


def patrol(visits):
    return "".join(f"F({'ab'[visit % 2]} & " for visit in range(visits)) + "true" + ")" * visits


def test_a_patrol_has_one_state_for_each_visit():
    assert len(automaton(patrol(60), LETTERS)[0]) == 60 + 2
    assert verdict(patrol(4), "a b b a") == "open"
    assert verdict(patrol(4), "a b - a b") == "met"


@pytest.mark.parametrize(
    ("spec", "column", "cause"),
    [
        ("F a & G !c", 7, "not co-safe: G"),
        ("!F c", 2, "not co-safe: a negated F"),
        ("F a -> F b", 1, "not co-safe: a negated F"),
        ("!(a U b)", 5, "not co-safe: a negated U"),
        ("a W b", 3, "not co-safe: W"),
        ("F gaol", 3, "no place 'gaol'; did you mean 'goal'"),
        ("F Goal", 3, "did you mean 'goal'"),
        ("Fgoal", 1, "did you mean 'F goal'"),
        ("f goal", 1, "capital"),
        ("F z", 3, "the map has a, b, c, goal"),
        ("F(a & F b", 2, "never closed"),
        ("F a)", 4, "closes nothing"),
        ("F a F b", 5, "expected &"),
        ("F(a b)", 5, "expected &"),
        ("F a &", 6, "missing"),
        ("F a & & b", 7, "expected a place"),
        ("", 1, "missing"),
        ("(" * 5000, 202, "nests deeper"),
        ("!" * 5000, 202, "nests deeper"),
        ("a U " * 1000, 805, "nests deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_point_at_the_spot(spec, column, cause):
    with pytest.raises(InputError, match=f"column {column}: .*{cause}") as raised:
        automaton(spec, LETTERS)
    _, excerpt, caret = str(raised.value).split("\n")
    assert excerpt[caret.index("^") :][:1] == spec[column - 1 : column]


@pytest.mark.parametrize(
    "spec", ["X " * 199 + "a", "F(" * 199 + "a" + ")" * 199, "a U " * 60 + "b", "F a | " * 3000 + "b"], ids="XFU|"
)
def test_what_is_within_the_limits_is_read(spec):
    assert verdict(spec, "a " * 200 + "b") == "met"


def test_goals_past_the_limits_are_refused():
    places = [frozenset({f"p{index}"}) for index in range(40)]
    with pytest.raises(InputError, match="longer than"):
        automaton("F a | " * 10**6, LETTERS)
    with pytest.raises(InputError, match="split it up"):
        automaton(" & ".join(f"F p{index}" for index in range(40)), places)
    with pytest.raises(InputError, match="split it up"):
        automaton(" & ".join(f"(F p{index} | F p{index + 20})" for index in range(20)), places)


def test_a_goal_that_the_graph_cannot_meet_is_refused():
    graph = graph_of(">s", "s>t", "t>goal", c=["s>t"])
    assert compile_goal("F(c & F goal)", graph).states[2:] == ("F (c & F goal)", "F goal | F (c & F goal)")
    for spec in ("!c U goal", "F(goal & F c)"):
        with pytest.raises(InputError, match="no way"):
            compile_goal(spec, graph)
