import shutil

import numpy as np
import pytest
from media_files import tone, write_recording

from mien.corpus.clip import Clip
from mien.corpus.stream import Stream
from mien.errors import MienError
from mien.features import recording
from mien.features.broken import BrokenRecordingError
from mien.features.extraction import Resources, extract_clips
from mien.features.recipe import Recipe
from mien.features.recording import cut_recording, extract_recording
from mien.features.spool import open_spool
from mien.features.text import DEFAULT_WHISPER
from mien.features.voice import voice_extractor

VOICE = Recipe(voice="covarep")
ALL = Recipe(voice="covarep", face="geometry", whisper=DEFAULT_WHISPER)
HERE = Resources(jobs=1)

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def extracted(monkeypatch):
    """The recipe of each extraction in this process."""
    recipes = []

    def spy(clip, recipe, models):
        recipes.append(recipe)
        return extract_recording(clip, recipe, models)

    monkeypatch.setattr(recording, "extract_recording", spy)
    return recipes


def sound_clip(path, *sounds, **fields):
    write_recording(path, sounds, codecs=["pcm_f32le"])
    return Clip(path.stem, media=str(path), **fields)


def test_a_spool_slices_like_an_array():
    samples = np.random.default_rng(0).normal(size=1_500_000).astype("f4")
    with open_spool() as spool:
        for piece in np.array_split(samples, 7):
            spool.append(piece)
            assert spool[:1] == samples[0]
        assert len(spool) == len(samples)
        for stretch in (slice(5, 9), slice(1_400_000, 9_000_000), slice(9, 5), slice(None)):
            np.testing.assert_array_equal(spool[stretch], samples[stretch])


def test_a_stretch_has_the_features_of_its_samples_on_the_recordings_clock(tmp_path):
    samples = np.concatenate([tone(2, hertz=120), tone(12)])
    clip = sound_clip(tmp_path / "a.wav", (0, samples), start=1.5, end=13, transcript="so long")
    record = extract_recording(clip, ALL)
    extractor = voice_extractor("covarep")
    expected = Stream.concatenate([extractor.push(samples[24_000:208_000]), extractor.finish()])
    assert list(record.streams) == ["voice"]
    np.testing.assert_allclose(record.streams["voice"].values, expected.values, atol=1e-3)
    np.testing.assert_allclose(record.streams["voice"].intervals, expected.intervals + 1.5)
    assert [word.text for word in record.words] == ["so", "long"]
    assert 1.5 <= record.words[0].start < record.words[-1].end <= 13


def test_the_voice_is_absent_in_a_gap(tmp_path):
    clip = sound_clip(tmp_path / "a.mkv", (0, tone(1)), (1.5, tone(1)))
    voice = extract_recording(clip, VOICE).streams["voice"]
    np.testing.assert_array_equal(voice.present, np.repeat([True, False, True], [100, 50, 100]))


def test_the_cache_returns_what_was_extracted(tmp_path):
    clip = sound_clip(tmp_path / "a.wav", (0, tone(1)), transcript="¿Qué tal?")
    (entry,) = extract_clips([clip], ALL, HERE)
    cached, direct = entry.read(), extract_recording(clip, ALL)
    assert (cached.words, cached.streams.keys()) == (direct.words, direct.streams.keys())
    np.testing.assert_equal(vars(cached.streams["voice"]), vars(direct.streams["voice"]))


def test_only_what_changed_is_extracted_again(tmp_path, extracted):
    media = sound_clip(tmp_path / "a.wav", (0, tone(1))).media

    def redone(**fields):
        extracted.clear()
        extract_clips([Clip("a", **{"media": media, "transcript": "hi"} | fields)], ALL, HERE)
        return extracted

    assert redone() == [ALL]
    assert redone() == []
    assert redone(media=shutil.copy(media, str(tmp_path / "moved.wav"))) == []
    assert redone(transcript="bye") == [Recipe(whisper=DEFAULT_WHISPER)]
    assert redone(end=0.5) == [ALL]
    for file in (tmp_path / "cache").glob("*.voice.npz"):
        file.write_bytes(file.read_bytes()[:500])
    assert redone() == [VOICE]
    sound_clip(tmp_path / "a.wav", (0, tone(1, hertz=300)))
    assert redone() == [ALL]


def test_a_broken_file_costs_no_other(tmp_path):
    (tmp_path / "noise.mp4").write_bytes(b"noise" * 99)
    clips = [Clip(name, media=str(tmp_path / name)) for name in ("noise.mp4", "gone.mp4")]
    clips += [sound_clip(tmp_path / f"{seconds}.wav", (0, tone(seconds))) for seconds in (1, 2)]
    noise, gone, *entries = extract_clips(clips, VOICE, Resources(jobs=2))
    assert isinstance(noise, BrokenRecordingError)
    assert "noise.mp4 cannot be read" in str(noise)
    assert "There is no file" in str(gone)
    assert [len(entry.read().streams["voice"]) for entry in entries] == [100, 200]


def test_a_wrong_recipe_is_not_blamed_on_the_files(tmp_path):
    clip = sound_clip(tmp_path / "a.wav", (0, tone(1)))
    with pytest.raises(MienError, match="did you mean 'covarep'"):
        extract_clips([clip], Recipe(voice="covarap"), HERE)


def test_a_long_recording_without_speech_is_cut_evenly(tmp_path):
    path = write_recording(tmp_path / "a.wav", [(0, 0 * tone(12))], codecs=["pcm_s16le"])
    assert cut_recording(path, limit=10) == [(0, 4), (4, 8), (8, 12)]
    assert cut_recording(path, limit=15) == []
