"""A latent model and a learner of one's own: k-means with counted transitions, and plain double DQN."""

import copy

import torch
from torch import nn
from torch.nn import functional

import roomwise


class KMeans(nn.Module):
    """A code is the learner's best action together with the nearest centre to its features."""

    def __init__(self, task, width, clusters=16):
        super().__init__()
        self.actions, self.codes = task.actions, clusters * task.actions
        self.bits = (self.codes - 1).bit_length()
        self.register_buffer("centres", torch.zeros(clusters, width))
        self.register_buffer("sizes", torch.zeros(clusters))
        self.register_buffer("counts", torch.zeros(self.codes, self.codes + len(roomwise.Label)))

    def nearest(self, features):
        return (self.centres.square().sum(1) - 2 * features @ self.centres.T).argmin(1)

    def encode(self, features, scores):
        return self.nearest(features) * self.actions + scores.argmax(1)

    def table(self):
        return torch.arange(2**self.bits) % self.actions

    def predict(self, codes):
        chances = functional.normalize(self.counts[codes], p=1, dim=1)
        return torch.cat([chances[:, codes], chances[:, self.codes :]], 1)

    @torch.no_grad()
    def learn(self, batch, progress):
        # The features drift as the learner trains, so old evidence fades and deserted centres start again.
        deserted = self.sizes < 1
        self.centres[deserted] = batch.features[torch.randint(len(batch.features), (int(deserted.sum()),))]
        nearest = self.nearest(batch.features)
        offsets = batch.features - self.centres[nearest]
        self.sizes.mul_(0.9).add_(nearest.bincount(minlength=len(self.sizes)))
        self.centres.index_add_(0, nearest, offsets / self.sizes[nearest, None])

        codes, following = (
            self.encode(batch.features, batch.scores),
            self.encode(batch.next_features, batch.next_scores),
        )
        outcomes = torch.where(batch.labels < 0, following, self.codes + batch.labels)
        on_policy = (batch.actions == self.table()[codes]).float()
        self.counts.mul_(0.95).index_put_((codes, outcomes), on_policy, accumulate=True)
        return {"inertia": offsets.square().sum(1).mean().item()}


class Actor(nn.Module):
    def __init__(self, task, width=64):
        super().__init__()
        self.trunk, self.head = roomwise.Trunk(task.space, width), nn.Linear(width, task.actions)

    def forward(self, inputs):
        features = self.trunk(inputs)
        return features, self.head(features)


class DoubleDQN:
    def __init__(self, task):
        self.actor, self.target = Actor(task), None
        self.optimiser = torch.optim.Adam(self.actor.parameters(), 2e-3)

    @torch.no_grad()
    def explore(self, inputs, progress):
        scores = self.actor(inputs)[1]
        random = torch.rand(len(scores), 1) < max(0.05, 1 - 5 * progress)
        return torch.where(random, torch.rand_like(scores), scores)

    def learn(self, batch, progress):
        self.target = self.target or copy.deepcopy(self.actor)  # after any stored weights have been loaded
        with torch.no_grad():
            best = self.actor(batch.later)[1].argmax(1, keepdim=True)
            goals = batch.returns + batch.discounts * self.target(batch.later)[1].gather(1, best)[:, 0]
        errors = self.actor(batch.inputs)[1].gather(1, batch.actions[:, None])[:, 0] - goals
        self.optimiser.param_groups[0]["lr"] = 2e-3 * (1.02 - progress)
        self.optimiser.zero_grad()
        (batch.weights * errors.square()).mean().backward()
        self.optimiser.step()
        for slow, fast in zip(self.target.parameters(), self.actor.parameters(), strict=True):
            slow.data.lerp_(fast.data, 0.05)
        return errors.detach().abs()
