import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latent.dqn.replay import CUT, RECORD, ReplayBuffer


def fill(replay, steps):
    """`steps` are (reward, kind) for one slot; the observation is the step's number."""
    for number, (reward, kind) in enumerate(steps):
        records = np.zeros(1, RECORD)
        records["reward"], records["terminal"], records["action"] = reward, kind == "end", CUT if kind == "cut" else 0
        replay.add({"number": np.array([number])}, records)


def drawn(replay, count=200, **options):
    sample = replay.sample(count, np.random.default_rng(0), **options)
    return sample, replay.observed(sample.indices)["number"], replay.observed(sample.later)["number"]


def test_n_step_returns_stop_at_an_end_and_bootstrap_at_a_cut():
    replay = ReplayBuffer(100, 1, 3, 0.5, True)
    fill(replay, [(1, ""), (2, ""), (4, ""), (8, "end"), (16, ""), (99, "cut"), (0, ""), (0, ""), (0, "")])
    sample, numbers, later = drawn(replay)
    found = {
        n: (r, d, at if d else None)
        for n, r, d, at in zip(numbers, sample.returns, sample.discounts, later, strict=True)
    }
    assert found == {0: (3, 0.125, 3), 1: (6, 0, None), 2: (8, 0, None), 3: (8, 0, None), 4: (16, 0.5, 5)}


@given(
    st.lists(st.sampled_from(["", "", "end", "cut"]), min_size=6, max_size=60), st.integers(1, 4), st.integers(1, 20)
)
def test_no_transition_spans_a_reset_or_the_rings_seam(kinds, n_step, capacity):
    replay = ReplayBuffer(capacity, 1, n_step, 0.9, True)
    fill(replay, [(0, kind) for kind in kinds])
    if not replay.ready:
        return
    sample, numbers, later = drawn(replay)
    for first, last, discount in zip(numbers, later, sample.discounts, strict=True):
        assert kinds[first] != "cut"
        if discount:
            assert set(kinds[first:last]) == {""}
            assert discount == pytest.approx(0.9 ** (last - first))
            assert last - first == n_step or kinds[last] == "cut"


@pytest.mark.parametrize(("prioritised", "shares"), [(True, [1 / 6, 2 / 6, 3 / 6]), (False, [1 / 3] * 3)])
def test_draws_follow_the_root_of_the_error_and_weights_undo_it(prioritised, shares):
    replay = ReplayBuffer(100, 1, 1, 0.9, prioritised)
    fill(replay, [(0, "")] * 4)
    replay.reprioritise(np.arange(3), np.array([1.0, 4.0, 9.0]))
    sample, numbers, _ = drawn(replay, 600)
    assert np.bincount(numbers) / 600 == pytest.approx(shares, abs=0.005)
    assert np.bincount(numbers, sample.weights) / 600 == pytest.approx([1 / 3] * 3, abs=0.005)


def test_single_steps_are_recent_and_whole():
    replay = ReplayBuffer(10, 1, 3, 0.9, True)
    fill(replay, [(0, "")] * 25)
    sample = replay.sample_steps(100, 4, np.random.default_rng(0))
    numbers = replay.observed(sample.indices)["number"]
    assert set(numbers) == {20, 21, 22, 23}
    assert (replay.observed(sample.later)["number"] == numbers + 1).all()
