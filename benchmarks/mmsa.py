"""Times a training step of mien's baselines against MMSA's own classes, at its MOSEI sizes.

pip install --no-deps --target /tmp/mmsa MMSA==2.2.1
python benchmarks/mmsa.py /tmp/mmsa [--threads 2] [--models mfn,tfn]
"""

import argparse
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mien.corpus.task import Target, Task
from mien.models.batch import Batch
from mien.models.network import Problem
from mien.models.registry import MODELS, settings_for
from mien.models.settings import NeuralSettings
from mien.nn import Ragged
from mien.training.losses import task_loss
from mien.training.optimiser import Optimiser

WIDTHS = {"text": 768, "audio": 74, "vision": 35}
MEAN_LENGTH, LONGEST = 22, 50
TASK = Task(kind="regression", targets=(Target(name="sentiment"),))

# MMSA's class, and the settings that give mien's model the layer sizes of MMSA's configuration.
PAIRS: dict[str, tuple[str, dict[str, Any]]] = {
    "mfn": (
        "MFN",
        {
            "hidden_size": 128,
            "voice_hidden_size": 32,
            "memory_size": 128,
            "attention_size": 128,
            "proposal_size": 128,
            "retain_size": 256,
            "update_size": 256,
            "head_size": 128,
        },
    ),
    "graph-mfn": (
        "Graph_MFN",
        {
            "hidden_size": 64,
            "voice_hidden_size": 16,
            "memory_size": 300,
            "vertex_size": 128,
            "graph_size": 100,
            "proposal_size": 32,
            "retain_size": 64,
            "update_size": 256,
            "head_size": 128,
        },
    ),
    "tfn": (
        "TFN",
        {
            "hidden_size": 128,
            "voice_hidden_size": 16,
            "text_size": 128,
            "fusion_size": 16,
            "tensor_size": 300_000,
        },
    ),
    "ef-lstm": ("EF_LSTM", {"hidden_size": 256, "layers": 2}),
    "mult": (
        "MULT",
        {
            "hidden_size": 30,
            "heads": 6,
            "layers": 4,
            "text_kernel_size": 5,
            "kernel_size": 3,
            "attention_dropout": 0.4,
        },
    ),
    "lmf": ("LMF", {"hidden_size": 128, "voice_hidden_size": 16, "text_size": 64, "rank": 4}),
}

Step = Callable[[Batch, Tensor], float]
"""Trains on a batch and its labels, and returns the seconds that it took."""


def open_mmsa(package: Path) -> None:
    """Make its model files importable, without the `__init__` files that import all it can use."""
    for name in ("MMSA", "MMSA.models", "MMSA.models.singleTask", "MMSA.models.subNets"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(package.parent.joinpath(*name.split(".")))]
    parts = importlib.import_module("MMSA.models.subNets.FeatureNets")
    vars(sys.modules["MMSA.models.subNets"]).update(
        SubNet=parts.SubNet, TextSubNet=parts.TextSubNet, BertTextEncoder=None
    )


def mmsa_arguments(package: Path, name: str) -> SimpleNamespace:
    config = json.loads((package / "config" / "config_regression.json").read_text())[name.lower()]
    return SimpleNamespace(
        **config["commonParams"],
        **config["datasetParams"]["mosei"],
        feature_dims=list(WIDTHS.values()),
        seq_lens=LONGEST,
        train_mode="regression",
        device="cpu",
    )


def mmsa_step(name: str, arguments: SimpleNamespace) -> tuple[nn.Module, Step]:
    model = getattr(importlib.import_module(f"MMSA.models.singleTask.{name}"), name)(arguments)
    adam = torch.optim.Adam(model.parameters(), lr=1e-4)

    def step(batch: Batch, labels: Tensor) -> float:
        padded = map(batch.steps.pad, batch.inputs.values())
        inputs = [nn.functional.pad(x, (0, 0, 0, LONGEST - x.shape[1])) for x in padded]
        if name in ("TFN", "LMF"):  # its data loader averages these beforehand
            inputs[1:] = [x.mean(1, keepdim=True) for x in inputs[1:]]
        start = time.perf_counter()
        adam.zero_grad()
        nn.functional.l1_loss(model(*inputs)["M"], labels).backward()
        adam.step()
        return time.perf_counter() - start

    return model, step


def mien_step(name: str) -> tuple[nn.Module, Step]:
    settings = settings_for(name, changes=PAIRS[name][1])
    assert isinstance(settings, NeuralSettings)
    model = MODELS[name](Problem(task=TASK, widths=WIDTHS), settings)
    optimiser = Optimiser(list(model.parameters()), settings.weight_decay, horizon=0)

    def step(batch: Batch, labels: Tensor) -> float:
        start = time.perf_counter()
        optimiser.step(task_loss(TASK, settings, model(batch).values, labels), 1e-4)
        return time.perf_counter() - start

    return model, step


def random_batch(clips: int, random: np.random.Generator) -> tuple[Batch, Tensor]:
    """Gamma-distributed lengths, drawn again until their mean is MEAN_LENGTH."""
    lengths = np.zeros(clips)
    while lengths.sum() != MEAN_LENGTH * clips:
        lengths = random.gamma(3, MEAN_LENGTH / 3, clips).round().clip(1, LONGEST)
    rows = MEAN_LENGTH * clips
    inputs = {name: torch.randn(rows, width) for name, width in WIDTHS.items()}
    present = torch.ones(rows, len(WIDTHS))
    return Batch(Ragged(lengths), inputs, present.bool(), present), torch.randn(clips, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where MMSA was installed")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--models", default=",".join(PAIRS))
    parser.add_argument("--steps", type=int, default=9)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    open_mmsa(package := options.folder / "MMSA")

    print("| Model | Batch | Weights, MMSA / mien | MMSA, ms | mien, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.models.split(","):
        arguments, random = mmsa_arguments(package, PAIRS[name][0]), np.random.default_rng(0)
        sides = mmsa_step(PAIRS[name][0], arguments), mien_step(name)
        batches = (random_batch(arguments.batch_size, random) for _ in range(2 + options.steps))
        times = [[step(*batch) for _, step in sides] for batch in batches][2:]  # after warming up
        theirs, ours = (1000 * statistics.median(side) for side in zip(*times, strict=True))
        weights = " / ".join(f"{sum(p.numel() for p in m.parameters()):,}" for m, _ in sides)
        print(
            f"| `{name}` | {arguments.batch_size} | {weights} | {theirs:.1f} | {ours:.1f} |"
            f" {theirs / ours:.1f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
