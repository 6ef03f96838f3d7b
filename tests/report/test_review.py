"""What a reviewer does with the page: prints it, reads it on a phone, trusts its figures, and repeats the run."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import roomwise
from roomwise.report.wording import at_least
from tests.report.conftest import rows

QUIET = {"workers": 1, "progress": False}
MAP = "#########\n#I  X  G#\n#########\n"
SWEEP = {"adversary_speed": [0.5, 1.0], "slip": [0.0, 0.125], "room_steps": [60, 1]}
A4_TEXT_WIDTH = 688
"""In CSS pixels: 210 mm less the page's margins."""

CLIPPED = """() => [...document.querySelectorAll("header *, nav a, main :not(svg *)")].filter(element => {
    const box = element.getBoundingClientRect();
    const frame = (element.closest("section") ?? document.body).getBoundingClientRect();
    const spills = element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0;
    const clips = getComputedStyle(element).overflowY !== "visible";
    const scrolls = clips && element.scrollHeight > element.clientHeight + 1;
    return element.checkVisibility() && box.width && (box.left < 0 || box.right > frame.right + 1 || spills || scrolls);
}).map(element => element.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def swept(tiny_run, tmp_path_factory):
    """A certificate at 99%, and a sweep of three keys at 90%, on a map with nothing in the way."""
    home = tmp_path_factory.mktemp("swept")
    (home / "map.txt").write_text(MAP)
    roomwise.synthesize(home / "map.txt", tiny_run, home / "run", room_steps=60, **QUIET)
    trips = [{"name": "errand", "deadline": 500}]
    roomwise.certify(home / "run", trips=trips, sweep=SWEEP, target=0.5, confidence=0.9, episodes=100, **QUIET)
    (home / "map.txt").unlink()
    return home / "run"


@pytest.fixture
def swept_copy(swept, tmp_path):
    return shutil.copytree(swept, tmp_path / "the reviewer's $HOME")


def printed(page, tmp_path):
    """The text of each A4 page."""
    if shutil.which("pdftotext") is None:
        pytest.skip("pdftotext is not on PATH")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    words = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    return subprocess.run(words, capture_output=True, text=True, check=True, timeout=60).stdout.split("\f")[:-1]


def test_a_sweep_of_three_keys_prints_whole_on_a4(visit, swept, tmp_path):
    page = visit(swept)
    table = rows(page, "trips")
    assert [row[-1] for row in table] == ["certified", "not certified"] * 4
    sheets = printed(page, tmp_path)
    assert "confidence, the controller" in sheets[0] and all(len(sheet.split()) > 10 for sheet in sheets)
    lines = [line.split() for line in "".join(sheets).splitlines()]
    for row in table:
        assert " ".join(row).split() in lines
    assert "first_attempt" in "".join(sheets), "what is folded away on a screen is printed"
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
    assert page.evaluate(CLIPPED) == []


@pytest.mark.parametrize("width", [320, 810])
def test_nothing_is_off_the_screen(visit, swept, corridor_run, width):
    for folder in (swept, corridor_run):
        page = visit(folder)
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("onbeforeprint()")
        assert page.evaluate(CLIPPED) == [] and page.evaluate("document.documentElement.scrollWidth") == width


def test_the_trips_say_what_they_are_about_and_at_what_confidence(visit, swept):
    page = visit(swept)
    assert page.inner_text(".trip") == "from the map's start to the map's goal · goal F goal · deadline of 500 steps"
    assert {row[3] for row in rows(page, "trips")} == {"100"}
    limits = page.locator("#limits li").all_inner_texts()
    assert len(limits) == 4 and all("at room_steps = 60, and not at 1" in limit for limit in limits)
    assert "certified in 4 of 8 cases" in page.inner_text("#trips")
    assert page.inner_text(".claim").startswith("With 99% confidence")
    assert "all hold together at 90% confidence" in page.inner_text("#certificate")
    assert "99%" not in page.inner_text("#trips .note >> nth=0")


def test_the_rules_are_in_words_with_the_horizon(visit, swept):
    page, outcome = visit(swept), roomwise.Run(swept).outcome
    assert re.search(r"60 steps", page.inner_text("#conditions dl >> nth=0"))
    assert outcome.horizon and outcome.horizon in page.inner_text("#conditions")


def test_a_sweep_under_rules_of_conduct_is_judged_by_its_compliant_bound(visit, swept_copy):
    run = roomwise.Run(swept_copy)
    trips = json.loads(run.read("trips.json"))
    for case in trips["cases"]:
        case["certified"]["compliant"] = min(case["certified"]["probability"], 0.0889)
    run.record("trips.json", json.dumps(trips).encode())
    page = visit(roomwise.report(run).parent)
    assert rows(page, "trips")[0][6::2] == ["≥ 8.8%", "not certified"]
    assert "with no rule of conduct broken, is certified in 0 of 8" in page.inner_text("#trips")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
    assert page.evaluate(CLIPPED) == []


def test_a_bound_has_the_digits_of_its_target():
    assert (at_least(0.987659), at_least(0.987659, 0.98765)) == ("98.7%", "98.765%")


def test_every_section_and_sheet_of_a_stale_page_says_so(visit, swept_copy, tmp_path):
    (swept_copy / "inputs" / "map.txt").write_text(MAP.replace("I ", "IL"))
    page = visit(roomwise.report(swept_copy).parent)
    sections = page.locator("section").all_inner_texts()
    assert len(sections) >= 9 and all("stale" in text.lower()[:60] for text in sections)
    assert all("STALE CERTIFICATE" in sheet for sheet in printed(page, tmp_path))


def test_a_sweep_of_another_map_shows_no_figure(visit, swept_copy):
    (swept_copy / "inputs" / "map.txt").write_text(MAP.replace("I ", " I"))
    roomwise.certify(swept_copy, sweep={"slip": [0.0]}, episodes=20, **QUIET)
    page = visit(swept_copy)
    assert len(rows(page, "trips")) == 1 and page.inner_text(".claim b") == "stale"
    (swept_copy / "inputs" / "map.txt").write_text(MAP)
    page = visit(roomwise.report(swept_copy).parent)
    assert page.inner_text(".claim b").startswith("at least")
    assert "inputs/map.txt has changed" in page.inner_text("#trips") and "%" not in page.inner_text("#trips")


def test_the_repeat_command_makes_this_certificate_again_from_an_empty_folder(visit, swept_copy, tmp_path):
    roomwise.certify(swept_copy, episodes=77, confidence=0.95, **QUIET)
    moved, empty = swept_copy.rename(tmp_path / "it's moved $PWD"), tmp_path / "empty"
    page = visit(moved)
    assert "episodes = 77" in page.text_content("#settings") and "confidence = 0.95" in page.text_content("#settings")
    empty.mkdir()
    script = 'roomwise() { "$PYTHON" -m roomwise "$@" --workers 1; }\n' + page.inner_text("#command")
    environment = os.environ | {"PYTHON": sys.executable}
    ended = subprocess.run(["sh", "-ec", script], cwd=empty, env=environment, capture_output=True, timeout=300)
    assert ended.returncode == 0, ended.stderr.decode()
    first, again = (json.loads((folder / "result.json").read_text()) for folder in (moved, empty / "repeat"))
    assert again["certified"] == first["certified"] and again["measured"] == first["measured"]
