"""The stress speech recogniser (SDTEC paper, Fig. 2): an x-vector network, or a linear head."""

import torch
from torch import Tensor, nn

from dtmn_cli.models.frames import FrameInput, Frames, Standardise, TimeDelay, dense, disturbed

FRAME_CONTEXTS = ((-2, -1, 0, 1, 2), (-2, 0, 2), (-3, 0, 3), (0,), (0,))


class XVector(nn.Module):
    def __init__(self, inputs: int, side: int, classes: int, width: int, pooled_width: int) -> None:
        super().__init__()
        self.input = FrameInput(inputs, side)
        sizes = [inputs, width, width, width, width, pooled_width]
        self.frame_layers = nn.ModuleList(
            TimeDelay(sizes[at], sizes[at + 1], taps, side * (at == 0))
            for at, taps in enumerate(FRAME_CONTEXTS)
        )
        self.segment_layers = nn.Sequential(
            dense(2 * pooled_width, width), dense(width, width), nn.Linear(width, classes)
        )

    def forward(self, frames: Frames, noise: float = 0.0) -> Tensor:
        """(utterances, classes) logits."""
        frames = disturbed(self.input(frames), noise)
        x = frames.values
        for layer in self.frame_layers:
            x = layer(x, frames)
        logits: Tensor = self.segment_layers(frames.statistics(x))
        return logits.float()


class XVectorEnsemble(nn.Module):
    """One network for each group of speakers that was held out."""

    def __init__(self, members: int, **sizes: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(XVector(**sizes) for _ in range(members))

    def forward(self, frames: Frames) -> Tensor:
        return torch.stack([member(frames) for member in self.members]).mean(0)


class LinearHead(nn.Module):
    """Scores of pooled vectors."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.input, self.linear = Standardise(inputs), nn.Linear(inputs, classes)

    def forward(self, frames: Frames) -> Tensor:
        scores: Tensor = self.linear(self.input(frames.values))
        return scores
