"""The crossing model: a semi-Markov latent model whose step is a whole crossing.

From a leg's description, its embedding and the risk class at its entrance, it gives how the crossing ends, how long it
takes, and the class at the next entrance. Each of these has a network of its own, so that each stops fitting when its
own held-out likelihood does: failures are rare, and would be overfitted long before durations are learned.
"""

import copy

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from latent.crossings.forecast import Durations, End, Forecast, Observed, Ways, bin_edges
from latent.early_stopping import HELD_OUT, fit_until_stalled

_WIDTH, _EMBEDDING, _COMPONENTS = 64, 8, 3
_FORGETTING = 0.25
"""The share of training rows whose embedding is left out, so that a leg which has none is an ordinary input."""
_PSEUDO_COUNT = 0.1
_WEIGHT_DECAY = 0.1
_EVIDENCE = 1.0
"""The standard errors by which fitting must beat the first weights, which keeps a small sample from spoiling them."""
_BLOCK = 16_384


class LegNetwork(nn.Module):
    """A perceptron on a leg's inputs and its embedding. Row 0 of the embeddings is zero, for a leg that has none."""

    def __init__(self, inputs: int, outputs: int, legs: int) -> None:
        super().__init__()
        self.embeddings = nn.Embedding.from_pretrained(torch.zeros(legs + 1, _EMBEDDING), False, padding_idx=0)
        self.hidden = nn.Sequential(
            nn.Linear(inputs + _EMBEDDING, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
        )
        self.out = nn.Linear(_WIDTH, outputs)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, inputs: Tensor, rows: Tensor) -> Tensor:
        if self.training:
            rows = rows * (torch.rand(len(rows)) >= _FORGETTING)
        return self.out(self.hidden(torch.cat([inputs, self.embeddings(rows)], 1)))


