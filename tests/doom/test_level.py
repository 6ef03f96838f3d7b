import re
import sys
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import roomwise
from rooms.doom.level import Level, practice_layout
from rooms.doom.wad import CELL, build_wad
from rooms.errors import InputError
from rooms.grid.layout import parse_layout
from rooms.protocol import NONE

TWO_ROOMS = """
##########
#...###..#
#I..XXX..G
#...###..#
##########
"""


@pytest.mark.parametrize("name", ["doom-8", "doom-8b"])
def test_a_shipped_layout_has_eight_rooms_and_no_short_route(name):
    graph = roomwise.world(name, world={"name": "doom"}).graph
    goal = next(exit for exit in graph.exits if "goal" in exit.labels)
    assert len(graph.rooms) == 8
    assert len(nx.shortest_path(graph.network(), graph.exits[graph.starts[0]].to, goal.room)) == 6


def test_a_door_is_passed_on_its_far_side_and_only_once():
    level = Level(parse_layout(TWO_ROOMS))
    index = {exit.name: number for number, exit in enumerate(level.graph.exits)}
    start, east, west, goal = (index[name] for name in ("start", "r0>r1", "r1>r0", "goal@r1"))
    assert level.passed(start, (2, 5), (2, 6)) == NONE
    assert level.passed(start, (2, 6), (2, 7)) == east
    assert level.passed(start, (2, 6), (1, 7)) == east
    assert level.passed(east, (2, 7), (2, 6)) == level.passed(east, (2, 6), (2, 7)) == NONE
    assert level.passed(east, (2, 4), (2, 3)) == west
    assert level.passed(east, (2, 8), (2, 9)) == goal
    assert level.passed(goal, (2, 9), (2, 9)) == NONE
    assert level.distances(east)[2, 1] == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#####\n#I..#\n#.G.#\n#...#\n#####", "the goal at 2,2 .* must be a gap"),
        ("#######\n#I.#..#\n#..G..#\n#..#..#\n#######", "the goal at 2,3 .* one room"),
        ("#####\n#I.a#\n#...G\n#####", "no named places, such as 'a' at 1,3"),
        ("#####\n#I..X\n#...#\n##G##", "the door at 1,4 .* leads off the map"),
        ("######\n#I.X.#\n#..#.#\n#..X.#\n######", "one of several that lead right"),
        ("#" * 251 + "\n#I#", "limit is 250"),
    ],
)
def test_a_map_that_doom_cannot_play_is_refused(text, cause):
    with pytest.raises(InputError, match=f"my.txt.*{cause}"):
        Level(parse_layout(text, "my.txt"))


def test_without_the_extra_the_message_says_how_to_install_it(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "vizdoom", None)
    ended = cli("run", "--config", "configs/doom.toml", "--out", tmp_path / "run")
    assert ended.status == 2
    assert "pip install '.[doom]'" in ended.err


@settings(max_examples=40)
@given(st.lists(st.text("#. XGL", min_size=5, max_size=5), min_size=1, max_size=5).filter(lambda rows: "." in rows[0]))
def test_each_sectors_lines_run_clockwise_round_its_cells(rows):
    text = build_wad(np.array([list(row.encode()) for row in rows], np.uint8)).decode("latin-1")

    def records(kind):
        return [dict(re.findall(r"(\w+) = (\S+);", body)) for body in re.findall(rf"\n{kind} {{(.*?)}}", text)]

    corners, sides, areas = [(float(v["x"]), float(v["y"])) for v in records("vertex")], records("sidedef"), Counter()
    for line in records("linedef"):
        (x1, y1), (x2, y2) = corners[int(line["v1"])], corners[int(line["v2"])]
        for side, sign in (("sidefront", 1), ("sideback", -1)):
            if side in line:
                areas[".XGL"[int(sides[int(line[side])]["sector"])]] += sign * (x2 * y1 - x1 * y2) / 2 / CELL**2
    assert areas == Counter("".join(rows).replace(" ", ".").replace("#", ""))


@pytest.mark.parametrize("seed", range(3))
def test_a_practice_level_is_playable_and_keeps_monsters_within_reach(seed):
    level = Level(practice_layout(seed))
    assert len(level.graph.rooms) == 81
    for start in level.graph.starts[::12]:
        spots = level.spots(level.landings(start)[0])
        rooms = set(level.segmentation.room_of[tuple(spots.T)].tolist())
        assert rooms == nx.descendants(level.graph.network(), room := level.graph.exits[start].to) | {room}
