"""What is known of the published sentiment corpora, whichever layout they come in."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mien.corpus.labels import encode
from mien.corpus.source import Record
from mien.corpus.stream import Floats, Layout, Stream
from mien.corpus.task import Target, Task
from mien.formats.request import Request
from mien.metrics.scales import ScaleName

MOSEI_EMOTIONS = ("happy", "sad", "anger", "surprise", "disgust", "fear")
POM_TRAITS = (
    *("confident", "passionate", "voice_pleasant", "dominant", "credible", "vivid", "expertise"),
    *("entertaining", "reserved", "trusting", "relaxed", "outgoing", "thorough", "nervous"),
    *("sentiment", "persuasive", "humorous"),
)
_SCALES: dict[str | None, ScaleName] = {
    "mosi": "mosi",
    "mosei": "mosi",
    "sims": "sims",
    "pom": "pom",
    "ict-mmmo": "ict-mmmo",
}
_CORPUS = re.compile(r"(?<![a-z])(?:cmu|ch)?(mosei|mosi|sims|iemocap|pom)(?![a-z])")


def corpus_named_in(texts: Iterable[str]) -> str | None:
    """The corpus that the first of `texts` to name one names."""
    return next((found[1] for text in texts if (found := _CORPUS.search(text.lower()))), None)


def rated(
    corpus: str | None, names: Sequence[str], labels: Floats, request: Request
) -> tuple[Task, Floats]:
    """The task for the label columns `names`, each on its customary scale."""
    columns = dict(zip(names, labels.T.astype(np.float64), strict=True))
    if corpus == "iemocap":
        return encode(columns, "multilabel")
    emotions = {name: columns[name] for name in names if name in MOSEI_EMOTIONS}
    only_emotions = set(request.targets) <= set(emotions)
    if emotions and only_emotions:
        by_default = "multilabel" if request.targets else "regression"
        if (request.kind or by_default) == "multilabel":
            return encode(emotions, "multilabel")
    task, labels = encode(columns)
    if corpus not in _SCALES:
        return task, labels
    targets = (
        Target(name=n, scale="intensity" if n in emotions else _SCALES[corpus]) for n in names
    )
    return Task(kind="regression", targets=tuple(targets)), labels


def unpadded(arrays: Mapping[str, Floats]) -> Record:
    """Aligned arrays without the steps at either end that are zero in every modality."""
    real = np.flatnonzero(np.any([array.any(axis=1) for array in arrays.values()], axis=0))
    kept = slice(real[0], real[-1] + 1) if len(real) else slice(1)
    return Record({name: zeros_marked(name, array[kept]) for name, array in arrays.items()})


def zeros_marked(modality: str, rows: Floats) -> Stream:
    """Rows of zeros are pauses in a text that has words, and absent anywhere else."""
    filled, is_text = np.asarray(rows.any(axis=1)), modality == "text"
    present = np.full(len(rows), filled.any()) if is_text else filled
    return Stream(Layout.numbered(rows.shape[1], lexical=is_text), rows, present=present)
