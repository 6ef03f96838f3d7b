"""The look-ahead's findings, against what the simulator does when every sequence of moves is tried."""

from itertools import product

import numpy as np
import pytest

from rooms.grid import features, hazards


def findings(game):
    """bool [direction, finding] in the first tier, for the first slot."""
    seen = game.observe()
    by_move = seen["view"][0, features.HAZARD_BITS :][: hazards.PER_TIER].reshape(4, -1)
    return by_move[np.argsort(seen["moves"][0])].astype(bool)


def random_room(seed, things):
    """A small cluttered room, with the goal too far away to matter."""
    random = np.random.default_rng(seed)
    cells = np.where(random.random((5, 6)) < 0.2, "#", ".")
    cells[2] = "."
    for symbol, spot in zip("I" + things, random.permutation(30), strict=False):
        cells[np.unravel_index(spot, cells.shape)] = symbol
    return "\n".join("".join(row) + ("." * 14 + "G" if number == 2 else "#") for number, row in enumerate(cells))


def rooms(play, things, count, **rules):
    from rooms.errors import InputError

    for seed in range(count):
        try:
            game = play(random_room(seed, things), **rules)
            game.observe()
        except (InputError, ValueError):  # the agent is walled in
            continue
        yield game


def test_doom_is_how_long_the_best_sequence_of_moves_lasts(play):
    sequences, seen = np.array(list(product(range(4), repeat=5))), set()
    for game in rooms(play, "44", 60, size=len(sequences), chase_decay=0):
        found, targets, lasted = findings(game), game.targets.copy(), np.zeros(len(sequences), int)
        for moves in sequences.T:
            targets[game.simulator.step(moves, targets).failed] = -1
            lasted += targets >= 0
        for direction, longest in enumerate(lasted.reshape(4, -1).max(1)):
            at_once = found[direction, hazards.LETHAL] or found[direction, hazards.DOOMED]
            assert (at_once, found[direction, hazards.DOOMED + 1]) == (longest == 0, 0 < longest <= 3)
            seen.add(int(longest))
    assert {0, 1, 2, 5} <= seen


def test_a_move_is_exposed_exactly_if_a_wanderer_can_catch_it(play):
    exposed = 0
    for game in rooms(play, "555", 40, size=4 * 200):
        found = findings(game)
        caught = game.simulator.step(np.repeat(np.arange(4), 200), game.targets).hit.reshape(4, -1)
        assert (found[:, hazards.LETHAL] == caught.all(1)).all()
        assert (found[:, hazards.EXPOSED] == caught.any(1) & ~caught.all(1)).all()
        exposed += found[:, hazards.EXPOSED].sum()
    assert exposed > 10


def test_a_wanderer_behind_the_door_is_found(play):
    assert findings(play("..#...\n.IX.5G", "r0>r1"))[0, hazards.DOORWAY]
    assert not findings(play("..#.....\n.IX...5G", "r0>r1"))[0].any()


@pytest.mark.parametrize(("power", "shadowed"), [(4, True), (12, False)])
def test_a_chaser_that_rides_along_must_be_shaken_off_at_a_wall_in_time(play, power, shadowed):
    floor = ["." * 15] * 7
    game = play("\n".join([*floor, "......I8.4.....", *floor, "G"]), cherry_power=power, chase_decay=0)
    game.go("r")
    # The chaser is beside the agent now. Stepping on it removes it, and after any other move it follows.
    game.simulator.state.adversaries["column"] = game.simulator.state.agents["column"]
    assert findings(game)[:, hazards.SHADOWED].tolist() == [shadowed] * 4


def test_standing_adversaries_are_only_a_danger_to_step_on(play):
    game = play("I5...\n....G", adversary_speed=0)
    bits = game.observe()["view"][0, features.HAZARD_BITS :]
    assert np.flatnonzero(bits) % hazards.PER_MOVE == [hazards.LETHAL]


def test_with_time_running_out_every_move_but_the_way_lags(play):
    game = play("I.........G", room_steps=60)
    lag = lambda: game.observe()["view"][0, features.LAG_BITS :].reshape(2, 4)  # noqa: E731
    assert not lag().any()
    game.go("l" * 30)
    assert lag().tolist() == [[0, 0, 0, 0], [0, 1, 1, 1]]
    assert len(hazards.veto_table()) == features.SIZE - features.HAZARD_BITS
