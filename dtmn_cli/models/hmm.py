"""Baum-Welch on label sequences (DTMN paper, "Training phase"), on a pomegranate model.

pomegranate holds the parameters and does the M-step. Its E-step is replaced: it fails on
one-step sequences, learns where sequences end, and is many times slower.
"""

from typing import NamedTuple

import numpy as np
import torch
from pomegranate.distributions import Categorical, Normal
from pomegranate.hmm import DenseHMM

from dtmn_cli.models.chain import Hmm, Packing, Posteriors, forward_backward

EMISSION_PSEUDOCOUNT = 1e-3
UNUSED_STEPS = 0.5
VARIANCE_FLOOR = 0.02
PATIENCE = 20  # iterations; states that share a label take a while to specialise
TOLERANCE = 1e-4  # nats a step


class LabelSequences(NamedTuple):
    labels: np.ndarray  # (steps,), sequence after sequence
    packing: Packing


class LabelHmm:
    def __init__(self, start: Hmm, gaussian: bool = False, pseudocount: float = 0.0) -> None:
        """Gaussian emissions, as the paper has them, are over one-hot label vectors."""
        self.gaussian, self.pseudocount = gaussian, pseudocount
        self.emissions, self.occupancy = start.emissions, start.occupancy
        rows, classes = torch.tensor(start.emissions), start.emissions.shape[1]
        self.symbols = torch.eye(classes).double() if gaussian else torch.arange(classes)[:, None]
        states = [
            Normal(row, torch.full_like(row, 0.1), "diag", check_data=False)
            if gaussian
            else Categorical(row[None], check_data=False)
            for row in rows
        ]
        edges, starts = torch.tensor(start.transitions), torch.tensor(start.starts)
        self.model = DenseHMM(states, edges, starts, torch.ones_like(starts), check_data=False)

    def parameters(self) -> Hmm:
        starts, edges = (p.detach().exp().numpy() for p in (self.model.starts, self.model.edges))
        return Hmm(starts, edges, self.emissions, self.occupancy)

    def expect(self, data: LabelSequences) -> Posteriors:
        states = self.model.distributions
        if self.gaussian:
            table = torch.stack([state.log_probability(self.symbols) for state in states]).exp()
        else:
            table = torch.cat([state.probs for state in states])
        return forward_backward(*self.parameters()[:2], table.numpy().T[data.labels], data.packing)

    def improve(self, data: LabelSequences) -> float:
        """One iteration. Returns the log-likelihood from before it."""
        posteriors, (states, classes) = self.expect(data), self.emissions.shape
        smoothed, imagined = posteriors.smoothed, self.pseudocount / states
        counts = smoothed.T @ np.eye(classes)[data.labels] + EMISSION_PSEUDOCOUNT * bool(imagined)
        unused = counts.sum(axis=1, keepdims=True) < UNUSED_STEPS * bool(imagined)
        counts = np.where(unused, UNUSED_STEPS * self.emissions, counts)  # it keeps its label
        self.emissions = counts / counts.sum(axis=1, keepdims=True)
        self.occupancy = counts.sum(axis=1) / counts.sum()
        for state, weights in zip(self.model.distributions, torch.from_numpy(counts), strict=True):
            if self.gaussian:
                state.summarize(self.symbols, weights)
                state._xxw_sum += VARIANCE_FLOOR * state._w_sum
            else:
                state._xw_sum, state._w_sum = weights[None], weights.sum(0, keepdim=True)
        self.model._xw_sum = torch.from_numpy(posteriors.transitions + imagined)
        starts = smoothed[data.packing.firsts].sum(axis=0) + imagined * classes
        self.model._xw_starts_sum = torch.from_numpy(starts)
        ends = self.model.ends.clone()
        self.model.from_summaries()
        self.model.ends.copy_(ends)
        return posteriors.log_likelihood


def random_start(states: int, classes: int, rng: np.random.Generator) -> Hmm:
    """Random transitions, and each state tied to a label, so that Eq. 3 starts out sharp."""
    owner = np.arange(states)[:, None] % classes == np.arange(classes) % states
    tables = [rng.random(states), rng.random((states, states)), owner + 1e-4, np.ones(states)]
    return Hmm(*(table / table.sum(axis=-1, keepdims=True) for table in tables))


class Convergence:
    """Watches the held-out likelihood, and keeps the best model so far."""

    def __init__(self) -> None:
        self.curve: list[dict[str, float]] = []
        self.best: Hmm | None = None
        self._record, self._idle = -np.inf, 0

    def report(self, model: Hmm, train: float, held_out: float) -> None:
        self.curve.append({"step": len(self.curve) + 1, "train": -train, "held out": -held_out})
        self._idle += 1
        if held_out > self._record + TOLERANCE:
            self.best, self._record, self._idle = model, held_out, 0

    @property
    def converged(self) -> bool:
        return self._idle >= PATIENCE
