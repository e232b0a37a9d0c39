"""Sample-rate conversion, of a whole clip or of a stream of blocks."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torchaudio.transforms import Resample

FILTER_WIDTH = 16  # zero crossings on each side; torchaudio's 6 lets audible aliases through
MAX_PHASES = 1000  # torchaudio's kernel has a row a phase, so odd rates take a close ratio


def _ratio(source: int, target: int) -> Fraction:
    return Fraction(source, target).limit_denominator(MAX_PHASES)


@lru_cache(maxsize=8)
def _resampler(ratio: Fraction) -> "Resample":
    from torchaudio.transforms import Resample

    return Resample(ratio.numerator, ratio.denominator, lowpass_filter_width=FILTER_WIDTH)


def resample(samples: np.ndarray, source: int, target: int) -> np.ndarray:
    """Convert (..., samples) from one rate to another."""
    if source == target or not samples.size:
        return samples
    import torch

    wave = torch.from_numpy(np.ascontiguousarray(samples, np.float32))
    converted: np.ndarray = _resampler(_ratio(source, target))(wave).numpy()
    return converted


def resample_blocks(blocks: Iterable[np.ndarray], source: int, target: int) -> Iterator[np.ndarray]:
    """Convert a stream of (..., samples) blocks as if it were one clip."""
    if source == target:
        yield from blocks
        return
    ratio = _ratio(source, target)
    step, phases = ratio.numerator, ratio.denominator
    margin = step * -(-2 * FILTER_WIDTH * max(step, phases) // (step * phases))
    held, lead = None, 0  # `lead` samples of `held` are context that has already been converted
    for block in blocks:
        held = block if held is None else np.concatenate([held, block], axis=-1)
        ready = (held.shape[-1] - margin) // step * step
        if ready > lead:
            converted = resample(held[..., : ready + margin], source, target)
            yield converted[..., lead // step * phases : ready // step * phases]
            lead = min(margin, ready)
            held = held[..., ready - lead :]
    if held is not None and held.shape[-1] > lead:
        yield resample(held, source, target)[..., lead // step * phases :]
