"""Word vectors in GloVe's text format, which word2vec and fastText also write."""

import gzip
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mien.corpus.stream import Floats
from mien.errors import MienError
from mien.formats.limits import check_file, reading

_MAX_LINE = 1 << 20


def lookup_keys(word: str) -> tuple[str, str]:
    """Where to look for `word`: without regard to case, and then without its apostrophes."""
    return word.casefold(), word.casefold().replace("'", "")


def read_word_vectors(path: Path, words: Collection[str]) -> tuple[dict[str, Floats], int]:
    """The vectors of those of `words` that the file has, and their width.

    Only the wanted lines are parsed. Of several spellings the lower-case one wins, then the first.
    """
    check_file(path)
    wanted = {key for word in words for key in lookup_keys(word)}
    found: dict[str, Floats] = {}
    width = 0
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        reading(path, "word vectors"),
        opener(path, "rt", encoding="utf-8-sig", errors="replace") as file,
    ):
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), start=1):
            if not width:
                fields = line.split()
                if len(fields) < 2 or (len(fields) == 2 and all(map(str.isdigit, fields))):
                    continue  # word2vec opens with the number of words and their width.
                width = len(np.array(fields[1:], np.float32))
            spelling = (line[:200].split(maxsplit=1) or [""])[0]
            key = spelling.casefold()
            if key in wanted and (key not in found or spelling == key):
                fields = line.split()
                if len(fields) <= width:
                    raise MienError(
                        f"{path}, line {number}: {spelling!r} has {len(fields) - 1} numbers"
                        f" instead of {width}; check that the file is whole."
                    )
                if len(fields) == width + 1:  # GloVe 840B has a few entries with spaces in them.
                    found[key] = np.array(fields[1:], np.float32)
    if not width:
        raise MienError(f"{path} holds no word vectors; give a word and its numbers on each line.")
    vectors = {
        word: found[key] for word in words for key in reversed(lookup_keys(word)) if key in found
    }
    return vectors, width
