"""The loop of `--target`, with steps whose figures are set beforehand, and once with the real ones."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import roomwise
from latent.policies import Trained
from roomwise import pipeline
from roomwise.config import RefineSettings
from roomwise.job import Job
from roomwise.preparing import prepare
from roomwise.progress import Bars
from roomwise.refinement import _best_candidate, refine
from roomwise.result import stored_result
from roomwise.storage.run import Unsaved
from roomwise.workers import Resources
from synthesis.certificates.protocol import Certification, fingerprint
from tests.synthesis.tabular import ONE, corridors, graph_of


class Rehearsal:
    """Each round has a predicted probability, and the bound that a certificate would give."""

    def __init__(self, folder, rounds):
        self.job = prepare(None, None, {"steps": 100, "target": 0.9, "refine.rounds": len(rounds) - 1})
        self.kept, self.rounds = stored_result(roomwise.Run(folder)), rounds
        self.totals, self.foci, self.certified = [], [], []

    def train(self, job, resources, journal, total, start, focus):
        self.totals.append(total)
        self.foci.append(focus)
        return SimpleNamespace(steps=total, spent=total, inherited=0, seconds=1.0, round=(total - 100) // 50)

    def plan(self, job, resources, trained, verification, leg_models, shunned):
        trained.policies = trained.round  # an attempt sees only the policies
        predicted = replace(self.kept.predicted, probability=self.rounds[trained.round][0])
        return replace(self.kept.candidate, trained=trained, predicted=predicted)

    def certify(self, attempt):
        round, number = attempt.policies, attempt.budget.attempt
        self.certified.append((round, number))
        return Certification(
            replace(self.kept.certified, probability=self.rounds[round][1], attempt=number), None, None
        )

    def refine(self, start=None):
        with (
            patch.multiple(pipeline, train=self.train, verify=lambda *given: (None, None), plan=self.plan),
            patch.object(Job, "training_done", lambda job, trained, total: trained.steps >= total),
            patch.object(self.job.method, "certify", self.certify),
            patch.object(self.job.method, "runs_episodes", False),  # so that the prediction stands for the pilot
        ):
            return refine(self.job, Resources(None, Bars(False)), Unsaved(), start)


@pytest.mark.parametrize(
    ("rounds", "certified", "best", "steps"),
    [
        ([(0.99, 0.98), (1.0, 1.0)], [(0, 1)], 0, 100),
        ([(0.5, 0.48), (0.901, 0.89), (0.95, 0.94), (1.0, 1.0)], [(2, 1)], 2, 200),
        ([(0.95, 0.89), (0.95, 0.93)], [(0, 1), (1, 2)], 1, 150),
        ([(0.5, 0.48), (0.8, 0.78), (0.6, 0.58)], [(1, 1)], 1, 200),
        ([(0.95, 0.89), (0.95, 0.85), (0.7, 0.68)], [(0, 1), (1, 2)], 0, 200),
    ],
    ids=["at once", "hopeless ones are not tried", "a second attempt", "the best of the hopeless", "the best is kept"],
)
def test_attempts_go_to_controllers_that_could_meet_the_target(tiny_run, rounds, certified, best, steps):
    rehearsal = Rehearsal(tiny_run, rounds)
    result = rehearsal.refine()
    assert rehearsal.certified == certified
    assert (result.candidate.trained.round, result.training.steps) == (best, steps)
    assert result.met == (rounds[best][1] >= 0.9)
    assert rehearsal.foci[0] is None and all(rehearsal.foci[1:])


def test_a_resumed_run_goes_on_from_its_last_whole_round(tiny_run):
    rehearsal = Rehearsal(tiny_run, [(0.5, 0.48)] * 4)
    rehearsal.refine(SimpleNamespace(steps=170, spent=170, inherited=0))
    assert rehearsal.totals == [150, 200, 250]


def test_an_easy_target_is_certified_after_a_small_part_of_the_budget(tmp_path):
    (map := tmp_path / "map.txt").write_text("I..#...\n...X..G\n")
    small = {"training": {"practice": False, "slots": 256, "batch": 256, "reuse": 0.5}, "latent": {"walks": 0}}
    result = roomwise.run(map, target=0.9, workers=1, progress=False, **small)
    assert result.met and result.certified.attempt == 1
    assert result.training.steps < 4_000_000 / 50 and result.measured.episodes == 1000


def test_a_rare_failure_that_the_planner_misses_is_routed_around():
    """The short way loses 1 episode in 2,000, and the long way none."""
    graph = graph_of(">a", "a>goal", "a>b", "b>goal")
    job = prepare(
        corridors(graph, {(">a", "a>goal"): 0.9995}), None, {"target": 0.9999, "planner.rounds": 0, "verify.per_leg": 4}
    )
    found = [
        _best_candidate(job.with_config(config), Resources(None, Bars(False)), Trained(ONE, 0, 0.0), 1, True)
        for config in (job.config.model_copy(update={"refine": RefineSettings(detours=n)}) for n in (0, 1))
    ]
    assert [(len(candidate.plan.route()), pilot.promising) for candidate, pilot in found] == [(1, False), (2, True)]


def test_a_target_out_of_reach_ends_with_status_1_and_a_controller(cli, tiny, tmp_path):
    words = [
        "run",
        "crowded-9",
        "--config",
        tiny,
        "--target",
        0.95,
        "--out",
        tmp_path / "run",
        "--workers",
        1,
        "--json",
    ]
    ended, run = cli(*words), roomwise.Run(tmp_path / "run")
    assert ended.status == 1 and f"the weakest room is {ended.json['weakest']!r}" in ended.err
    assert ended.json == run.result and ended.json["training"]["steps"] >= 4500
    assert run.attempts == 1 and run.stale() == []

    assert fingerprint(run.plan, roomwise.load_policies(run)) == ended.json["certified"]["controller"]
    again = cli(*words, "--resume")
    assert (again.status, again.json, run.attempts) == (1, ended.json, 1)
