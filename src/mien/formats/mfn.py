"""The `.h5` folders of POM, ICT-MMMO and YouTube, as the authors of MFN published them."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np

from mien.corpus.clip import SPLITS, Clip
from mien.corpus.source import Record, Source
from mien.corpus.stream import Floats, Layout, Stream
from mien.corpus.task import Target, Task
from mien.errors import MienError
from mien.formats.limits import check_array, check_file, reading
from mien.formats.request import Request

logger = logging.getLogger(__name__)

POM_TRAITS = (
    *("confident", "passionate", "voice_pleasant", "dominant", "credible", "vivid", "expertise"),
    *("entertaining", "reserved", "trusting", "relaxed", "outgoing", "thorough", "nervous"),
    *("sentiment", "persuasive", "humorous"),
)
_FILES = {"text": "text_{}_emb.h5", "audio": "audio_{}.h5", "video": "video_{}.h5"}


def recognises(path: Path) -> bool:
    return (path / "y_train.h5").is_file()


def read(folder: Path, _: Request) -> Source:
    labels = {split: _read(folder / f"y_{split}.h5") for split in SPLITS}
    name, task, stacked = _task(folder, np.concatenate(list(labels.values())))
    files = {}
    for modality, pattern in _FILES.items():
        if (folder / pattern.format("train")).is_file():
            files[modality] = pattern
        elif (folder / pattern.format("test")).is_file():
            logger.warning(
                "%r is left out: %s has no %s.", modality, folder, pattern.format("train")
            )

    # The files name no videos, so each item counts as a speaker.
    clips = [
        Clip(f"{split}_{item}", split, speaker=f"{split}_{item}")
        for split in SPLITS
        for item in range(len(labels[split]))
    ]

    def records() -> Iterator[Record]:
        for split in SPLITS:
            arrays = {m: _read(folder / pattern.format(split)) for m, pattern in files.items()}
            shapes = {array.shape[:-1] for array in arrays.values()}
            if len(shapes) != 1 or next(iter(shapes))[:-1] != (len(labels[split]),):
                raise MienError(f"The {split} files in {folder} differ in size; fetch them again.")
            for item in range(len(labels[split])):
                yield unpadded({modality: array[item] for modality, array in arrays.items()})

    return Source(clips, records, task, stacked, name)


def unpadded(arrays: Mapping[str, Floats]) -> Record:
    """Aligned arrays without the steps at either end that are zero in every modality.

    Of the zero steps that remain, those of the text are pauses and the others are absent.
    """
    filled = {modality: array.any(axis=1) for modality, array in arrays.items()}
    real = np.flatnonzero(np.any(list(filled.values()), axis=0))
    kept = slice(real[0], real[-1] + 1) if len(real) else slice(1)
    streams = {}
    for modality, array in arrays.items():
        is_text = modality == "text"
        present = np.full(len(array), filled[modality].any()) if is_text else filled[modality]
        layout = Layout.numbered(array.shape[1], lexical=is_text)
        streams[modality] = Stream(layout, array[kept], present=present[kept])
    return Record(streams)


def _task(folder: Path, labels: Floats) -> tuple[str, Task, Floats]:
    match labels.shape[1:]:
        case ():
            target = Target(name="sentiment", scale="ict-mmmo")
            return "ict-mmmo", Task(kind="regression", targets=(target,)), labels[:, None]
        case (3,):
            target = Target(name="sentiment", classes=("0", "1", "2"))
            classes = labels.argmax(axis=1)[:, None].astype(np.float32)
            return "youtube", Task(kind="classes", targets=(target,)), classes
        case (17,):
            traits = tuple(Target(name=trait, scale="pom") for trait in POM_TRAITS)
            return "pom", Task(kind="regression", targets=traits), labels
    raise MienError(
        f"The labels in {folder} have shape {labels.shape}, unlike POM's, ICT-MMMO's or YouTube's;"
        " describe the data in a table instead."
    )


def _read(path: Path) -> Floats:
    check_file(path)
    with reading(path, "HDF5"), h5py.File(path) as file:
        (dataset,) = file.values()
        check_array(path, dataset.shape, dataset.dtype.itemsize)
        return np.asarray(dataset, np.float32)
