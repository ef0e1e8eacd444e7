"""ONNX's LSTM, GRU and Scan, as functions of a trace. Their eager results have only the shapes."""

from typing import Any

import torch
from torch import Tensor

from mien.nn.sweep import Weights

DOMAIN = "mien"
"""Of the stand-in for a Scan, whose body cannot be exported while the model is being traced."""

# ONNX orders an LSTM's gates i, o, f, g, its peepholes i, o, f, and a GRU's gates z, r, n.
_GATE_ORDER = {4: (0, 3, 1, 2), 3: (1, 0, 2)}
_PEEPHOLE_ORDER = (0, 2, 1)


def recur(x: Tensor, lengths: Tensor, weights: Weights, reverse: bool) -> Tensor:
    """The outputs (T, B, H) of one layer's direction, for x (T, B, D)."""
    width, size = map(int, weights.hidden.shape)

    def ordered(weight: Tensor, order: tuple[int, ...] = _GATE_ORDER[width // size]) -> Tensor:
        return torch.cat([weight[gate * size : (gate + 1) * size] for gate in order])[None]

    bias = torch.cat([ordered(weights.input_bias), ordered(weights.hidden_bias)], 1)
    inputs = [x, ordered(weights.input), ordered(weights.hidden), bias, lengths.int()]
    if weights.peephole is not None:  # It comes after the initial state.
        zeros = x.new_zeros(1, x.shape[1], size)
        inputs += [zeros, zeros, ordered(weights.peephole.reshape(-1), _PEEPHOLE_ORDER)]
    output: Tensor = _Recurrent.apply(width == 4 * size, size, reverse, *inputs)  # type: ignore[no-untyped-call]
    return output[:, 0]


def scan(x: Tensor, sizes: list[int], body: int) -> Tensor:
    """The states (T, B, Σ sizes) that the loop's `body` makes of x (T, B, D), from zeros."""
    history: Tensor = _Scan.apply(body, sizes, *(x.new_zeros(x.shape[1], n) for n in sizes), x)  # type: ignore[no-untyped-call]
    return history


# Each has one output, because the exporter fails on a function whose outputs go partly unused.
class _Recurrent(torch.autograd.Function):
    @staticmethod
    def forward(_ctx: Any, _lstm: bool, size: int, _reverse: bool, x: Tensor, *_: Tensor) -> Tensor:
        return x.new_zeros(x.shape[0], 1, x.shape[1], size)

    @staticmethod
    def symbolic(graph: Any, lstm: bool, size: int, reverse: bool, *inputs: Any) -> Any:
        shared = {"hidden_size_i": size, "direction_s": "reverse" if reverse else "forward"}
        if lstm:
            return graph.op("LSTM", *inputs, **shared)
        return graph.op("GRU", *inputs, linear_before_reset_i=1, **shared)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(_ctx: Any, _body: int, sizes: list[int], *inputs: Tensor) -> Tensor:
        return inputs[-1].new_zeros(*inputs[-1].shape[:2], sum(sizes))

    @staticmethod
    def symbolic(graph: Any, body: int, sizes: list[int], *inputs: Any) -> Any:
        outputs = graph.op(f"{DOMAIN}::Scan", *inputs, outputs=len(sizes) + 1, body_i=body)
        shapes = [*([None, size] for size in sizes), [None, None, sum(sizes)]]
        for output, shape in zip(outputs, shapes, strict=True):
            output.setType(inputs[-1].type().with_sizes(shape))
        return outputs[-1]
