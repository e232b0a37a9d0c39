"""Utterances packed end to end, and the layers that work on them. Nothing is ever padded."""

import copy
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

CLIP_DEVIATIONS = 8.0  # digital silence gives cepstra far outside the range of speech
STEP_NOISE = 1.0  # in deviations
SCALE_SHARE, SIDE_SHARE = 0.4, 3.0  # of the amount of mixing


class Frames:
    """`values` (frames, width) of utterances of `lengths`, each with a `side` vector."""

    def __init__(self, values: Tensor, lengths: Tensor, side: Tensor) -> None:
        self.sizes: list[int] = lengths.tolist()  # on the host, so that nothing waits for a GPU
        self.values, self.side = values, side
        self.lengths = lengths.to(values.device, non_blocking=True)

    def holding(self, values: Tensor, side: Tensor) -> "Frames":
        """The same utterances with other contents."""
        other = copy.copy(self)
        other.values, other.side = values, side
        return other

    @cached_property
    def owner(self) -> Tensor:
        """(frames,): each frame's utterance."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.values))

    def neighbours(self, taps: Tensor) -> Tensor:
        """(frames, taps): where each tap reads. An utterance's edge frames repeat, as in Kaldi."""
        ends = self.lengths.cumsum(0)
        at = torch.arange(len(self.values), device=taps.device)[:, None] + taps
        return at.clamp((ends - self.lengths)[self.owner, None], ends[self.owner, None] - 1)

    def mean(self, x: Tensor) -> Tensor:
        """(frames, width) -> (utterances, width), summed in float32."""
        sums = x.new_zeros(len(self.lengths), x.shape[1], dtype=torch.float32)
        return sums.index_add(0, self.owner, x.float()) / self.lengths[:, None]

    def statistics(self, x: Tensor) -> Tensor:
        """(frames, width) -> (utterances, 2 * width): mean and standard deviation."""
        x = x.float()
        mean = self.mean(x)
        return torch.cat([mean, ((self.mean(x * x) - mean * mean).clamp_min(0) + 1e-4).sqrt()], 1)


class Standardise(nn.Module):
    """Scales inputs by the training set's statistics."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, sample: Tensor) -> None:
        if sample.numel():
            self.mean.copy_(sample.mean(0))
            self.deviation.copy_(sample.std(0, correction=0) + 1e-5)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.deviation).clamp(-CLIP_DEVIATIONS, CLIP_DEVIATIONS)


class StepInput(Standardise):
    """Standardises f_t and, in training, blurs it: a few hundred clips are soon known by heart."""

    def forward(self, x: Tensor) -> Tensor:
        x = super().forward(x)
        return x + STEP_NOISE * torch.randn_like(x) if self.training else x


class FrameInput(nn.Module):
    """Standardises frames and i-vectors."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.values, self.side = Standardise(width), Standardise(side)

    def fit(self, sample: Frames) -> None:
        self.values.fit(sample.values)
        self.side.fit(sample.side)

    def forward(self, frames: Frames) -> Frames:
        return frames.holding(self.values(frames.values), self.side(frames.side))


def disturbed(frames: Frames, amount: float) -> Frames:
    """Each utterance as from another voice: its cepstra mixed and scaled, its i-vector blurred.

    Noise on single frames did not help, as it changes the deviations that are pooled.
    """
    if not amount:
        return frames
    values, (count, width) = frames.values, (len(frames.lengths), frames.values.shape[1])
    mixing = torch.randn(count, width, width, device=values.device) * amount / width**0.5
    parts = zip(values.split(frames.sizes), mixing, strict=True)
    values = values + torch.cat([part @ matrix for part, matrix in parts])
    scales = (SCALE_SHARE * amount * torch.randn(count, width, device=values.device)).exp()
    side = frames.side + SIDE_SHARE * amount * torch.randn_like(frames.side)
    return frames.holding(values * scales[frames.owner], side)


def dense(inputs: int, outputs: int, normalised: bool = True) -> nn.Sequential:
    norm = nn.BatchNorm1d(outputs) if normalised else nn.Identity()
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(inplace=True), norm)


class TimeDelay(nn.Module):
    """An affine map of the frames at `taps`, then ReLU.

    An i-vector is the same on every frame, so its product is taken once an utterance.
    """

    taps: Tensor

    def __init__(
        self, inputs: int, outputs: int, taps: Sequence[int], side: int = 0, normalised: bool = True
    ) -> None:
        super().__init__()
        self.register_buffer("taps", torch.tensor(taps), persistent=False)
        self.affine = nn.Linear(inputs * len(taps), outputs)
        self.side = nn.Linear(side, outputs, bias=False) if side else None
        self.norm = nn.BatchNorm1d(outputs) if normalised else nn.Identity()
        if self.side:  # start as if each i-vector entry were one more input
            nn.init.normal_(self.side.weight, std=0.3 / max(side, inputs * len(taps)) ** 0.5)

    def forward(self, x: Tensor, frames: Frames) -> Tensor:
        if len(self.taps) > 1:
            x = x.index_select(0, frames.neighbours(self.taps).flatten()).view(len(x), -1)
        x = self.affine(x)
        if self.side:
            x = x + self.side(frames.side).index_select(0, frames.owner)
        out: Tensor = self.norm(x.relu_())
        return out
