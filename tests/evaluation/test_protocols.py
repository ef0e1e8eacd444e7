import numpy as np
import pytest

import mien
from mien import MienError
from mien.evaluation.protocols import divide


def corpus_of(train, valid, test):
    """Two clips of each speaker."""
    sides = np.repeat(["train", "valid", "test"], [2 * train, 2 * valid, 2 * test])
    values = np.arange(len(sides), dtype=float)
    return mien.Corpus.from_arrays(
        {"x": values[:, None, None]}, {"y": values}, split=sides, speaker=values // 2
    )


def people(corpus, side):
    return frozenset(corpus.split(side).clips["speaker"])


@pytest.mark.parametrize(("speakers", "tested", "splits"), [(9, 4, 8), (45, 20, 8), (3, 1, 3)])
def test_dev_splits_divide_only_the_development_speakers(speakers, tested, splits):
    corpus = corpus_of(9, speakers, 9)
    divisions = divide(corpus, "dev-splits", "test").values()
    assert len({people(division, "test") for division in divisions}) == len(divisions) == splits
    for division in divisions:
        valid, test = people(division, "valid"), people(division, "test")
        assert (len(valid), len(test)) == (speakers - tested, tested)
        assert valid | test == people(corpus, "valid")
        assert people(division, "train") == people(corpus, "train")


def test_folds_for_validation_leave_the_test_clips_out():
    corpus = corpus_of(9, 3, 3)
    divisions = divide(corpus, "folds", "valid").values()
    scored = sorted(who for division in divisions for who in people(division, "valid"))
    assert scored == sorted(people(corpus, "train") | people(corpus, "valid"))
    assert all(set(d.clips["speaker"]).isdisjoint(people(corpus, "test")) for d in divisions)


def test_one_development_speaker_cannot_be_split():
    with pytest.raises(MienError, match="two speakers"):
        divide(corpus_of(3, 1, 1), "dev-splits", "test")
