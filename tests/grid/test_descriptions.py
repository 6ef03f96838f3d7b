"""What the grid says of its legs with no simulation."""

from dataclasses import replace

import numpy as np

from latent.crossings.forecast import End
from latent.crossings.model import CrossingModel
from latent.early_stopping import seeded
from latent.policies import Policies, ScriptedPolicy
from rooms.grid.generator import generate
from rooms.grid.layout import parse_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld
from synthesis.planning import rehearsal
from synthesis.planning.search import is_unfamiliar
from synthesis.settings import SamplingSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.rollouts import RandomWalk, run_episodes
from synthesis.verification.forecasts import forecast, observations

HALLS = """
###########
#I........#
#XXXXXXXXX#
#.........#
#........G#
###########
"""


def described(world, *ways):
    """`ways` are (entrance, target, lane), with exits by name."""
    number = {exit.name: index for index, exit in enumerate(world.graph.exits)}
    return world.describe_legs(*np.array([(number[way], number[to], lane) for way, to, lane in ways]).T)


def test_where_a_wide_door_is_passed_decides_the_length_of_the_next_leg():
    world = GridWorld(parse_layout(HALLS))
    assert sorted(world.lanes()) == [1, 1, 3, 3]
    onward = described(world, *(("r0>r1", "goal@r1", lane) for lane in range(3)))
    assert onward.steps.tolist() == [8, 5, 2]
    back = described(world, ("start", "r0>r1", 0), ("r0>r1", "r1>r0", 1), ("goal@r1", "r1>r0", 0))
    assert (back.steps.tolist(), back.lane.tolist()) == ([1, 1, 2], [0, 1, 2])


def test_a_leg_is_as_long_as_its_shortest_walk():
    world = GridWorld(generate(3, 3, seed=5, clutter=0.15))
    legs = Legs.of(world.graph, Policies({"all": None}, {"all": "all"}))
    found = world.describe_legs(legs.entrance, legs.target, 0 * legs.target)
    assert found.steps.tolist() == [world.fewest_steps(*leg) for leg in zip(legs.entrance, legs.target, strict=True)]
    assert np.abs(found.features).max() < 5


def test_a_neighbour_counts_only_if_it_can_come_in():
    def features(neighbour, **rules):
        world = GridWorld(parse_layout(f"#########\n#I..X.{neighbour}G#\n#########"), GridRules(**rules))
        return described(world, ("start", "r0>r1", 0), ("r0>r1", "goal@r1", 0)).features

    assert (features("5") != features(".")).any(axis=1).tolist() == [True, True]
    for rules in ({"adversary_speed": 0}, {"independent": True}):
        assert (features("5", **rules) != features(".", **rules)).any(axis=1).tolist() == [False, True]


def test_rehearsal_fits_the_model_to_the_plans_that_it_makes(monkeypatch):
    """A model that has seen only empty rooms learns that a shortest walk through a crowd often fails."""
    monkeypatch.setattr(rehearsal, "STEPS_PER_MAP", 10_000)
    empty, crowded = (GridWorld(generate(3, 3, seed=1, crowding=crowding)) for crowding in (0, 0.02))
    policies = Policies.single(ScriptedPolicy("shortest", empty.baselines()["shortest"], 2))
    legs = Legs.of(empty.graph, policies)
    walks = run_episodes(empty, policies, RandomWalk(legs), np.arange(30), SamplingSettings(), crossings=20)
    with seeded(0):
        model = CrossingModel.fitted(*observations(empty, legs, walks, 0 * walks.crossings.steps), 1, 1, "")
    policies = replace(policies, model=model)
    assert is_unfamiliar(crowded, policies) and not is_unfamiliar(empty, policies)
    rehearsed = rehearsal.rehearse(empty, policies, steps=30_000, seed=0)
    before, after = (forecast(one.model, empty, legs, np.arange(len(legs))) for one in (policies, rehearsed))
    assert before.endings[..., End.HIT].mean() < 0.02 < 0.05 < after.endings[..., End.HIT].mean()
