"""Models with every stage of the pipeline at work, and clips with every kind of gap."""

from dataclasses import replace

import numpy as np
import torch
from toy import quick, toy_arrays

import mien
from mien.corpus.building import build
from mien.corpus.clip import Clip
from mien.corpus.source import Record, Source
from mien.corpus.stream import Compression, Layout, Stream
from mien.corpus.task import Target, Task
from mien.models.registry import MODELS

TIMING = {"pool": 3, "delay": 0.4, "smoothing": 0.5}


def gappy_arrays(kind, modalities=("text", "voice", "face")):
    arrays, random = toy_arrays(kind, modalities, clips=18), np.random.default_rng(1)
    for clips in arrays["features"].values():
        for rows in clips[:-1]:
            rows[random.random(rows.shape) < 0.05] = np.nan
            rows[1:][random.random(len(rows) - 1) < 0.2] = np.nan
        clips[16][0, 0] = np.inf
    arrays["features"]["face"][15][:] = np.nan
    arrays["reliability"] = {"voice": [random.random(len(x)) for x in arrays["features"]["voice"]]}
    return arrays


def shaken(name, corpus, **changes):
    """Barely trained, and then disturbed, so that no gate is still even."""
    modalities = ["voice"] if name == "lstm" else None
    brief = {"epochs": 1} if "epochs" in MODELS[name].Settings.model_fields else {}
    model = mien.train(corpus, name, settings=quick(name, **brief | changes), modalities=modalities)
    torch.manual_seed(0)
    for parameter in model.pipeline.predictor.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def compressed_corpus():
    """Frame ratings, a voice whose reliability is its energy, and a face that needs a PCA."""
    random = np.random.default_rng(2)
    voice = Layout(columns=("f0", "loudness"), reliability="energy")
    face = Layout.numbered(9).model_copy(update={"compression": Compression(start=2, size=3)})
    clock = np.arange(31) / 10
    clock = np.column_stack([clock[:-1], clock[1:]])

    def record():
        x = random.normal(size=(30, 12)).astype("f4")
        x[random.random(x.shape) < 0.05] = x[random.random(30) < 0.2, 2:11] = np.nan
        energy = random.uniform(-60, -10, 30).astype("f4")
        streams = {
            "voice": Stream(voice, x[:, :2], clock, reliability=energy),
            "face": Stream(face, x[:, 2:11], clock),
        }
        return Record(streams, ratings=Stream(Layout.numbered(1), 50 + 20 * x[:, 11:], clock))

    task = Task(kind="regression", targets=(Target(name="a"),), resolution="frame")
    clips = [replace(Clip(str(n)), split=s) for n, s in enumerate(["train"] * 3 + ["valid"])]
    return mien.Corpus.of(build(Source(clips, lambda: (record() for _ in clips), task), None))
