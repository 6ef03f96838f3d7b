"""Watching failures: one for each room and cause, with what caused it in sight."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

import roomwise
from roomwise import Sprite
from roomwise.report import footage
from roomwise.report.drawing import sprite_style
from roomwise.report.risk import assess
from tests.report.conftest import rows
from tests.report.corridor import HOSTILE, PIT, ROW, STALL, Corridor, MappedCorridor, SketchedWalker

RARE = 3


class Haunted(MappedCorridor):
    """A chaser catches half the episodes in the last room, a patroller a quarter in the middle one, and a wanderer one
    in 500 in the first, which is too few to count on among the first collisions."""

    def simulator(self, size):
        return HauntedWalker(self, size)


class HauntedWalker(SketchedWalker):
    def reset(self, slots, seeds):
        self.column[slots], self.luck[slots] = 0, seeds % 500
        return np.zeros(len(slots), np.int32)

    def step(self, actions, targets):
        luck, self.luck = self.luck, np.full_like(self.luck, 7)
        step, self.luck = super().step(actions, targets), luck
        doom = np.where(luck == 499, RARE, np.where(luck % 2, STALL, np.where(luck % 4, PIT, -1)))
        step.failed[:] = step.hit[:] = (targets != roomwise.NONE) & (self.column == doom)
        return step

    def sprites(self, slot):
        things = [Sprite("wanderer", ROW, RARE), Sprite("patroller", ROW, PIT), Sprite("chaser", ROW, STALL)]
        return [*things, Sprite("agent", ROW, int(self.column[slot]))]


@pytest.fixture(scope="module")
def haunted(corridor_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("haunted") / "run"
    roomwise.synthesize(Haunted(), corridor_run, folder, episodes=1000, workers=1, progress=False)
    return folder


def test_a_failure_of_every_room_can_be_watched_with_its_cause_on_top(visit, haunted):
    page = visit(haunted)
    assert [(row[0], row[2]) for row in rows(page, "failures")] == [("last", "498"), ("middle", "250"), ("first", "2")]
    assert page.inner_text("#weakest") == "last" and "498 of the 750 failed episodes" in page.inner_text("#map")
    for number, (room, kind) in enumerate([("last", "chaser"), ("middle", "patroller"), ("first", "wanderer")]):
        caption = f"Collision in {room}: touching a {kind}"
        page.locator("#failures td .watch").nth(number).click()
        page.press("#position", "End")
        assert page.inner_text("#moment") == caption
        assert page.locator("figcaption").nth(number).inner_text().startswith(caption)
        page.locator("#stage").scroll_into_view_if_needed()
        on_top = page.locator("#burst").evaluate("""burst => {
            const box = burst.getBoundingClientRect();
            const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            return document.querySelector(top.getAttribute("href")).getAttribute("fill");
        }""")
        assert on_top == sprite_style(kind).colour


def colour_at(gif, column):
    with Image.open(gif) as picture:
        picture.seek(picture.n_frames - 1)
        scale = picture.width / 25
        return picture.convert("RGB").getpixel((round((column + 0.5) * scale), round((ROW + 0.5) * scale)))


def test_play_shows_the_weakest_room_or_the_one_named(cli, haunted, tmp_path):
    for room, column, kind in ((None, STALL, "chaser"), ("first", RARE, "wanderer")):
        gif = roomwise.play(haunted, tmp_path / f"{room}.gif", failed=True, room=room)
        assert Image.open(gif).n_frames == column + 1
        assert colour_at(gif, column) == pytest.approx(ImageColor.getrgb(sprite_style(kind).colour), abs=8)
    ended = cli("play", haunted, "--room", "attic")
    assert ended.status == 2 and "no room 'attic'; most failed in 'last'" in ended.err


def test_a_room_that_the_footage_leaves_out_is_played_from_its_seed(synthesized, monkeypatch, tmp_path):
    monkeypatch.setattr(footage, "_MAX_FAILURES", 1)
    run = roomwise.Run(synthesized(MappedCorridor()).path, world=MappedCorridor())
    assert "play --room" in (run.path / "report.html").read_text("utf-8")
    assert Image.open(roomwise.play(run, room="last")).n_frames == STALL + 1
    with pytest.raises(roomwise.InputError, match="no measured episode failed in 'first'"):
        roomwise.play(run, room="first")


def test_a_result_with_no_seeds_by_room_still_shows_each_room(corridor_run):
    run = roomwise.Run(corridor_run)
    outcome, plan = run.outcome, run.plan
    bare = tuple(replace(found, endings={}, examples={}) for found in outcome.measured.failures)
    outcome = replace(outcome, measured=replace(outcome.measured, failures=bare))
    shot = footage.record_footage(
        MappedCorridor(HOSTILE), run.trained().policies, plan, outcome, assess(plan.graph, outcome)
    )
    assert [replay.frames[-1].step for replay in shot.replays] == [24, PIT, STALL]


def test_an_episode_that_is_too_long_is_left_out_and_the_page_says_so(visit, synthesized, monkeypatch):
    monkeypatch.setattr(footage, "MAX_STEPS", PIT)
    page = visit(synthesized(MappedCorridor()).path)
    assert page.locator("#episode option").all_inner_texts() == ["Collision in middle"]
    assert "are left out" in page.inner_text("#player")


def test_missed_deadlines_have_their_own_column(visit, synthesized):
    page = visit(synthesized(Corridor(danger=False), deadline=20).path)
    (row,) = rows(page, "failures")
    counts = dict(zip(map(str.strip, page.locator("#failures th").all_text_contents()), row, strict=True))
    assert (counts["Deadline missed"], counts["Other"]) == ("80", "0")
    assert page.locator("#episode option").all_inner_texts() == [f"Deadline missed in {row[0]}"]
