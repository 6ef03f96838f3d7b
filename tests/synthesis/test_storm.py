"""Storm against independent solvers, and each of its traps that we can meet."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel


def random_model(seed, most_choices, leak):
    """Sparse, with self-loops, dead ends and, where nothing leaks, end components."""
    random = np.random.default_rng(seed)
    size = int(random.integers(1, 12))
    first = np.concatenate([[0], np.cumsum(random.integers(1, most_choices + 1, size))])
    weights = random.random((first[-1], size + 2)) * (random.random((first[-1], size + 2)) < 0.25)
    weights[np.arange(first[-1]), random.integers(size, size=first[-1])] += 0.1
    weights[:, size:] *= leak
    weights /= weights.sum(axis=1, keepdims=True)
    return MarkovModel(sparse.csr_array(weights[:, :size]), weights[:, size], first if most_choices > 1 else None)


def by_linear_programming(model):
    first = np.arange(model.size + 1) if model.first is None else model.first
    own = np.repeat(np.eye(model.size), np.diff(first), axis=0)
    return linprog(np.ones(model.size), model.matrix.toarray() - own, -model.win, bounds=(0, 1)).x


def by_trying_every_policy(model):
    """Each chain is run for 2 ** 40 steps, by squaring."""
    best = np.zeros(model.size)
    for chosen in np.ndindex(*np.diff(model.first)):
        rows = model.first[:-1] + chosen
        power, won = model.matrix[rows].toarray().astype(np.longdouble), model.win[rows]
        for _ in range(40):
            power, won = power @ power, won + power @ won
        best = np.maximum(best, won)
    return best.astype(float)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1, 3]), st.sampled_from([1.0, 0.9]))
def test_agrees_with_linear_programming(seed, most_choices, discount):
    model = random_model(seed, most_choices, leak=1).discounted(discount)
    assert storm.reach(model) == pytest.approx(by_linear_programming(model), abs=1e-7)


@pytest.mark.parametrize("seed", range(25))
def test_is_exact_where_cycles_hardly_leak(seed):
    model = random_model(seed, 2, leak=1e-6)
    assert storm.reach(model) == pytest.approx(by_trying_every_policy(model), abs=1e-4)


@pytest.mark.parametrize("first", [None, np.arange(3)])
def test_a_slow_cycle_does_not_stop_the_solver_early(first):
    model = MarkovModel(sparse.csr_array([[0, 1 - 1e-6], [1, 0]]), np.array([0.5e-6, 0]), first)
    assert storm.reach(model) == pytest.approx([0.5, 0.5], abs=1e-8)


def test_a_discount_is_a_leak():
    line = MarkovModel(sparse.csr_array(np.eye(3, k=1)), np.array([0, 0, 1.0]))
    assert storm.reach(line.discounted(0.9)) == pytest.approx([0.9**3, 0.9**2, 0.9])


def test_tiny_values_keep_their_digits():
    line = MarkovModel(sparse.csr_array(sparse.eye_array(200, k=1)), np.eye(200)[-1])
    assert storm.reach(line.discounted(0.5))[0] == pytest.approx(0.5**200, rel=1e-9, abs=0)


def test_the_won_state_is_numbered_last():
    matrix, _ = MarkovModel(sparse.csr_array([[0.5]]), np.array([0.2])).closed()
    assert matrix.toarray() == pytest.approx(np.array([[0.5, 0.3, 0.2], [0, 1, 0], [0, 0, 1]]))


def out_of_range():
    matrix = sparse.csr_array([[0.5]])
    matrix.indices[0] = 7
    return MarkovModel(matrix, np.array([0.5]))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (MarkovModel(sparse.csr_array([[0.7]]), np.array([0.7])), "more than 1"),
        (MarkovModel(sparse.csr_array([[np.nan]]), np.array([0.5])), "not a number"),
        (MarkovModel(sparse.csr_array([[-0.5]]), np.array([0.5])), "negative"),
        (MarkovModel(sparse.csr_array([[0.5, 0]]), np.array([0.5]), np.array([0, 1, 1])), "no choice"),
        (MarkovModel(sparse.csr_array([[0.5, 0]]), np.array([0.5])), "do not match"),
        (out_of_range(), "indices"),
    ],
)
def test_a_bad_model_never_reaches_storm(model, cause):
    with pytest.raises(ValueError, match=cause):
        storm.reach(model)


def test_nothing_is_written_to_stdout(capfd):
    # Storm warns when it runs out of sweeps, as it does here.
    storm.reach(MarkovModel(sparse.csr_array([[0, 1 - 1e-6], [1, 0]]), np.array([0.5e-6, 0]), np.arange(3)))
    assert capfd.readouterr().out == ""
