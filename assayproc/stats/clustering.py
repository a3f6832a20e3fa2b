"""Clustering and principal components for figures. Importing scipy takes longer than a report."""

import numpy as np

from parsers.core.model import Floats


def center_columns(values: Floats) -> Floats:
    """Subtract each column's mean. A NaN becomes 0, the mean."""
    is_measured = ~np.isnan(values)
    means = values.sum(axis=0, where=is_measured) / np.maximum(is_measured.sum(axis=0), 1)
    return np.asarray(np.where(is_measured, values - means, 0))


def project_on_components(centered: Floats) -> tuple[Floats, Floats]:
    """Return each row's scores on two principal components, and their fractions of the variance."""
    is_wide = centered.shape[1] >= len(centered)
    variances, vectors = np.linalg.eigh(centered @ centered.T if is_wide else centered.T @ centered)
    variances, vectors = np.maximum(variances[::-1], 0), vectors[:, :-3:-1]
    scores = vectors * np.sqrt(variances[:2]) if is_wide else centered @ vectors
    scores = np.pad(scores, ((0, 0), (0, 2 - scores.shape[1])))
    # A component's sign is arbitrary; fixing it gives the same plot on every PC.
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])
    return scores, np.append(variances, 0)[:2] / (variances.sum() or 1)


def compute_cluster_order(points: Floats) -> list[int]:
    """Return the rows of `points` in the leaf order of an average-linkage Euclidean tree."""
    products = points @ points.T
    squares = np.diag(products)
    return order_by_distances(np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0)))


def order_by_distances(distances: Floats) -> list[int]:
    """Return the leaf order of an average-linkage tree, by the nearest-neighbour chain."""
    distances = np.maximum(distances, distances.T)
    np.fill_diagonal(distances, np.inf)
    leaves = {index: [index] for index in range(len(distances))}
    chain: list[int] = []
    while len(leaves) > 1:
        chain = chain or [next(iter(leaves))]
        row = distances[chain[-1]]
        nearest = int(row.argmin())
        if len(chain) < 2 or row[nearest] < row[chain[-2]]:
            chain.append(nearest)
            continue
        surviving, merged = sorted((chain.pop(), chain.pop()))
        share = len(leaves[surviving]) / (len(leaves[surviving]) + len(leaves[merged]))
        distances[surviving] = distances[:, surviving] = (
            share * distances[surviving] + (1 - share) * distances[merged]
        )
        distances[merged] = distances[:, merged] = np.inf
        leaves[surviving] += leaves.pop(merged)
    return next(iter(leaves.values()), [])
