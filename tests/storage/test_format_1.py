"""Simulated corpora and models that mien 0.1 stored. Every later version must read them alike."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mien

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("name", "corpus"), [("hgmn", "clips"), ("auto", "clips"), ("caf", "recordings")]
)
def test_a_stored_model_predicts_what_it_did(name, corpus):
    model, test = mien.load(STORED / name), mien.Corpus.open(STORED / corpus).split("test")
    expected = pd.read_csv(STORED / f"{name}.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(model.predict(test), expected, check_dtype=False, atol=1e-4)
    scores = json.loads((STORED / "scores.json").read_text())[name]
    assert model.evaluate(test).scores.mean == pytest.approx(scores, abs=1e-4)


def test_a_stored_ensemble_still_knows_its_clips_and_saves_in_the_new_format(tmp_path):
    corpus = mien.Corpus.open(STORED / "clips")
    mien.load(STORED / "auto").save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format"] == 2
    for model in map(mien.load, (STORED / "auto", tmp_path)):
        assert model.evaluate(corpus.split("valid")).first_member_only
        training = corpus.split("train")
        with pytest.raises(mien.MienError, match="trained on these test clips"):
            model.evaluate(training.resplit(["test"] * len(training)))


@pytest.mark.parametrize(("name", "read"), [("hgmn", mien.load), ("clips", mien.Corpus.open)])
def test_a_newer_format_is_refused_by_name(name, read, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    (manifest,) = [*folder.glob("model.json"), *folder.glob("corpus.json")]
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(mien.MienError, match=f"{name} is in format 99"):
        read(folder)
