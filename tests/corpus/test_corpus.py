import json
import pickle

import numpy as np
import pandas as pd
import pytest
from toy import toy_arrays, toy_corpus

from mien import Corpus, MienError


def test_what_goes_in_comes_out_after_saving(tmp_path):
    arrays = toy_arrays()
    arrays["features"]["face"][0] = None
    arrays["features"]["voice"][3][1, 2] = np.inf
    Corpus.from_arrays(**arrays, ids=[f"{n:03}" for n in range(36)]).save(tmp_path / "c")
    corpus = Corpus.open(tmp_path / "c")

    voice = np.concatenate(arrays["features"]["voice"]).astype(np.float32)
    np.testing.assert_array_equal(
        corpus.modalities["voice"].values, np.where(np.isinf(voice), np.nan, voice)
    )
    assert corpus.store.manifest.missing_values == {"voice": 1, "face": 0}
    assert corpus.covers(corpus.modalities["face"]).tolist() == [False] + [True] * 35
    assert corpus.clips["id"][7] == "007"
    np.testing.assert_allclose(
        corpus.select(targets=["b"]).labels[:, 0], arrays["labels"]["b"], rtol=1e-6
    )


def test_pandas_columns_are_taken_by_position():
    table = pd.DataFrame({"x": [np.full((2, 1), n) for n in range(3)], "y": range(3)})[::-1]
    features = {"x": table["x"], "wide": pd.DataFrame(np.arange(9).reshape(3, 3))}
    corpus = Corpus.from_arrays(features, table[["y"]], distinct_speakers=True)
    assert corpus.labels[:, 0].tolist() == [2, 1, 0]
    assert corpus.modalities["x"].values[corpus.starts, 0].tolist() == [2, 1, 0]
    assert corpus.modalities["wide"].values[0].tolist() == [0, 1, 2]


def test_rows_of_nan_and_infinity_are_absent_and_counted():
    corpus = Corpus.from_arrays({"x": [[[1, 2], [np.nan, np.nan], [np.inf, -np.inf]]]})
    assert corpus.modalities["x"].present.tolist() == [True, False, False]
    assert corpus.store.manifest.missing_values == {"x": 4}


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"labels": {"y": [1, "two", 3]}}, "'two' among numbers"),
        ({"labels": {"y": [[1, 2]] * 3, "z": [[1]] * 3}, "rate": 1}, "differ in length"),
        ({"rates": {"x": -1}}, "cannot be -1"),
        ({"features": {"x": [[[1], [1, 2]]] * 3}}, "several widths"),
        ({"split": [0, 1, 2]}, "not a split"),
    ],
)
def test_mistakes_in_arrays_are_named(mistake, complaint):
    with pytest.raises(MienError, match=complaint):
        Corpus.from_arrays(**{"features": {"x": np.ones((3, 2, 1))}} | mistake, speaker=[*"abc"])


def test_a_view_pickles_without_its_features():
    corpus = toy_corpus(clips=600)
    view = corpus.split("test").select(modalities=["face"])
    copy = pickle.loads(pickle.dumps(view))
    np.testing.assert_array_equal(copy.labels, view.labels)
    assert len(pickle.dumps(view)) < corpus.modalities["face"].values.nbytes / 2


def test_the_fingerprint_follows_the_data():
    assert toy_corpus().fingerprint == toy_corpus().fingerprint != toy_corpus(seed=1).fingerprint


@pytest.mark.parametrize("seed", range(8))
def test_made_splits_and_folds_keep_speakers_apart(seed):
    random = np.random.default_rng(seed)
    speakers = random.integers(0, random.integers(4, 30), 60)
    corpus = Corpus.from_arrays(
        {"x": np.ones((60, 2, 1))}, {"y": random.random(60)}, speaker=speakers
    )
    tested = []
    for view in (corpus, *map(corpus.for_fold, corpus.folds)):
        assert (view.clips.groupby("speaker")["split"].nunique() == 1).all()
        assert set(view.clips["split"]) == {"train", "valid", "test"}
        tested += [] if view is corpus else view.split("test").clips["id"].tolist()
    assert sorted(tested) == sorted(corpus.clips["id"])


def test_no_split_is_invented_without_speakers():
    arrays = {"x": np.ones((9, 2, 1))}, {"y": range(9)}
    with pytest.raises(MienError, match="--distinct-speakers"):
        Corpus.from_arrays(*arrays)
    assert len(Corpus.from_arrays(*arrays, distinct_speakers=True).split("test")) == 2


def test_validation_is_taken_from_the_training_speakers():
    arrays = toy_arrays()
    arrays["split"][arrays["split"] == "valid"] = "train"
    corpus = Corpus.from_arrays(**arrays)
    assert [len(corpus.split(side)) for side in ("train", "valid", "test")] == [24, 6, 6]


def test_a_speaker_on_both_sides_is_reported(caplog):
    Corpus.from_arrays(**toy_arrays() | {"speaker": ["ann"] * 36})
    assert "'ann', are in more than one split" in caplog.text


def test_a_damaged_or_newer_corpus_is_refused_by_name(tmp_path):
    toy_corpus().save(tmp_path)
    for path in tmp_path.iterdir():
        whole = path.read_bytes()
        for damaged in (whole[: len(whole) // 2], bytes([whole[0] ^ 1]) + whole[1:]):
            path.write_bytes(damaged)
            with pytest.raises(MienError, match=f"{path.name} is damaged"):
                Corpus.open(tmp_path)
        path.write_bytes(whole)
    (tmp_path / "corpus.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(MienError, match="newer mien"):
        Corpus.open(tmp_path)


def test_a_folder_that_holds_something_else_is_never_overwritten(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(MienError, match="something else"):
        toy_corpus().save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_corpus_whose_folder_was_replaced_is_never_read_as_the_new_one(tmp_path):
    toy_corpus(seed=0).save(tmp_path / "corpus")
    opened = Corpus.open(tmp_path / "corpus")
    sent = pickle.dumps(opened)
    toy_corpus(seed=1).save(tmp_path / "corpus")
    for stale in (opened, pickle.loads(sent)):
        with pytest.raises(MienError, match="prepared anew"):
            _ = stale.labels
