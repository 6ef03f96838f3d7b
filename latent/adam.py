"""Adam on torch's fused kernel. Making any `torch.optim.Optimizer` imports torch's compiler, which takes a second."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    """Adam with decoupled weight decay. A weight that has no gradient is left alone, as in `torch.optim.AdamW`."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        learning_rate: float = 1e-3,
        *,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.learning_rate, self.beta2, self.eps, self.weight_decay = learning_rate, beta2, eps, weight_decay
        # Each weight with its first and second moment and its count of steps.
        self._state = [(one, torch.zeros_like(one), torch.zeros_like(one), one.new_zeros(())) for one in weights]

    def anneal(self, first_rate: float, progress: float) -> None:
        """Decay the learning rate linearly, to 2% of its first value."""
        self.learning_rate = first_rate * max(1 - progress, 0.02)

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights by their gradients, and then clear those."""
        rows = [(one, one.grad, *rest) for one, *rest in self._state if one.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adamw(
            weights,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=self.beta2,
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            eps=self.eps,
        )
        for weight in weights:
            weight.grad = None
