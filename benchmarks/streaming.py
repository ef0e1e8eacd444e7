"""One frame of the paper-sized `caf`, through `model.stream()` and in plain PyTorch.

Run `python benchmarks/streaming.py`. The features are random: their values do not affect speed.
"""

from collections import deque
from functools import partial

import numpy as np
import torch
from plain import peephole_cell
from timing import machine, seconds
from torch.nn.functional import linear

import mien
from mien.training.timing import binomial_filter

WIDTHS = {"voice": 76, "face": 400}
RATE, FRAMES, ROUNDS = 25.0, 1000, 10


def trained(name, **options):
    random = np.random.default_rng(0)
    corpus = mien.Corpus.from_arrays(
        {modality: random.normal(size=(4, 100, width)) for modality, width in WIDTHS.items()},
        {target: random.normal(size=(4, 100)) for target in ("arousal", "valence")},
        split=["train", "train", "train", "valid"],
        rate=RATE,
    )
    settings = {"epochs": 1, "pool": 1, "delay": 2.0, "smoothing": 0.4}
    return mien.train(corpus, name, settings=settings, **options)


class Plain:
    """The same work as a competent user would write it, but for gaps, intervals and checks."""

    def __init__(self, model):
        network, fitted = model.pipeline.predictor, model.pipeline.preprocessing
        self.gate, self.experts = network.gate.weight, []
        for expert, scaler in zip(network.experts, fitted.scalers.values(), strict=True):
            layers = [
                [w.input, w.input_bias + w.hidden_bias, w.hidden, w.peephole.unbind()]
                for w in map(expert.lstm.weights, range(expert.lstm.num_layers))
            ]
            states = [torch.zeros(2, 1, expert.lstm.hidden_size).unbind() for _ in layers]
            head = expert.head[1]
            scaling = torch.tensor(scaler.centre), torch.tensor(scaler.gain)
            self.experts.append((*scaling, layers, states, head.weight, head.bias))
        self.taps = binomial_filter(fitted.timing.smoothing)
        self.delayed = deque([fitted.prior] * fitted.timing.delay)
        self.window = np.tile(fitted.prior, (len(self.taps), 1))
        self.spread, self.centre = fitted.label_spread, fitted.label_centre

    def push(self, frames):
        inputs, hidden, own = [], [], []
        for frame, expert in zip(frames.values(), self.experts, strict=True):
            centre, gain, layers, states, *head = expert
            x = ((torch.from_numpy(frame) - centre) * gain).clamp(-10, 10).nan_to_num()
            inputs.append(x)
            for depth, (weight, bias, *recurrent) in enumerate(layers):
                states[depth] = peephole_cell(linear(x, weight, bias), *states[depth], *recurrent)
                x = states[depth][0]
            hidden.append(x)
            own.append(linear(x, *head))
        weights = linear(torch.cat(hidden + inputs, 1), self.gate).view(-1, len(own)).softmax(1)
        self.delayed.append((weights * torch.stack(own, 2)).sum(2).numpy()[0])
        self.window[:-1], self.window[-1] = self.window[1:], self.delayed.popleft()
        return (self.taps @ self.window * self.spread + self.centre).tolist(), weights.tolist()


@torch.inference_mode()
def compare(caf, auto):
    random = np.random.default_rng(1)
    frames = [
        {name: random.standard_normal((1, width), np.float32) for name, width in WIDTHS.items()}
        for _ in range(FRAMES)
    ]
    plain, live = Plain(caf), caf.stream()
    *_, (theirs, (ours,)) = ((plain.push(frame)[0], live.push(frame)) for frame in frames[:200])
    np.testing.assert_allclose(theirs, [ours["arousal"], ours["valence"]], atol=1e-5)

    times = {"plain PyTorch, caf": [], "model.stream(), caf": []}
    for _ in range(ROUNDS):
        for found, runner in zip(times.values(), (plain, live), strict=True):
            found += [seconds(partial(runner.push, frame)) for frame in frames]
    live = auto.stream()
    times["model.stream(), auto"] = [seconds(partial(live.push, frame)) for frame in frames]
    return {name: np.percentile(found, [50, 99]) * 1e6 for name, found in times.items()}


def main():
    torch.set_num_threads(1)  # More threads only slow a single frame down.
    results = compare(trained("caf", preset="paper"), trained("auto"))
    print(machine(), "\n\n| One frame | Median, µs | 99th percentile, µs |\n|---|--:|--:|")
    for name, (median, tail) in results.items():
        print(f"| {name} | {median:.1f} | {tail:.1f} |")
    median, tail = results["plain PyTorch, caf"] / results["model.stream(), caf"]
    print(f"| caf's speed-up | {median:.1f}× | {tail:.1f}× |")


if __name__ == "__main__":
    main()
