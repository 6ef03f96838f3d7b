"""Testing `outcome = "reward"` on an environment: does a positive terminal reward separate success from failure?"""

from collections.abc import Iterator

import numpy as np

from rooms.errors import Breach
from rooms.gym.actions import HOLDS, random_actions
from rooms.gym.pool import Adapter, EnvStep, Options, spaces_of

STEPS = 4000
_EPISODE_STEPS = 500

_MEND = (
    "Wrap it so that its last step sets info['exit'] to the exit's name or info['bad'] to True, "
    'and remove outcome = "reward"'
)


def _play(adapter: Adapter, options: Options) -> Iterator[EnvStep]:
    random, space = np.random.default_rng(0), spaces_of(adapter).actions
    episodes = age = 0
    for _ in range(STEPS):
        if not age:
            adapter.reset([0], [episodes], [options])
            episodes += 1
            actions = random_actions(space, random, HOLDS[episodes % len(HOLDS)])
        (outcome,) = adapter.step([0], [next(actions)])
        yield outcome
        age = 0 if outcome.terminated or outcome.truncated else (age + 1) % _EPISODE_STEPS


def check_rewards(adapter: Adapter, options: Options) -> None:
    """Raise a `Breach` for two common rewards that the rule misreads: a step cost, and a survival bonus."""
    ordinary: set[float] = set()
    last: set[float] = set()
    solved = getattr(getattr(adapter.env, "spec", None), "reward_threshold", None)
    costs = pays = False
    for outcome in _play(adapter, options):
        if outcome.info.get("exit") is not None or outcome.info.get("bad"):
            return
        (last if outcome.terminated else ordinary).add(float(np.ravel(outcome.reward)[0]))
        if not ordinary:
            continue
        # A positive threshold shows that success pays, though random play may never see it.
        costs = max(ordinary) < 0 and max(last, default=0) <= 0 and not (solved is not None and solved > 0)
        pays = len(ordinary | last) == 1 and min(ordinary) > 0
        if not (costs or pays):
            return
    if pays and last:
        raise Breach(
            f'every step pays {min(last):g}, the last one too, so outcome = "reward" '
            "would count a failure as a success",
            _MEND,
        )
    if costs and (max(last, default=-np.inf) >= max(ordinary) or solved is not None):
        ending = f" and a termination paid at most {max(last):g}" if last else ""
        raise Breach(
            f"in {STEPS:,} random steps each had a cost{ending}, so its successes seem to pay nothing, "
            'and outcome = "reward" would count them all as bad',
            _MEND,
        )
