"""Estimating a chain from predictions, allowing for the classifier's errors.

For two neighbouring turns in true states c and d, the product of their posteriors has a mean
that can be measured on labelled speech, within speakers, so that errors which repeat are part of
it. The mean product seen in the predictions is a mixture of those, weighted by the true chain.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from dtmn_cli.analysis.turns import probability_columns, read_probabilities
from dtmn_cli.corpus.table import read_table
from dtmn_cli.errors import DtmnError

MAX_CLASSES = 16  # the system has a row and a column for each pair of classes
MAX_SPEAKERS = 200
PRIOR_ITERATIONS = 30


@dataclass(frozen=True)
class ErrorModel:
    products: np.ndarray  # (speakers, true pairs, predicted pairs)
    present: np.ndarray  # (speakers, true pairs): whether the speaker's speech measures that pair
    independent: np.ndarray  # (true pairs, predicted pairs), for pairs that no speaker measures
    measured: bool

    @staticmethod
    def measure(path: Path, classes: list[str]) -> "ErrorModel":
        """From a table of speaker, true label, and posteriors from when they were held out."""
        table = read_table(path, ("speaker", "label"))
        columns = probability_columns(table)
        if list(columns.values()) != classes or {row("label") for row in table.rows} != set(
            classes
        ):
            raise DtmnError(
                f"{path} must have rows and p_ columns for {', '.join(classes)}. "
                "Use the model's 02_ssr/held_out.tsv."
            )
        posteriors = np.array([read_probabilities(table, row, columns) for row in table.rows])
        table.finish()
        size, truth = len(classes), np.array([classes.index(row("label")) for row in table.rows])
        owner = np.unique([row("speaker") for row in table.rows], return_inverse=True)[1]
        products, present, same = [], [], np.arange(size)
        for speaker in range(min(owner.max() + 1, MAX_SPEAKERS)):
            own, member = posteriors[owner == speaker], np.eye(size)[truth[owner == speaker]]
            sums, counts = member.T @ own, member.sum(axis=0)
            total, pairs = (
                np.einsum("ca,db->cdab", sums, sums),
                np.outer(counts, counts) - np.diag(counts),
            )
            total[same, same] -= np.einsum(
                "nc,na,nb->cab", member, own, own
            )  # never a clip with itself
            products.append(total.reshape(size**2, -1) / pairs.reshape(-1, 1).clip(1))
            present.append(pairs.ravel() > 0)
        means = np.stack([posteriors[truth == label].mean(axis=0) for label in same])
        return ErrorModel(np.array(products), np.array(present), np.kron(means, means), True)

    @staticmethod
    def assume(posteriors: np.ndarray) -> "ErrorModel":
        """Without labels: take the posteriors at their word, and the errors as independent."""
        size = posteriors.shape[1]
        shares = np.full(size, 1 / size)
        for _ in range(PRIOR_ITERATIONS):  # they were made for equally likely classes
            belief = (posteriors + 1e-9) * shares
            belief /= belief.sum(axis=1, keepdims=True)
            shares = belief.mean(axis=0) + 1e-6
        means = (belief.T @ posteriors + np.eye(size)) / (belief.sum(axis=0)[:, None] + 1)
        return ErrorModel(
            np.zeros((1, size**2, size**2)),
            np.zeros((1, size**2), bool),
            np.kron(means, means),
            False,
        )

    def observable(self) -> np.ndarray:
        """(classes, classes): whether any one speaker has both states."""
        size = round(self.present.shape[1] ** 0.5)
        return np.asarray(self.present.any(axis=0).reshape(size, size) | np.eye(size, dtype=bool))

    def correct(
        self, products: np.ndarray, allowed: np.ndarray, draw: np.ndarray | None = None
    ) -> np.ndarray:
        """The transition counts that best explain summed `products`. `draw` resamples speakers."""
        weights = self.present * (1 if draw is None else draw[:, None])
        support = weights.sum(axis=0)[:, None]
        mixing = np.einsum("st,stp->tp", weights, self.products) / support.clip(1)
        mixing = np.where(support > 0, mixing, self.independent)[allowed.ravel()]
        # Frequent pairs vary most between speakers, so their misfit counts for less.
        scale = 1 / np.sqrt(products.ravel() + products.mean() + 1e-9)
        counts = np.zeros(products.shape)
        counts[allowed] = nnls(
            (mixing * scale).T, products.ravel() * scale, maxiter=100 * len(mixing)
        )[0]
        return counts
