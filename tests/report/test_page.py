"""The report, in headless Chromium."""

import json

import pytest

import roomwise
from rooms.grid.layout import SHIPPED
from tests.report.conftest import rows
from tests.report.corridor import HOSTILE, PIT, ROW, STALL, Corridor, FilmedCorridor, Hall

QUIET = {"workers": 1, "progress": False}


def agent_column(page):
    return page.locator("#sprites use").last.evaluate("use => use.transform.baseVal[0].matrix.e")


def test_the_top_says_what_is_certified_and_under_which_assumptions(visit, corridor_run):
    page = visit(corridor_run)
    # Clopper-Pearson for 50 of 80 at 0.0025 is 0.46232, and the upper bound for 20 of 80 is 0.40653.
    claim = "With 99% confidence, the controller reaches the goal with a probability of at least 46.2%."
    assert page.inner_text(".claim") == claim
    assert "at most 40.7%" in page.inner_text("#certificate")
    assert page.locator(".figure b").all_inner_texts()[1:] == ["62.5%", "≥ 46.2%"]
    assumptions = json.loads((corridor_run / "result.json").read_text())["certified"]["assumptions"]
    assert assumptions and page.locator("#certificate li").all_inner_texts() == assumptions
    assert page.inner_text("#command").startswith("roomwise run") and "Python object" in page.inner_text("#repeat")


def test_it_shows_where_and_how_episodes_fail(visit, corridor_run):
    page = visit(corridor_run)
    assert [row[:5] for row in rows(page, "failures")] == [
        [HOSTILE, "80", "20", "0", "0"],
        ["last", "60", "0", "10", "0"],
    ]
    assert [row[2] for row in rows(page, "map")] == ["0%", "25.0%", "16.7%"]
    assert [row[5] for row in rows(page, "rooms")] == ["0%", "25.0%", "16.7%"]
    predicted = [float(row[4].strip("<%")) for row in rows(page, "rooms")]
    assert predicted == pytest.approx([0, 25, 16.7], abs=3)
    assert page.get_attribute('#plan-map path[stroke="#c21f30"]', "d") == f"M{PIT} {ROW}h0"
    assert page.get_attribute('#plan-map path[stroke="#6b3fa0"]', "d") == f"M{STALL} {ROW}h0"


def test_the_player_plays_pauses_steps_and_seeks(visit, corridor_run):
    page = visit(corridor_run)
    assert page.locator("#episode option").all_inner_texts() == [
        "Success",
        f"Collision in {HOSTILE}",
        "Out of steps in last",
    ]
    page.get_by_label("Step forward").click(click_count=3)
    page.get_by_label("Step back").click()
    assert (page.inner_text("#clock"), agent_column(page)) == ("Step 2 of 24", 2)
    page.select_option("#speed", "4")
    page.click("#play")
    page.get_by_text("Goal met in last").wait_for()
    assert (page.inner_text("#play"), agent_column(page)) == ("Play", 24)

    page.select_option("#episode", index=1)
    assert (agent_column(page), page.get_attribute("#burst", "r")) == (0, "0")
    page.press("#position", "End")
    assert page.inner_text("#moment") == f"Collision in {HOSTILE}: the nearest thing is a {HOSTILE}, 2 cells away"
    assert page.get_attribute("#burst", "cx") == str(PIT)
    assert float(page.get_attribute("#burst", "r")) > 0

    page.clock.install()
    page.clock.pause_at(4e9)
    page.select_option("#speed", "1")
    page.click("#play")
    page.clock.run_for(510)
    page.click("#play")
    page.clock.run_for(5000)
    assert agent_column(page) == 6


def test_names_stay_text(visit, corridor_run):
    page = visit(corridor_run)
    for section in ("map", "failures", "player", "rooms", "chains"):
        assert HOSTILE in page.text_content(f"#{section}")
    assert page.evaluate("window.hacked") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)


def test_a_file_named_script_stays_text_and_a_changed_map_is_shown_as_stale(visit, cli, tiny_run, tmp_path):
    name, folder = "<script>hacked=1;<!--.txt", tmp_path / "run"
    (tmp_path / name).write_text("#######\n#I X G#\n#######\n")
    roomwise.synthesize(tmp_path / name, tiny_run, folder, room_steps=10, **QUIET)
    page = visit(folder)
    assert page.inner_text("h1") == name and name in page.title() and name in page.inner_text("#began")
    assert page.locator("script").count() == 3 and "stale" not in page.inner_text("#certificate")

    (folder / "inputs" / name).write_text("#######\n#ILX G#\n#######\n")
    assert cli("report", folder, "--json").json["stale"] == [f"inputs/{name} has changed"]
    page = visit(folder)
    assert page.inner_text(".claim b") == "stale" and name in page.inner_text("[role=alert]")
    assert "confidence, the controller" not in page.inner_text("#certificate")
    assert page.locator(".figure.certified b").evaluate("b => getComputedStyle(b).textDecorationLine") == "line-through"


