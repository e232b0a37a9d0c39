"""Degraded copies of training speech: telephone lines, rooms, noise and level."""

import io

import numpy as np
import soundfile

from dtmn_cli.audio.resample import resample

TELEPHONE_RATE = 8000
TELEPHONE_BAND = (300.0, 3400.0)
CODECS = ("ULAW", "ULAW", "ALAW", "GSM610", "IMA_ADPCM")
SNR_DB = (3.0, 22.0)
REVERBERATION_SECONDS = (0.15, 0.7)
MURMUR_VOICES = 8
GAIN_DB = (-6.0, 6.0)


def _filtered(samples: np.ndarray, gains: np.ndarray, size: int) -> np.ndarray:
    return np.fft.irfft(np.fft.rfft(samples, size) * gains, size)[: len(samples)]


def _fft_size(samples: int) -> int:
    return 1 << max(samples - 1, 1).bit_length()


def telephone(samples: np.ndarray, rate: int, codec: str, band_limit: bool = True) -> np.ndarray:
    """Pass through an 8 kHz line and one of libsndfile's codecs."""
    line = resample(samples, rate, TELEPHONE_RATE)
    if band_limit:
        size = _fft_size(len(line) + 256)
        hertz = np.fft.rfftfreq(size, 1 / TELEPHONE_RATE).clip(1)
        low, high = TELEPHONE_BAND
        line = _filtered(
            line, ((1 + (low / hertz) ** 8) * (1 + (hertz / high) ** 32)) ** -0.5, size
        )
    coded = io.BytesIO()
    soundfile.write(coded, line.clip(-1, 1), TELEPHONE_RATE, codec, format="WAV")
    coded.seek(0)
    decoded, _ = soundfile.read(coded, len(line), dtype="float32")
    return resample(decoded, TELEPHONE_RATE, rate)[: len(samples)]


def mix(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Add `noise` at a signal-to-noise ratio measured over the whole clip."""
    scale = np.sqrt(np.mean(samples**2) / (np.mean(noise**2) + 1e-20) / 10 ** (snr_db / 10))
    return np.asarray(samples + scale * noise, np.float32)


def _noise(length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Noise of a random colour, with random resonances, whose level may wander."""
    size = _fft_size(length)
    octaves = np.log2(np.fft.rfftfreq(size, 1 / rate).clip(60) / 60)
    decibels = np.interp(octaves, np.linspace(0, octaves[-1], 14), rng.normal(0, 4, 14))
    decibels -= rng.uniform(0, 6) * octaves
    noise = _filtered(rng.standard_normal(length), 10 ** (decibels / 20), size)
    knots = rng.normal(0, rng.uniform(0, 0.5), 2 + 5 * length // rate)
    level = np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots)
    return np.asarray(noise * np.exp(level))


def _murmur(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Voices in the background, from the clip itself played backwards at other speeds."""
    time = np.arange(len(samples))
    speeds, starts = rng.uniform(0.6, 1.6, (MURMUR_VOICES, 1)), rng.random((MURMUR_VOICES, 1))
    places = (starts * len(samples) - speeds * time) % len(samples)
    return np.asarray(np.interp(places, time, samples).sum(axis=0))


def _reverberate(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Convolve with a direct path and an exponentially decaying tail, keeping the level."""
    taps = int(rng.uniform(*REVERBERATION_SECONDS) * rate)
    response = rng.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / taps)
    response *= 10 ** (-rng.uniform(0, 12) / 20) / np.linalg.norm(response)
    response[0] = 1
    size = _fft_size(len(samples) + taps)
    return _filtered(samples, np.fft.rfft(response / np.linalg.norm(response), size), size)


def augment(samples: np.ndarray, rate: int, copy: int, rng: np.random.Generator) -> np.ndarray:
    """Copy number `copy` (from 1) of a clip: odd copies are noisy, even ones are phone calls."""
    by_phone = copy % 2 == 0
    if rng.random() < (0.15 if by_phone else 0.4):
        samples = _reverberate(samples, rate, rng)
    if not by_phone or rng.random() < 0.3:
        noise = _murmur(samples, rng) if rng.random() < 0.4 else _noise(len(samples), rate, rng)
        samples = mix(samples, noise, rng.uniform(*SNR_DB))
    samples = np.asarray(samples * 10 ** (rng.uniform(*GAIN_DB) / 20), np.float32)
    if by_phone:
        samples = telephone(samples, rate, str(rng.choice(CODECS)), band_limit=rng.random() < 0.6)
    return samples
