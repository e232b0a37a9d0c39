"""A diagonal universal background model, and the i-vector extractor on top of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import sposv, spotrf, spotri

BLOCK_FRAMES = 2048
BLOCK_UTTERANCES = 128
VARIANCE_FLOOR = (
    0.01  # of the overall variance; digital silence would otherwise collapse a component
)
INITIAL_SCALE = 0.1


def _with_squares(frames: np.ndarray) -> np.ndarray:
    """(frames, width) -> rows of 1, x and x squared, a column a frame."""
    width = frames.shape[1]
    terms = np.empty((1 + 2 * width, len(frames)), np.float32)
    terms[0], terms[1 : 1 + width] = 1, frames.T
    np.square(terms[1 : 1 + width], out=terms[1 + width :])
    return terms


@dataclass
class Ubm:
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, width)
    variances: np.ndarray  # (components, width)

    @cached_property
    def _natural(self) -> np.ndarray:
        """The log density is linear in 1, x and x squared."""
        terms = np.log(2 * np.pi * self.variances) + self.means**2 / self.variances
        constant = np.log(self.weights) - 0.5 * terms.sum(axis=1)
        parts = [constant[:, None], self.means / self.variances, -0.5 / self.variances]
        return np.hstack(parts).astype(np.float32)

    def moments(self, terms: np.ndarray) -> np.ndarray:
        """Each component's count, sum and sum of squares: (components, 1 + 2 * width)."""
        total = np.zeros(self._natural.shape)
        for first in range(0, terms.shape[1], BLOCK_FRAMES):
            block = terms[:, first : first + BLOCK_FRAMES]
            scores = self._natural @ block
            scores -= scores.max(axis=0)
            np.exp(np.maximum(scores, -30, out=scores), out=scores)  # denormals are slow
            scores /= scores.sum(axis=0)
            total += scores @ block.T
        return total

    def statistics(self, frames: np.ndarray) -> np.ndarray:
        """One utterance's counts, then its centred and whitened sums: (components, 1 + width)."""
        moments = self.moments(_with_squares(frames))[:, : 1 + frames.shape[1]]
        moments[:, 1:] = (moments[:, 1:] - moments[:, :1] * self.means) / np.sqrt(self.variances)
        return moments.astype(np.float32)


def train_ubm(
    frames: np.ndarray, components: int, iterations: int, rng: np.random.Generator
) -> Ubm:
    """Expectation maximisation, from means at random frames."""
    overall, width = frames.var(axis=0, dtype=np.float64) + 1e-6, frames.shape[1]
    means = frames[rng.choice(len(frames), components, replace=len(frames) < components)]
    ubm = Ubm(np.full(components, 1 / components), means, np.tile(overall, (components, 1)))
    terms = _with_squares(frames)
    for _ in range(iterations):
        moments = ubm.moments(terms)
        counts = moments[:, :1] + 1e-3
        means = moments[:, 1 : 1 + width] / counts
        variances = np.maximum(
            moments[:, 1 + width :] / counts - means**2, VARIANCE_FLOOR * overall
        )
        ubm = Ubm(counts[:, 0] / counts.sum(), means, variances)
    return ubm


@dataclass
class IvectorExtractor:
    """An utterance's whitened means are `loadings @ w`, with w standard normal (Dehak et al.)."""

    loadings: np.ndarray  # (components, width, dimension)

    @cached_property
    def _grams(self) -> np.ndarray:
        return np.asarray(self.loadings.mT @ self.loadings).reshape(len(self.loadings), -1)

    def _posterior_terms(self, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each utterance's posterior precision, and that times its posterior mean."""
        size = self.loadings.shape[2]
        precisions = np.ascontiguousarray(statistics[:, :, 0]) @ self._grams
        precisions[:, :: size + 1] += 1
        linear = statistics[:, :, 1:].reshape(len(statistics), -1) @ self.loadings.reshape(-1, size)
        return precisions.reshape(-1, size, size), linear

    def extract(self, statistics: np.ndarray) -> np.ndarray:
        """(utterances, components, 1 + width) -> (utterances, dimension)."""
        vectors = []
        for first in range(0, len(statistics), BLOCK_UTTERANCES):
            terms = self._posterior_terms(statistics[first : first + BLOCK_UTTERANCES])
            for precision, linear in zip(*terms, strict=True):
                vectors.append(sposv(precision.T, linear, lower=True, overwrite_a=True)[1])
        return np.stack(vectors)

    def improved(self, statistics: np.ndarray) -> "IvectorExtractor":
        """One step of expectation maximisation, with the prior whitened again afterwards."""
        components, width, size = self.loadings.shape
        # One more row, weighing every utterance by 1, gathers the prior's covariance.
        second, cross = (
            np.zeros((components + 1, size * size)),
            np.zeros((components * width, size)),
        )
        for first in range(0, len(statistics), BLOCK_UTTERANCES):
            block = statistics[first : first + BLOCK_UTTERANCES]
            moments, means = self._posterior_terms(block)
            for moment, mean in zip(moments, means, strict=True):
                # LAPACK works in place, and fills the upper triangle only.
                factor = spotrf(moment.T, lower=True, overwrite_a=True)[0]
                spotri(factor, lower=True, overwrite_c=True)
                mean[:] = moment @ mean + mean @ moment - moment.diagonal() * mean
                moment += mean[:, None] * mean
            weights = np.vstack([block[:, :, 0].T, np.ones(len(block), np.float32)])
            second += weights @ moments.reshape(len(block), -1)
            cross += block[:, :, 1:].reshape(len(block), -1).T @ means
        second = np.triu(second.reshape(-1, size, size))
        second += np.triu(second, 1).mT + 1e-4 * np.eye(size)
        loadings = np.linalg.solve(second[:-1], cross.reshape(components, width, size).mT).mT
        loadings = loadings @ np.linalg.cholesky(second[-1] / len(statistics))
        return IvectorExtractor(loadings.astype(np.float32))


def train_extractor(
    statistics: np.ndarray, dimension: int, iterations: int, rng: np.random.Generator
) -> IvectorExtractor:
    shape = (statistics.shape[1], statistics.shape[2] - 1, dimension)
    scale = np.float32(INITIAL_SCALE / dimension**0.5)
    extractor = IvectorExtractor(scale * rng.standard_normal(shape, np.float32))
    for _ in range(iterations):
        extractor = extractor.improved(statistics)
    return extractor
