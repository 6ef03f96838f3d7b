from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.grid.generator import generate
from rooms.grid.layout import SHIPPED, parse_layout, read_layout
from rooms.grid.segmentation import segment

CLASSIC = Path(__file__).parents[3] / "shared" / "maps" / "classic"
TWO = "#######\n#I X 5#\n#  # a#\n#####G#\n"


def graph_of(text):
    return segment(parse_layout(text)).graph


def test_rooms_doors_and_places_are_found():
    graph = graph_of(TWO)
    assert (len(graph.rooms), graph.doors) == (2, 1)
    assert [(exit.name, exit.direction) for exit in graph.exits] == [
        ("start", ""),
        ("r0>r1", "right"),
        ("r1>r0", "left"),
        ("a@r1", "place"),
        ("goal@r1", "down"),
    ]


@pytest.mark.parametrize(
    "data",
    [
        TWO.replace("\n", "\r\n").encode(),
        TWO.replace("\n", "\r").encode(),
        b"\xef\xbb\xbf" + TWO.encode(),
        f"\n  \n{TWO}\n\t\n".encode(),
        TWO.replace("#\n", "#  \t\n", 2).encode(),
        TWO.replace(" ", ".").rstrip().encode(),
    ],
)
def test_a_map_as_people_save_it_reads_like_the_clean_one(tmp_path, data):
    (tmp_path / "map.txt").write_bytes(data)
    assert read_layout(tmp_path / "map.txt").text() == TWO


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n####\n#I?#\n", r"map.txt, line 3, column 3: unknown symbol '\?'"),
        (b" \n\n", "empty"),
        (b"\x89PNG\r\n", "binary"),
        (TWO.encode("utf-16-le"), "binary"),
        (b"###\n\n#I#\n", "line 2: a blank line"),
        (b"#i G#", "no start.*lower-case i"),
        (b"#" * 30_001, "limit"),
    ],
)
def test_bad_maps_name_the_cause(tmp_path, data, message):
    (tmp_path / "map.txt").write_bytes(data)
    with pytest.raises(InputError, match=message):
        segment(read_layout(tmp_path / "map.txt"))


def test_wide_thick_and_repeated_doors():
    graph = graph_of("########\n#I X   #\n#  X   #\n#  ##  #\n#  XX  #\n########")
    assert (len(graph.rooms), graph.doors) == (2, 2)
    assert {exit.name for exit in graph.exits} == {"start", "r0>r1", "r1>r0", "r0>r1#2", "r1>r0#2"}


def test_a_door_off_the_map_is_an_exit_but_joins_no_rooms():
    graph = graph_of("####\n#I X\n####")
    assert graph.doors == 0
    assert (graph.exits[1].to, graph.exits[1].direction) == (OUTSIDE, "right")


def test_doors_that_meet_leave_a_post():
    found = segment(parse_layout("I X  \n  X  \nXXXXX\n..X..\n..X.G".replace(" ", ".")))
    assert (len(found.graph.rooms), found.graph.doors) == (4, 4)
    assert found.door_of[2, 2] == -1


def test_a_goal_splits_a_wall_but_not_a_corridor():
    assert len(graph_of("#######\n#  #  #\n#I G  #\n#  #  #\n#######").rooms) == 2
    assert len(graph_of("#######\n#I G  #\n#######").rooms) == 1


def test_a_place_just_behind_a_door_is_among_the_doors_labels():
    labels = {exit.name: exit.labels for exit in graph_of("######\n#IXc #\n######").exits}
    assert labels["r0>r1"] == {"c"}


def test_moving_the_ends():
    moved = parse_layout(TWO).with_ends((2, 5), (1, 1))
    assert moved.text() == "#######\n#G X 5#\n#  # I#\n#######\n"
    assert segment(moved).graph.exits[0].labels == {"a"}
    with pytest.raises(InputError, match="on a wall"):
        moved.with_ends(goal=(0, 0))
    with pytest.raises(InputError, match="off the map"):
        moved.with_ends(start=(-1, 1))


@pytest.mark.parametrize(("rooms", "adversaries"), [(9, 11), (25, 23), (49, 47)])
def test_the_shipped_maps(rooms, adversaries):
    layout = read_layout(SHIPPED / f"rooms-{rooms}.txt")
    assert len(segment(layout).graph.rooms) == rooms
    assert np.isin(layout.cells, list(b"345")).sum() == adversaries


@pytest.mark.skipif(not CLASSIC.exists(), reason="the paper's maps are not part of the project")
@pytest.mark.parametrize(("name", "side"), [("rooms-9", 3), ("rooms-25", 5), ("rooms-49", 7), ("training", 3)])
def test_the_papers_maps_are_full_grids(name, side):
    graph = segment(read_layout(CLASSIC / f"{name}.txt")).graph
    assert (len(graph.rooms), graph.doors) == (side**2, 2 * side * (side - 1))


@settings(max_examples=25)
@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 0.5))
def test_generated_maps_repeat_and_are_connected(rows, columns, seed, doors, clutter):
    options = {"seed": seed, "room_size": (3, 8), "doors": doors, "clutter": clutter, "crowding": 0.1}
    layout = generate(rows, columns, **options)
    assert parse_layout(layout.text()).text() == generate(rows, columns, **options).text()
    graph = segment(layout).graph
    assert len(graph.rooms) == rows * columns
    assert nx.descendants(graph.network(), OUTSIDE) == set(range(rows * columns))
    assert "goal" in graph.labels
