import numpy as np
import opensmile
from features.voice.synthetic_voice import RATE, table, vowel

VOWEL = vowel(150, snr=25)
SYLLABLE = np.pad(VOWEL - VOWEL.mean(), 4000)


def test_rows_are_means_of_opensmiles_frames_even_across_blocks():
    sound = np.resize(SYLLABLE, 23 * RATE)
    sound = np.round(sound * 2**15) / 2**15
    ours = table(sound, "opensmile")
    assert ours.shape == (575, 76)
    for level in ("lld", "lld_de"):
        smile = opensmile.Smile(opensmile.FeatureSet.IS10, level)
        frames = smile.process_signal(np.pad(sound, (120, 0)), RATE).iloc[: 4 * 570]
        theirs = frames.groupby(np.arange(len(frames)) // 4).mean()
        theirs = theirs.filter(regex="loudness|mfcc|logMel|lsp")
        np.testing.assert_allclose(ours[theirs.columns].iloc[:570], theirs, atol=1e-3)


def test_pitch_is_missing_rather_than_pulled_towards_zero():
    rows = table(SYLLABLE, "opensmile")
    assert rows.filter(regex="F0final|jitter|shimmer").loc[:0.15].isna().all(axis=None)
    assert rows.F0final_sma.count() > 10
    np.testing.assert_allclose(rows.F0final_sma.dropna(), 150, rtol=0.05)
    np.testing.assert_allclose(rows.F0final_sma_de.dropna(), 0, atol=2)


def test_samples_beyond_full_scale_do_not_wrap_around():
    square = np.resize(np.repeat([1.0, -1.0], 40), RATE)
    over, under = (table(gain * square, "opensmile").iloc[3:-3] for gain in (1.5, 0.9999))
    np.testing.assert_allclose(over.filter(like="mfcc"), under.filter(like="mfcc"), atol=0.1)
