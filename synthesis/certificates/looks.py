"""The sample sizes at which an attempt with a target may stop, as in a group sequential test.

They depend on the settings alone, and each gets an equal share of the error, so every look's bound holds together.
"""

import math

import numpy as np

from rooms.errors import InputError
from synthesis.intervals import lower_bound
from synthesis.settings import MAX_EPISODES, CertificateSettings

ALLOWANCE = 0.6
"""The last look is large enough to certify a controller with this share of the failures that the target allows."""
_SMALLEST, _FEWEST = 0.1, 1000
"""The first look has at least this share of `episodes`, and so many of them, so that its figures mean something."""


def look_sizes(settings: CertificateSettings, delta: float) -> tuple[int, ...]:
    """Rising numbers of episodes, for looks that share the error `delta`. With no target there is one."""
    episodes, target = settings.episodes, settings.target
    if target is None:
        return (episodes,)
    share = delta / settings.looks
    flawless = math.ceil(math.log(share) / math.log(target))
    if flawless > MAX_EPISODES:
        raise InputError(f"a target of {target} needs more than the limit of {MAX_EPISODES:,} episodes")
    last = max(episodes, flawless)
    while last < MAX_EPISODES and lower_bound(last - round(ALLOWANCE * (1 - target) * last), last, share) < target:
        last = min(math.ceil(last * 1.1), MAX_EPISODES)
    first = max(flawless, math.ceil(_SMALLEST * episodes), min(_FEWEST, episodes))
    return tuple(sorted({round(size) for size in np.geomspace(last, first, settings.looks)}))
