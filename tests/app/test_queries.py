"""The commands and verbs that read the learned model."""

from dataclasses import replace

import numpy as np
import pytest

import roomwise
from latent import storage
from synthesis.verification import fitting
from tests.synthesis import queries


def test_a_query_gives_the_prediction_and_a_measured_interval(cli, tiny_run):
    result = roomwise.Run(tiny_run).outcome
    answer = cli("query", tiny_run, 'P=? [F "goal"]', "--episodes", 30, "--workers", 1, "--json").json
    assert answer["predicted"] == pytest.approx(result.predicted.probability, abs=1e-8)
    assert answer["interval"][0] <= answer["measured"] <= answer["interval"][1] and answer["episodes"] == 30
    low, high = result.gap.probability
    assert low <= result.predicted.probability - result.measured.probability <= high
    assert result.predicted.steps >= roomwise.Run(tiny_run).verification.steps > 0
    assert cli("query", tiny_run, 'R=? [F "goal"]', "--episodes", 0, "--json").json["predicted"] == "infinity"


def test_a_leg_is_asked_about_on_the_plan_and_off_it(cli, tiny_run):
    run = roomwise.Run(tiny_run)
    first, planned = run.outcome.predicted.route[0], {figures.leg for figures in run.outcome.predicted.legs}
    other = next(room.leg for room in run.verification.rooms if room.leg not in planned)
    ended = cli(
        "query",
        tiny_run,
        'P=? [F "goal"]',
        "--entrance",
        "start",
        "--exit",
        first.leg.target,
        "--episodes",
        8,
        "--workers",
        1,
    )
    assert f"predicted: {first.probability:.4f}" in ended.out and "8 crossings of the plan's" in ended.out
    leg = {"entrance": other.entrance, "exit": other.target}
    answer = roomwise.query(run, 'R=? [F "done"]', episodes=8, workers=1, progress=False, **leg)
    assert "began at the entrance" in answer.note and answer.exact is False and answer.predicted >= 1
    for words in (['P=? [F "wet"]'], ['P=? [F "goal"]', "--entrance", "start"], ['P=? [F "goal"]', "--confidence", 2]):
        assert cli("query", tiny_run, *words).status == 2


@pytest.mark.parametrize("format", ["prism", "drn"])
def test_the_exported_mdp_is_the_network_and_its_states_are_what_encode_gives(tiny_run, tmp_path, format):
    path = roomwise.export(tiny_run, format, tmp_path / f"mdp.{format}", actions=True)
    least, most = (queries.check_file(path, f'P{which}=? [F<=20 "bad"]') for which in ("min", "max"))
    assert 0 <= least < most <= 1
    assert queries.check_file(path, 'R{"steps"}max=? [C<=2]') == pytest.approx(1)

    world, policies = roomwise.Run(tiny_run).world(), roomwise.load_policies(tiny_run)
    simulator = world.simulator(2)
    (start, _) = simulator.reset(np.arange(2), np.arange(2))
    batch = simulator.observe(np.int32(world.graph.targets(start)[:2]))
    both, one = (
        roomwise.encode(policies, batch),
        roomwise.encode(tiny_run, {key: rows[0] for key, rows in batch.items()}),
    )
    assert tuple(column[0] for column in both) == one
    assert both.code.tolist() == policies.members["all"].decide(batch).codes.tolist()
    with pytest.raises(roomwise.InputError, match="dict of arrays"):
        roomwise.encode(policies, {"nothing": 1})


def test_risk_classes_are_stored_with_the_policies_and_change_no_action(tiny_run, monkeypatch):
    monkeypatch.setattr(fitting, "FEWEST_FAILURES", 0)
    run = roomwise.Run(tiny_run)
    trained, world, config = run.trained(), run.world(), run.config
    fitted = fitting.fit_model(world, trained.policies, config, config.sampling, steps=15_000, seed=0)
    stored = storage.load(storage.dump(replace(trained, policies=fitted))).policies
    assert stored.classes == 6 and stored.model.to_bytes() == fitted.model.to_bytes()
    assert stored.fingerprint() == fitted.fingerprint() != trained.policies.fingerprint()

    simulator, doors = world.simulator(20), np.flatnonzero([bool(exit.door) for exit in world.graph.exits])[:20]
    simulator.reset_at(np.arange(20), np.arange(20), doors)
    seen = simulator.observe(np.int32([world.graph.targets(door)[0] for door in doors]))
    before, after = roomwise.encode(trained.policies, seen), roomwise.encode(stored, seen)
    np.testing.assert_equal((before.code, before.action), (after.code, after.action))
    assert not before.risk_class.any() and 0 <= after.risk_class.min() < after.risk_class.max() < 6
