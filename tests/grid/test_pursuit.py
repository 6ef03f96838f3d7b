import numpy as np
import pytest

from rooms.grid import features
from rooms.protocol import MOVES

STAND_OFF = """
    ........
    ...I....
    ........
    .##.4...
    ........
    ####G###
"""


def way(observation):
    """The world's action that begins the way past the chasers, or None; and whether it leads to a cherry."""
    bits = observation["view"][0, features.WAY_BITS : features.NO_WAY_BITS].reshape(4, -1)
    if not bits.any():
        return None, False
    return int(observation[MOVES][0, bits.any(1).argmax()]), bool(bits[:, -1].any())


def follow(game, limit=100):
    """The steps to the target along the way that the features show, or None if they show none."""
    for steps in range(1, limit):
        if (action := way(game.observe())[0]) is None:
            return None
        step = game.go("rdlu"[action])
        assert not step.hit[0]
        if step.exit[0] >= 0:
            return steps
    raise AssertionError("the way goes in circles")


def fewest_steps(play, text):
    """Breadth first through the simulator itself, whose chasers leave nothing to chance with no decay."""
    game = play(text, chase_decay=0)
    state = game.simulator.state
    frontier, seen = [(state.agents.copy(), state.adversaries.copy())], set()
    for steps in range(1, 100):
        frontier, before = [], frontier
        for (agents, adversaries), move in ((one, move) for one in before for move in "rdlu"):
            state.agents[:], state.adversaries[:] = agents, adversaries
            step = game.go(move)
            if step.exit[0] >= 0:
                return steps
            where = (*game.where("agent"), *game.where("chaser"))
            if not step.failed[0] and where not in seen:
                seen.add(where)
                frontier.append((state.agents.copy(), state.adversaries.copy()))
    return None


def test_a_chaser_that_copies_every_sidestep_is_led_around_a_wall(play):
    assert follow(play(STAND_OFF, chase_decay=0)) == fewest_steps(play, STAND_OFF) == 11


@pytest.mark.parametrize("seed", range(30))
def test_the_way_is_as_short_as_any_in_the_simulator(play, seed):
    random = np.random.default_rng(seed)
    cells = np.full((6, 6), ".")
    cells[1:-1, 1:-1] = random.choice([".", "#"], (4, 4), p=[0.8, 0.2])
    rim = [(row, column) for row, column in np.ndindex(6, 6) if {row, column} & {0, 5}]
    for symbol, cell in zip("IG44"[: 3 + seed % 2], random.permutation(rim), strict=False):
        cells[tuple(cell)] = symbol
    text = "\n".join(map("".join, cells))
    assert follow(play(text, chase_decay=0)) == fewest_steps(play, text)


def test_the_way_allows_for_the_forced_step_out_of_a_door(play):
    assert way(play("IX...4G", "r0>r1").observe())[0] == 0
    assert way(play("IX..4.G", "r0>r1").observe())[0] is None


def test_a_cherry_is_a_way_past(play):
    assert way(play("8I....4G").observe()) == (2, True)
    assert way(play(".I....4G").observe()) == (None, False)


def test_training_pays_for_the_way_past_and_not_for_the_shortest_walk(play):
    rewards = {move: float(play("8I....4G", cherry_reward=0).go(move).reward[0]) for move in "lr"}
    assert rewards == pytest.approx({"l": 0.012, "r": -0.012})


@pytest.mark.parametrize(("room_steps", "left", "right"), [(16, 0.012, -0.262), (7, -0.262, 0.012)])
def test_when_steps_run_short_the_way_past_is_urged_if_it_still_fits(play, room_steps, left, right):
    rewards = [play("8.I...4.G", cherry_reward=0, room_steps=room_steps).go(move).reward[0] for move in "lr"]
    assert rewards == pytest.approx([left, right])


def test_kept_answers_change_nothing(play):
    game, random = play(STAND_OFF, size=200, lives=1000, cherry_chance=0.05), np.random.default_rng(0)
    for _ in range(30):
        step = game.simulator.step(random.integers(4, size=200), game.targets)
        game.targets[step.exit >= 0] = -1
        remembered = game.observe()["view"]
        game.simulator.state.workspace[:] = 0
        assert (game.observe()["view"] == remembered).all()
