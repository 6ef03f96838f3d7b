"""A robot's run from end to end: its result, sweeps, an edited site, and the report in metres and seconds."""

import math
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import roomwise
from rooms.protocol import Moment
from roomwise.report.charts import time_histogram
from roomwise.report.drives import touched
from roomwise.report.footage import stored_footage
from tests.report.conftest import rows
from tests.robot.test_world import PLACES, write_hall

QUIET = {"workers": 1, "progress": False}


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    """In a hall with a wall to drive round, and two people who never notice the robot."""
    folder = tmp_path_factory.mktemp("robot")
    world = {"places": PLACES, "people": {"count": 2, "attentive": 0.0}, "room_metres": 6}
    hall, small = write_hall(folder, (6, 0, 6.2, 1)), {"steps": 1000, "episodes": 40, "verify": {"crossings": 40}}
    roomwise.run(hall, folder / "run", config=tiny, world=world, **small, **QUIET)
    return roomwise.Run(folder / "run")


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "run")


def test_the_result_is_in_trips_metres_and_seconds(run, cli):
    certified, overall = run.result["certified"], run.outcome.driving.overall
    assert (certified["at_fault"], certified["at_fault_proved"]) == (0, True)
    assert any("1.6 m/s" in assumption for assumption in certified["assumptions"])
    assert overall.arrived > 0 < overall.struck
    assert overall.arrived + overall.struck + overall.late == 40
    assert certified["struck"] > overall.struck / 40
    assert certified["strikes_per_hour"] > 3600 * overall.struck / run.outcome.driving.seconds
    text = cli("show", run.path).out
    assert all(words in text for words in ("0, by proof", "averaged over the 6 trips", "Worst trip", "Per hour"))


def test_the_replays_are_the_certificates_own_trips(run):
    driving, site = run.outcome.driving, stored_footage(run, run.outcome).site
    assert {trip.seed: trip.outcome for trip in site.trips} == {
        seed: outcome for outcome, seeds in driving.examples.items() for seed in seeds
    }
    arrivals = [trip for trip in site.trips if trip.outcome == "arrived"]
    assert 0 <= driving.overall.longest_seconds - max(trip.seconds for trip in arrivals) + 1e-6 < 0.3
    for trip in arrivals:
        ends = [PLACES[name]["xy"] for name in trip.trip.split(" to ")]
        assert math.dist(trip.path[0][:2], ends[0]) < 0.01
        assert math.dist(trip.path[-1][:2], ends[1]) < 0.5
    for trip in site.watchable:
        if trip.outcome == "struck":
            assert trip.touched.startswith("an inattentive person")
            assert math.dist(trip.spot, trip.recording.robot[-1][:2]) == pytest.approx(0.3, abs=0.02)


def test_the_picture_has_walls_where_the_map_has_them(run):
    site = stored_footage(run, run.outcome).site
    to_pixels = np.linalg.inv(np.vstack([np.reshape(site.transform, (2, 3)), (0, 0, 1)]))

    def is_wall(x, y):
        return sum(site.image.getpixel(tuple((to_pixels @ (x, y, 1))[:2].astype(int)))) < 300

    assert [is_wall(x, 0.97) for x in (5.98, 6.02, 6.18, 6.22)] == [False, True, True, False]
    assert not is_wall(6.1, 1.02)
    assert site.places == {name: tuple(place["xy"]) for name, place in PLACES.items()}


def test_the_page_shows_each_contact_and_plays_it(run, visit):
    page, overall = visit(run.path), run.outcome.driving.overall
    assert rows(page, "endings")[0][:3] == ["in a contact at fault", "0 of 40", "0, by proof"]
    assert page.locator("#site-contacts .spot").count() == len(rows(page, "failed-trips")) == 40 - overall.arrived
    assert sum(int(row[6]) for row in rows(page, "trip-times")) == 40
    page.evaluate("document.querySelector('a[data-drive]').click()")
    page.evaluate("""{ const slider = document.getElementById('drive-time');
        slider.value = slider.max; slider.dispatchEvent(new Event('input')); }""")
    assert "an inattentive person" in page.inner_text("#drive-caption")
    assert page.locator("#drive-contact").is_visible()


def test_play_and_map_draw_the_site(run, cli, tmp_path):
    with Image.open(roomwise.play(run, tmp_path / "failed.gif", failed=True)) as gif:
        assert gif.n_frames > 1
    assert cli("map", "--config", run.path / "config.toml", "--picture", tmp_path / "site.png").status == 0


def test_a_sweep_says_where_the_proof_ends(copy):
    found = roomwise.certify(copy, sweep={"people.top_speed": [1.6, 2.0]}, episodes=8, **QUIET)
    proved, broken = (case.certified for case in found.cases)
    assert (proved.at_fault, proved.at_fault_proved, broken.at_fault_proved) == (0, True, False)
    assert broken.at_fault > 0.5
    assert proved.controller == broken.controller
    for text in (str(found), (copy / "report.html").read_text()):
        assert "not proved: people.top_speed is 2 m/s" in text


def test_the_deployed_controller_is_certified_unchanged_on_an_edited_site(run, cli, tmp_path):
    edited = write_hall(tmp_path / "edited", (6, 0, 6.2, 1), (7, 3.5, 8, 4))
    words = "certify", run.path, "--map", edited, "--episodes", 8, "--workers", 1, "--json", "--out"
    result, before = cli(*words, tmp_path / "new").json, run.result["certified"]
    assert result["certified"]["controller"] == before["controller"]
    assert result["certified"]["world"] != before["world"]
    assert result["certified"]["at_fault_proved"]
    assert "0.50 m² of new wall" in result["conditions"]["edited site"]
    assert run.attempts == 1

    shutil.rmtree(edited.parent)
    (repeat,) = roomwise.Run(tmp_path / "new").repeat_commands(out=tmp_path / "again")
    assert cli(*repeat[1:], "--workers", 1, "--json").json["measured"] == result["measured"], shlex.join(repeat)

    write_hall(edited.parent, (6, 0, 6.2, 4))
    refused = cli(*words, tmp_path / "walled")
    assert refused.status == 2
    assert "no longer fits" in refused.err
    assert not (tmp_path / "walled").exists()


def test_only_a_robot_is_certified_on_an_edited_map(tiny_run, cli, tmp_path):
    ended = cli("certify", tiny_run, "--map", write_hall(tmp_path), "--out", tmp_path / "new", "--workers", 1)
    assert ended.status == 2
    assert "synthesize" in ended.err


@pytest.mark.parametrize(
    ("contact", "words"),
    [
        ((0, -0.3), "an inattentive person at the back"),
        ((0.3, 0), "a vehicle at the side"),
        ((0, 0.3), "a wall in front"),
    ],
)
def test_a_contact_is_named_by_what_is_there(contact, words):
    people, vehicles = np.array([[0, -0.55, 0, 0, 0.25]]), np.array([[0.8, 0.9, 0, 0, math.pi / 2, 2, 1]])
    moment = Moment(0, np.array([0, 0, math.pi / 2]), 0, 0, people, np.array([False]), vehicles, np.array(contact))
    assert touched(moment) == words


def test_each_bar_of_the_histogram_holds_equally_many_steps():
    bars = time_histogram([(round(0.3 * steps, 6), 1) for steps in range(1, 301)])
    assert set(bars.counts) == {round(bars.width / 0.3)}
    assert sum(bars.counts) == 300
