"""The risk encoder, which adds a class of risk to a policy's code. It is fitted last, on the frozen actor."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from latent.early_stopping import fit_until_stalled

BEST_SCORE = 2.0
"""A summary clips the best score to this size."""
_WIDTH = 16
_WEIGHT_DECAY = 0.1
_ROOT, _HIGHEST_SCORE = 4.0, 6.0
"""Classes are clusters of this root of the odds."""


class RiskEncoder(nn.Module):
    """Scores the log-odds of failing soon, less what the leg alone tells, and cuts the score into ordered classes."""

    thresholds: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.classes, self.bits = classes, (classes - 1).bit_length()
        self.hidden, self.out = nn.Linear(features + 1, _WIDTH), nn.Linear(_WIDTH, 1)
        self.register_buffer("thresholds", torch.zeros(classes - 1))
        self.register_buffer("centre", torch.zeros(features + 1))
        self.register_buffer("scale", torch.ones(features + 1))

    def score(self, summaries: Tensor) -> Tensor:
        """[n], from the rows of `summarise`."""
        return self.out(self.hidden((summaries - self.centre) * self.scale).tanh())[:, 0]

    def forward(self, summaries: Tensor) -> Tensor:
        """int64 [n]: the classes, of which 0 is the safest."""
        return (self.score(summaries)[:, None] > self.thresholds).long().sum(1)


def summarise(features: Tensor, scores: Tensor) -> Tensor:
    """[n, width + 1]: the actor's features [n, width], and the best of its scores [n, actions]."""
    return torch.cat([features, scores.amax(1, keepdim=True).clamp(-BEST_SCORE, BEST_SCORE)], 1)


def fit_encoder(summaries: Tensor, legs: Tensor, failed: Tensor, held_out: Tensor, classes: int) -> RiskEncoder:
    """An encoder with no thresholds yet, whose score has mean 0.

    Each of n crossings gives the summary of its first step, what is known of its leg [n, inputs], and `failed`
    [n, horizons]: whether the episode was lost on it, on the next, and so on, or -1 where that is not known.
    """
    encoder, horizons = RiskEncoder(summaries.shape[1] - 1, classes), failed.shape[1]
    encoder.centre = summaries.mean(0)
    encoder.scale = 0.3 / (summaries.std(0) + 0.3 * summaries.std(0).mean() + 1e-6)
    by_leg = nn.Sequential(nn.Linear(legs.shape[1], _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, horizons))
    known = failed >= 0
    base = (((failed > 0).sum(0) + 0.5) / (known.sum(0) + 1)).logit()
    # A later crossing depends less on what is seen now.
    fading = 0.6 ** torch.arange(horizons)

    def losses(rows: Tensor) -> Tensor:
        logits = base + by_leg(legs[rows]) + encoder.score(summaries[rows])[:, None] * fading
        each = functional.binary_cross_entropy_with_logits(logits, (failed[rows] > 0).float(), reduction="none")
        return (each * known[rows]).sum(1)

    fit_until_stalled(nn.ModuleList([encoder, by_leg]), losses, held_out, weight_decay=_WEIGHT_DECAY)
    encoder.requires_grad_(False).out.bias.sub_(encoder.score(summaries).mean())
    return encoder


def set_thresholds(encoders: Sequence[RiskEncoder], summaries: Sequence[Tensor]) -> None:
    """Cut all the encoders' scores in the same places, by k-means, so that a class means the same for every policy."""
    from scipy.cluster.vq import kmeans2

    scores = torch.cat([one.score(rows) for one, rows in zip(encoders, summaries, strict=True)]).double().numpy()
    count = encoders[0].classes
    # On the log-odds, most classes would go to risks that are too small to matter.
    scores = np.exp(scores.clip(max=_HIGHEST_SCORE) / _ROOT)
    first = np.quantile(scores, (np.arange(count) + 0.5) / count)
    # With few distinct entrances a cluster stays empty, and its class is simply never given.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        centres = np.sort(kmeans2(scores, first, 20, minit="matrix")[0])
    for encoder in encoders:
        encoder.thresholds = torch.tensor(_ROOT * np.log((centres[1:] + centres[:-1]) / 2)).float()
