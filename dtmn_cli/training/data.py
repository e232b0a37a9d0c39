"""The training set as the networks see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dtmn_cli.console import progress
from dtmn_cli.features.frontend import MEAN_WINDOW
from dtmn_cli.features.mfcc import remove_sliding_mean
from dtmn_cli.features.store import FeatureStore
from dtmn_cli.models.frames import Frames

SAMPLE_ROWS = 4096
KEPT_MEAN_DISTURBANCE = 0.2


@dataclass(frozen=True)
class LabelledSet:
    store: FeatureStore
    labels: np.ndarray  # (utterances,): the class, or -1
    speakers: np.ndarray  # (utterances,), numbered from 0


def pack(matrices: Sequence[np.ndarray], side: np.ndarray, device: torch.device) -> Frames:
    values, vectors = (
        torch.from_numpy(part).to(device, non_blocking=True)
        for part in (np.concatenate(matrices), side)
    )
    return Frames(values, torch.tensor([len(matrix) for matrix in matrices]), vectors)


class View(NamedTuple):
    """What of the stored frames the networks get to see."""

    remove_mean: bool = False
    ivectors: bool = False

    def disturbance(self, amount: float) -> float:
        """A mean that is kept tells loudness and tilt, which the full amount would drown."""
        return amount if self.remove_mean else KEPT_MEAN_DISTURBANCE * amount


@dataclass(frozen=True)
class Feeder:
    """Turns rows of a store into a network's input."""

    store: FeatureStore
    view: View
    device: torch.device

    @property
    def side(self) -> np.ndarray:
        return self.store.ivectors if self.view.ivectors else self.store.ivectors[:, :0]

    def __call__(
        self, rows: np.ndarray, crop: int = 0, rng: np.random.Generator | None = None
    ) -> Frames:
        """With `rng`, a random excerpt of at most `crop` frames from each."""
        matrices = []
        for row in rows:
            matrix = self.store.matrix(row)
            start = int(rng.integers(max(len(matrix) - crop, 0) + 1)) if rng else 0
            stop = start + crop if rng else len(matrix)
            if self.view.remove_mean:  # only the frames whose window reaches the excerpt
                lead = min(start, MEAN_WINDOW)
                matrix = remove_sliding_mean(matrix[start - lead : stop + MEAN_WINDOW], MEAN_WINDOW)
                start, stop = lead, stop - start + lead
            matrices.append(matrix[start:stop])
        return pack(matrices, self.side[self.store.original[rows]], self.device)

    @torch.no_grad()
    def apply(
        self, network: Callable[[Frames], Tensor], rows: np.ndarray | None = None
    ) -> np.ndarray:
        """The network's output for `rows`, by default for every utterance."""
        outputs = []
        with progress("Running the network", len(self.store if rows is None else rows)) as advance:
            for block in self.store.blocks(rows):
                outputs.append(network(self(block)).cpu().numpy())
                advance(len(block))
        return np.concatenate(outputs)


def sample_rows(count: int, limit: int = SAMPLE_ROWS) -> np.ndarray:
    """A fixed sample, which bounds the work of fitting scales and axes."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


class BalancedSampler:
    """Draws each group equally often. Rows of the group -1 count as one more group."""

    def __init__(self, rows: np.ndarray, groups: np.ndarray) -> None:
        self.rows = rows[np.argsort(groups, kind="stable")]
        self.sizes = np.unique(groups, return_counts=True)[1]
        self.starts = self.sizes.cumsum() - self.sizes

    def __call__(self, count: int, rng: np.random.Generator) -> np.ndarray:
        groups = np.resize(rng.permutation(len(self.sizes)), count)
        return np.asarray(self.rows[self.starts[groups] + rng.integers(self.sizes[groups])])


def speaker_folds(labels: np.ndarray, speakers: np.ndarray, count: int) -> np.ndarray:
    """Each labelled utterance's fold, or -1.

    Folds part the speakers, and spread those with like labels. Where a class would be left with no
    training speech, because few speakers have it, its utterances are dealt out one by one instead.
    """
    known = labels >= 0
    table = np.zeros((speakers.max() + 1, labels.max() + 1))
    np.add.at(table, (speakers[known], labels[known]), 1)
    order = [s for s in np.lexsort((table.sum(axis=1), *(table > 0).T)) if table[s].any()]
    fold_of = np.zeros(len(table), int)
    fold_of[order] = np.arange(len(order)) % count
    folds = np.where(known, fold_of[speakers], -1)
    for label in range(table.shape[1]):
        rows = np.flatnonzero(labels == label)
        if len(set(folds[rows])) == 1:
            folds[rows] = np.arange(len(rows)) % count
    folds[known] = np.unique(folds[known], return_inverse=True)[1]
    return folds
