"""What a grid world does unasked, and what it says or refuses before any training."""

import numpy as np
import pytest

from rooms.errors import InputError
from rooms.grid.layout import SHIPPED, WANDERER, Layout, parse_layout, read_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import WORLD, GridWorld
from rooms.protocol import NONE
from synthesis.logic.goals import compile_goal, step_limit_warnings


@pytest.mark.parametrize(
    ("row", "chance", "appear"), [("I...X.G", None, False), ("I...X.G8", None, True), ("I...X.G", 0.01, True)]
)
def test_cherries_appear_only_on_a_map_that_has_one_unless_asked_for(play, row, chance, appear):
    game = play(row, target="r0>r1", size=200, cherry_chance=chance)
    game.go("u" * 20)
    assert any(column < 4 for slot in range(200) for _, column in game.where("cherry", slot)) == appear
    assert (WORLD.conditions(game.world)["cherries"] != "none") == appear


def test_the_papers_game_keeps_the_fingerprint_that_stored_runs_have():
    assert GridWorld(read_layout(SHIPPED / "rooms-9.txt")).fingerprint()[:16] == "fc07fe0b9611891d"


def test_being_caught_on_a_place_is_reported_and_is_no_arrival(play):
    """The patroller walks right, onto the place, as the agent steps down on it."""
    game = play("#I#\n3c.\n#G#", lives=2)
    step = game.go("d")
    assert (step.hit[0], step.failed[0], step.exit[0]) == (True, False, NONE)
    assert game.simulator.touched().tolist() == [game.exit("c@")]
    game.go("u")
    assert game.simulator.touched().tolist() == [NONE]


def test_limits_hold_when_the_world_is_built():
    cells = np.full((320, 320), WANDERER, np.uint8)
    cells[0, :2] = list(b"IG")
    with pytest.raises(InputError, match="102,398 adversaries and cherries are in play; the limit is 100,000"):
        GridWorld(Layout(cells))
    with pytest.raises(InputError, match="room_rewards names 'r7'"):
        GridWorld(parse_layout("I.G"), GridRules(room_rewards={"r7": 0.1}))


def warnings(text, **rules):
    world = GridWorld(parse_layout(text), GridRules(**rules))
    return step_limit_warnings(world, compile_goal("F goal", world.graph))


def test_a_room_that_is_too_long_is_named_and_refused_if_no_route_is_left():
    corridor = "I.X........G"
    assert warnings(corridor, room_steps=8) == warnings(corridor, room_steps=4, lives=2) == []
    with pytest.raises(InputError, match="crossing r1 from r0>r1 to goal@r1 takes 8 steps, but room_steps is 7"):
        warnings(corridor, room_steps=7)
    (line,) = warnings("G.X.I........X.", room_steps=5)
    assert "r1>r2 takes 9 steps" in line


def test_a_place_on_the_way_does_not_make_a_room_seem_too_long():
    assert warnings("I..a..G", room_steps=6) == []


def test_a_run_is_refused_before_it_trains(cli, tiny, tmp_path):
    (tmp_path / "long.txt").write_text("I.X........G")
    ended = cli("run", tmp_path / "long.txt", "--room-steps", 7, "--config", tiny, "--out", tmp_path / "run")
    assert ended.status == 2 and "takes 8 steps" in ended.err
    assert not (tmp_path / "run" / "policies.safetensors").exists()
