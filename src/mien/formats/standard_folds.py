"""The split of each video of MOSI, MOSEI and POM, as the CMU Multimodal SDK lists them."""

import ast
import hashlib
import json
import logging
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path

from mien.corpus.clip import SPLITS, Split
from mien.corpus.splits import parse_split
from mien.errors import MienError
from mien.formats.limits import reading

logger = logging.getLogger(__name__)

_MAX_BYTES = 4 << 20
_PATTERNS = ("*folds*.json", "*_std_folds.py", "cmu_mos*i.json", "pom.json")


def split_videos(
    videos: Collection[str], corpus: str | None, folder: Path
) -> Mapping[str, Split | None]:
    """The videos to use, with their split: from a file in `folder`, or else the standard one."""
    files = [path for pattern in _PATTERNS for path in sorted(folder.glob(pattern))]
    if files:
        path = next((path for path in files if corpus and corpus in path.name), files[0])
        listed, origin = _read(path), str(path)
        if listed.keys().isdisjoint(videos):
            raise MienError(f"{path} lists none of the labelled videos; replace or remove it.")
    else:
        listed, origin = _built_in(videos, corpus, folder), f"{corpus}'s standard split"
        if not listed:
            return dict.fromkeys(videos)
    if unlisted := [video for video in videos if video not in listed]:
        logger.warning(
            "%d videos, such as %r, are left out: %s has them in no fold.",
            *(len(unlisted), unlisted[0], origin),
        )
    return {video: listed[video] for video in videos if video in listed}


def _built_in(videos: Collection[str], corpus: str | None, folder: Path) -> dict[str, Split]:
    """The standard split of those videos that it lists, unless it holds none of them out."""
    known = json.loads((resources.files("mien.formats") / "standard_folds.json").read_bytes())
    if corpus not in known:
        return {}
    split_of = {digest: split for split in SPLITS for digest in known[corpus][split].split()}
    digests = {video: hashlib.sha256(video.encode()).hexdigest()[:8] for video in videos}
    listed = {video: split_of[digest] for video, digest in digests.items() if digest in split_of}
    if set(listed.values()) <= {"train"}:
        logger.warning(
            "No video in %s is in %s's standard validation or test fold, so mien makes its own"
            " split; to set one, add a folds.json.",
            *(folder, corpus),
        )
        return {}
    return listed


def _read(path: Path) -> dict[str, Split]:
    with reading(path, "lists of videos by split"):
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is past the limit of {_MAX_BYTES >> 20} MB")
        lists = (_assigned_lists if path.suffix == ".py" else json.loads)(path.read_bytes())
        listed: dict[str, Split] = {}
        for name, videos in lists.items():
            split = parse_split(name)
            for video in map(str, videos):
                if listed.setdefault(video, split) != split:
                    raise ValueError(f"{video!r} is in two of them")
    return listed


def _assigned_lists(code: bytes) -> dict[str, list[str]]:
    """The SDK's `standard_train_fold = [...]` and its like. The code is parsed, and never run."""
    splits = {f"standard_{split}_fold": split for split in SPLITS}
    return {
        splits[name]: ast.literal_eval(statement.value)
        for statement in ast.parse(code).body
        if isinstance(statement, ast.Assign)
        and (name := ast.unparse(statement.targets[0])) in splits
    }
