import itertools

import numpy as np
import pytest
from toy import quick, toy_arrays, toy_corpus

import mien
from mien.inference.explanation import _Probe, explain_each, shapley_values
from mien.models.registry import MODELS

KINDS = {"clip": "classes", "frame": "frame"}


def test_shapley_values_are_mean_gains_over_every_order_of_joining():
    worth = np.random.default_rng(0).normal(size=(2, 2, 2, 2, 3))
    expected = np.zeros((3, 4))
    for order in itertools.permutations(range(4)):
        inside = [0] * 4
        for player in order:
            before = worth[tuple(inside)]
            inside[player] = 1
            expected[:, player] += (worth[tuple(inside)] - before) / 24
    found = shapley_values(lambda inside: worth[tuple(inside.astype(int))], 4)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(("name", "kind"), [(n, KINDS[m.supports[-1]]) for n, m in MODELS.items()])
def test_contributions_add_up_to_the_prediction(name, kind):
    corpus = toy_corpus(kind, ["voice"] if name == "lstm" else ["voice", "face"])
    model = mien.train(corpus, name, settings=quick(name))
    predictions, shares = model.predict(corpus), model.contributions(corpus)
    explanation, own = model.explain(corpus, "4"), predictions["id"] == "4"
    for output, column in enumerate(explanation.outputs):
        parts = shares[[f"{column}:{part}" for part in corpus.modality_names]]
        total = shares[f"{column}:base"] + parts.sum(axis=1)
        np.testing.assert_allclose(total, predictions[column], atol=1e-5)
        np.testing.assert_allclose(explanation.contributions[:, output], parts[own], atol=1e-5)
    assert explanation.importance.shape == (corpus.lengths[4], len(explanation.outputs))
    assert explanation.importance.any() == (name != "constant")


def test_clips_are_explained_with_their_group_and_their_speakers_scaling():
    corpus = mien.Corpus.from_arrays(
        **toy_arrays() | {"group": np.arange(36) // 2 % 3 + 3 * (np.arange(36) // 12)}
    )
    model = mien.train(corpus, "bc-lstm", settings=quick("bc-lstm", scaling="speaker"))
    chosen = np.isin(np.arange(36), [0, 1, 9, 20])
    found = [part.prediction[0] for part in explain_each(model.pipeline, corpus, chosen)]
    np.testing.assert_allclose(found, model.predict(corpus)[["a", "b"]][chosen], atol=1e-5)


def test_importance_costs_nothing_until_it_is_read(monkeypatch):
    corpus, passes, run = toy_corpus(), [], _Probe.run
    model = mien.train(corpus, "hgmn", settings=quick("hgmn"))
    monkeypatch.setattr(_Probe, "run", lambda *given: passes.append(1) or run(*given))
    explanation, steps = model.explain(corpus), corpus.lengths[0]
    assert explanation.word_importance.shape == (0, 2)
    assert len(passes) == 1 + 4
    assert explanation.importance_by_modality.shape == (steps, 2, 2)
    assert len(passes) == 1 + 4 + 2 * (1 + steps)


def test_a_recording_is_explained_alike_in_stretches(monkeypatch):
    corpus = toy_corpus("frame")
    model = mien.train(corpus, "caf", settings=quick("caf", pool=2))
    whole = model.explain(corpus).importance
    monkeypatch.setattr("mien.training.batching._STEPS_AT_ONCE", 4)
    np.testing.assert_allclose(model.explain(corpus).importance, whole, atol=1e-5)


def test_leaving_a_modality_out_is_the_same_as_a_corpus_without_it():
    arrays = toy_arrays()
    corpus = mien.Corpus.from_arrays(**arrays)
    model = mien.train(corpus, "auto", settings=quick("auto"))
    arrays["features"]["face"] = [rows * np.nan for rows in arrays["features"]["face"]]
    faceless = mien.Corpus.from_arrays(**arrays).split("test")
    trials = model.evaluate(corpus.split("test"), robustness=True).robustness
    (removed,) = [scores for fault, scores in trials.items() if fault.modality == "face"]
    assert removed.mean == pytest.approx(model.evaluate(faceless).scores.mean, abs=1e-5)
    assert (model.predict(faceless)[["weight:voice", "weight:face"]] == [1, 0]).all(axis=None)
    assert not model.contributions(faceless)["a:face"].any()
    assert [fault.kind for fault in trials] == ["removed"] * 2 + ["dropped"] * 4 + ["noisy"] * 4


def test_a_planted_cause_is_found():
    random = np.random.default_rng(0)
    voice, face = random.normal(0, 1, (2, 400, 12, 4))
    labels, places = random.choice([-1.0, 1.0], 400), random.integers(0, 12, 400)
    face[np.arange(400), places, 0] = 4 * labels
    corpus = mien.Corpus.from_arrays(
        {"voice": voice, "face": face}, {"y": labels}, distinct_speakers=True
    )
    model = mien.train(corpus, "auto", settings={"members": 2, "hidden_size": 16, "epochs": 25})
    test = corpus.split("test")
    shares = model.contributions(test)
    assert shares["y:face"].abs().mean() > 3 * shares["y:voice"].abs().mean()
    found = [
        (model.explain(test, name).importance[:, 0] * labels[int(name)]).argmax()
        == places[int(name)]
        for name in test.clips["id"][:30]
    ]
    assert np.mean(found) >= 0.9


def test_a_planted_moment_is_found_in_a_long_recording():
    random = np.random.default_rng(0)
    events = (random.random((10, 200, 1)) < 0.02) * 3.0
    events[0] = 0
    events[0, 150] = 3
    curves = [np.convolve(row[:, 0], [1, 0.7, 0.4])[:200] for row in events]
    features = {"x": events + random.normal(0, 0.1, events.shape)}
    split = ["test", "valid", *["train"] * 8]
    corpus = mien.Corpus.from_arrays(features, {"y": curves}, rate=10, split=split)
    model = mien.train(corpus, "lstm", settings={"hidden_size": 8, "learning_rate": 0.02})
    assert model.explain(corpus).importance[:, 0].argmax() == 150
