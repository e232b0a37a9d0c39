"""Forward and backward recursions of a hidden Markov model, scaled, on many sequences at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Hmm(NamedTuple):
    """DTMN paper, Eq. 1. Rows are the "from" state."""

    starts: np.ndarray  # (states,)
    transitions: np.ndarray  # A: (states, states)
    emissions: np.ndarray  # E: (states, classes)
    occupancy: np.ndarray  # (states,): the share of time spent in each

    def lifted(self, least: float) -> "Hmm":
        """With every class given at least about `least` of the time."""
        occupancy = self.occupancy * (
            self.emissions @ (least / (self.occupancy @ self.emissions)).clip(1)
        )
        return self._replace(occupancy=occupancy / occupancy.sum())

    def follow(self, labels: np.ndarray, packing: "Packing") -> "Posteriors":
        """The hidden states behind known labels."""
        return forward_backward(self.starts, self.transitions, self.emissions.T[labels], packing)


class Packing:
    """Orders the steps of sequences by time, longest sequence first, so that none is padded."""

    def __init__(self, lengths: Sequence[int] | np.ndarray) -> None:
        self.lengths = lengths = np.asarray(lengths)
        self.firsts = lengths.cumsum() - lengths
        owner = np.repeat(np.arange(len(lengths)), lengths)
        self.time = np.arange(len(owner)) - self.firsts[owner]
        self.forwards = np.lexsort((owner, -lengths[owner], self.time))
        self.backwards = (self.firsts[owner] + lengths[owner] - 1 - self.time)[self.forwards]
        self.sizes: list[int] = np.bincount(self.time).tolist()


class Posteriors(NamedTuple):
    log_likelihood: float
    filtered: np.ndarray  # (steps, states), given the past
    ahead: np.ndarray  # (steps, states): how likely the later steps are, up to a scale
    transitions: np.ndarray  # (states, states): expected counts

    @property
    def smoothed(self) -> np.ndarray:
        joint = self.filtered * self.ahead
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))


def forward_backward(
    starts: np.ndarray, transitions: np.ndarray, likelihoods: np.ndarray, packing: Packing
) -> Posteriors:
    """`likelihoods` is (steps, states), sequence after sequence.

    The backward pass is a forward pass over reversed sequences, so one loop runs both.
    """
    steps, states = likelihoods.shape
    messages = np.stack([likelihoods[packing.forwards], likelihoods[packing.backwards]])
    priors, scales = np.ones_like(messages), np.empty((2, steps, 1))
    priors[0, : packing.sizes[0]] = starts
    matrices, ones = np.stack([transitions, transitions.T]), np.ones((states, 1))
    first, previous = 0, None
    for size in packing.sizes:
        now = slice(first, first := first + size)
        message, prior, scale = messages[:, now], priors[:, now], scales[:, now]
        if previous is not None:
            np.matmul(previous[:, :size], matrices, out=prior)
        message *= prior
        message /= np.matmul(message, ones, out=scale)
        previous = message
    filtered, ahead = np.empty((2, steps, states))
    filtered[packing.forwards], ahead[packing.backwards] = messages[0], priors[1]
    scale = np.empty(steps)
    scale[packing.forwards] = scales[0, :, 0]
    arriving = likelihoods * ahead / (scale * np.vecdot(filtered, ahead))[:, None]
    arriving[packing.firsts] = 0
    counts = transitions * (filtered[:-1].T @ arriving[1:])
    return Posteriors(float(np.log(scale).sum()), filtered, ahead, counts)
