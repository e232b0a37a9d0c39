"""The clustering baselines that are not networks. Each returns a map from points to clusters."""

from collections.abc import Callable

import numpy as np

from dtmn_cli.training.sdtec import kmeans

Assign = Callable[[np.ndarray], np.ndarray]

PCK_ITERATIONS = 30
SOTA_RATES = (0.01, 0.005, 0.001)  # the winning leaf, its parent, its sister
SOTA_UPDATES = 4000  # for each split


def _distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(
        np.vecdot(points, points)[:, None] - 2 * points @ centres.T + np.vecdot(centres, centres)
    )


def nearest_of(centres: np.ndarray) -> Assign:
    return lambda points: _distances(points, centres).argmin(axis=1)


def pck_means(
    points: np.ndarray, relation: np.ndarray, clusters: int, weight: float, seed: int
) -> Assign:
    """PCKMeans (Basu et al., 2004): k-means that pays for each violated link.

    `relation` is symmetric, with +1 for must-link and -1 for cannot-link. A point that violates all
    its links pays `weight` times the data's variance.
    """
    from scipy.sparse.csgraph import connected_components

    rng, centres = np.random.default_rng(seed), kmeans(points, clusters, seed)
    component = connected_components(relation > 0, directed=False)[1]
    sizes = np.bincount(component)
    if np.sum(sizes > 1) >= clusters:  # start at the largest neighbourhoods of must-links
        centres = np.stack(
            [points[component == c].mean(axis=0) for c in np.argsort(-sizes)[:clusters]]
        )
    cost = weight * points.var(axis=0).sum() / max(np.abs(relation).sum(axis=1).mean(), 1)
    member = np.eye(clusters, dtype=np.float32)[nearest_of(centres)(points)]
    for _ in range(PCK_ITERATIONS):
        distances, before = _distances(points, centres), member.copy()
        for row in rng.permutation(len(points)):
            best = np.argmin(distances[row] - cost * (relation[row] @ member))
            member[row] = np.arange(clusters) == best
        counts = member.sum(axis=0)[:, None]
        centres = np.where(counts > 0, member.T @ points / counts.clip(1), centres)
        if (member == before).all():
            break
    return nearest_of(centres)


def self_organising_tree(points: np.ndarray, clusters: int, seed: int) -> Assign:
    """SOTA (Herrero et al., 2001): split the most diverse leaf, adapt the tree, and repeat."""
    rng = np.random.default_rng(seed)
    nodes, parent, leaves = [points.mean(axis=0)], [-1], [0]
    while len(leaves) < clusters:
        distances = np.sqrt(_distances(points, np.stack([nodes[leaf] for leaf in leaves])).clip(0))
        owner = distances.argmin(axis=1)
        counts = np.bincount(owner, minlength=len(leaves))
        diversity = np.bincount(owner, distances.min(axis=1), len(leaves)) / counts.clip(1)
        split = leaves.pop(int(np.argmax(diversity * (counts > 1))))
        leaves += [len(nodes), len(nodes) + 1]
        nodes += [nodes[split].copy(), nodes[split].copy()]
        parent += [split, split]
        for point in points[rng.integers(len(points), size=SOTA_UPDATES)]:
            offsets = point - np.stack([nodes[leaf] for leaf in leaves])
            winner = leaves[int(np.vecdot(offsets, offsets).argmin())]
            sister = winner + 1 if winner % 2 else winner - 1
            moved = [winner, parent[winner], sister] if sister in leaves else [winner]
            for node, rate in zip(moved, SOTA_RATES, strict=False):
                nodes[node] += rate * (point - nodes[node])
    return nearest_of(np.stack([nodes[leaf] for leaf in leaves]))
