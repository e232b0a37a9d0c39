"""MFCCs as Kaldi's compute-mfcc-feats makes them, and its sliding mean normalisation."""

from collections.abc import Callable

import numpy as np
import scipy.fft

from dtmn_cli.errors import DtmnError
from dtmn_cli.experiment.settings import MfccSettings

SAMPLE_SCALE = 32768.0  # Kaldi works on 16-bit values
EPSILON = np.finfo(np.float32).eps
BLOCK_FRAMES = 256  # a block's frames and spectra stay in the processor's cache

_WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "povey": lambda size: np.hanning(size) ** 0.85,
    "hanning": np.hanning,
    "hamming": np.hamming,
    "blackman": np.blackman,
    "rectangular": np.ones,
}


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _mel_filters(options: MfccSettings, rate: int, fft_size: int) -> np.ndarray:
    """(fft_size / 2 + 1, bins): triangles, evenly spaced in mel."""
    high = options.high_freq if options.high_freq > 0 else rate / 2 + options.high_freq
    if not options.low_freq < high <= rate / 2 or options.num_ceps > options.num_mel_bins:
        raise DtmnError(
            f"The MFCC settings do not fit {rate} Hz audio: keep low_freq < high_freq <= "
            f"{rate // 2}, and num_ceps <= num_mel_bins."
        )
    edges = np.linspace(_mel(options.low_freq), _mel(high), options.num_mel_bins + 2)
    mels = _mel(np.fft.rfftfreq(fft_size, 1 / rate))[:, None]
    return np.asarray((1 - np.abs(mels - edges[1:-1]) / (edges[1] - edges[0])).clip(0))


def _cepstral_basis(options: MfccSettings) -> np.ndarray:
    """(bins, cepstra): the DCT, with the lifter folded in."""
    basis = scipy.fft.dct(np.eye(options.num_mel_bins), norm="ortho")[:, : options.num_ceps]
    if lifter := options.cepstral_lifter:
        basis = basis * (1 + lifter / 2 * np.sin(np.pi * np.arange(options.num_ceps) / lifter))
    return np.asarray(basis, np.float32)


class Mfcc:
    def __init__(self, options: MfccSettings, rate: int) -> None:
        self.options = options
        self.size = int(rate * 0.001 * options.frame_length)
        self.shift = int(rate * 0.001 * options.frame_shift)
        rounded = 1 << (self.size - 1).bit_length()
        self.fft_size = rounded if options.round_to_power_of_two else self.size
        self.window = (SAMPLE_SCALE * _WINDOWS[options.window_type](self.size)).astype(np.float32)
        # Each row twice, to weigh the squared real and imaginary parts in one product.
        filters = _mel_filters(options, rate, self.fft_size)
        self.filters = np.repeat(filters, 2, axis=0).astype(np.float32)
        self.basis = _cepstral_basis(options)

    def _padded(self, samples: np.ndarray) -> np.ndarray:
        """Mirror the edges unless they are snipped. Unlike in Kaldi, a short clip gets a frame."""
        before = after = 0
        if not self.options.snip_edges:
            count = max((len(samples) + self.shift // 2) // self.shift, 1)
            before = max(self.size // 2 - self.shift // 2, 0)
            after = (count - 1) * self.shift + self.size - before - len(samples)
        after = max(after, self.size - before - len(samples), 0)
        return np.pad(samples, (before, after), "symmetric") if before or after else samples

    def _frames(self, span: np.ndarray, count: int) -> np.ndarray:
        """A view of overlapping frames, without the slow checks of sliding_window_view."""
        return np.ndarray((count, self.size), np.float32, span, 0, (4 * self.shift, 4))

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(samples,) in [-1, 1] -> (frames, cepstra)."""
        options, samples = self.options, self._padded(np.ascontiguousarray(samples, np.float32))
        if options.dither:
            noise = np.random.default_rng(len(samples)).standard_normal(len(samples), np.float32)
            samples = samples + noise * np.float32(options.dither / SAMPLE_SCALE)
        emphasis = np.float32(options.preemphasis_coefficient)
        count = (len(samples) - self.size) // self.shift + 1
        cepstra = np.empty((count, options.num_ceps), np.float32)
        padded = np.zeros((min(BLOCK_FRAMES, count), self.fft_size), np.float32)
        for first in range(0, count, BLOCK_FRAMES):
            out = cepstra[first : first + BLOCK_FRAMES]
            span = samples[first * self.shift :][: (len(out) - 1) * self.shift + self.size]
            raw = self._frames(span, len(out))
            frames = padded[: len(out), : self.size]
            offset = np.einsum("ij->i", raw)[:, None] * np.float32(
                options.remove_dc_offset / self.size
            )
            if options.use_energy and options.raw_energy:
                np.subtract(raw, offset, out=frames)
                energy = np.vecdot(frames, frames) * np.float32(SAMPLE_SCALE**2)
            # Pre-emphasis is linear, so it runs once on the signal and not on overlapping frames.
            emphasised = np.empty_like(span)
            emphasised[0] = 0
            np.subtract(span[1:], emphasis * span[:-1], out=emphasised[1:])
            windows = self._frames(emphasised, len(out))
            np.subtract(windows, offset * (1 - emphasis), out=frames)
            frames[:, :1] = (raw[:, :1] - offset) * (1 - emphasis)
            frames *= self.window
            if options.use_energy and not options.raw_energy:
                energy = np.vecdot(frames, frames)
            parts = scipy.fft.rfft(padded[: len(out)]).view(np.float32)
            mel = np.square(parts, out=parts) @ self.filters
            np.matmul(np.log(np.maximum(mel, EPSILON, out=mel), out=mel), self.basis, out=out)
            if options.use_energy:
                out[:, 0] = np.log(np.maximum(energy, max(float(EPSILON), options.energy_floor)))
        return cepstra


def remove_sliding_mean(features: np.ndarray, window: int) -> np.ndarray:
    """Kaldi's apply-cmvn-sliding with --center=true and --norm-vars=false."""
    count = len(features)
    if count <= window:
        return np.asarray(features - features.mean(axis=0))
    sums = np.zeros((count + 1, features.shape[1]))
    np.cumsum(features, axis=0, dtype=np.float64, out=sums[1:])
    means = ((sums[window:] - sums[:-window]) / window).astype(np.float32)
    return np.asarray(features - means[(np.arange(count) - window // 2).clip(0, count - window)])
