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
    lag = lambda: game.observe()["view"][0, features.LAG_BITS : features.DAWDLE_BITS].reshape(2, 4)  # noqa: E731
    assert not lag().any()
    game.go("l" * 30)
    assert lag().tolist() == [[0, 0, 0, 0], [0, 1, 1, 1]]


def dawdling(game):
    """For each of the two groups, the world's directions that are not marked, or None if none is."""
    seen = game.observe()
    groups = seen["view"][0, features.DAWDLE_BITS :].reshape(2, 4)
    return [{"rdlu"[way] for way in seen["moves"][0][marked == 0]} if marked.any() else None for marked in groups]


@pytest.mark.parametrize(
    ("target", "free", "cherry", "way"), [("goal", 16, 3, "r"), ("r0>r1", 48, 3, "d"), ("r0>r1", 48, 9, "r")]
)
def test_after_some_steps_all_is_dawdling_but_the_way_to_the_target_or_before_a_door_to_a_near_cherry(
    play, target, free, cherry, way
):
    end = "G" if target == "goal" else "X.G"
    game = play("\n".join(["I........." + end, *["." * 10] * (cherry - 1), "8" + "." * 9]), target)
    game.go("l" * (free - 1))
    assert dawdling(game) == [None, None]
    game.go("l")
    assert dawdling(game) == [{way}, None]


def test_the_moves_that_are_no_dawdling_lead_a_chaser_round_a_wall_to_the_goal(play):
    game = play("#######G#\n#......4#\n#.......#\n#.###...#\n#.......#\n#I......#", chase_decay=0)
    game.simulator.state.agents["clock"] = 16
    for _ in range(60):
        (move,) = dawdling(game)[1]
        if (step := game.go(move)).exit[0] >= 0 or step.failed[0]:
            break
    assert step.exit[0] == game.exit("goal")


@pytest.mark.parametrize("rules", [{}, {"slip": 0.1}, {"idle_cost": 0}])
def test_dawdling_costs_only_an_agent_that_is_to_hurry_and_does_not_slip(play, rules):
    world = play("I.8.G", **rules, cherry_chance=0.01).world
    assert world.risks().table.shape == (features.SIZE - features.HAZARD_BITS, 4)
    assert world.risks().dawdling.any() == (not rules)
    assert not world.patient().risks().dawdling.any()


@pytest.mark.parametrize("power", [3, 4])
def test_a_patroller_on_the_agents_cell_is_shaken_off_before_the_power_ends(play, power):
    floor = ["." * 21] * 7
    game = play("\n".join([*floor, "......I.3...........G", *floor]))
    state = game.simulator.state
    state.agents["power"], state.adversaries["column"] = power, state.agents["column"]
    state.adversaries["heading"] = state.adversaries["former"] = 0
    for _ in range(6):
        # To the right, like the patroller, wherever no other move is safer.
        assert not game.go("rdlu"[(findings(game) @ hazards.RISKS).argmin()]).hit[0]


def test_nothing_is_dawdling_while_the_way_has_a_hazard(play):
    game = play("I.5..G", adversary_speed=1)
    game.simulator.state.agents["clock"] = 20
    assert dawdling(game) == [None, None]


@pytest.mark.parametrize(("power", "way"), [(2, None), (3, {"d"}), (10, {"r"})])
def test_against_a_chaser_power_is_spent_on_reaching_a_place_or_else_on_more_power(play, power, way):
    game = play("\n".join(["I.........G", *["." * 11] * 2, "8.........4"]))
    game.simulator.state.agents["power"] = power
    assert dawdling(game) == [way, None]


def test_no_cherry_is_fetched_across_a_place(play):
    game = play("I.........X.G\n..........\nc.........\n8.........", "r0>r1")
    game.simulator.state.agents["clock"] = 50
    assert dawdling(game) == [{"r"}, None]
