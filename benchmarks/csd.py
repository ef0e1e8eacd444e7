"""`mien prepare` on simulated `.csd` files of MOSEI's size, against reading them with h5py.

python benchmarks/csd.py FOLDER [--videos 3200]

The files are written to FOLDER unless they are there, and take 9 GB at full size.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

SEGMENTS_PER_VIDEO = 23_000 / 3_200
SEGMENT_SECONDS, GAP_SECONDS, WORD_SECONDS, PAUSE_SHARE = 7.3, 2.6, 0.33, 0.15
FRAMES = {"COVAREP": (74, 100), "VisualFacet42": (35, 30)}


def steps(lengths):
    edges = np.concatenate([[0], np.cumsum(lengths)])
    return np.column_stack([edges[:-1], edges[1:]])


def simulate_video(segments, rng):
    """By file, the rows and their intervals."""
    means = np.tile([GAP_SECONDS, SEGMENT_SECONDS], segments)
    labelled = steps(means * rng.uniform(0.3, 1.7, len(means)))[1::2]
    seconds = labelled[-1, 1] + GAP_SECONDS
    words = steps(WORD_SECONDS * rng.uniform(0.3, 1.7, int(seconds / WORD_SECONDS)))
    texts = np.where(rng.random((len(words), 1)) < PAUSE_SHARE, b"sp", b"word")
    video = {
        "Labels": (rng.integers(0, 3, (segments, 7)).astype(np.float32), labelled),
        "TimestampedWords": (texts, words),
        "TimestampedWordVectors": (rng.random((len(words), 300), np.float32), words),
    }
    for name, (width, rate) in FRAMES.items():
        count = int(seconds * rate)
        video[name] = rng.random((count, width), np.float32), steps(np.full(count, 1 / rate))
    video["COVAREP"][0][::500, 7] = -np.inf
    return video


def simulate(folder, videos):
    rng, files = np.random.default_rng(0), {}
    folder.mkdir(parents=True, exist_ok=True)
    counts = np.diff(np.round(np.arange(videos + 1) * SEGMENTS_PER_VIDEO).astype(int))
    with ExitStack() as stack:
        for number, segments in enumerate(counts):
            for name, (rows, intervals) in simulate_video(segments, rng).items():
                if name not in files:
                    files[name] = stack.enter_context(
                        h5py.File(folder / f"CMU_MOSEI_{name}.csd", "w")
                    )
                entry = files[name].create_group(f"{name}/data/video{number}")
                entry["features"], entry["intervals"] = rows, intervals


def read(folder):
    """Read every array once, and keep none."""
    for path in folder.glob("*.csd"):
        with h5py.File(path) as file:
            for entry in next(iter(file.values()))["data"].values():
                entry["features"][()], entry["intervals"][()]


def prepare(folder):
    import mien

    with tempfile.TemporaryDirectory(dir=folder) as output:
        mien.prepare(folder, output)


def measure(job, folder):
    """Seconds, and the peak memory in MB."""
    started = time.perf_counter()
    job(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - started, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--videos", type=int, default=3_200)
    options = parser.parse_args()
    if not any(options.folder.glob("*.csd")):
        simulate(options.folder, options.videos)
    size = sum(path.stat().st_size for path in options.folder.glob("*.csd"))
    print(f"{size / 1e9:.1f} GB of simulated files\n{'':10}{'seconds':>8}{'peak MB':>9}")
    # Each job has a new process. The first reading leaves the files in the system's cache.
    for job in (read, read, prepare):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, peak = process.submit(measure, job, options.folder).result()
        print(f"{job.__name__:10}{seconds:8.1f}{peak:9.0f}", flush=True)


if __name__ == "__main__":
    main()