def test_a_changed_plan_is_stale_and_is_not_drawn(visit, corridor_copy):
    (corridor_copy / "plan.json").write_text("{}")
    roomwise.report(corridor_copy)
    page = visit(corridor_copy)
    assert "plan.json has changed" in page.inner_text("[role=alert]") and not page.locator("#map").count()


def test_chains_curves_and_vacuous_bounds(visit, corridor_run):
    page = visit(corridor_run)
    assert page.locator("#learning .chart:visible path[fill=none]").count() == 2
    assert "failure" not in page.locator(".chain:visible text").all_text_contents()
    page.select_option("#chain-room", index=1)
    assert {"entrance", "target", "failure"} <= set(page.locator(".chain:visible text").all_text_contents())
    assert json.loads((corridor_run / "result.json").read_text())["pac"]["vacuous"]
    assert rows(page, "bounds")[0][-1].startswith("vacuous")


def test_a_world_that_cannot_draw_is_laid_out_and_played(visit, synthesized):
    page = visit(synthesized(Corridor(danger=False), target=0.5).path)
    assert "meets the target of 50%" in page.inner_text("#certificate")
    assert "No episode failed" in page.inner_text("#player") and not page.locator("#ground").count()
    boxes = [page.locator("#plan-map text", has_text=name).first.bounding_box() for name in ("first", "middle", "last")]
    assert boxes[0]["x"] + boxes[0]["width"] < boxes[1]["x"] < boxes[2]["x"] - boxes[1]["width"]
    start = agent_column(page)
    page.press("#position", "End")
    assert agent_column(page) > start


def test_a_camera_is_played_within_the_world_s_slots(visit, synthesized):
    page = visit(synthesized(FilmedCorridor()).path)
    page.press("#position", "End")
    brightness = page.locator("#camera").evaluate("""async image => {
        await image.decode();
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(image, 0, 0);
        return canvas.getImageData(0, 0, 1, 1).data[0];
    }""")
    assert abs(brightness - 240) < 4


def test_a_sweep_is_shown(visit, cli, tiny_run, tmp_path):
    (tmp_path / "map.txt").write_text("#######\n#I X G#\n#######\n")
    folder = tmp_path / "run"
    roomwise.synthesize(tmp_path / "map.txt", tiny_run, folder, room_steps=10, **QUIET)
    ended = cli("certify", folder, "--sweep", "room_steps=10,1", "--target", 0.5, "--workers", 1, "--json")
    assert len(ended.json["cases"]) == 2
    last = rows(visit(folder), "trips")[1]
    assert (last[:4], last[-1]) == (["1", "100", "0%", "vacuous"], "not certified")


def test_a_policy_that_is_not_on_bits_shows_no_pac_bound(visit, tiny, tmp_path):
    roomwise.run(Corridor(), tmp_path, config=tiny, steps=2000, policies={"mine": lambda observation: 0}, **QUIET)
    assert [row[-1] for row in rows(visit(tmp_path), "bounds")] == ["none: it does not act on bits"]


def test_a_run_that_is_only_trained_certifies_nothing(visit, corridor_copy):
    roomwise.Run(corridor_copy).remove("result.json", "prediction.json", "plan.json", "verification.json")
    page = visit(roomwise.report(corridor_copy).parent)
    assert page.inner_text(".claim b") == "Nothing is certified" and page.locator(".chart").count()


def test_49_rooms_take_under_5_mb_and_fit_a_phone(visit, tiny_run, tmp_path):
    result = roomwise.synthesize(
        SHIPPED / "rooms-49.txt", tiny_run, tmp_path, lives=2, room_steps=100, episodes=10, **QUIET
    )
    assert (result.path / "report.html").stat().st_size < 5_000_000
    page = visit(tmp_path)
    assert page.is_checked("#follow")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_10000_rooms_that_were_never_simulated_are_readable(visit, corridor_run, tmp_path):
    roomwise.synthesize(Hall(4), corridor_run, tmp_path / "kinds", **{"compositional.stock": 256}, **QUIET)
    result = roomwise.synthesize(Hall(100), tmp_path / "kinds", tmp_path / "run", **QUIET)
    assert result.measured is None and (result.path / "report.html").stat().st_size < 5_000_000
    page = visit(result.path)
    assert "10,000 rooms" in page.inner_text("header") and "No whole episode" in page.inner_text("#certificate")
    assert page.locator("*").count() < 10_000 and len(rows(page, "rooms")) <= 60
    page.click("#map summary")
    link = page.locator("#map a").nth(100)
    label = page.locator("#plan-map").get_by_text(link.inner_text(), exact=True)
    assert label.is_hidden()
    link.click()
    box, frame = label.bounding_box(), page.locator("#plan-map").bounding_box()
    assert label.is_visible() and box["height"] >= 10
    assert 0 < box["x"] - frame["x"] < frame["width"] and 0 < box["y"] - frame["y"] < frame["height"]
    page.click("#zoom-whole")
    assert label.is_hidden()
