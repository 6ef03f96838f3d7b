"""The losses of a WAE-MDP (Delgrange, Nowé and Pérez, 2023) as pure functions. `n` is the batch size.

Rewards and labels need none here: theirs are torch's mean squared error and cross-entropy.
"""

from torch import Tensor
from torch.nn import functional


def reconstruction_loss(predicted: Tensor, actual: Tensor) -> Tensor:
    """mean((predicted - z)^2), the decoder's cost in a WAE (Tolstikhin et al., 2018). Both are [n] or [n, size].

    z is `actual` with each column centred, and scaled to unit variance overall, so that predicting 0 costs 1.
    """
    centred = actual - actual.mean(0)
    return functional.mse_loss(predicted, centred.mul_((centred.square().mean() + 1e-8).rsqrt()))


def likelihood_loss(logits: Tensor, bits: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """-mean(w * sum_i log sigmoid((2 b_i - 1) l_i)), the loss of NADE (Larochelle and Murray, 2011).

    `logits` l and `bits` b are [n, bits], and `weights` w are [n].
    """
    return -(functional.logsigmoid((2 * bits - 1) * logits).sum(-1) * weights).mean()


def distillation_loss(logits: Tensor, scores: Tensor, temperature: float) -> Tensor:
    """-mean(softmax(scores / temperature) . log softmax(logits)) (Rusu et al., 2016). Both are [n, actions]."""
    return functional.cross_entropy(logits, (scores / temperature).softmax(1))


def transition_loss(real: Tensor, modelled: Tensor) -> Tensor:
    """mean(sum_i x_i + y_i - 2 x_i y_i): the Hamming distance between real and modelled successors, both [n, bits].

    It estimates the WAE-MDP's transition regulariser: the real successor is a single point, so the Wasserstein distance
    is the mean distance from it, and needs no critic. It is linear in each side, so equal bits have a gradient too.
    """
    return (real + modelled - 2 * real * modelled).sum(1).mean()


def wasserstein_estimate(scores: Tensor) -> Tensor:
    """mean f(real) - mean f(modelled), which a 1-Lipschitz critic f maximises (Arjovsky et al., 2017).

    `scores` [2, n, 1] are f of the real and of the modelled sample. It is the WAE-MDP's steady-state regulariser.
    """
    real, modelled = scores.mean((1, 2))
    return real - modelled


def gradient_penalty(gradients: Tensor) -> Tensor:
    """mean(max(0, |grad f| - 1)^2) over `gradients` [n, size], which keeps f 1-Lipschitz (Petzka et al., 2018)."""
    return (gradients.norm(dim=1) - 1).relu().square().mean()
