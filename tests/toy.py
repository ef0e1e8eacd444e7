"""Small simulated corpora, and quick settings to train on them."""

import numpy as np

import mien
from mien.models.registry import MODELS

WIDTHS = {"text": 5, "voice": 3, "face": 4, "pulse": 2}


def toy_arrays(kind="regression", modalities=("voice", "face"), clips=36, seed=0):
    """Arguments of `Corpus.from_arrays`. `kind` is a task on clips, or "frame"."""
    random = np.random.default_rng(seed)
    lengths = random.integers(20, 40, clips) if kind == "frame" else random.integers(2, 9, clips)
    lengths[-1] = 1
    causes = random.normal(size=(clips, 2))
    curves = [
        cause + random.normal(0, 0.3, (n, 2)).cumsum(0)
        for cause, n in zip(causes, lengths, strict=True)
    ]
    features = {}
    for name in modalities:
        mixing = random.normal(size=(2, WIDTHS[name]))
        features[name] = [
            c @ mixing + random.normal(0, 0.2, (len(c), WIDTHS[name])) for c in curves
        ]
    labels = {
        "regression": {"a": causes[:, 0], "b": causes[:, 1]},
        "classes": {
            "mood": np.array(["low", "mid", "high"])[np.digitize(causes[:, 0], [-0.4, 0.4])]
        },
        "multilabel": {"a": causes[:, 0] > 0, "b": causes[:, 1] > 0},
        "frame": {"a": [c[:, 0] for c in curves], "b": [c[:, 1] for c in curves]},
    }[kind]
    speakers = np.arange(clips) * 6 // clips
    return {
        "features": features,
        "labels": labels,
        "speaker": speakers,
        "group": np.arange(clips) // 3,
        "split": np.array(["train"] * 4 + ["valid", "test"])[speakers],
        "task": "regression" if kind == "frame" else kind,
        "rate": 10.0 if kind == "frame" else None,
    }


def toy_corpus(kind="regression", modalities=("voice", "face"), clips=36, seed=0):
    return mien.Corpus.from_arrays(**toy_arrays(kind, modalities, clips, seed))


def quick(name, **changes):
    """Settings under which the model `name` trains in a moment."""
    small = {"epochs": 2, "hidden_size": 10, "batch_size": 8, "members": 2}
    fields = MODELS[name].Settings.model_fields
    return {key: value for key, value in small.items() if key in fields} | changes
