"""Speech put together from words that espeak-ng says one at a time, so their times are known."""

import io
import shutil
import subprocess
import wave
from functools import cache

import numpy as np
import pytest
from scipy.signal import resample_poly

from mien.corpus.stream import Word
from mien.features.text import split_words

RATE = 16_000
ENGLISH = (
    "I thought the movie was really wonderful, although my brother fell asleep before the ending."
    " Nobody expected such a quiet story to become popular, but people keep talking about it."
)
SPANISH = (
    "La verdad es que compré este champú porque mi hermana me dijo que era muy bueno,"
    " pero después de una semana tengo el pelo seco y no lo voy a usar más."
)
NUMBERS = "In 1995 Zorblatt paid 250 dollars for 12 well-known flurbish paintings and 3 chairs"


@cache
def say(text, voice):
    """The text's samples, without the silence around them."""
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng, which speaks the test words, is not installed")
    command = ["espeak-ng", "--stdout", "-v", voice, text]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as sound:
        pcm = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
        samples = resample_poly(pcm / 32768, RATE, sound.getframerate()).astype(np.float32)
    audible = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[audible[0] : audible[-1] + 1]


def speak(transcript, voice="en-us", *, noise=0.002, seed=0):
    """Audio and its true words. Most words follow at once, and some after a pause."""
    random = np.random.default_rng(seed)
    pieces, words, length = [], [], 0
    for word in split_words(transcript):
        pause = np.zeros(int(RATE * random.choice([0, 0, 0, 0.1, 0.4]) if words else RATE // 2))
        sound = say(word, voice)
        pieces += [pause, sound]
        length += len(pause) + len(sound)
        words.append(Word(word, (length - len(sound)) / RATE, length / RATE))
    audio = np.concatenate([*pieces, np.zeros(RATE // 2)])
    return (audio + noise * random.standard_normal(len(audio))).astype(np.float32), words


def music(seconds, seed=0):
    """Plucked chords, four to a second."""
    random = np.random.default_rng(seed)
    time = np.arange(RATE // 4) / RATE
    roots = 220 * 2 ** (random.choice([0, 2, 4, 5, 7, 9, 12], 4 * seconds) / 12)
    overtones = np.outer([1, 1.25, 1.5], np.arange(1, 5)).ravel()
    chords = [
        (np.sin(2 * np.pi * root * np.outer(time, overtones)) / overtones).sum(1) for root in roots
    ]
    return (0.05 * np.array(chords) * np.exp(-6 * time)).ravel().astype(np.float32)


def boundary_errors(found, truth):
    """Seconds between each start and end and the true one."""
    assert [word.text for word in found] == [word.text for word in truth]
    return np.abs([(a.start - b.start, a.end - b.end) for a, b in zip(found, truth, strict=True)])


def insert(audio, words, index, extra):
    """The recording with `extra` samples before one of its words."""
    at, delay = round(words[index].start * RATE), len(extra) / RATE
    later = [Word(word.text, word.start + delay, word.end + delay) for word in words[index:]]
    return np.concatenate([audio[:at], extra, audio[at:]], dtype=np.float32), words[:index] + later


def assert_in_order(words, seconds):
    edges = np.array([(word.start, word.end) for word in words]).reshape(-1, 2)
    assert (edges[:, 0] < edges[:, 1]).all()
    assert (np.diff([0, *edges.ravel(), seconds]) >= 0).all()


class Looped:
    """A recording that repeats `audio`, is never whole in memory and notes its longest read."""

    def __init__(self, audio, times):
        self.audio, self.length, self.longest_read = audio, len(audio) * times, 0

    def __len__(self):
        return self.length

    def __getitem__(self, stretch):
        start, stop, _ = stretch.indices(self.length)
        self.longest_read = max(self.longest_read, stop - start)
        return self.audio[np.arange(start, stop) % len(self.audio)]
