"""Writes a corpus one clip at a time, so that memory does not grow with it."""

import hashlib
import json
import zlib
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from pydantic import JsonValue

from mien.corpus.alignment import Aligned, Step
from mien.corpus.clip import Clip
from mien.corpus.store import CLIPS_FILE, DTYPES, WORDS_FILE, CorpusManifest
from mien.corpus.stream import Floats, Layout
from mien.corpus.task import Task
from mien.errors import MienError

_ABSENT_BLOCK = 4096
_BUFFER = 1 << 18


class Writer(ExitStack):
    """Appends to the files in `folder`, and closes them as a context manager."""

    def __init__(self, folder: Path, task: Task | None) -> None:
        super().__init__()
        self.folder, self.task = folder, task
        self.clips: list[Clip] = []
        self.layouts: dict[str, Layout] = {}
        self._steps = 0
        self._files: dict[str, BinaryIO] = {}
        self._checksums: dict[str, int] = {}

    def add(self, clip: Clip, aligned: Aligned, labels: Floats | None) -> None:
        """Append a clip. `labels` is its row of labels, if the task is on clips."""
        steps = len(aligned.grid)
        for name, stream in aligned.streams.items():
            self._admit(name, stream.layout)
        for position, (name, layout) in enumerate(self.layouts.items()):
            if name not in aligned.streams:
                self._append_absent(position, layout, steps)
                continue
            for part in ("values", "present", "reliability"):
                self._append(f"{position}.{part}", getattr(aligned.streams[name], part))
        if self.task is not None:
            if self.task.resolution == "frame":
                labels = aligned.ratings
            rows = steps if self.task.resolution == "frame" else 1
            unlabelled = np.full((rows, len(self.task.targets)), np.nan)
            self._append("labels", unlabelled if labels is None else labels)
        self._append("lengths", [steps])
        self._append("times", aligned.grid)
        times = np.round([[w.start for w in aligned.words], [w.end for w in aligned.words]], 6)
        words = list(zip((word.text for word in aligned.words), *times.tolist(), strict=True))
        self._write(WORDS_FILE, json.dumps(words).encode() + b"\n")
        self.clips.append(clip)
        self._steps += steps

    def finish(
        self,
        *,
        name: str | None,
        step: Step,
        recipe: dict[str, JsonValue] | None,
        missing_values: dict[str, int],
    ) -> None:
        if not self.layouts:
            raise MienError(
                "No clip has any features; give --features, a `media` column or a `transcript`."
            )
        table = {f.name: [getattr(clip, f.name) for clip in self.clips] for f in fields(Clip)}
        # Paths stay out, so that the same data has the same fingerprint on any machine.
        identity = [
            sorted(self._checksums.items()),
            [table[column] for column in ("id", "split", "fold", "speaker", "group")],
            list(self.layouts),
            self.task and self.task.model_dump(),
        ]
        self._write(CLIPS_FILE, json.dumps(table).encode())
        CorpusManifest(
            name=name,
            task=self.task,
            layouts=self.layouts,
            step=step,
            recipe=recipe,
            missing_values={modality: missing_values[modality] for modality in self.layouts},
            fingerprint=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
            checksums=self._checksums,
        ).write(self.folder)

    def _admit(self, name: str, layout: Layout) -> None:
        if name not in self.layouts:
            self._append_absent(len(self.layouts), layout, self._steps)
            self.layouts[name] = layout
        elif layout != self.layouts[name]:
            difference = layout.difference(self.layouts[name])
            raise MienError(
                f"its {name!r} features differ from earlier clips' ({difference}); give every"
                " clip the same columns."
            )

    def _append_absent(self, position: int, layout: Layout, steps: int) -> None:
        for done in range(0, steps, _ABSENT_BLOCK):
            zeros = np.zeros((min(_ABSENT_BLOCK, steps - done), len(layout.columns)), np.float32)
            self._append(f"{position}.values", zeros)
            self._append(f"{position}.present", zeros[:, 0])
            self._append(f"{position}.reliability", zeros[:, 0])

    def _append(self, name: str, array: ArrayLike) -> None:
        self._write(name, np.ascontiguousarray(array, DTYPES[name.rpartition(".")[2]]).data)

    def _write(self, name: str, content: bytes | memoryview) -> None:
        if name not in self._files:
            self._files[name] = self.enter_context((self.folder / name).open("wb", _BUFFER))
        self._files[name].write(content)
        self._checksums[name] = zlib.crc32(content, self._checksums.get(name, 0))
