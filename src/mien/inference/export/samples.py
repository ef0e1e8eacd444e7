"""Made-up clips, with the gaps that real ones have, to trace a model with and to check it on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.corpus import Corpus
from mien.corpus.building import build
from mien.corpus.clip import Clip
from mien.corpus.source import Record, Source
from mien.corpus.stream import Layout, Stream
from mien.inference.card import Card
from mien.training.preprocessing import Preprocessing

Feeds = dict[str, NDArray[Any]]


def sample(
    card: Card, fitted: Preprocessing, lengths: Sequence[int], *, reliability: bool
) -> tuple[Feeds, Corpus]:
    """The same clips as the file's inputs, and as a corpus of one group. The second is blank."""
    random, shape = np.random.default_rng(0), (len(lengths), max(lengths))
    feeds: Feeds = {}
    for name, layout in card.layouts.items():
        x = _features(name, layout, fitted, random, shape)
        x[random.random(x.shape) < 0.05] = x[random.random(shape) < 0.2] = x[1:2] = np.nan
        feeds[f"features:{name}"] = x.astype(np.float32)
        if reliability:
            least, most = fitted.scalers[name].energy_range
            levels = random.uniform(least, most, shape)
            feeds[f"reliability:{name}"] = levels.astype(np.float32)
    feeds["lengths"] = np.array(lengths, np.int64)

    def stream(name: str, clip: int) -> Stream:
        own, trust = np.s_[clip, : lengths[clip]], feeds.get(f"reliability:{name}")
        rows = feeds[f"features:{name}"][own]
        return Stream(card.layouts[name], rows, reliability=None if trust is None else trust[own])

    clips = range(len(lengths))
    source = Source(
        [Clip(str(clip), group="all") for clip in clips],
        lambda: (Record({name: stream(name, clip) for name in card.layouts}) for clip in clips),
    )
    return feeds, Corpus.of(build(source, None, sparse=card.layouts))


def _features(
    name: str,
    layout: Layout,
    fitted: Preprocessing,
    random: np.random.Generator,
    shape: tuple[int, int],
) -> NDArray[np.float64]:
    """Spread about as the training features were, so that few of them are clipped."""
    scaler = fitted.scalers[name]
    noise = random.normal(size=(*shape, len(scaler.centre)))
    x = scaler.centre + noise / np.where(scaler.gain > 0, scaler.gain, 1)
    if (components := fitted.components.get(name)) is None:
        return x
    start = len(layout.columns) - len(components)
    return np.concatenate([x[..., :start], x[..., start:] @ components.T], axis=-1)
