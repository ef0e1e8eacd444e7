"""Splits and folds that keep each speaker on one side. They never depend on a label."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from mien.corpus.clip import Clip, Split
from mien.errors import MienError

FOLDS = 5

_SPELLINGS: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "valid": ("valid", "validation", "val", "dev", "devel", "development"),
    "test": ("test", "testing"),
}

logger = logging.getLogger(__name__)


def parse_split(text: str) -> Split:
    for split, spellings in _SPELLINGS.items():
        if text.strip().casefold() in spellings:
            return split
    raise MienError(f"{text!r} is not a split; use train, valid or test.")


def split_of_fold(fold: int | None, test: int, folds: Sequence[int]) -> Split | None:
    """The side that `fold` is on while `test` is the test fold. The next one validates."""
    if fold is None:
        return None
    valid = folds[(folds.index(test) + 1) % len(folds)]
    return "test" if fold == test else "valid" if fold == valid else "train"


def complete(clips: Sequence[Clip], *, distinct_speakers: bool = False) -> list[Clip]:
    """Make whichever of the split, its validation side and the folds the clips lack."""
    if distinct_speakers:
        clips = [replace(clip, speaker=clip.speaker or clip.id) for clip in clips]
    _report_shared_speakers(clips, "split")
    _report_shared_speakers(clips, "fold")
    has_split = any(clip.split for clip in clips)
    _report_unplaced(clips, "split" if has_split else "fold")
    if all(clip.fold is None for clip in clips) and (
        not has_split or all(clip.speaker for clip in clips)
    ):
        fold_of = deal_speakers(clips, FOLDS)
        clips = [replace(clip, fold=fold_of[clip.speaker]) for clip in clips]
    if not has_split:
        return _split_by_folds(clips)
    training = [clip for clip in clips if clip.split == "train"]
    if not training or any(clip.split == "valid" for clip in clips):
        return list(clips)
    fold_of = deal_speakers(training, FOLDS)
    if len(fold_of) < 2:
        raise MienError("Validation needs a second training speaker; add one, or a valid split.")
    return [
        replace(clip, split="valid")
        if clip.split == "train" and fold_of[clip.speaker] == 1
        else clip
        for clip in clips
    ]


def deal_speakers(clips: Sequence[Clip], parts: int) -> dict[str | None, int]:
    """Deal the speakers into parts of about equal size, whatever the order of the clips."""
    sizes = Counter(clip.speaker for clip in clips)
    if None in sizes:
        nameless = next(clip.id for clip in clips if clip.speaker is None)
        raise MienError(
            f"A split that keeps speakers apart needs to know who speaks in {nameless!r}; add a"
            " `speaker` column, or pass --distinct-speakers if each row is another person."
        )
    filled, part_of = [0] * parts, {}
    for speaker in sorted(
        sizes, key=lambda s: (-sizes[s], hashlib.sha256(str(s).encode()).digest())
    ):
        part_of[speaker] = part = filled.index(min(filled))
        filled[part] += sizes[speaker]
    return part_of


def _split_by_folds(clips: Sequence[Clip]) -> list[Clip]:
    folds = sorted({clip.fold for clip in clips if clip.fold is not None})
    if len(folds) < 3:
        raise MienError(
            f"Training, validation and test need three speakers or folds, not {len(folds)}; add"
            " more, or give a `split` column."
        )
    return [replace(clip, split=split_of_fold(clip.fold, folds[0], folds)) for clip in clips]


def _report_unplaced(clips: Sequence[Clip], column: str) -> None:
    unplaced = [clip.id for clip in clips if getattr(clip, column) is None]
    if 0 < len(unplaced) < len(clips):
        logger.warning(
            "%d clips, such as %r, have no %s, so `train` and `evaluate` leave them out.",
            len(unplaced),
            unplaced[0],
            column,
        )


def _report_shared_speakers(clips: Sequence[Clip], column: str) -> None:
    sides = defaultdict(set)
    for clip in clips:
        if clip.speaker is not None and getattr(clip, column) is not None:
            sides[clip.speaker].add(getattr(clip, column))
    if shared := [speaker for speaker, seen in sides.items() if len(seen) > 1]:
        logger.warning(
            "%d speakers, such as %r, are in more than one %s, so scores will overstate how well"
            " new people are read.",
            len(shared),
            shared[0],
            column,
        )
