"""Questions to the learned model, in worlds whose true answers are known."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from latent.protocol import Label
from rooms.errors import InputError
from synthesis.logic.goals import compile_goal
from synthesis.mdp import export, storm
from synthesis.planning.prediction import predict
from synthesis.planning.search import find_plan
from synthesis.queries.crossings import StepModel
from synthesis.queries.latent_mdp import latent_mdp
from synthesis.queries.paths import crossing_paths, episode_paths
from synthesis.queries.properties import Property
from synthesis.queries.unrolling import VERDICT_LABELS, leg_chain, plan_chain
from synthesis.settings import VerifySettings
from synthesis.simulation.records import Ending
from synthesis.simulation.rollouts import run_episodes
from synthesis.verification import chains
from synthesis.verification.labels import ENTERING, CodeCounts
from synthesis.verification.verify import verify
from tests.synthesis import queries
from tests.synthesis.tabular import ONE, QUICK, TabularSimulator, TabularWorld, graph_of, true_value

SHORE = graph_of(">s", "s>t", "t>goal", delay=2)
WET = 6
NAMES = ("wet",)


@dataclass(frozen=True)
class Shore(TabularWorld):
    label_names = NAMES

    def simulator(self, size):
        class Wading(TabularSimulator):
            def labels(self):
                return (self.cell == WET).astype(np.int32)

        return Wading(self, size)


def shore():
    """Six cells in a row, with a pool beside the third. The policy's code is the cell."""
    chances = np.zeros((7, 3, 1, 12))
    for cell in range(6):
        for target in range(3):
            chances[cell, target, 0, [cell, cell + 1 if cell < 5 else 7 + target]] = 0.3, 0.7
    chances[2] *= 0.7
    chances[2, ..., WET], chances[4, ..., -1] = 0.3, 0.05
    chances[WET, ..., 2], chances[WET, ..., -2] = 0.7, 0.3
    return Shore(SHORE, np.zeros(3, int), chances / chances.sum(-1, keepdims=True))


def truth(steps, column=8, avoid=None):
    """The chance of that ending of the first crossing within so many steps."""
    table, here, total = shore().chances[:, 1, 0], np.eye(7)[0], 0.0
    for _ in range(steps):
        after = here @ table
        here, total = after[:7] * (np.arange(7) != avoid), total + after[column]
    return total


@cache
def verified():
    settings = QUICK.model_copy(update={"verify": VerifySettings(per_leg=4000)})
    return verify(shore(), ONE, settings, seed=0)[1]


@cache
def planned(deadline=None):
    search = find_plan(shore(), ONE, compile_goal("F goal", SHORE, deadline), QUICK, seed=0, leg_models=verified())
    predicted, _, models = predict(shore(), ONE, search, QUICK, seed=0, leg_models=verified())
    models = chains.load(chains.dump(models))
    assert models.label_names == NAMES
    legs, timed = models.legs(search.plan), deadline is not None
    return search.plan, predicted, StepModel(legs, models.estimates, models.model, None, 0.99, timed, models.labels)


def asked(text):
    return Property.parse(text, [*VERDICT_LABELS, *NAMES])


@cache
def first_leg():
    return leg_chain(planned()[2], 0, np.zeros(1, int), np.ones(1), NAMES)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((f'F<={steps} "goal"', truth(steps)) for steps in (5, 6, 8, 12)),
        ('F "bad"', truth(200, -2)),
        ('F<=5 "bad"', truth(5, -2)),
        ('F "timeout"', truth(200, -1)),
        ('!"wet" U "goal"', truth(200, avoid=WET)),
        ('!"wet" U "bad"', 0),
        ('F "wet"', truth(200, WET, avoid=WET)),
    ],
)
def test_a_leg_knows_how_long_it_takes_and_what_it_meets(path, expected):
    assert asked(f"P=? [{path}]").answer(first_leg()) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("deadline", [None, 22])
@pytest.mark.parametrize("labels", [False, True])
def test_the_plans_chain_gives_the_predicted_figures(deadline, labels):
    plan, predicted, model = planned(deadline)
    chain = plan_chain(model if labels else replace(model, labels=None), plan, NAMES)
    assert asked('P=? [F "goal"]').answer(chain) == pytest.approx(predicted.probability, abs=1e-3 if labels else 1e-8)
    assert predicted.probability == pytest.approx(true_value(shore(), ONE, plan), abs=0.04)
    here, value = chain.initial, 0.0
    for step in range(400):
        value += 0.99**step * here[chain.labels["goal"]].sum()
        here = (here * chain.steps) @ chain.matrix
    assert value == pytest.approx(predicted.value, abs=1e-3 if labels else 1e-5)


