"""Each default descriptor against a known pulse, Praat, openSMILE or its literal formula."""

import numpy as np
import opensmile
import pytest
from features.voice.oracles import against_praat, against_pulses, read_sound
from features.voice.synthetic_voice import RATE, steady, table, vowel
from scipy import fft, linalg, signal

from mien.features.voice.filters import inverse_filter

NOISE = np.random.default_rng(0).normal(0, 0.05, RATE).astype(np.float32)
VOICED_ONLY = ["f0", "naq", "qoq", "h1_h2", "psp", "rd", "mdq", "jitter", "shimmer", "hnr"]


def without_rumble(sound):
    window = signal.windows.hann(643)[1:-1]
    return sound - np.convolve(sound, window / window.sum(), "same")


@pytest.fixture(scope="module")
def pulses():
    return against_pulses([90, 130], "aeo")


@pytest.fixture(scope="module")
def speech(data):
    return [read_sound(path) for path in sorted((data / "ravdess/audio").iterdir())[::60]]


@pytest.mark.parametrize(
    ("column", "error"), [("naq", 0.005), ("qoq", 0.005), ("h1_h2", 0.3), ("rd", 0.15)]
)
def test_pulse_shape_is_recovered_through_a_vocal_tract(pulses, column, error):
    assert (pulses[column] - pulses[f"true_{column}"]).abs().median() < error


@pytest.mark.parametrize("column", ["naq", "qoq", "h1_h2", "rd", "psp", "mdq", "peak_slope"])
def test_voice_quality_runs_from_tense_to_lax(pulses, column):
    truth = pulses.get(f"true_{column}", pulses.true_rd)
    sign = -1 if column == "peak_slope" else 1
    for _, one_vowel in pulses.groupby(["true_f0", "vowel"]):
        assert sign * one_vowel[column].corr(truth, method="spearman") > 0.8


@pytest.mark.parametrize("f0", [62, 85, 133, 220, 347, 580])
@pytest.mark.parametrize("name", "aiu")
def test_pitch_over_its_range(f0, name):
    rows = table(vowel(f0, name=name, snr=20)).iloc[5:-5]
    np.testing.assert_allclose(rows.f0, f0, rtol=0.01)


def test_pitch_and_voicing_are_on_the_recordings_clock():
    periods = 1 / np.geomspace(100, 300, 150)
    rows = table(np.pad(vowel(periods=periods), RATE // 2))
    middles = 0.5 + np.cumsum(periods) - periods / 2
    inside = rows.loc[0.55 : middles[-1] - 0.05]
    np.testing.assert_allclose(inside.f0, np.interp(inside.index, middles, 1 / periods), rtol=0.01)
    voiced = rows.index[rows.voiced == 1]
    assert [voiced[0], voiced[-1]] == pytest.approx([0.5, middles[-1]], abs=0.025)


@pytest.mark.parametrize(
    "sound", [NOISE, 0 * NOISE, 1e-4 * vowel()], ids=["noise", "none", "faint"]
)
def test_measures_of_the_cycles_are_missing_without_a_voice(sound):
    rows = table(sound)
    assert (rows.voiced == 0).all()
    assert rows[VOICED_ONLY].isna().all(axis=None)


@pytest.mark.parametrize("spread", [0.005, 0.01, 0.02])
def test_known_jitter(spread):
    periods = (1 + spread * np.random.default_rng(1).normal(size=200)) / 110
    truth = np.abs(np.diff(periods)).mean() / periods.mean()
    assert table(vowel(periods=periods)).jitter.mean() == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("spread", [0.02, 0.05, 0.1])
def test_known_shimmer(spread):
    gains = 1 + spread * np.random.default_rng(1).normal(size=200)
    truth = np.abs(np.diff(gains)).mean() / gains.mean()
    rows = table(vowel(110, seconds=1.8, gains=gains))
    assert rows.shimmer.mean() == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("snr", [5, 15, 25])
def test_known_noise(snr):
    assert steady(vowel(snr=snr)).hnr == pytest.approx(snr, abs=0.5)


def test_real_speech_agrees_with_praat(speech):
    frames, clips = against_praat(speech)
    assert (frames.f0.isna() == frames.praat_f0.isna()).mean() > 0.92
    error = (frames.f0 / frames.praat_f0 - 1).abs().dropna()
    assert error.median() < 0.005
    assert (error > 0.2).mean() < 0.03
    for column in ("jitter", "shimmer", "hnr"):
        assert clips[column].corr(clips[f"praat_{column}"]) > 0.6
        assert (clips[column] / clips[f"praat_{column}"]).median() == pytest.approx(1, abs=0.4)


def test_loudness_follows_opensmiles(speech):
    sound = np.concatenate(speech[:6])
    theirs = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, "lld").process_signal(sound, RATE)
    ours = table(sound).loudness.iloc[1 : len(theirs) + 1]
    assert np.corrcoef(ours, theirs.Loudness_sma3)[0, 1] > 0.97


def test_nine_decibels_double_loudness():
    assert steady(8**0.5 * NOISE).loudness == pytest.approx(2 * steady(NOISE).loudness, rel=1e-4)


def test_mfcc_and_flux_equal_their_literal_formulas():
    sound = vowel(snr=20)
    clean, window = without_rumble(sound), np.hamming(400)
    mels = 2595 * np.log10(1 + np.arange(257) * RATE / 512 / 700)
    edges = np.linspace(2595 * np.log10(1 + 20 / 700), mels[-1], 28)

    def bands(row):
        frame = clean[160 * row + 80 - 200 :][:400] * window
        power = np.abs(np.fft.rfft(frame, 512)) ** 2 / np.sum(window**2)
        return np.array([power @ np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(26)])

    rows = table(sound)
    for row in (10, 31):
        cepstrum = fft.dct(np.log(bands(row)), norm="ortho")[:13]
        np.testing.assert_allclose(rows.filter(like="mfcc").iloc[row], cepstrum, atol=1e-4)
        flux = np.abs(10 * np.log10(bands(row) / bands(row - 1))).mean()
        assert rows.spectral_flux.iloc[row] == pytest.approx(flux, abs=1e-4)


def test_peak_slope_equals_its_literal_formula():
    sound, peaks = vowel(snr=20), []
    for hertz in 125 * 2 ** np.arange(7):
        t = np.arange(-500, 501) / RATE
        wavelet = -np.cos(2 * np.pi * hertz * t) * np.exp(-((2 * hertz * t) ** 2) / 2)
        band = np.convolve(without_rumble(sound), wavelet, "same")
        peaks.append(np.abs(band[160 * 30 + 80 - 320 :][:640]).max())
    slope, _ = np.polyfit(np.arange(7), np.log10(peaks), 1)
    assert table(sound).peak_slope.iloc[30] == pytest.approx(slope, abs=1e-3)


@pytest.mark.parametrize("order", [1, 3, 18])
def test_linear_prediction_solves_the_normal_equations(order):
    frame = signal.lfilter([1], [1, -1.2, 0.7], NOISE[:640]).astype(np.float32)
    r = np.correlate(frame, frame.astype(float), "full")[639:]
    expected = np.append(1, -linalg.solve_toeplitz(r[:order], r[1 : order + 1]))
    np.testing.assert_allclose(inverse_filter(frame[None], order)[0, ::-1], expected, atol=1e-4)
