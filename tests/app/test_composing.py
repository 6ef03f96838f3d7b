"""The compositional certificate through the API and the command line."""

import numpy as np
import pytest

import roomwise
from benchmarks.labyrinth import exact_probability
from rooms.grid.simulator import GridSimulator

CHASED = roomwise.parse_layout("""\
#############################
#I........X.....G..........4#
#############################
""")
"""Coming fresh into the second room, the agent reaches the goal first. In truth the chaser has been on its way."""


@pytest.fixture
def quiet(tiny):
    return {"config": tiny, "workers": 1, "progress": False}


def independent(layout):
    return roomwise.GridWorld(layout, roomwise.GridRules(independent=True))


def test_stitching_dependent_rooms_overstates_success_and_is_refused(quiet):
    class Pretending(roomwise.GridWorld):
        def dependence(self):
            return None

    rules = roomwise.GridRules(chase_decay=0, cherry_chance=0)
    world = roomwise.GridWorld(CHASED, rules)
    policies = roomwise.baseline(world, "shortest")
    honest = roomwise.synthesize(world, policies, **quiet)
    assert (honest.certified.method, honest.measured.probability) == ("rollouts", 0)
    with pytest.raises(roomwise.InputError, match="would not hold in this world: adversaries.* carry over"):
        roomwise.synthesize(world, policies, method="compositional", **quiet)
    with pytest.raises(roomwise.InputError, match=r"they would certify 0\.9\d+, but whole episodes measure 0\.0000"):
        roomwise.synthesize(Pretending(CHASED, rules), policies, **quiet)


def test_a_refusal_comes_before_any_training(cli, tmp_path):
    ended = cli("run", "--world", "continuous", "--method", "compositional", "--out", tmp_path / "run")
    assert ended.status == 2
    assert "finitely many entrances" in ended.err
    assert not (tmp_path / "run").exists()


def test_a_new_map_of_known_kinds_takes_no_simulator_step(quiet, monkeypatch):
    world = independent(roomwise.tiled(3, 4, kinds=2))
    budget = {"stock": 512, "steps": 10**6, "tolerance": 1}
    known = roomwise.synthesize(world, roomwise.baseline(world, "dodger"), compositional=budget, **quiet)
    larger = independent(roomwise.tiled(4, 6, kinds=2))
    with monkeypatch.context() as patch:
        patch.delattr(GridSimulator, "step")
        new = roomwise.synthesize(larger, known, **quiet)
    assert (new.measured, new.pac, new.certified.steps, new.certified.method) == (None, None, 0, "compositional")
    checked = roomwise.synthesize(larger, known, method="rollouts", episodes=500, **quiet)
    assert 0.3 < new.certified.probability < checked.measured.probability

    strange = roomwise.synthesize(independent(roomwise.tiled(2, 2, kinds=2, design=1)), known, **quiet)
    assert strange.certified.steps > 0
    assert len(strange.candidate.kinds.batches) == 2


def test_the_store_travels_with_the_run_folder(cli, tiny, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    options = ("--workers", 1, "--json")
    budget = ("--set", "compositional.stock=128", "--set", "compositional.steps=400000", "--set", "world.room_steps=20")
    ran = cli("run", "--world", "labyrinth", "--config", tiny, *budget, "--out", first, *options).json
    assert (ran["certified"]["method"], ran["goal"]["deadline"]) == ("compositional", 200)
    assert ran["certified"]["steps"] > 0

    recalled = cli("synthesize", "--policies", first, "--deadline", 90, "--out", second, *options).json
    assert (recalled["measured"], recalled["certified"]["steps"]) == (None, 0)
    assert roomwise.Run(second).kinds == roomwise.Run(first).kinds
    assert cli("export", second, "--format", "drn", "--out", tmp_path / "model.drn").status == 0
    assert cli("certify", second, *options).json["measured"]["episodes"] == 100


@pytest.mark.parametrize("deadline", [42, 200])
def test_the_labyrinth_is_certified_just_below_its_exact_probability(quiet, deadline):
    world = roomwise.world(world="labyrinth")
    options = {"deadline": deadline, "episodes": 2000, "compositional": {"steps": 200_000}}
    result = roomwise.synthesize(world, roomwise.baseline(world, "shortest"), **options, **quiet)
    exact = exact_probability(world, result)
    assert exact - 0.15 < result.certified.probability < exact
    assert abs(result.measured.probability - exact) < 4 * np.sqrt(exact * (1 - exact) / 2000) + 1e-3


def test_a_place_to_avoid_is_walked_round_in_the_continuous_rooms(quiet):
    world = roomwise.world(world="continuous")
    result = roomwise.synthesize(world, roomwise.baseline(world, "square"), spec="!c10 U c20", **quiet)
    assert [figures.leg.target for figures in result.predicted.route] == ["00-10 down", "10-20 down", "c20"]
    assert (result.measured.probability, result.goal.deadline) == (1, 150)


@pytest.mark.parametrize("name", ["labyrinth", "continuous"])
def test_the_worlds_keep_to_the_protocol(name):
    assert not roomwise.check(world=name).breaches
