"""What the grid says of its legs with no simulation."""

import numpy as np

from latent.crossings.forecast import End
from latent.policies import Policies, ScriptedPolicy
from latent.settings import LearningSettings
from rooms.grid.generator import generate
from rooms.grid.layout import parse_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld
from synthesis.planning.search import is_unfamiliar
from synthesis.settings import SamplingSettings
from synthesis.simulation.legs import Legs
from synthesis.verification import fitting
from synthesis.verification.forecasts import forecast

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


def test_made_up_maps_teach_the_model_what_the_given_one_lacks(monkeypatch):
    """A model that has seen only empty rooms does not know that a shortest walk through a crowd often fails."""
    monkeypatch.setattr(fitting, "STEPS_PER_VARIANT", 30_000)
    empty, crowded = (GridWorld(generate(3, 3, seed=1, crowding=crowding)) for crowding in (0, 0.02))
    script = Policies.single(ScriptedPolicy("shortest", empty.baselines()["shortest"], 2))
    narrow, wide = (
        fitting.fit_model(empty, script, LearningSettings(training=training), SamplingSettings(), steps=steps, seed=0)
        for training, steps in (({"practice": False}, 10_000), ({}, 40_000))
    )
    assert is_unfamiliar(crowded, narrow) and not is_unfamiliar(empty, narrow) and not is_unfamiliar(crowded, wide)

    def hits(policies, world):
        legs = Legs.of(world.graph, policies)
        return forecast(policies.model, world, legs, np.arange(len(legs))).endings[..., End.HIT].mean()

    assert max(hits(narrow, crowded), hits(wide, empty)) < 0.02 < 0.05 < hits(wide, crowded)
