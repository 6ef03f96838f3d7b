import math

import numpy as np
import pytest

from rooms.checker import check_world
from rooms.grid.layout import SHIPPED, read_layout
from rooms.grid.rules import GridRules, Vehicle
from rooms.grid.world import GridWorld
from rooms.protocol import NONE

ALWAYS = {"chase_decay": 0}
STILL = {"adversary_speed": 0}


def test_walls_and_other_doors_stop_the_agent(play):
    game = play("#X#\n#I.G\n#X#\n#.#")
    game.go("ldu")
    assert game.where("agent") == [(1, 1)]


def test_open_doors_lead_to_the_room_behind(play):
    game = play("#I.G\n#X#\n#.#", open_doors=True)
    assert game.go("d").exit[0] == game.exit("r0>r1")
    assert game.where("agent") == [(2, 1)]


def test_a_wanderer_is_uniform_over_its_free_moves_and_staying(play):
    game = play("I.G\n###\n.5.\n#.#", size=4000)
    game.go("u")
    assert game.shares("wanderer") == pytest.approx({(2, 0): 0.25, (2, 1): 0.25, (2, 2): 0.25, (3, 1): 0.25}, abs=0.025)


def test_a_chaser_chases_less_often_from_afar(play):
    game = play("GI" + "." * 19 + "4.", size=6000)
    game.go("u")
    chases = math.exp(-0.0325 * 20)
    wanders = (1 - chases) / 3
    assert game.shares("chaser") == pytest.approx(
        {(0, 20): chases + wanders, (0, 21): wanders, (0, 22): wanders}, abs=0.02
    )


@pytest.mark.parametrize(
    ("text", "then"),
    [
        ("4..\n...\nG.I", (0, 1)),
        ("..4\n...\nI.G", (1, 2)),
        ("I.G\n...\n..4", (2, 1)),
        ("G.I\n...\n4..", (2, 1)),
    ],
)
def test_a_chaser_breaks_ties_in_the_order_right_down_left_up(play, text, then):
    game = play(text, **ALWAYS)
    game.go("d" if text.endswith(("I", "G")) else "u")
    assert game.where("chaser") == [then]


def test_a_chaser_sees_through_walls_and_so_sticks_to_them(play):
    game = play("I#..4\nG#...", **ALWAYS)
    game.go("uuuuu")
    assert game.where("chaser") == [(0, 2)]


def test_a_patroller_goes_up_and_then_follows_the_wall_through_doors(play):
    game = play("IG###\n#####\n..X.#\n3.###")
    path = [(game.go("u"), game.where("patroller")[0])[1] for _ in range(8)]
    assert path == [(2, 0), (2, 1), (2, 2), (2, 3), (2, 2), (2, 1), (3, 1), (3, 0)]


def test_a_walled_in_patroller_stays(play):
    game = play("IG#3")
    game.go("uu")
    assert game.where("patroller") == [(0, 3)]


def test_walking_into_an_adversary_ends_the_step_before_it_moves(play):
    game = play("I3.G", lives=2)
    step = game.go("r")
    assert (step.hit[0], step.failed[0]) == (True, False)
    assert (game.where("agent"), game.where("patroller")) == ([(0, 0)], [(0, 1)])


def test_returning_onto_an_adversary_is_no_catch(play):
    game = play("4I.5G", lives=2, **ALWAYS, **STILL)
    game.simulator.state.adversaries["column"][0, 0] += 1
    step = game.go("rr")
    assert (step.hit[0], step.failed[0]) == (True, False)
    assert game.where("agent") == game.where("chaser")


def test_a_cherry_gives_64_steps_of_power_and_removes_those_walked_into(play):
    game = play("I85.5G", **STILL)
    assert not game.go("rr").hit[0]
    assert (game.where("cherry"), game.where("wanderer")) == ([], [(0, 4)])
    game.go("r" + "u" * 60)
    assert game.where("power")
    game.go("u")
    assert not game.where("power")
    assert game.go("r").failed[0]


def test_cherries_appear_in_the_agents_room_once_in_a_hundred_steps(play):
    game = play("I" + "." * 60 + "GX...", size=1000, cherry_chance=0.01)
    game.go("u" * 20)
    cherries = [cell for slot in range(1000) for cell in game.where("cherry", slot)]
    assert len(cherries) == pytest.approx(200, abs=45)
    assert max(column for _, column in cherries) <= 61


def test_there_is_always_room_for_more_cherries(play):
    game = play("I" + "." * 40 + "G", cherry_chance=1, room_steps=1000)
    game.go("u" * 600)
    assert len(game.where("cherry")) >= 41