def test_storm_decides_each_episode_as_it_went():
    plan, _, model = planned(22)
    sample = run_episodes(shore(), ONE, plan, np.arange(2000), QUICK.sampling, traces=True)
    (paths, first), episodes, chain = episode_paths(sample, NAMES), sample.episodes, plan_chain(model, plan, NAMES)
    waded = np.isin(
        np.arange(2000), np.repeat(sample.crossings.episode, sample.crossings.traced)[sample.traces.code == WET]
    )
    cases = {
        'P=? [F<=19 "goal"]': (episodes.ending == Ending.SUCCESS) & (episodes.elapsed <= 19),
        'P=? [F "timeout"]': np.isin(episodes.ending, (Ending.TIMEOUT, Ending.LATE)),
        'P=? [G !"wet"]': ~waded,
        'R=? [F "done"]': episodes.elapsed,
        'R{"steps"}=? [C<=15]': np.minimum(episodes.elapsed, 15),
    }
    for text, expected in cases.items():
        values = asked(text).values(paths)[first]
        assert values == pytest.approx(expected * 1.0)
        low, high = asked(text).interval(values, 0.01)[0]
        assert low < values.mean() < high
        assert asked(text).answer(chain) == pytest.approx(values.mean(), abs=0.04, rel=0.03)
    assert asked('R=? [F "goal"]').answer(chain) == np.inf
    chosen = np.flatnonzero(sample.crossings.entrance == 0)
    paths, first = crossing_paths(sample, chosen, NAMES)
    until = asked('P=? [!"wet" U "goal"]')
    low, high = until.interval(until.values(paths)[first], 0.01)[0]
    assert low < truth(200, avoid=WET) < high < low + 0.06


@pytest.mark.parametrize("format", ["prism", "drn"])
def test_an_exported_chain_gives_the_same_answers(format, tmp_path):
    path = tmp_path / f"leg.{format}"
    path.write_text(export.stepwise(first_leg(), format, "a leg\nendmodule"))
    for text in ('P=? [F<=8 "goal"]', 'P=? [!"wet" U "timeout"]', 'R=? [F "done"]'):
        assert queries.check_file(path, text) == pytest.approx(asked(text).answer(first_leg()))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('P=? [F<=1/0 "goal"]', "plain number"),
        ('P=? [G<=12 !"goal"]', "1 less"),
        ('P>=1.5 [F "goal"]', "at most 1"),
        ('P=? [F "gaol"]', "no label 'gaol'.*goal"),
        ("P=? [F goal]", "double quotes"),
        ('F "goal"', "write the property as"),
        ('P=? [F<= "goal"]', "Storm cannot check"),
        ('P=? [F "goal"]; P=? [F "bad"]', "Storm cannot check"),
        ('P=? [F<=999999999999 "goal"]', "over the limit"),
    ],
)
def test_a_bad_property_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        asked(text).answer(first_leg())


def test_thresholds_and_inner_probabilities():
    nested = asked('P>=0.5 [F P<0.5 [F "goal"]]')
    assert (nested.holds(nested.answer(first_leg())), nested.decidable) == (False, False)
    assert asked('P<0.5 [F "bad"]').holds(0.4) and asked('P=? [F "bad"]').decidable


def test_the_learned_mdp_keeps_labels_apart_under_one_code_and_tells_time_outs_from_hits():
    """One code. One in four dry steps is followed by a wet one, wet stays wet, and only wet steps time out."""
    rows = [(0, ENTERING, 0, 0, 9000), (0, 0, 0, 0, 2000), (0, 0, 1, 0, 1000), (1, 0, 0, 1, 1000), (1, 1, 0, 0, 5000)]
    counts = CodeCounts(*np.array([(0, 7, *row) for row in rows]).T)
    chances = np.zeros((1, 2, 1 + len(Label)))
    chances[0, 0, [0, 1 + Label.BAD]], chances[0, 1, 1 + Label.GOAL] = 0.5, 1
    mdp = latent_mdp(counts, lambda codes: chances, ["wet"], 10)
    assert (mdp.codes.tolist(), mdp.labels.tolist()) == ([7, 7], [0, 1])
    # Staying dry has the chance 3/8 at each step, and getting wet 1/8.
    for query, expected in (('max=? [F "wet"]', 0.2), ('max=? [F "timeout"]', 0.2), ('max=? [F "bad"]', 0.8)):
        assert storm.check(mdp.model, f"P{query}")[0] == pytest.approx(expected, abs=1e-3)
