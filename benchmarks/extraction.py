"""Default extraction, end to end: python benchmarks/extraction.py speed|memory VIDEO TRANSCRIPT

VIDEO is a few seconds of a talking face, and is repeated to make longer recordings.
"""

import itertools
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import pandas as pd
from av.video.reformatter import VideoReformatter

import mien
from mien.corpus.clip import Clip
from mien.features.decoding import measure
from mien.features.recipe import Recipe
from mien.features.text import DEFAULT_WHISPER
from mien.files import cache_folder

RUNS = 3


def repeated(video, path, seconds, transcript):
    """Copy the video's packets over and over, and return a table that names the result."""
    length = Fraction(measure(video)).limit_denominator(1000)
    copies = round(seconds / length)
    with av.open(video) as source, av.open(path, "w") as target:
        tracks = [target.add_stream_from_template(stream) for stream in source.streams]
        for copy in range(copies):
            with av.open(video) as again:
                for packet in again.demux():
                    if packet.dts is not None:
                        shift = round(copy * (length + Fraction(1, 100)) / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = tracks[packet.stream.index]
                        target.mux(packet)
    row = {"media": path.name, "transcript": " ".join([transcript] * copies)}
    pd.DataFrame([row]).to_csv(path.with_suffix(".csv"), index=False)
    return path.with_suffix(".csv")


def decode_to_rgb(video):
    reformatter = VideoReformatter()
    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        for frame in container.decode(video=0):
            reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def speed(video, transcript, scratch):
    """Each run has an empty cache. The best of several leaves out loading the models."""
    recording = scratch / "talk.mp4"
    given = repeated(video, recording, 30, transcript)
    unheard = scratch / "unheard.csv"
    unheard.write_text(f"media\n{recording.name}\n")
    works = {
        "decoding to RGB": lambda: decode_to_rgb(recording),
        "prepare, with a transcript": lambda: mien.prepare(given),
        "prepare, with Whisper": lambda: mien.prepare(unheard),
    }
    runs = []
    for run, (name, work) in itertools.product(range(RUNS), works.items()):
        os.environ["MIEN_CACHE"] = str(scratch / f"{run} {name}")
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((name, time.perf_counter() - wall, time.process_time() - cpu))
    best = pd.DataFrame(runs, columns=["work", "seconds", "CPU seconds"]).groupby("work").min()
    best["× real time"] = measure(recording) / best["seconds"]
    best["× decoding"] = best["seconds"] / best.loc["decoding to RGB", "seconds"]
    return best


def shrunk(video, path):
    """A copy at 320 × 180 and two frames a second, so that an hour of it is quick to work on."""
    with av.open(video) as source, av.open(path, "w") as target:
        pictures = target.add_stream("mpeg4", 2, width=320, height=180, bit_rate=200_000)
        sound = target.add_stream_from_template(source.streams.audio[0])
        written = 0
        for packet in source.demux():
            if packet.stream.type == "audio" and packet.dts is not None:
                packet.stream = sound
                target.mux(packet)
            for frame in packet.decode() if packet.stream.type == "video" else ():
                if frame.time >= written / 2 and frame.time + 0.5 < measure(video):
                    frame.pts, frame.time_base, written = written, Fraction(1, 2), written + 1
                    target.mux(pictures.encode(frame))
        target.mux(pictures.encode())
    return path


def peaks(table):
    """In a fresh process: megabytes at the peak of extraction alone, and of all of `prepare`."""
    from mien.features.extraction import Resources, extract_clips

    def peak():
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6

    media, transcript = pd.read_csv(table).iloc[0]
    clip = Clip("", media=str(table.parent / media), transcript=transcript)
    recipe = Recipe(voice="covarep", face="geometry", whisper=DEFAULT_WHISPER)
    (entry,) = extract_clips([clip], recipe, Resources())
    features = sum(file.stat().st_size for file in entry.files.values()) / 1e6
    found = {"features": features, "extraction peak": peak()}
    corpus = mien.prepare(table)
    stored = sum(file.stat().st_size for file in corpus.store.folder.iterdir()) / 1e6
    return found | {"corpus": stored, "prepare peak": peak()}


def memory(video, transcript, scratch):
    os.environ["MIEN_CACHE"] = str(scratch / "cache")
    small, rows = shrunk(video, scratch / "small.mp4"), {}
    for minutes in (6, 60):
        table = repeated(small, scratch / f"{minutes}.mp4", 60 * minutes, transcript)
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
            rows[f"{minutes} minutes, in MB"] = fresh.submit(peaks, table).result()
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    which, video, transcript = sys.argv[1:]
    os.environ.setdefault("MIEN_FACE_MODELS", str(cache_folder("face-models")))
    with tempfile.TemporaryDirectory() as scratch:
        table = {"speed": speed, "memory": memory}[which](Path(video), transcript, Path(scratch))
    print(table.round(2).to_string())
