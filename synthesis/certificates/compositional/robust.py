"""The worst case of a frozen plan in the interval MDP, by robust value iteration.

Storm's interval models refuse a lower end of 0, which every outcome that was never seen has, and know no durations.
"""

import numpy as np
from numba import njit

from synthesis.certificates.compositional.bounds import Intervals
from synthesis.certificates.compositional.model import WON, PlanChain

_TOLERANCE = 1e-13
_MAX_SWEEPS = 100_000
_MIN_HORIZON = 10_000


def worst_case(chain: PlanChain, bounds: Intervals, deadline: int | None) -> float:
    """A lower bound on the probability of winning within `deadline` steps, over all distributions in `bounds`."""
    if deadline is None:
        values = _eventually(chain, bounds)
    else:
        # Winning sooner than the deadline is winning, so a shorter horizon is sound. This one outlasts any simple path.
        values = _within(chain, bounds, min(deadline, max(_MIN_HORIZON, len(chain.first) * bounds.increments.shape[2])))
    return float(np.clip(chain.chance @ values, 0, 1))


@njit(cache=True)
def _worst_remainder(bounds: Intervals, choice: int, onward: np.ndarray) -> float:
    """The least value of the exit probability left beyond the lower ends. It overwrites the values `onward` [exit]."""
    rest, total = bounds.any_exit[choice] - bounds.low[choice].sum(), 0.0
    for _ in range(len(onward)):
        if rest <= 0:
            break
        exit = onward.argmin()
        taken = min(rest, bounds.high[choice, exit] - bounds.low[choice, exit])
        rest, total, onward[exit] = rest - taken, total + taken * onward[exit], np.inf
    return total


@njit(cache=True)
def _eventually(chain: PlanChain, bounds: Intervals) -> np.ndarray:
    """Each start's value. Values rise from 0, so they are lower bounds wherever the sweeps stop."""
    values, onward = np.zeros(len(chain.first) - 1), np.zeros(bounds.low.shape[1])
    values[WON] = 1.0
    for _ in range(_MAX_SWEEPS):
        change = 0.0
        for state in range(len(values) - 1, WON, -1):
            rule = chain.first[state]
            choice, value = chain.choice[rule], 0.0
            for exit in range(len(onward)):
                onward[exit] = values[chain.to[rule, exit]]
                value += bounds.low[choice, exit] * onward[exit]
            value += _worst_remainder(bounds, choice, onward)
            change, values[state] = max(change, value - values[state]), value
        if change < _TOLERANCE:
            break
    return values[chain.start]


@njit(cache=True, inline="always")
def _timed_value(
    chain: PlanChain, bounds: Intervals, rule: int, ahead: np.ndarray, now: int, onward: np.ndarray
) -> float:
    """A crossing known to take at most d steps is worth the least of the values up to d steps ahead, because a plan
    that reads the clock need not do better for being early."""
    choice, value = chain.choice[rule], 0.0
    for exit in range(len(onward)):
        least, to = 1.0, chain.to[rule, exit]
        for steps in range(1, bounds.longest[choice] + 1):
            least = min(least, ahead[to, now + steps])
            if least == 0:
                break
            value += bounds.increments[choice, exit, steps] * least
        onward[exit] = least
    return value + _worst_remainder(bounds, choice, onward)


@njit(cache=True)
def _within(chain: PlanChain, bounds: Intervals, horizon: int) -> np.ndarray:
    """Each start's value, by backward induction over single steps."""
    reach, onward, values = bounds.increments.shape[2], np.zeros(bounds.low.shape[1]), np.zeros(len(chain.start))
    # [state, now + d] is the value d steps from now. Each is written twice, so that the window never wraps round.
    ahead = np.zeros((len(chain.first) - 1, 2 * reach))
    rules = chain.first[1:] - 1
    for elapsed in range(horizon, -1, -1):
        now = elapsed % reach
        ahead[WON, now] = ahead[WON, now + reach] = 1.0
        for state in range(WON + 1, len(rules)):
            while rules[state] >= chain.first[state] and chain.after[rules[state]] > elapsed:
                rules[state] -= 1
            in_force = rules[state] >= chain.first[state]
            value = _timed_value(chain, bounds, rules[state], ahead, now, onward) if in_force else 0.0
            ahead[state, now] = ahead[state, now + reach] = value
        for index, state in enumerate(chain.start):
            if chain.delay[index] == elapsed:
                values[index] = ahead[state, now]
    return values
