"""The losses of Rainbow DQN as pure functions. `n` is the batch size, and comes last where there are atoms."""

import torch
from torch import Tensor
from torch.nn import functional


def advantage_returns(returns: Tensor, values: Tensor, actions: Tensor, alpha: float, max_gap: float) -> Tensor:
    """Advantage learning (Bellemare et al., 2016): R - alpha * min(max_b Q(s, b) - Q(s, a), max_gap), as [n].

    `returns` R and `actions` a are [n], and `values` Q is [n, actions].
    """
    return returns - alpha * (values.amax(1) - values.gather(1, actions[:, None])[:, 0]).clamp_(max=max_gap)


def project(probabilities: Tensor, returns: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """The categorical TD target (Bellemare et al., 2017, algorithm 1): the law of R + gamma * Z, as [atoms, n].

    Z has `probabilities` [atoms, n] on the evenly spaced `support` [atoms]; `returns` R and `discounts` gamma are [n].
    Each shifted atom's mass is split between its two nearest atoms.
    """
    atoms = len(support)
    moved = torch.addcmul(returns - support[0], discounts, support[:, None])
    position = moved.mul_((atoms - 1) / (support[-1] - support[0])).clamp_(0, atoms - 1)
    below = position.floor().clamp_(max=atoms - 2)
    upper, index = probabilities * (position - below), below.long()
    return torch.zeros_like(upper).scatter_add_(0, index, probabilities - upper).scatter_add_(0, index + 1, upper)


def squared_td_loss(values: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The loss (Q(s, a) - y)^2 of DQN (Mnih et al., 2015), and the TD error Q(s, a) - y. All are [n]."""
    errors = values - targets
    return errors.square(), errors


def categorical_td_loss(logits: Tensor, targets: Tensor, support: Tensor) -> tuple[Tensor, Tensor]:
    """The loss -sum_i m_i log p_i of C51 (Bellemare et al., 2017), and the TD error sum_i z_i (p_i - m_i), each [n].

    p is the softmax of `logits` [atoms, n], m is `targets` [atoms, n], and z is `support` [atoms].
    """
    logs = logits.log_softmax(0)
    return -(targets * logs).sum(0), support @ (logs.detach().exp() - targets)


def imitation_loss(logits: Tensor, advice: Tensor) -> Tensor:
    """The loss -log softmax(logits)[advice] of DAgger (Ross et al., 2011), as [n], and 0 where the advice is -1.

    `logits` are [n, actions], and `advice` [n] holds the teacher's actions.
    """
    return functional.cross_entropy(logits, advice, ignore_index=-1, reduction="none")
