"""mien's recurrent engine against plain PyTorch: python benchmarks/recurrent.py [ROW]...

All data is simulated. Each row times mien and its baselines on the same threads, in float32.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import plain
import torch
from timing import in_turn, machine, matrix_rates, seconds

import mien
from mien.nn import GRU, LSTM, PeepholeLSTM

WIDTHS = {"text": 300, "voice": 74, "face": 35}


def flops(gates, width, size, *, training, inner=False):
    """The matrix products of one step of one direction. An inner layer's input has a gradient."""
    forward = 2 * gates * size * (width + size)
    return 3 * forward - (0 if inner else 2 * gates * size * width) if training else forward


def hgmn_flops(d, *, training):
    encoders = sum(2 * flops(4, width, d, training=training) for width in WIDTHS.values())
    return encoders + flops(3, 2 * d, d, training=training, inner=True)


@cache
def simulate(clips, steps=None):
    """`clips` to train on and a ninth as many to validate, as a corpus and as padded tensors."""
    random, count = np.random.default_rng(0), clips + clips // 9
    ragged = random.gamma(3, 7.6, count).round().clip(1, 50).astype(int)
    lengths = np.full(count, steps) if steps else ragged
    features = {
        name: [random.standard_normal((n, width), np.float32) for n in lengths]
        for name, width in WIDTHS.items()
    }
    labels = random.standard_normal(count, np.float32)
    split = ["train"] * clips + ["valid"] * (count - clips)
    corpus = mien.Corpus.from_arrays(features, {"y": labels}, split=split)
    return corpus, plain.Clips(list(features.values()), labels)


def epoch(clips=16_000, d=64, batch=32, steps=None):
    """The second epoch of `mien.train`, with its validation."""
    corpus, data = simulate(clips, steps)
    ends, settings = [], {"epochs": 2, "hidden_size": d, "batch_size": batch}
    mien.train(corpus, "hgmn", settings=settings, on_epoch=lambda _: ends.append(time.monotonic()))
    times = {"mien": ends[1] - ends[0]}
    for name in ("packed", "padded"):
        model = plain.HGMN(WIDTHS.values(), d, name == "packed")
        optimiser = torch.optim.AdamW(model.parameters(), 2e-3, fused=True)
        batches = torch.randperm(clips).split(batch)
        plain.train(model, optimiser, data, batches[:3])
        times[name] = seconds(partial(plain.train, model, optimiser, data, batches))
        times[name] += seconds(
            partial(plain.predict, model, data, torch.arange(clips, len(corpus)))
        )
    trained, validated = corpus.lengths[:clips].sum(), corpus.lengths[clips:].sum()
    return times, trained * hgmn_flops(d, training=True) + validated * hgmn_flops(d, training=False)


def predict(clips=16_000):
    corpus, data = simulate(clips)
    model = mien.train(simulate(320)[0], "hgmn", settings={"epochs": 1, "hidden_size": 64})
    packed = plain.HGMN(WIDTHS.values(), 64, packed=True)
    functions = {
        "mien": partial(model.predict, corpus.split("train")),
        "packed": partial(plain.predict, packed, data, torch.arange(clips)),
    }
    return in_turn(functions, 3), corpus.lengths[:clips].sum() * hgmn_flops(64, training=False)


def command(name):
    """A whole process, from start-up to the written file. `train` runs one epoch."""
    with tempfile.TemporaryDirectory() as folder:
        simulate(16_000)[0].save(Path(folder, "corpus"))
        lines = {
            "train": "train corpus -o model --model hgmn --set epochs=1 --set hidden_size=64",
            "predict": "predict model corpus --split train -o out.csv",
        }
        program = Path(sys.executable).with_name("mien")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        run([program, *lines["train"].split()])
        return {"mien": seconds(partial(run, [program, *lines[name].split()]))}, None


def step(layer, forward, training):
    """A call of `forward`, and in training the gradient of a loss on its output."""
    if training:
        return lambda: torch.autograd.grad(forward().square().mean(), list(layer.parameters()))
    return torch.inference_mode()(forward)


def peephole(batch, steps, *, training):
    layer, x = PeepholeLSTM(400, 120, 2), torch.randn(batch, steps, 400)
    loop = partial(plain.peephole_stack, layer, x.transpose(0, 1).contiguous())
    forwards = {"mien": lambda: layer(x)[0], "step loop": lambda: loop(plain.peephole_cell)}
    if shutil.which("g++"):  # which torch.compile needs
        torch.compiler.reset()
        compiled = torch.compile(plain.peephole_cell, dynamic=False)
        forwards["compiled cell"] = lambda: loop(compiled)
    work = flops(4, 400, 120, training=training) + flops(4, 120, 120, training=training, inner=True)
    return in_turn({n: step(layer, f, training) for n, f in forwards.items()}), batch * steps * work


def unpadded(cell, d=64, batch=32, steps=50):
    """Training one layer on clips of equal length, which is torch's best case."""
    ours, x = cell(300, d, bidirectional=True), torch.randn(batch, steps, 300)
    theirs = getattr(torch.nn, cell.__name__)(300, d, bidirectional=True, batch_first=True)
    functions = {
        "mien": step(ours, lambda: ours(x)[0], training=True),
        f"nn.{cell.__name__}": step(theirs, lambda: theirs(x)[0], training=True),
    }
    return in_turn(functions, 3), 2 * batch * steps * flops(cell.gates, 300, d, training=True)


SHAPES = {
    "d16": {"d": 16},
    "d256": {"d": 256},
    "batch1": {"batch": 1},
    "batch256": {"batch": 256},
    "steps500": {"steps": 500},
}
CLIPS = {"d16": 1600, "d256": 320, "batch1": 200, "batch256": 1280, "steps500": 96}
ROWS = {
    "hgmn-epoch": epoch,
    "hgmn-predict": predict,
    "peephole-9x100": partial(peephole, 9, 100, training=True),
    "peephole-256x100": partial(peephole, 256, 100, training=True),
    "peephole-7500": partial(peephole, 1, 7500, training=False),
    **{f"hgmn-{name}": partial(epoch, CLIPS[name], **shape) for name, shape in SHAPES.items()},
    **{f"lstm-{name}": partial(unpadded, LSTM, **shape) for name, shape in SHAPES.items()},
    **{f"gru-{name}": partial(unpadded, GRU, **shape) for name, shape in SHAPES.items()},
    "command-train": partial(command, "train"),
    "command-predict": partial(command, "predict"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"rows: {', '.join(ROWS)}")
    parser.add_argument("rows", nargs="*", help="run only the rows whose names start so")
    names = [name for name in ROWS if name.startswith(tuple(parser.parse_args().rows) or "")]
    if not names:
        parser.error(f"choose from: {', '.join(ROWS)}")
    rates = matrix_rates()
    print(machine())
    print("GFLOP/s:", ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items()))
    print(f"{'row':18}{'mien, ms':>10}{'of peak':>9}  baseline, ms (ratio)")
    for name in names:
        torch.manual_seed(0)
        times, work = ROWS[name]()
        ours = times.pop("mien")
        share = f"{work / ours / max(rates.values()):.0%}" if work else ""
        others = ", ".join(f"{b} {1e3 * t:,.1f} ({t / ours:.1f}×)" for b, t in times.items())
        print(f"{name:18}{1e3 * ours:10,.1f}{share:>9}  {others}", flush=True)


if __name__ == "__main__":
    main()
