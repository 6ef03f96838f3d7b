import copy

import torch

from latent.adam import Adam


def test_it_takes_the_steps_of_torchs_own():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)])
    theirs = copy.deepcopy(ours)
    optimiser = Adam(ours.parameters(), 0.1, beta2=0.9, weight_decay=0.2)
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, (0.9, 0.9), weight_decay=0.2)
    for step, batch in enumerate(torch.randn(9, 5, 3)):
        reference.zero_grad()
        for layers in (ours, theirs):
            layers[step % 3 == 0](batch).square().mean().backward()
        optimiser.step()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
