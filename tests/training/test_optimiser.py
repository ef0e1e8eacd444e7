import copy

import torch

from mien.training.optimiser import MAX_GRADIENT_NORM, Optimiser


def test_updates_are_torchs_adamw_after_clipping():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([torch.nn.Linear(5, 3), torch.nn.Linear(2, 2)])  # one is never used
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser(list(ours.parameters()), weight_decay=0.1, horizon=0)
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0.1)
    for scale in (0.01, 30, 0.1, 5):  # gradients on both sides of the limit
        x = torch.randn(4, 5)
        optimiser.step(scale * ours[0](x).square().mean(), 0.01)
        reference.zero_grad()
        (scale * theirs[0](x).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), MAX_GRADIENT_NORM)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
