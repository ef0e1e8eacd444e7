"""The kernels under Linear, Dropout and GatedMemory, against torch in float64."""

import copy

import pytest
import torch

from mien.errors import MienError
from mien.nn import Dropout, GatedMemory, Linear, Ragged


@pytest.fixture(params=[1, 2], autouse=True)
def _threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def unit(x):
    return x / x.norm().clamp(min=1e-12)


def assert_same_in_float64(layer, rows, *others):
    """float64 takes torch's own operators."""
    found = []
    for module in (layer, copy.deepcopy(layer).double()):
        inputs = [x.detach().to(next(module.parameters()).dtype).requires_grad_() for x in rows]
        torch.manual_seed(1)
        output = module(*inputs, *others)
        loss, everything = output.sin().sum(), [*inputs, *module.parameters()]
        gradients = torch.autograd.grad(loss, everything, retain_graph=True)
        (slope,) = torch.autograd.grad(loss, inputs[0], create_graph=True)
        second = torch.autograd.grad(slope.square().mean(), everything)
        found.append([x.double() for x in (output, *gradients, *map(unit, second))])
    torch.testing.assert_close(*found, rtol=1e-4, atol=3e-4)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(801, 203, 77), (9, 30_001, 17)])
@pytest.mark.parametrize("transposed", [False, True])
def test_linear(rows, inputs, outputs, transposed):
    x = torch.randn(inputs, rows).T if transposed else torch.randn(rows, inputs)
    assert_same_in_float64(Linear(inputs, outputs), [x])


@pytest.mark.parametrize(
    ("sizes", "clips", "dropout"),
    [((1, 1, 1), 1, 0), ((19, 7, 21), 14, 0.5), ((70, 65, 33), 40, 0)],
)
def test_gated_memory(sizes, clips, dropout):
    ragged = Ragged(torch.randint(1, 24, (clips,)).tolist())
    steps = ragged.offsets[-1]
    rows = [torch.randn(steps, 5), torch.randn(steps, sizes[0]).tanh()]
    assert_same_in_float64(GatedMemory(5, *sizes, dropout), rows, ragged)


def test_a_proposal_of_another_width_never_reaches_the_kernel():
    with pytest.raises(MienError, match=r"proposal must have shape \(5, 64\)"):
        GatedMemory(3, 64, 4, 4)(torch.zeros(5, 3), torch.zeros(5, 2), Ragged([5]))


@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_dropout_is_independent_unbiased_and_the_same_backwards(rate):
    layer, x = Dropout(rate), (torch.rand(600, 512) + 1).T.requires_grad_()
    first, second = layer(x), layer(x)
    kept = first != 0
    torch.testing.assert_close(first, x * kept / (1 - rate))
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], kept / (1 - rate))
    assert kept.float().mean() == pytest.approx(1 - rate, abs=0.004)
    masks = torch.stack([kept, second != 0, kept.roll(1, 0), kept.roll(1, 1), kept.roll(256, 0)])
    assert (masks.flatten(1).float().corrcoef() - torch.eye(5)).abs().max() < 0.01
    assert layer.eval()(x) is x


def test_the_seed_alone_decides_the_mask():
    masks = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        torch.manual_seed(3)
        masks.append(Dropout(0.5)(torch.ones(400_001)))
    assert torch.equal(*masks)
