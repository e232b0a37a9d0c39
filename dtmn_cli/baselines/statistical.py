"""The sequence baselines that are not networks. All are causal, and return a label a step."""

import itertools
from collections.abc import Callable

import numpy as np
import torch

from dtmn_cli.models.chain import Packing, forward_backward
from dtmn_cli.training.sdtec import kmeans
from dtmn_cli.training.tdnn import Runs

Decode = Callable[[Runs], np.ndarray]

CODEBOOK_STEPS = 4000


def _arrays(runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    return runs.features.double().cpu().numpy(), runs.labels.cpu().numpy()


def _scaler(train: Runs) -> Callable[[Runs], np.ndarray]:
    features = _arrays(train)[0]
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-6
    return lambda runs: (_arrays(runs)[0] - mean) / deviation


def _label_chain(train: Runs) -> tuple[np.ndarray, np.ndarray]:
    """Class shares and first-order transitions, each count plus one."""
    labels, classes = _arrays(train)[1], train.evidence.shape[1]
    counts, later = np.ones((classes, classes)), np.flatnonzero(train.packing.time)
    np.add.at(counts, (labels[later - 1], labels[later]), 1)
    shares = np.bincount(labels, minlength=classes) + 1
    return shares / shares.sum(), counts / counts.sum(axis=1, keepdims=True)


def _filter(train: Runs, logs: np.ndarray, packing: Packing) -> np.ndarray:
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-100
    return np.asarray(
        forward_backward(*_label_chain(train), likelihoods, packing).filtered.argmax(axis=1)
    )


def posterior_filter(train: Runs, weight: float) -> Decode:
    """A control: an HMM with a state a label, over the classifier's posteriors to a power."""
    return lambda runs: _filter(train, weight * runs.evidence.double().cpu().numpy(), runs.packing)


def gaussian_hmm(train: Runs, ridge: float) -> Decode:
    """One state a label, with Gaussian emissions of full covariance, and forward filtering."""
    from scipy.stats import multivariate_normal

    scaled, labels = _scaler(train), _arrays(train)[1]
    x, states = scaled(train), []
    for label in range(train.evidence.shape[1]):
        own = x[labels == label] if np.sum(labels == label) > 1 else x
        states.append(
            multivariate_normal(own.mean(axis=0), np.cov(own.T) + ridge * np.eye(x.shape[1]))
        )
    return lambda runs: _filter(
        train, np.column_stack([s.logpdf(scaled(runs)) for s in states]), runs.packing
    )


def nearest_neighbours(train: Runs, count: int) -> Decode:
    """Neighbours in this step's features and, at half weight, the last's; the r-th counts 1 / r."""
    from sklearn.neighbors import NearestNeighbors

    scaled, labels = _scaler(train), _arrays(train)[1]

    def points(runs: Runs) -> np.ndarray:
        x = scaled(runs)
        return np.hstack([x, 0.5 * x[np.arange(len(x)) - (runs.packing.time > 0)]]).astype(
            np.float32
        )

    count = min(count, len(labels))
    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points(train))

    def decode(runs: Runs) -> np.ndarray:
        votes = np.eye(labels.max() + 1)[
            labels[index.kneighbors(points(runs), return_distance=False)]
        ]
        return np.asarray((1 / np.arange(1, count + 1) @ votes).argmax(axis=1))

    return decode


def bayesian_network(train: Runs, codes: int, seed: int) -> Decode:
    """y(t-1) -> y(t) -> f(t), with f(t) quantised, given its own previous prediction."""
    from pomegranate.bayesian_network import BayesianNetwork

    from dtmn_cli.baselines.clustering import nearest_of

    scaled, labels, classes = _scaler(train), _arrays(train)[1], train.evidence.shape[1]
    code = nearest_of(
        kmeans(scaled(train)[:: len(labels) // CODEBOOK_STEPS + 1], codes, seed, starts=1)
    )
    previous = np.where(
        train.packing.time > 0, np.roll(labels, 1), classes
    )  # a last value for "none"
    grid = np.array(list(itertools.product(range(classes + 1), range(classes), range(codes))))
    rows = np.vstack([np.column_stack([previous, labels, code(scaled(train))]), grid])
    weights = np.r_[np.ones(len(labels)), np.full(len(grid), 1 / codes / classes)]  # smoothing
    network = BayesianNetwork(structure=[(), (0,), (1,)], max_iter=1)
    network.fit(torch.from_numpy(rows), torch.from_numpy(weights).float())
    best = (
        network.log_probability(torch.from_numpy(grid))
        .view(classes + 1, classes, codes)
        .argmax(1)
        .numpy()
    )

    def decode(runs: Runs) -> np.ndarray:
        seen, out = code(scaled(runs)), np.zeros(len(runs.labels), int)
        for at, time in enumerate(runs.packing.time):
            out[at] = best[out[at - 1] if time else classes, seen[at]]
        return out

    return decode
