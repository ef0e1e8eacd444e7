import gzip

import numpy as np
import pytest

import mien
from mien import MienError


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Write a table and the files that it names, and prepare it."""
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", **{name: np.full((3, 2), float(n)) for n, name in enumerate("abcd")})

    def run(table, files=(), **options):
        for name, text in {"clips.csv": table, **dict(files)}.items():
            (tmp_path / name).write_text(text)
        return mien.prepare("clips.csv", **{"features": {"x": "x.npz"}, **options})

    return run


def labelled(*labels, header="y"):
    splits = ["train", "train", "dev", "Test"]
    rows = map(",".join, zip("abcd", splits, labels, strict=True))
    return "\n".join([f"id,split,{header}", *rows])


def test_numbers_are_regressed_and_an_empty_cell_is_unlabelled(prepare):
    corpus = prepare(labelled("1", "", "2.5", "0"), targets=["y"])
    assert corpus.task.kind == "regression"
    np.testing.assert_array_equal(corpus.labels[:, 0], [1, np.nan, 2.5, 0])
    assert corpus.clips["split"].tolist() == ["train", "train", "valid", "test"]


def test_text_is_classified_whatever_its_case(prepare):
    corpus = prepare(labelled("sad", "Happy", " SAD ", "sad"), targets=["y"])
    assert corpus.task.targets[0].classes == ("Happy", "sad")
    assert corpus.labels[:, 0].tolist() == [1, 0, 1, 1]


def test_the_task_can_be_overridden(prepare):
    classes = prepare(labelled("10", "2", "2", "10"), targets=["y"], task="classes")
    assert classes.task.targets[0].classes == ("2", "10")
    table = labelled("yes,0", "no,2", "No,0", ",1", header="y,z")
    labels = prepare(table, targets=["y", "z"], task="multilabel").labels
    np.testing.assert_array_equal(labels, [[1, 0], [0, 2], [0, 0], [np.nan, 1]])


def test_raters_are_averaged(prepare):
    table = labelled("1,3,9", "2,,9", ",,9", "0,1,9", header="y_1,y_2,y_std")
    np.testing.assert_array_equal(prepare(table, targets=["y"]).labels[:, 0], [2, 2, np.nan, 0.5])


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (labelled("1", "2", "three", "4"), "row 4: 'three' in column 'y' is not a number"),
        (
            labelled("sad", "glad", "sad", "gald"),
            "row 5: class 'gald' of 'y' is in no training row",
        ),
        ("id,y\na,1\nb,2\na,3", "row 4: id 'a' is also in row 2"),
        ("id,y,split\na,1,tarin", "row 2: 'tarin' is not a split"),
        ("id,y\na,1\nb,2\nc,3", "--distinct-speakers"),
        ("name,y\na,1", "no `id` or `media` column"),
        ("id,y\nq,1", "no array for any id"),
    ],
)
def test_mistakes_are_named(prepare, table, complaint):
    with pytest.raises(MienError, match=complaint):
        prepare(table, targets=["y"])


def test_annotations_clocks_and_reliability(prepare):
    np.save("body.npy", np.arange(8.0)[:, None])
    files = {
        "face.csv": "time,smile,sure\n0,1,1\n0.5,3,0.5\n1,inf,1\n1.5,7,0\n",
        "ratings.csv": "time,arousal:ann,arousal:bo\n1,1,3\n2,5,\n",
    }
    rows = [f"{n},s{n},face.csv,body.npy,ratings.csv" for n in range(3)]
    corpus = prepare(
        "\n".join(["id,speaker,face,body,annotations", *rows]),
        files,
        targets=["arousal"],
        features=["face", "body"],
        rates={"body": 4},
        reliability={"face": "sure"},
    ).subset([0])
    face, body = corpus.modalities.values()
    assert (corpus.task.resolution, corpus.step, face.layout.columns) == ("frame", 1, ("smile",))
    np.testing.assert_array_equal(corpus.labels[:, 0], [np.nan, 2])
    assert face.values[:2, 0].tolist() == [2, 7]
    assert face.reliability[:2].tolist() == [0.75, 0]
    assert body.values[:2, 0].tolist() == [1.5, 5.5]


def test_feature_files_must_exist_and_agree(prepare):
    files = {"1.csv": "u,v\n1,2\n", "2.csv": "u,w\n1,2\n"}
    with pytest.raises(MienError, match=r"row 3: there is no file .*3\.csv"):
        prepare("id,f\na,1.csv\nb,3.csv", files, features=["f"])
    with pytest.raises(MienError, match=r"'b'.*column 'w' instead of 'v'"):
        prepare("id,f\na,1.csv\nb,2.csv", files, features=["f"])


def test_words_are_looked_up_without_regard_to_case(prepare):
    with gzip.open("glove.txt.gz", "wt") as file:
        file.write("Good 9 9\ngood 1 2\n. . . 7 7\ndont 3 4\nParis 5 6\n")
    corpus = prepare('id,transcript\na,"GOOD, don’t zzz paris!"\nb,', word_vectors="glove.txt.gz")
    text = corpus.modalities["text"]
    assert corpus.lengths[0] == 4
    assert text.values[:4].tolist() == [[1, 2], [3, 4], [0, 0], [5, 6]]
    assert text.present[:4].tolist() == [True, True, False, True]
    assert corpus.covers(text).tolist() == [True, False]


def test_a_pickled_array_is_not_loaded(prepare):
    np.savez("x.npz", a=np.array([print], dtype=object))
    with pytest.raises(MienError, match="allow_pickle"):
        prepare("id\na")
