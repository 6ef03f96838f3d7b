"""What the planner is told of legs, against lengths worked out by hand."""

import itertools

import numpy as np
import pytest

import roomwise
from tests.robot.test_world import write_hall


def test_legs_add_up_to_the_straight_line_wherever_it_crosses_a_wide_door(tmp_path):
    ends = {"a": (1, 1), "b": (1, 3), "c": (9, 1), "d": (9, 3)}
    places = {name: {"xy": xy} for name, xy in ends.items()}
    world = roomwise.world(write_hall(tmp_path), world={"places": places, "room_metres": 6})
    exits = {exit.name: number for number, exit in enumerate(world.graph.exits)}
    assert len(world.graph.rooms) == 2
    lanes = set()
    for origin, destination in itertools.product("ab", "cd"):
        start = exits[f"{origin} to {destination}"]
        (door,) = (target for target in world.graph.targets(start) if world.graph.exits[target].door)
        first = world.describe_legs(np.array([start]), np.array([door]), np.array([0]))
        second = world.describe_legs(np.array([door]), np.array([exits[destination]]), first.lane)
        metres = 0.3 * (first.steps + second.steps).item()
        assert metres == pytest.approx(np.hypot(*np.subtract(ends[origin], ends[destination])), abs=0.6)
        assert first.lane < world.lanes()[door]
        lanes.add(first.lane.item())
    assert len(lanes) >= 3
