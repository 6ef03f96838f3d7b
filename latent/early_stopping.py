"""Maximum likelihood with early stopping: gradient steps until the held-out likelihood stops rising."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from latent.adam import Adam
from latent.threads import one_thread

HELD_OUT = 6
"""One episode in this many is held out."""
_BATCH = 512
_CHECK_EVERY = 25
"""Updates, or half an epoch if that is more."""
_FEWEST_UPDATES = 100
"""There is at most one more update for each training row, so that a small sample is quickly done."""
_MOST_UPDATES, _MOST_CHECKS = 2000, 20
_PATIENCE, _DECAYS, _DECAY = 2, 3, 0.3
_TOLERANCE = 1e-3
"""A relative gain below this is no progress."""
_MOST_HELD_OUT = 32_768


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fit repeatably: on one thread, with gradients, from `seed`, leaving the caller's random state alone."""
    with one_thread(), torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(seed % 2**63)
        yield


def fit_until_stalled(
    module: nn.Module,
    losses: Callable[[Tensor], Tensor],
    held_out: Tensor,
    *,
    learning_rate: float = 1e-2,
    weight_decay: float = 0.0,
    most_updates: int | None = None,
    evidence: float = 0.0,
) -> float:
    """Minimise the mean of `losses(rows)` [rows], and leave `module` at its best held-out loss, which is returned.

    `held_out` [n] marks the rows that are never trained on. Whenever their loss stalls the learning rate decays, and
    after a few decays fitting ends. The first weights stay unless they are beaten by `evidence` standard errors.
    """
    training, judging = (~held_out).nonzero()[:, 0], held_out.nonzero()[:, 0]
    if min(len(training), len(judging)) < 2:
        training = judging = torch.arange(len(held_out))
    if not len(training):
        return 0.0
    judging = judging[torch.randperm(len(judging))[:_MOST_HELD_OUT]]

    @torch.no_grad()
    def judge() -> Tensor:
        module.eval()
        return losses(judging)

    weights = [weight for weight in module.parameters() if weight.requires_grad]
    optimiser = Adam(weights, learning_rate, beta2=0.99, weight_decay=weight_decay)
    module.zero_grad()
    first = best = judge()
    first_state = best_state = copy.deepcopy(module.state_dict())
    stalls, between = 0, max(_CHECK_EVERY, len(training) // _BATCH // 2)
    if most_updates is None:
        most_updates = max(_MOST_UPDATES, _MOST_CHECKS * between)
    for _ in range(min(most_updates, _FEWEST_UPDATES + len(training)) // between):
        module.train()
        for _ in range(between):
            rows = training if len(training) <= _BATCH else training[torch.randint(len(training), (_BATCH,))]
            losses(rows).mean().backward()
            optimiser.step()
        now = judge()
        gain = float(best.mean() - now.mean())
        if gain > 0:
            best, best_state = now, copy.deepcopy(module.state_dict())
        if not gain > _TOLERANCE * (float(best.mean()) + 0.1):
            decays, left = divmod(stalls := stalls + 1, _PATIENCE)
            if decays > _DECAYS:
                break
            if not left:
                module.load_state_dict(best_state)
                optimiser.learning_rate *= _DECAY
    gains = first - best
    if gains.mean() < evidence * gains.std(correction=0) / len(gains) ** 0.5:
        best, best_state = first, first_state
    module.load_state_dict(best_state)
    module.eval()
    return float(best.mean())
