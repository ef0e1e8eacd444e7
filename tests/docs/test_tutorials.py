"""Runs the commands and the code of docs/tutorials.md."""

import re
from pathlib import Path

import pandas as pd
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "tutorials.md"


@pytest.fixture
def follow(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)

    def run(title):
        (section,) = [s for s in PAGE.read_text("utf-8").split("\n## ") if s.startswith(title)]
        variables = {}
        for language, block in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
            if language == "python":
                exec(block, variables)
            elif language == "bash":
                for line in block.splitlines():
                    command(line.removeprefix("mien "))
        return variables

    return run


def test_the_researcher(follow, data, tmp_path):
    (tmp_path / "data").symlink_to(data)
    follow("Compare models")
    assert set(pd.read_csv("results/predictions.csv")["model"]) == {
        "hgmn",
        "lmf",
        "svm",
        "constant",
    }


def test_the_scientist(follow, data, tmp_path):
    # Two clips stand in for each of five people: this checks the commands, not the score.
    rows = [
        (f"{person}-{emotion}", data / "media" / f"1001_DFA_{code}_XX.flv", person, emotion)
        for person in "abcde"
        for code, emotion in (("HAP", "happy"), ("SAD", "sad"))
    ]
    table = pd.DataFrame(rows, columns=["id", "media", "speaker", "emotion"])
    table.assign(transcript="Don't forget a jacket.").to_csv(tmp_path / "clips.csv", index=False)
    (tmp_path / "new.mp4").symlink_to(data / "media" / "01-01-03-01-01-02-05.mp4")
    follow("From videos")
    predictions = pd.read_csv("predictions.csv")
    assert predictions["id"].tolist() == ["new"]
    assert (predictions[["weight:text", "weight:voice", "weight:face"]] > 0).all(axis=None)
    assert "<video" in Path("new.html").read_text("utf-8")


def test_the_engineer(follow):
    assert follow("Put a model")["curves"].shape == (1, 50, 2)
