"""A pretrained network's dense layers on oneDNN, which on AMD processors is twice MKL's speed."""

import torch
from torch import Tensor, nn

_ROWS = 32
"""Inputs are padded to a multiple, since oneDNN keeps a megabyte for each shape that it meets."""


def on_onednn(network: nn.Module) -> nn.Module:
    """Change `network` in place. Its weights keep their names."""
    if torch.backends.mkldnn.is_available():
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = _Linear
    return network


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        learns = torch.is_grad_enabled() and (x.requires_grad or self.weight.requires_grad)
        if learns or not x.is_cpu or torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        rows = x.reshape(-1, self.in_features)
        count = len(rows)
        if count > _ROWS:
            rows = nn.functional.pad(rows, (0, 0, 0, -count % _ROWS))
        return super().forward(rows.to_mkldnn()).to_dense()[:count].view(*x.shape[:-1], -1)
