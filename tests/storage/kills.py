"""Kills commands at random moments: `python kills.py FOLDER MOMENTS`.

The victims are forked from this process, so that the moments fall in their work and not in imports.
"""

import io
import math
import multiprocessing
import os
import random
import resource
import shutil
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from toy import toy_arrays

import mien
from mien import cli
from mien.training import checkpoints

SMALL = "--set epochs=3 --set hidden_size=4"
# Each command, what makes an earlier result differ, and the file that holds its result.
COMMANDS = {
    "prepare clips.csv --targets a --features voice=voice.npz": ("--targets b", "corpus.json"),
    f"train corpus --set members=2 {SMALL}": ("--seed 7", "model.json"),
    f"compare corpus --models hgmn --seeds 2 --jobs 1 {SMALL}": ("--seed 7", "predictions.csv"),
    f"tune corpus --model hgmn --trials 3 --jobs 1 {SMALL}": ("--seed 7", "trials.csv"),
}
fork = multiprocessing.get_context("fork")


def run(line):
    sys.argv = ["mien", *line.split()]
    try:
        with redirect_stdout(io.StringIO()):
            cli.main()
    except SystemExit as exit_:
        return exit_.code


def result(name):
    """The result's file, of a folder that must open if it is a corpus or a model."""
    {"corpus.json": mien.Corpus.open, "model.json": mien.load}.get(name, str)("out")
    return Path("out", name).read_bytes()


def restore_earlier():
    shutil.rmtree("out")
    shutil.copytree("earlier", "out")


def fill_the_disk(line):
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    message = run(line)
    assert message.startswith("Error: There is no room to write"), message


def torment(command, other, name, moments):
    line = f"{command} -o out"
    assert not run(f"{command} {other} -o earlier")
    shutil.copytree("earlier", "out")
    Path("earlier/notes.txt").write_text("mine")
    earlier, started = result(name), time.monotonic()
    assert not run(line)
    seconds, unbroken, killed = time.monotonic() - started, result(name), 0
    assert earlier != unbroken

    restore_earlier()
    (victim := fork.Process(target=fill_the_disk, args=[line])).start()
    victim.join()
    assert (victim.exitcode, result(name)) == (0, earlier)

    while killed < moments:
        restore_earlier()
        (victim := fork.Process(target=run, args=[line])).start()
        victim.join(random.uniform(0, 1.3 * seconds))
        victim.kill()
        victim.join()
        killed += victim.exitcode < 0
        assert result(name) in (earlier, unbroken)
        assert not run(line)
        assert result(name) == unbroken
        assert Path("out/notes.txt").read_text() == "mine"
        assert not [*Path().glob(".*checkpoint"), *Path().rglob(".mien-partial-*/new")]
    shutil.rmtree("out")
    shutil.rmtree("earlier")
    print(f"{command.split()[0]} survived {killed} kills")


if __name__ == "__main__":
    folder, moments = sys.argv[1:]
    os.chdir(folder)
    random.seed(0)
    checkpoints.INTERVAL, checkpoints.MOST_TIME = 0, math.inf
    # Drawing would take nearly all the time, and so nearly all the kills.
    cli.train.add_report = cli.compare.add_report = lambda *_: None
    arrays = toy_arrays()
    np.savez("voice.npz", **{str(n): x for n, x in enumerate(arrays["features"]["voice"])})
    table = pd.DataFrame({"speaker": arrays["speaker"], **arrays["labels"]})
    table.to_csv("clips.csv", index_label="id")
    assert not run(f"{next(iter(COMMANDS))} -o corpus")
    for command, (other, name) in COMMANDS.items():
        torment(command, other, name, int(moments))
