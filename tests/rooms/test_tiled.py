from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooms.errors import InputError
from rooms.grid.generator import tiled
from rooms.grid.layout import parse_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld
from rooms.protocol import NONE


def independent(layout):
    return GridWorld(layout, GridRules(independent=True))


def ways_in(world):
    kinds = [world.kind(room) for room in range(len(world.graph.rooms))]
    return {(kind.digest, name) for kind in kinds for name in kind.entrances.values()}


@settings(max_examples=12)
@given(
    st.integers(2, 5), st.integers(2, 5), st.integers(0, 99), st.integers(2, 4), st.integers(0, 9), st.integers(7, 12)
)
def test_a_map_has_its_rooms_and_no_more_kinds_than_asked(rows, columns, seed, kinds, design, size):
    world = independent(
        parse_layout(tiled(rows, columns, seed=seed, kinds=kinds, design=design, room_size=size).text())
    )
    assert world.dependence() is None
    assert (len(world.graph.rooms), world.graph.doors) == (rows * columns, 2 * rows * columns - rows - columns)
    assert len({digest for digest, _ in ways_in(world)}) <= kinds


def test_the_shipped_map_has_every_way_into_every_kind():
    text = (Path(__file__).parents[2] / "examples/tiled/tiled-49.txt").read_text()
    assert text == tiled(7, 7).text()
    assert ways_in(independent(parse_layout(text))) == ways_in(independent(tiled(12, 12, seed=5)))


def test_rooms_of_one_kind_give_the_same_crossing_for_the_same_seed():
    """This is what a kind promises, on the map's edge and in its middle, at the start and after a door."""
    world, random = independent(tiled(4, 4, seed=2)), np.random.default_rng(0)
    groups = {}
    for room in range(16):
        kind = world.kind(room)
        target = min(kind.exits, key=kind.exits.get)
        for entrance, name in kind.entrances.items():
            groups.setdefault((kind.digest, name), []).append((entrance, target))
    group = np.repeat(np.arange(len(groups)), [len(legs) for legs in groups.values()])
    entrances, targets = np.concatenate(list(groups.values())).T
    first = np.searchsorted(group, group)
    simulator = world.simulator(len(group))
    simulator.reset_at(np.arange(len(group)), group, entrances)
    for _ in range(40):
        for seen in simulator.observe(targets).values():
            assert (seen == seen[first])[targets != NONE].all()
        step = simulator.step(random.integers(4, size=len(groups))[group], targets)
        over = step.failed | (step.exit != NONE)
        assert (over == over[first]).all()
        targets = np.where(over, NONE, targets)
    assert len(groups) < len(group) / 2


@pytest.mark.parametrize("options", [{"rows": 0}, {"kinds": 5}, {"room_size": 3}, {"rows": 10**6}])
def test_impossible_maps_are_refused(options):
    with pytest.raises(InputError, match="a tiled map"):
        tiled(**{"rows": 2, "columns": 2, **options})