def test_a_door_carries_the_agent_through_and_refills_lives(play):
    game = play("L#...\nIX.LG", "r1>r0", lives=2)
    assert game.go("u").hit[0]
    assert game.go("r").exit[0] == game.exit("r1>r0")
    game.aim("goal")
    assert not game.go("r").failed[0]
    assert game.where("agent") == [(1, 2)]
    assert game.go("r").failed[0]


def test_adversaries_act_on_the_step_out_of_a_door(play):
    step = play("IX..4G", "r0>r1", **ALWAYS).go("r")
    assert (step.failed[0], step.exit[0]) == (True, NONE)


def test_the_agent_can_be_caught_on_the_goal(play):
    step = play("IG4", **ALWAYS).go("r")
    assert (step.failed[0], step.exit[0]) == (True, NONE)


def test_the_step_limit_costs_a_life_and_the_agent_goes_on_from_where_it_stands(play):
    game = play("I.....G", lives=2, room_steps=3)
    step = game.go("rrr")
    assert (step.timeout[0], step.failed[0], game.where("agent")) == (True, False, [(0, 3)])
    assert game.go("rrr").exit[0] == game.exit("goal")
    assert play("I...G", room_steps=3).go("rrr").failed[0]


def test_a_place_is_reported_on_entering_and_restarts_nothing(play):
    game = play("Iaa.G", room_steps=3)
    assert [game.go("r").exit[0] for _ in range(2)] == [game.exit("a@"), NONE]
    assert game.go("r").timeout[0]


def test_slip_redraws_the_move(play):
    game = play("...\n.I.\n..G", size=4000, slip=0.4)
    game.go("r")
    assert game.shares("agent") == pytest.approx({(1, 2): 0.7, (2, 1): 0.1, (1, 0): 0.1, (0, 1): 0.1}, abs=0.025)


def test_a_vehicle_hits_with_all_of_its_cells_despite_power(play):
    poses = [np.array([[0, column], [0, column + 1]]) for column in range(8, 0, -1)]
    game = play("I8........G", vehicles=[Vehicle(poses)], size=50)
    failed = np.zeros(50, bool)
    for move in "r" + "u" * 7:
        failed |= game.go(move).failed
        game.targets[failed] = NONE
    assert failed.all()


def test_independent_rooms_restart_and_keep_their_adversaries(play):
    game = play("I8X3..G", "r0>r1", independent=True)
    assert game.where("patroller") == []
    game.go("rr")
    assert (game.where("patroller"), game.where("power")) == ([(0, 3)], [])
    assert game.world.dependence() is None
    assert "carry over" in play("I8X3..G", "r0>r1").world.dependence()


def test_rooms_are_of_one_kind_only_if_all_within_is_the_same(play):
    world = play("#..X..X..X..X.#\n#I.#5.#5.#.5#G#", "r0", independent=True).world
    digests = [world.kind(room).digest for room in range(5)]
    assert digests[1] == digests[2]
    assert len(set(digests)) == 4


def test_an_episode_depends_on_its_seed_alone():
    world = GridWorld(read_layout(SHIPPED / "crowded-9.txt"), GridRules(slip=0.1, miss_chance=0.1, lives=2))
    assert check_world(world).breaches == []


def test_wrong_arguments_never_reach_the_kernels(play):
    game = play("I.X.G", "r0>r1")
    for actions, targets in (([4], game.targets), ([-1], game.targets), ([0], [game.exit("goal")]), ([0], [0])):
        with pytest.raises(ValueError, match="each slot"):
            game.simulator.step(np.array(actions), np.array(targets))
    with pytest.raises(IndexError):
        game.simulator.reset(np.array([1]), np.array([0]))


@pytest.mark.parametrize(
    ("text", "steps", "cost"),
    [("I.G", 200, 0.06), ("I.G5", 200, 0), ("I.G...5", 200, 0.06), ("I.G8", 200, 0), ("I.G5", 7, 0.25), ("I.G5", 8, 0)],
)
def test_standing_still_costs_only_when_all_is_calm_or_time_is_short(play, text, steps, cost):
    assert play(text, room_steps=steps).go("u").reward[0] == pytest.approx(-cost)


def test_lingering_costs_once_half_the_steps_are_gone(play):
    game = play("I.G", idle_cost=0, overdue_cost=0.5, room_steps=40)
    assert game.go("u" * 20).reward[0] == 0
    assert game.go("u").reward[0] == -0.5


@pytest.mark.parametrize(("adversary", "reward"), [("4", 0.15), ("3", 0)])
def test_removing_a_chaser_pays(play, adversary, reward):
    game = play(
        f"I8.{adversary}#\n####G\n#....".replace("####G", "#.##G"), progress_reward=0, idle_cost=0, chase_decay=0
    )
    game.go("r")
    assert game.go("r").reward[0] == pytest.approx(reward)
    assert not game.where("chaser") + game.where("patroller")