def duration_loss(mixture: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """[n]: -log sum_c w_c (sigmoid(k_c (high - m_c)) - sigmoid(k_c (low - m_c))), for a mixture of logistics.

    `mixture` [n, 3, components] holds the logits of w, then m and k (Salimans et al., 2017). `low`, `high` are [n].
    """
    logits, location, sharpness = mixture.unbind(1)
    lower, upper = ((edge[:, None] - location) * sharpness for edge in (low, high))
    within = functional.logsigmoid(upper) + functional.logsigmoid(-lower) + (-(lower - upper).expm1()).log()
    return -(logits.log_softmax(1) + within).logsumexp(1)


class CrossingModel(nn.Module):
    """`home` is the fingerprint of the map whose legs have embeddings, and `legs` are their sorted numbers."""

    legs: Tensor
    ranges: Tensor
    """[2, features]: inputs are clipped to what was seen, as the network says nothing sound beyond that."""
    limits: Tensor
    """The steps of a time-out, and the most that a crossing was seen to take over its least."""

    def __init__(self, features: int, policies: int, classes: int, home: str = "", legs: int = 0) -> None:
        super().__init__()
        self.features, self.policies, self.classes, self.home = features, policies, classes, home
        self.crossings = 0
        """How many it was fitted to, in all."""
        inputs = features + 3 + policies + classes
        self.endings = LegNetwork(inputs, len(End), legs)
        self.durations = LegNetwork(inputs + len(End), 3 * _COMPONENTS, legs)
        self.following = LegNetwork(inputs, classes, legs)
        self.entrance = LegNetwork(inputs - classes, classes, legs)
        self.register_buffer("legs", torch.zeros(legs, dtype=torch.int64))
        self.register_buffer("ranges", torch.zeros(2, features))
        self.register_buffer("limits", torch.ones(2, dtype=torch.int64))
        self.eval()

    def to_bytes(self) -> bytes:
        """A safetensors file."""
        shape = torch.tensor([self.policies, self.classes, self.crossings])
        home = torch.tensor(list(self.home.encode()), dtype=torch.uint8)
        return safetensors.torch.save(self.state_dict() | {"shape": shape, "home": home})

    @classmethod
    def from_bytes(cls, data: bytes) -> "CrossingModel":
        """The inverse of `to_bytes`."""
        state = safetensors.torch.load(data)
        (policies, classes, crossings), home = state.pop("shape").tolist(), bytes(state.pop("home").tolist()).decode()
        with torch.random.fork_rng([]):
            model = cls(state["ranges"].shape[1], policies, classes, home, len(state["legs"]))
        model.load_state_dict(state)
        model.crossings = crossings
        return model

    @torch.no_grad()
    def predict(self, ways: Ways) -> Forecast:
        endings, following = (self._by_class(part, ways).double() for part in (self.endings, self.following))
        first = self.entrance(*self.inputs(ways)).double()
        chances, onward, entering = (logits.softmax(-1).numpy() for logits in (endings, following, first))
        # Maximum likelihood would call a failure impossible if none was seen (Jeffreys' prior adds half a one).
        unseen = 0.25 / (self.crossings + 1) * (np.arange(len(End)) >= End.HIT)
        return Forecast(chances * (1 - unseen.sum()) + unseen, onward, entering, self.lasting(ways, End.TARGET))

    @torch.no_grad()
    def lasting(self, ways: Ways, end: End) -> Durations:
        """[n, K]: the durations of the crossings that end so, by the class at the entrance."""
        mixture = _mixture(self._by_class(self.durations, ways, end))
        least = self._least(ways.shortest, np.full(len(ways.leg), end))
        return Durations(np.repeat(least[:, None], self.classes, 1), mixture.numpy(), int(self.limits[1]))

    def inputs(self, ways: Ways) -> tuple[Tensor, Tensor]:
        """What every network reads [n, inputs] but the class, and each leg's row [n] of the embeddings."""
        low, high = self.ranges
        features = torch.tensor(ways.features, dtype=torch.float32).clamp(low, high) - (low + high) / 2
        flags = torch.tensor(np.column_stack([np.log(ways.shortest) / 2, ways.start, ways.dropped])).float()
        policy = functional.one_hot(torch.tensor(ways.policy).long(), self.policies)
        legs = torch.tensor(ways.leg).long()
        rows = (torch.searchsorted(self.legs, legs) + 1) * torch.isin(legs, self.legs)
        return torch.cat([features, flags, policy], 1), rows

    def _by_class(self, network: LegNetwork, ways: Ways, end: End | None = None) -> Tensor:
        """[n, K, outputs]"""
        inputs, rows = self.inputs(ways)
        given = torch.eye(self.classes)
        if end is not None:
            given = torch.cat([given, torch.eye(len(End))[end].expand(self.classes, -1)], 1)
        blocks = [
            torch.stack([network(torch.cat([block, one.expand(len(block), -1)], 1), embedded) for one in given], 1)
            for block, embedded in zip(inputs.split(_BLOCK), rows.split(_BLOCK), strict=True)
        ]
        return torch.cat(blocks)

    def _least(self, shortest: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.select([end == End.TARGET, end == End.TIMEOUT], [shortest, int(self.limits[0])], 1).astype(np.int64)

    @classmethod
    def fitted(cls, ways: Ways, seen: Observed, policies: int, classes: int, home: str) -> "CrossingModel":
        """A new model of the crossings `seen` along `ways`, in which `ways.leg` counts the legs of the map `home`."""
        model = cls(ways.features.shape[1], policies, classes)
        model.ranges = torch.tensor(np.array([ways.features.min(0), ways.features.max(0)]), dtype=torch.float32)
        counts = np.bincount(seen.end, minlength=len(End)) + _PSEUDO_COUNT
        model.endings.out.bias.data = torch.tensor(counts / counts.max()).log().float()
        typical = np.log(np.quantile((seen.steps - ways.shortest + 1).clip(1), np.linspace(0.15, 0.85, _COMPONENTS)))
        model.durations.out.bias.data.view(3, -1)[1] = torch.tensor(typical)
        return model.refined(ways, seen, home)

    def refined(self, ways: Ways, seen: Observed, home: str) -> "CrossingModel":
        """A copy that is fine-tuned on more crossings. On a new map `home` it has new embeddings."""
        model = self.moved(home, ways.leg)
        model.crossings += len(seen.end)
        if (timeouts := seen.steps[seen.end == End.TIMEOUT]).size:
            model.limits[0] = int(np.quantile(timeouts, 0.25))
        excess = (seen.steps - model._least(ways.shortest, seen.end) + 1).clip(1)
        model.limits[1] = max(int(model.limits[1]), int(excess.max()))
        edges = bin_edges(int(model.limits[1]))
        bins = np.searchsorted(edges, excess)
        # The first and the last bin take the tails.
        logs = torch.tensor([-1e3, *np.log(edges[1:-1] + 0.5), 1e3]).float()
        low, high = logs[bins - 1], logs[bins]

        blind, rows = model.inputs(ways)
        episode, before, end, _, after = (torch.tensor(column).long() for column in seen)
        inputs = torch.cat([blind, functional.one_hot(before, model.classes)], 1)
        held_out = episode % HELD_OUT == HELD_OUT - 1

        def classify(network: LegNetwork, given: Tensor, targets: Tensor) -> None:
            known = targets >= 0
            given, embedded, targets = given[known], rows[known], targets[known]

            def losses(batch: Tensor) -> Tensor:
                logits = network(given[batch], embedded[batch])
                return functional.cross_entropy(logits, targets[batch], reduction="none")

            fit_until_stalled(network, losses, held_out[known], weight_decay=_WEIGHT_DECAY, evidence=_EVIDENCE)

        classify(model.endings, inputs, end)
        if model.classes > 1:
            classify(model.following, inputs, after)
            classify(model.entrance, blind, before)
        ended = torch.cat([inputs, functional.one_hot(end, len(End))], 1)

        def lateness(batch: Tensor) -> Tensor:
            return duration_loss(_mixture(model.durations(ended[batch], rows[batch])), low[batch], high[batch])

        fit_until_stalled(model.durations, lateness, held_out, weight_decay=_WEIGHT_DECAY, evidence=_EVIDENCE)
        return model

    def moved(self, home: str, legs: np.ndarray | None = None) -> "CrossingModel":
        """A copy with an embedding for each of `legs` too, which is zero. Those of another map are dropped."""
        model, kept = copy.deepcopy(self), self.legs if home == self.home else self.legs[:0]
        added = kept if legs is None else torch.tensor(legs[legs >= 0]).long()
        model.home, model.legs = home, torch.cat([kept, added]).unique()
        for network in (model.endings, model.durations, model.following, model.entrance):
            table = torch.zeros(len(model.legs) + 1, _EMBEDDING)
            table[torch.searchsorted(model.legs, kept) + 1] = network.embeddings.weight.data[1 : len(kept) + 1]
            network.embeddings = nn.Embedding.from_pretrained(table, False, padding_idx=0)
        return model.eval()


def _mixture(outputs: Tensor) -> Tensor:
    """[..., 3, components], from the duration network's outputs."""
    logits, location, log_sharpness = outputs.unflatten(-1, (3, _COMPONENTS)).unbind(-2)
    return torch.stack([logits, location, (log_sharpness + 1).clamp(-2, 7).exp()], -2)
