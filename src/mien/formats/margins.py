"""Where a table starts and ends, between a title above it and totals or notes below."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from mien.formats.cells import is_meant_as_number, seconds

Row = Sequence[str]

_DATA = re.compile(r"[+-]?([\d.,]+(e[+-]?\d+)?|nan|inf)", re.I)
_SUMMARY = re.compile(r"(grand|sub)?totals?|sum|mean|average|avg|median|overall")
# `Max` may be a person, so these count only beside one of those.
_STATISTIC = re.compile(r"m|n|count|sd|std|stdev|standarddeviation|min(imum)?|max(imum)?")
_NOTE = re.compile(r"[*†‡]|# |```|(notes?|sources?)(:|\. )", re.I)


@lru_cache(1 << 14)
def letters(name: str) -> str:
    """A header without its case, spaces and marks: `Time (s)` is `times`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_header(rows: Sequence[Row], keys: Collection[str]) -> int:
    """Which of the first rows is the header, or else the first data."""
    counts = Counter(filter(None, map(_filled, rows)))
    if not counts:
        raise ValueError("it is empty")
    width = max(counts, key=lambda width: (counts[width], width))
    for position, row in enumerate(rows):
        # A title may hold a key, but is narrow.
        if 2 * _filled(row) > width and any(letters(cell) in keys for cell in row):
            return position
    return [_starts_table(row, width) for row in rows].index(True)


def is_data(row: Row) -> bool:
    """Whether a row is numbers, other than the 0, 1, 2… that pandas writes as headers."""
    cells = list(filter(None, map(str.strip, row)))
    return all(map(_DATA.fullmatch, cells)) and cells != list(map(str, range(len(cells))))


def count_footer(upwards: Iterable[Row], first: Row, telling: Collection[int]) -> int:
    """How many rows, from the last upwards, are totals or notes in a table that starts `first`.

    In a column of words, `mean` or `*laughs*` is data if a `telling` column after it is filled.
    """
    count, is_summary = 0, False
    for seen, row in enumerate(upwards, start=1):
        label, *rest = list(filter(None, row)) or [""]
        place = row.index(label)
        if seconds(first[place]) is None and any(row[n] for n in telling if n > place):
            break
        name = letters(label) if all(map(is_meant_as_number, rest)) else ""
        if _SUMMARY.fullmatch(name):
            count, is_summary = seen, True
        elif _STATISTIC.fullmatch(name):
            count = seen if is_summary else count
        elif _is_note(row, first):
            count = seen
        else:
            break
    return count


def _is_note(row: Row, first: Row) -> bool:
    """It is marked as one, or is a sentence on its own. A file's name is no sentence."""
    if _NOTE.match(row[0]):  # A transcript may start so too, but in a row like the others.
        return _filled(row) == 1 or _filled(row) != _filled(first)
    is_sentence = len(row[0].split()) > len(first[0].split()) + 1
    is_alone = _filled(row) == 1 < _filled(first)
    return is_alone and is_sentence and not re.search(r"\.[^\W\d]\w*$", row[0])


def _starts_table(row: Row, width: int) -> bool:
    if is_data(row):
        return len(row) >= width
    # A table from pandas or R leaves its first header empty.
    return _filled(row) + (row[:1] == [""] and any(row)) >= width


def _filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")
