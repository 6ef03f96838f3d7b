from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from rooms.errors import InputError
from rooms.floorplans.cut import find_cut
from rooms.grid.layout import DOOR, FLOOR, START, WALL, Layout
from rooms.grid.segmentation import segment
from rooms.grid.walking import walking_distances


def surveyed(free, doors):
    cells = np.where(doors, DOOR, np.where(free, FLOOR, WALL)).astype(np.uint8)
    cells[tuple(np.argwhere(cells == FLOOR)[0])] = START
    return segment(Layout(cells))


@pytest.mark.parametrize(("name", "rooms", "doors"), [("room-32-32-4", 64, 90), ("room-64-64-8", 64, 82)])
def test_room_maps_give_their_rooms_and_doors(samples, floor, name, rooms, doors):
    graph = floor(samples / "movingai" / f"{name}.map").graph
    assert (len(graph.rooms), graph.doors) == (rooms, doors)


def test_fifteen_pairs_of_large_rooms_share_two_door_cells(samples, floor):
    found = floor(samples / "movingai" / "room-64-64-16.map").segmentation
    shared = Counter()
    for exit, passages in zip(found.graph.exits, found.passages, strict=True):
        if exit.door and exit.room < exit.to:
            shared[exit.room, exit.to] += len(passages)
    assert len(found.graph.rooms) == 16
    assert list(shared.values()).count(2) == 15


def test_a_gap_in_a_thick_wall_gets_one_door_in_its_middle():
    free = np.ones((9, 19), bool)
    free[:, 8:11] = False
    free[3:6, 8:11] = True
    assert np.argwhere(find_cut(free, 24, 3, 9)).tolist() == [[3, 9], [4, 9], [5, 9]]
    assert not find_cut(free, 24, 2, 9).any()


def test_pillars_and_niches_make_no_rooms():
    free = np.ones((14, 14), bool)
    free[1, 5] = free[3, 5] = free[9:, 10] = free[9, 12:] = False
    free[12:, 11:] = False
    assert not find_cut(free, 24, 2, 9).any()


def test_an_open_hall_becomes_even_rooms():
    free = np.ones((74, 99), bool)
    found = surveyed(free, find_cut(free, 24, 2, 9))
    assert np.bincount(found.room_of[found.room_of >= 0]).tolist() == [24 * 24] * 12
    assert found.graph.doors == 3 * 3 + 2 * 4


def test_a_winding_corridor_is_cut_by_its_length():
    free = np.ones((23, 23), bool)
    free[1::4, 1:] = free[3::4, :-1] = False
    room_of = surveyed(free, find_cut(free, 24, 2, 9)).room_of
    assert walking_distances(free, (0, 22)).max() == free.sum() - 1
    assert np.bincount(room_of[room_of >= 0]).max() <= 3 * 24 + 1


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 3]), st.floats(0, 0.45), st.integers(6, 16), st.integers(0, 4))
def test_a_cut_joins_exactly_what_was_joined(seed, blur, walls, size, width):
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.random((45, 60)), blur)
    free = noise >= np.quantile(noise, walls)
    points = [tuple(cell) for cell in random.choice(np.argwhere(free), 20)]
    doors = find_cut(free, size, width, 9, points)
    assert not (doors & ~free).any()
    assert not any(doors[point] for point in points)
    found = surveyed(free, doors)
    joined = nx.Graph((exit.room, exit.to) for exit in found.graph.exits if min(exit.room, exit.to) >= 0)
    joined.add_nodes_from(range(len(found.graph.rooms)))
    assert nx.number_connected_components(joined) == ndimage.label(free)[1]
    assert len(found.graph.rooms) >= ndimage.label(free)[1] + 2 or walls > 0.35


def test_ends_on_a_line_move_the_line(movingai, floor):
    path = movingai(*["." * 49] * 10)
    assert (floor(path).layout.cells[:, 24] == DOOR).all()
    world = floor(path, start=(5, 24), goal=(0, 48))
    assert world.layout.find(START) == [(5, 24)]
    assert (world.layout.cells == DOOR).all(0).any()


def test_a_saved_cut_can_be_edited_and_keeps_its_coordinates(ros, floor, tmp_path):
    ends = {"start_xy": (2.5, 4.5), "goal_xy": (8.0, 7.0)}
    world = floor(ros(np.full((12, 40), 254, np.uint8), origin=[2, 3, 0.4]), robot_radius=0.3, apply_yaw=True, **ends)
    (path := tmp_path / "plan.cut").write_text(world.cut_text())
    assert floor(path, **ends).fingerprint() == world.fingerprint()

    header, rows = path.read_text().split("map\n")
    moved = [row[:30].replace("X", ".") + row[30].replace(".", "X") + row[31:] for row in rows.split()]
    path.write_text(header + "map\n" + "\n".join(moved), newline="\r\n")
    edited = floor(path, robot_radius=0.3, **ends)
    assert {column for _, column in edited.layout.find(DOOR)} == {30}
    assert (edited.plan.frame, edited.layout.find(START)) == (world.plan.frame, world.layout.find(START))
    with pytest.raises(InputError, match="made with robot_radius 0.3, not 0.5"):
        floor(path, robot_radius=0.5)


def test_a_cut_may_mark_its_own_ends_and_places(tmp_path, floor):
    (path := tmp_path / "plan.cut").write_text("height 2\nwidth 5\nmap\nI.X.G\na.#.5\n")
    assert floor(path).layout.all_places() == {"goal": [(0, 4)], "a": [(1, 0)]}
    assert floor(path, start="a").layout.find(START) == [(1, 0)]
