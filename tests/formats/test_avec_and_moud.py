import shutil

import numpy as np
import pytest

import mien
from mien.errors import MienError
from mien.formats.registry import read_source
from mien.formats.request import Request

FRAMES = 12
RECORDINGS = ("train_1", "train_2", "dev_1", "test_1")
RNG = np.random.default_rng(0)


def write_arff(path, rows, *, timed=True):
    names = ["frameTime"] * timed + [f"f{column}" for column in range(rows.shape[1])]
    lines = ["@relation x", "@attribute Instance_name string"]
    lines += [f"@attribute {name} numeric" for name in names] + ["@data", ""]
    for frame, row in enumerate(rows):
        cells = [path.stem, *[f"{frame * 0.04:.2f}"] * timed, *map(str, row)]
        lines.append(",".join(cells).replace("nan", "?"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))
    return rows


def write_sets(folder, widths, recordings=RECORDINGS, **options):
    return {
        (name, recording): write_arff(
            folder / name / f"{recording}.arff", RNG.normal(size=(FRAMES, width)), **options
        )
        for name, width in widths.items()
        for recording in recordings
    }


def write_gold(folder):
    widths = {"arousal": 1, "valence": 1}
    return write_sets(folder / "ratings_gold_standard", widths, RECORDINGS[:3])


def test_avec_2015(tmp_path):
    gold = write_gold(tmp_path)
    gold["arousal", "train_1"][3] = np.nan
    write_arff(tmp_path / "ratings_gold_standard/arousal/train_1.arff", gold["arousal", "train_1"])
    write_sets(tmp_path, {"features_audio": 3})
    widths = {"features_video_appearance": 85, "features_video_geometric": 317}
    sets = write_sets(tmp_path, widths, timed=False)
    for name in widths:
        sets[name, "train_1"][5, 1:] = 0
        write_arff(tmp_path / name / "train_1.arff", sets[name, "train_1"], timed=False)

    corpus = mien.prepare(tmp_path)
    assert (corpus.name, corpus.step, corpus.modality_names) == ("avec2015", 25, ("audio", "video"))
    assert corpus.clips["speaker"].tolist() == list(RECORDINGS)
    assert corpus.clips["split"].tolist() == ["train", "train", "valid", "test"]
    assert corpus.lengths.tolist() == [FRAMES] * 4
    ratings = np.hstack([gold["arousal", "train_1"], gold["valence", "train_1"]])
    np.testing.assert_allclose(corpus.labels[:FRAMES], ratings, rtol=1e-6)
    assert np.isnan(corpus.split("test").labels).all()
    video = corpus.modalities["video"]
    joined = np.hstack([sets[name, "train_1"][:, 1:] for name in widths])
    np.testing.assert_allclose(video.values[:FRAMES], joined, rtol=1e-6)
    assert np.flatnonzero(~video.present).tolist() == [5]


def test_avec_2016_has_features_for_each_dimension(tmp_path):
    write_gold(tmp_path)
    sets = write_sets(tmp_path / "features_ECG", {"arousal": 2, "valence": 2}, timed=False)
    assert len(mien.prepare(tmp_path).layouts["ecg"].columns) == 4
    corpus = mien.prepare(tmp_path, targets=["valence"])
    assert (corpus.name, corpus.task.names) == ("avec2016", ["valence"])
    values = corpus.modalities["ecg"].values[:FRAMES]
    np.testing.assert_allclose(values, sets["valence", "train_1"], rtol=1e-6)
    with pytest.raises(MienError, match="did you mean 'valence'"):
        mien.prepare(tmp_path, targets=["valance"])


def test_recola_averages_its_raters(tmp_path):
    people, raters = ("P16", "P17", "P19"), RNG.normal(size=(FRAMES, 6))
    for dimension in ("arousal", "valence"):
        (folder := tmp_path / "RECOLA-Annotation/emotional_behaviour" / dimension).mkdir(
            parents=True
        )
        for person in people:
            rows = np.column_stack([np.arange(FRAMES) * 0.04, raters])
            header = "time;FM1 ;FM2 ;FM3 ;FF1 ;FF2 ;FF3"
            np.savetxt(folder / f"{person}.csv", rows, "%f", ";", header=header, comments="")
    with pytest.raises(MienError, match="no features or recordings"):
        mien.prepare(tmp_path)
    (tmp_path / "RECOLA-Audio-recordings").mkdir()
    (tmp_path / "RECOLA-Audio-recordings/P16.wav").touch()
    assert read_source(tmp_path, Request()).clips[0].media.endswith("P16.wav")

    write_sets(tmp_path, {"RECOLA-Audio-features": 2}, people)
    corpus = mien.prepare(tmp_path)
    assert (corpus.name, set(corpus.clips["split"])) == ("recola", {"train", "valid", "test"})
    np.testing.assert_allclose(corpus.labels[:FRAMES, 0], raters.mean(axis=1), atol=1e-5)


def test_moud(data, tmp_path):
    (folder := tmp_path / "transcriptions").mkdir()
    shutil.copyfile(data / "formats" / "moud-transcript.csv", folder / "100_makeup.csv")
    (folder / "7_books.csv").write_text(
        "#starttime;#endtime;Speech;sentimentAnnotations\n0;1;pues;0\n1;2.5;sí;1\n", "cp1252"
    )
    (tmp_path / "100_makeup.mp4").touch()
    source = read_source(tmp_path, Request())
    assert (source.name, source.task.targets[0].classes) == ("moud", ("negative", "positive"))
    assert source.labels[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 0, 1]
    clip, last = source.clips[7], source.clips[-1]
    assert (clip.start, clip.end, clip.transcript) == (31.004, 32.6, "ya esta soportable")
    assert (clip.speaker, clip.media) == ("100_makeup", str(tmp_path / "100_makeup.mp4"))
    assert (last.id, last.transcript, last.media) == ("7_books[1]", "sí", None)
    assert read_source(tmp_path, Request(kind="regression")).labels[-3:, 0].tolist() == [-1, 0, 1]
