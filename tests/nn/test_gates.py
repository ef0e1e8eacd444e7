import pytest
import torch

from mien.nn import modality_gate


@pytest.mark.parametrize(("steps", "size", "scale"), [(1, 1, 1), (9, 37, 300), (3001, 128, 1)])
def test_the_gate_and_its_gradient_match_float64(steps, size, scale):
    torch.manual_seed(0)
    wide = (scale * torch.randn(steps, size, 3, dtype=torch.float64)).requires_grad_()
    direction, results = torch.randn(steps, size), []
    for h in (wide.float(), wide):
        z, s = modality_gate(h.unbind(-1))
        results.append([z, s, *torch.autograd.grad((z * direction).sum(), wide)])
    for found, expected in zip(*results, strict=True):
        assert (found - expected).abs().max() <= 1e-4 * expected.abs().max()


def test_second_derivatives_match_float64():
    wide, results = torch.randn(2, 7, 5, dtype=torch.float64, requires_grad=True), []
    for h in (wide.float(), wide):
        (slope,) = torch.autograd.grad(modality_gate(h.unbind())[0].sum(), wide, create_graph=True)
        results += torch.autograd.grad(slope.square().sum(), wide)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
