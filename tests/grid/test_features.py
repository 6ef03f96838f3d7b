import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rooms.grid import features, scene, sensing
from rooms.protocol import MOVES

ROOM = ["......G", "..#....", ".5#..8.", "...I5..", "......."]


def moves_of(game):
    return game.observe()["view"][0, : features.GROUND_BITS].reshape(4, features.PER_MOVE)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_or_mirrored_room_looks_the_same(play, turns, mirrored):
    cells = np.array(
        [list(line) for line in ["#" * 9, *(f"#{line}#" for line in [*ROOM[:3], "..I5...", ROOM[4]]), "#" * 9]]
    )

    def view(grid):
        bits = play("\n".join(map("".join, grid))).observe()["view"][0]
        bits[features.FRAME_BITS : features.CLOSE_CHASER_BITS] = 0
        return np.flatnonzero(bits).tolist()

    assert view(np.rot90(np.fliplr(cells) if mirrored else cells, turns)) == view(cells)


def test_forward_is_the_shortest_way_round_a_wall(play):
    observation = play("I#G\n.#.\n...").observe()
    assert observation[MOVES][0].tolist() == [1, 0, 3, 2]


def test_the_shortest_way_avoids_other_places_and_lava(play):
    assert play("Ia.G\n....").observe()[MOVES][0, 0] == 1
    assert moves_of(play("IL.G\n...."))[1, features.DEADLY]


def test_threats_are_counted_in_steps_and_not_through_walls(play):
    threats = moves_of(play("..4G\nI...\n#...\n5..."))[:, features.THREAT :].reshape(4, 4, 3)
    ahead = threats[0]
    assert ahead[scene.CHASER].tolist() == [0, 0, 1]
    assert not threats[:, scene.WANDERER].any()


def test_nothing_is_seen_beyond_the_sensors_range(play):
    near, far = "GI" + "." * 14 + "4", "GI" + "." * 15 + "4"
    empty = play("GI" + "." * 16).observe()["view"]
    assert (play(far).observe()["view"] == empty).all()
    assert (play(near).observe()["view"] != empty).any()
    assert (play(near, sensor_range=14).observe()["view"] == empty).all()


def test_detections_are_missed_as_often_as_the_rules_say(play):
    game = play("GI.5", size=2000, miss_chance=0.3)
    seen = game.observe()["view"][:, features.THING_BITS : features.DISTANT_CHASER_BITS].any(1)
    assert seen.mean() == pytest.approx(0.7, abs=0.035)


def test_an_independent_room_hides_what_is_behind_its_doors(play):
    first, second = (play(text, "r0>r1", independent=True).observe()["view"] for text in ("IX4.G", "IX.G\n##L."))
    assert (first == second).all()


def test_a_dead_end_shows_as_no_escape(play):
    bits = play("..I.4\n##.##\n##.##\n##G##").observe()["view"][0]
    forward, into_the_dead_end, _, _ = bits[features.ESCAPE_BITS : features.WAY_BITS].reshape(2, 4, 16)[1]
    assert np.flatnonzero(forward).tolist() == [3, 9 + 5]
    assert np.flatnonzero(into_the_dead_end).tolist() == [2, 9 + 1]


@given(st.sets(st.tuples(st.integers(-5, 5), st.integers(-5, 5)).filter(lambda cell: abs(cell[0]) + abs(cell[1]) <= 5)))
def test_a_board_spreads_to_its_cells_neighbours(cells):
    near = {(r + dr, c + dc) for r, c in cells for dr, dc in ((0, 1), (1, 0), (0, -1), (-1, 0))}
    expected = sum(features.on_board(*cell) for cell in near if abs(cell[0]) + abs(cell[1]) <= 5)
    assert features.around(sum(features.on_board(*cell) for cell in cells)) == expected


def test_the_bitmap_is_a_plain_window(play):
    bits = play("#####\n#I.4#\n###G#", view="bitmap").observe()["view"][0]
    channels = bits[: 7 * 32 * 32].reshape(7, 32, 32)
    assert np.argwhere(channels[scene.CHASER]).tolist() == [[16, 18]]
    assert np.argwhere(channels[6]).tolist() == [[17, 18]]
    assert channels[5, 15, 15:20].all()
    assert len(bits) == sensing.BITMAP_SIZE


def test_a_cherry_is_shown_only_where_and_while_it_is_worth_a_walk(play):
    def shown(game):
        return game.observe()["view"][0, features.CHERRY_BITS : features.TARGET_BITS].any()

    assert not shown(play("...G\nI#8.\n...."))
    game = play("I..G\n.#8.")
    assert moves_of(game)[:, features.TO_CHERRY].tolist() == [1, 0, 0, 0]
    game.go("u" * 99)
    assert shown(game)
    game.go("u")
    assert not shown(game)
