import pytest

from latent import storage
from latent.settings import LearningSettings
from latent.training import schedule
from latent.training.schedule import train
from rooms.grid.layout import parse_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld

LAYOUT = parse_layout("I..X..\n...#.G")
WORLD = GridWorld(LAYOUT, GridRules(room_steps=20, cherry_chance=0.01))


@pytest.fixture(autouse=True)
def small_budgets_count(monkeypatch):
    monkeypatch.setattr(schedule, "MIN_PATIENT_STEPS", 400)


def settings(steps=2000, **more):
    training = {"steps": steps, "slots": 20, "batch": 64, "practice": False, "crossings": 10**6, **more}
    return LearningSettings(training=training, rainbow={"width": 16})


def steps_by_policy(trained):
    return {point["policy"]: point["steps"] for point in trained.curves}


def test_the_copy_gets_its_share_and_serves_the_same_exits():
    trained = storage.load(storage.dump(train(WORLD, settings(), seed=0)))
    assert steps_by_policy(trained) == {"all": 1400, "all, patient": 600}
    assert sorted(trained.policies.serving(WORLD.graph.exits[1])) == ["all", "all, patient"]
    discounts = [policy.task.settings.training.discount for policy in trained.policies.members.values()]
    assert discounts == pytest.approx([0.97, 0.99])


def test_the_copy_begins_with_the_weights_of_its_original():
    frozen = settings().model_copy(update={"rainbow": settings().rainbow.model_copy(update={"rate": 1e-30})})
    first, second = (policy.actor.head.mean for policy in train(WORLD, frozen, seed=0).policies.members.values())
    assert first.equal(second)


@pytest.mark.parametrize(
    ("rules", "budget"),
    [({"cherry_chance": 0}, {}), ({"independent": True}, {}), ({}, {"patience": 0}), ({}, {"steps": 1000})],
)
def test_where_waiting_cannot_pay_or_steps_are_few_one_policy_gets_them_all(rules, budget):
    trained = train(GridWorld(LAYOUT, GridRules(**{"cherry_chance": 0.01, **rules})), settings(**budget), seed=0)
    assert steps_by_policy(trained) == {"all": settings(**budget).training.steps}


def test_a_larger_budget_goes_on_with_both():
    more = train(WORLD, settings(4000), seed=0, start=train(WORLD, settings(), seed=0))
    assert steps_by_policy(more) == {"all": 2800, "all, patient": 1200}


def test_a_cap_on_time_leaves_some_for_the_copy():
    assert len(train(WORLD, settings(10**9, seconds=0.05), seed=0).policies.members) == 2


def test_patience_changes_the_shaping_alone():
    assert WORLD.patient().fingerprint() == WORLD.fingerprint()
    assert WORLD.patient().tables.rules["idle_cost"] == 0 < WORLD.tables.rules["idle_cost"]
