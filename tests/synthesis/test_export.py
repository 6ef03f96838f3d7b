"""Storm, reading an exported file afresh, gives the predicted figures."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from latent.policies import Policies
from rooms.errors import InputError
from synthesis.logic.goals import compile_goal
from synthesis.mdp import export
from synthesis.planning.prediction import predict
from synthesis.planning.search import find_plan
from synthesis.verification import chains
from synthesis.verification.verify import verify
from tests.synthesis import queries
from tests.synthesis.tabular import ONE, QUICK, TWO, TablePolicy, corridors, graph_of, random_world

RING = graph_of(">s", ">t", "s>t", "t>s", "s>u", "t>u", "t>t", "u>goal", delay=1, key=["t>t"])
pytestmark = pytest.mark.parametrize("format", ["prism", "drn"])


def synthesised(world, policies, spec="F goal", deadline=None):
    """The plan, its prediction, the stored models, and the figures of each leg's chain."""
    verification, leg_models = verify(world, policies, QUICK, seed=0)
    search = find_plan(world, policies, compile_goal(spec, world.graph, deadline), QUICK, seed=0, leg_models=leg_models)
    predicted, _, leg_models = predict(world, policies, search, QUICK, seed=0, leg_models=leg_models)
    refitted = {room.leg: room.refitted for room in verification.rooms}
    return search.plan, predicted, chains.load(chains.dump(leg_models)), refitted


@cache
def ring(deadline):
    return synthesised(random_world(RING, 0), TWO, "F(key & F goal)", deadline)


@pytest.fixture
def checked(tmp_path, format):
    def check(text):
        path = tmp_path / f"model.{format}"
        path.write_text(text, encoding="ascii")
        return pytest.approx(queries.check_file(path, 'Pmax=? [F "goal"]'), abs=1e-8)

    return check


@pytest.mark.parametrize("deadline", [None, 12])
def test_the_stitched_models(format, checked, deadline):
    plan, predicted, leg_models, _ = ring(deadline)
    assert 0 < predicted.value < predicted.probability
    assert predicted.optimum == checked(export.stitched(plan, leg_models, QUICK.planner, format))
    assert predicted.probability == checked(export.stitched(plan, leg_models, QUICK.planner, format, planned=True))
    assert predicted.value == checked(export.stitched(plan, leg_models, QUICK.planner, format, True, discounted=True))


def test_the_latent_chains(format, checked):
    plan, predicted, leg_models, refitted = ring(None)
    for figures in predicted.route:
        arguments = (leg_models, plan.graph, figures.leg, format, plan.policies)
        assert refitted[figures.leg].probability == checked(export.latent_chain(*arguments))
        assert refitted[figures.leg].value == checked(export.latent_chain(*arguments, discount=0.99))
    with pytest.raises(InputError, match="several policies"):
        export.latent_chain(leg_models, plan.graph, figures.leg, format)
    with pytest.raises(InputError, match="no crossing"):
        export.latent_chain(leg_models, plan.graph, replace(figures.leg, target="nowhere"), format)


def test_a_goal_that_is_never_reached_keeps_its_label(format, checked):
    plan, predicted, leg_models, _ = synthesised(corridors(graph_of(">s", "s>goal"), {(">s", "s>goal"): 0}), ONE)
    assert predicted.probability < 1e-3
    hopeless = replace(leg_models, estimates=leg_models.estimates.scaled(np.zeros(1)))
    assert checked(export.stitched(plan, hopeless, QUICK.planner, format)) == 0
    assert predicted.weakest == "s"


def test_names_stay_text(format, checked):
    name = '\n\r\u2028"é */ endmodule label "goal" = true; state 0 goal\\'
    world = corridors(graph_of(f">s:{name}", f"s>goal:{name}"), {(f">s:{name}", f"s>goal:{name}"): 0.5})
    policies = Policies({name: TablePolicy()}, {name: "all"})
    plan, predicted, leg_models, refitted = synthesised(world, policies, "F\ngoal")
    assert 0.4 < predicted.probability < 0.6
    assert predicted.probability == checked(export.stitched(plan, leg_models, QUICK.planner, format))
    assert refitted[predicted.route[0].leg].probability == checked(
        export.latent_chain(leg_models, plan.graph, 0, format)
    )
