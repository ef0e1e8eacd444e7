import copy

import pytest
import torch

from mien.features.onednn import on_onednn


@pytest.mark.parametrize("shape", [(7,), (1, 1, 7), (3, 11, 7), (2, 4, 8, 7)])
def test_dense_layers_give_torchs_float64_values_and_gradients(shape):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(7, 5), torch.nn.Linear(5, 3, bias=False))
    exact, x = copy.deepcopy(network).double(), torch.randn(*shape, 2)[..., 0]  # Not dense.
    on_onednn(network)
    with torch.no_grad():
        torch.testing.assert_close(network(x), exact(x.double()).float())
    for own, rows in ((network, x), (exact, x.double())):
        own(rows).square().sum().backward()
    torch.testing.assert_close(network[0].weight.grad, exact[0].weight.grad.float())
    assert network.state_dict().keys() == exact.state_dict().keys()
