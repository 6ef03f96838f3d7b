"""What the terminal and result.json claim."""

import json
import shutil
from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import roomwise
from roomwise import formatting as rounding
from roomwise.trips import TripResults
from synthesis.results import Failures

QUIET = {"workers": 1, "progress": False}
HALL = "##################\n#I  a   X   b   G#\n##################\n"


@pytest.fixture
def hall(tmp_path):
    (tmp_path / "hall.txt").write_text(HALL)
    return tmp_path / "hall.txt"


@pytest.fixture(scope="module")
def speeding(tiny, tmp_path_factory):
    """A run that reaches the goal by breaking the speed limit, which is only watched."""
    folder = tmp_path_factory.mktemp("speeding")
    (folder / "hall.txt").write_text(HALL)
    scenarios = {"file": "speed-limit", "mode": "watch"}
    training = {"practice": False, "steps": 20_000}
    roomwise.run(folder / "hall.txt", folder / "run", config=tiny, scenarios=scenarios, training=training, **QUIET)
    return folder / "run"


@given(st.floats(0, 1), st.integers(1, 10**7 - 1))
def test_a_shown_bound_is_true_and_meets_a_target_as_the_bound_does(bound, digits):
    target = digits / 10**7
    for value in (bound, target, target * (1 - 1e-12)):
        shown = rounding.lower(value, target)
        assert float(shown) <= value <= float(rounding.upper(value))
        assert (float(shown) >= target) == (value >= target)


def test_figures_near_one_get_more_digits():
    assert rounding.lower(0.94186) == Decimal("0.9418")
    assert rounding.nearest(0.999996) == Decimal("0.999996")
    assert rounding.percent(rounding.exact(0.9999999)) == "99.99999%"


def test_a_high_target_is_printed_with_its_digits(tiny_run):
    outcome = roomwise.Run(tiny_run).outcome
    certified, goal = replace(outcome.certified, probability=0.9999912), replace(outcome.goal, target=0.99999)
    text = str(replace(outcome, certified=certified, goal=goal))
    assert "at least 0.9999912" in text and "0.99999 is certified" in text


def test_a_sweep_gives_the_verdict_of_the_run_under_rules_of_conduct(cli, speeding, tmp_path):
    run = shutil.copytree(speeding, tmp_path / "run")
    ended = cli("certify", run, "--sweep", "slip=0.0", "--target", 0.5, "--confidence", 0.9, "--workers", 1)
    stored = json.loads((run / "trips.json").read_text())
    (case,) = stored["cases"]
    assert case["certified"]["probability"] > 0.5 > case["certified"]["compliant"]
    assert (ended.status, case["holds"]) == (1, False)
    assert all(words in ended.out for words in ("| compliant |", "| episodes |", "90% confidence", "mode watch"))
    case["holds"] = True
    assert not TripResults.from_json(json.dumps(stored).encode()).met


def test_trips_record_their_ends_and_deadline(speeding, tmp_path):
    run = shutil.copytree(speeding, tmp_path / "run")
    results = roomwise.certify(run, trips=[{"start": (1, 2), "spec": "F b", "deadline": 40}], **QUIET)
    (case,) = TripResults.from_json((run / "trips.json").read_bytes()).cases
    assert (case.ends, case.spec, case.deadline) == ({"start": [1, 2]}, "F b", 40)
    assert "from cell 1, 2 to the map's goal; F b, within 40 steps" in str(results)


def test_the_result_names_its_rules_horizon_reading_and_what_it_inherited(cli, tiny_run, hall, tmp_path):
    roomwise.synthesize(hall, tiny_run, tmp_path / "a", lives=3, world={"independent": True}, **QUIET)
    options = ["--spec", "F a | F b", "--deadline", 50, "--room-steps", 30, "--workers", 1]
    ended = cli("synthesize", hall, "--policies", tmp_path / "a", "--out", tmp_path / "b", *options)
    result = roomwise.Run(tmp_path / "b").result
    assert result["inherited"].items() >= {"world.lives": 3, "world.independent": True}.items()
    assert "world.lives = 3" in ended.out and "world.independent = true" in ended.out
    assert "3" in result["conditions"]["lives"] and f"- lives: {result['conditions']['lives']}" in ended.out
    assert "50 steps for the whole task, 30 steps for each try" in result["horizon"] in ended.out
    assert "read as (F a) | (F b)" in ended.out
    assert cli("show", tmp_path / "b").out.startswith(ended.out.partition("\nThe run is in")[0])


def test_a_world_with_no_words_of_its_own_is_stated_by_its_table(tiny_run):
    from roomwise.claims import conditions

    job = roomwise.Run(tiny_run).job(lives=2)
    stated = conditions(replace(job, type=replace(job.type, conditions=lambda world: {})))
    assert stated.items() >= {"name": "grid", "lives": "2", "open_doors": "false"}.items()


def test_an_operand_that_can_never_hold_is_refused_before_training(cli, hall, tmp_path):
    ended = cli("run", hall, "--spec", "F a | b", "--out", tmp_path / "out")
    assert ended.status == 2 and "(F a) | b" in ended.err and not (tmp_path / "out").exists()


def test_the_weakest_room_is_where_most_episodes_failed(tiny_run):
    outcome = roomwise.Run(tiny_run).outcome
    measured = replace(outcome.measured, failures=(Failures("r11", 8, 0, 0), Failures("r14", 7, 7, 2)))
    outcome = replace(outcome, predicted=replace(outcome.predicted, weakest="r11"), measured=measured)
    assert outcome.to_dict()["weakest"] == "r14" and "Weakest room: r14, with 16 of the 24 failures." in str(outcome)
    assert replace(outcome, measured=None).weakest == "r11"


def test_a_target_that_the_episodes_rule_out_spends_no_attempt(cli, speeding, tmp_path):
    run = shutil.copytree(speeding, tmp_path / "run")
    before = (run / "result.json").read_bytes()
    ended = cli("certify", run, "--target", 0.99999, "--workers", 1)
    assert ended.status == 1 and "NOT certified" in ended.out
    assert all(words in ended.err for words in ("out of this controller's reach", "episodes (about", "no attempt"))
    assert (roomwise.Run(run).attempts, (run / "result.json").read_bytes()) == (1, before)


@pytest.mark.parametrize(
    ("successes", "target", "ruled_out"),
    [(9570, 0.99999, True), (9995, 0.99999, True), (10_000, 0.99999, False), (9570, 0.95, False)],
)
def test_only_a_hopeless_target_is_ruled_out(tiny_run, successes, target, ruled_out):
    from roomwise.claims import out_of_reach

    run = roomwise.Run(tiny_run)
    outcome = replace(run.outcome, measured=replace(run.outcome.measured, successes=successes, episodes=10_000))
    assert bool(out_of_reach(run.job(target=target), outcome, 2)) == ruled_out


def test_the_cost_of_a_target_within_reach_is_said_first(cli, tiny, hall, capfd):
    world = roomwise.world(hall)
    result = roomwise.synthesize(world, roomwise.baseline(world, "shortest"), config=tiny, target=0.99, workers=1)
    before = capfd.readouterr().err.partition("certify:")[0]
    assert result.met and f"takes up to {result.certified.looks[-1]:,} episodes" in before
