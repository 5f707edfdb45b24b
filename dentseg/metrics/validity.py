"""Indices of a clustering's quality that need no mask. A point may stand for many pixels."""

import numpy as np

VALIDITY_SCORES = ("davies_bouldin", "simplified_silhouette", "pbm", "ifv")


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Points × centres."""
    from scipy.spatial.distance import cdist  # a network's bundle runs without SciPy

    return np.asarray(cdist(points, centres, "sqeuclidean"))


def cluster_means(points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`labels` run from 0 without gaps."""
    sums = np.stack([np.bincount(labels, weights * column) for column in points.T], axis=1)
    return np.asarray(sums / np.bincount(labels, weights)[:, None])


def crisp_validity(points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Davies-Bouldin, simplified silhouette and PBM, where they are defined."""
    labels = np.unique(labels, return_inverse=True)[1]
    centres = cluster_means(points, weights, labels)
    if len(centres) < 2:
        return {}
    squares = squared_distances(points, centres)
    to_centre = np.sqrt(squares[np.arange(len(points)), labels])
    squares[np.arange(len(points)), labels] = np.inf
    other = np.sqrt(squares.min(1))
    larger_distance: np.ndarray = np.maximum(other, to_centre)
    silhouette = (other - to_centre) / larger_distance.clip(min=1e-300)

    scatter = np.bincount(labels, weights * to_centre) / np.bincount(labels, weights)
    apart = np.sqrt(squared_distances(centres, centres))
    likeness = (scatter[:, None] + scatter) / np.where(apart > 0, apart, np.inf)
    scores = {
        "davies_bouldin": float(likeness.max(1).mean()),
        "simplified_silhouette": float(np.average(silhouette, weights=weights)),
    }
    if (within := np.average(to_centre, weights=weights)) > 1e-12:
        middle = np.average(points, axis=0, weights=weights)
        total = np.average(np.linalg.norm(points - middle, axis=1), weights=weights)
        scores["pbm"] = float((total * apart.max() / (len(centres) * within)) ** 2)
    return scores


def fuzzy_validity(
    points: np.ndarray, weights: np.ndarray, memberships: np.ndarray, centres: np.ndarray
) -> dict[str, float]:
    """IFV. It takes the logarithm of each membership, so a zero leaves it undefined."""
    scatter = np.average(squared_distances(points, centres).mean(1), weights=weights)
    if len(centres) < 2 or not scatter or not memberships.all():
        return {}
    logs = np.log2(memberships)
    uncertainty = np.log2(len(centres)) - np.average(logs, axis=0, weights=weights)
    firmness = np.average(memberships**2, axis=0, weights=weights)
    farthest = squared_distances(centres, centres).max()
    return {"ifv": float((firmness * uncertainty**2).mean() * farthest / scatter)}
