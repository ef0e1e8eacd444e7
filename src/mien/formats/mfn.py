"""The `.h5` folders of MOSI, POM, ICT-MMMO and YouTube, as the authors of MFN published them."""

import logging
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from mien.corpus.clip import SPLITS, Clip
from mien.corpus.source import Record, Source
from mien.corpus.stream import Floats
from mien.corpus.task import Target, Task
from mien.errors import MienError
from mien.formats.hdf5 import read_array
from mien.formats.limits import check_file, reading
from mien.formats.published import POM_TRAITS, rated, unpadded
from mien.formats.request import Request

logger = logging.getLogger(__name__)

_FILES = {"text": "text_{}_emb.h5", "audio": "audio_{}.h5", "video": "video_{}.h5"}
_MOSI_COLUMNS = {"text": slice(300), "audio": slice(300, 305), "video": slice(305, 325)}


def recognises(path: Path) -> bool:
    return (path / "y_train.h5").is_file()


def read(folder: Path, request: Request) -> Source:
    labels = {split: _read(folder / f"y_{split}.h5") for split in SPLITS}
    is_mosi = (folder / "X_train.h5").is_file()
    with reading(folder, "MFN's labels"):
        name, task, stacked = _task(np.concatenate(list(labels.values())), is_mosi, request)
    files = {} if is_mosi else _files(folder)

    # The files name no videos, so each item counts as a speaker.
    clips = [
        Clip(f"{split}_{item}", split, speaker=f"{split}_{item}")
        for split in SPLITS
        for item in range(len(labels[split]))
    ]

    def records() -> Iterator[Record]:
        for split in SPLITS:
            if is_mosi:
                arrays = _mosi_arrays(folder / f"X_{split}.h5")
            else:
                arrays = {m: _read(folder / pattern.format(split)) for m, pattern in files.items()}
            shapes = {array.shape[:-1] for array in arrays.values()}
            if len(shapes) != 1 or next(iter(shapes))[:-1] != (len(labels[split]),):
                raise MienError(f"The {split} files in {folder} differ in size; fetch them again.")
            for item in range(len(labels[split])):
                yield unpadded({modality: array[item] for modality, array in arrays.items()})

    return Source(clips, records, task, stacked, name)


def _files(folder: Path) -> dict[str, str]:
    """The name patterns of the modalities that can be trained on."""
    files = {}
    for modality, pattern in _FILES.items():
        if (folder / pattern.format("train")).is_file():
            files[modality] = pattern
        elif (folder / pattern.format("test")).is_file():
            logger.warning(
                "%r is left out: %s has no %s.", modality, folder, pattern.format("train")
            )
    if not files:
        raise MienError(f"{folder} has labels but no features, such as audio_train.h5; add them.")
    return files


def _mosi_arrays(path: Path) -> dict[str, Floats]:
    joined = _read(path)
    if joined.shape[2:] != (325,):
        raise MienError(f"{path} has shape {joined.shape}, not MOSI's 325 columns; fetch it again.")
    return {modality: joined[..., columns] for modality, columns in _MOSI_COLUMNS.items()}


def _task(labels: Floats, is_mosi: bool, request: Request) -> tuple[str, Task, Floats]:
    match labels.shape[1:]:
        case () | (1,):
            name = "mosi" if is_mosi else "ict-mmmo"
            return name, *rated(name, ["sentiment"], labels.reshape(-1, 1), request)
        case (3,):
            target = Target(name="sentiment", classes=("0", "1", "2"))
            classes = labels.argmax(axis=1)[:, None].astype(np.float32)
            return "youtube", Task(kind="classes", targets=(target,)), classes
        case (17,):
            return "pom", *rated("pom", POM_TRAITS, labels, request)
    raise ValueError(f"no corpus of theirs has labels of shape {labels.shape}")


def _read(path: Path) -> Floats:
    check_file(path)
    with reading(path, "HDF5"), h5py.File(path) as file:
        (name,) = file
        return np.asarray(read_array(path, file.id, name), np.float32)
