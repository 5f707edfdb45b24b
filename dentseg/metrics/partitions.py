"""Agreement of a clustering with the true mask, from the contingency table alone."""

import math

import numpy as np

PAIR_SCORES = (
    "rand",
    "adjusted_rand",
    "fowlkes_mallows",
    "pair_precision",
    "pair_recall",
    "pair_f1",
    "pair_jaccard",
)


def contingency(truth: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Pixels by cluster: background in the first row, tooth in the second."""
    totals = np.bincount(clusters.ravel())
    tooth = np.bincount(clusters[truth], minlength=len(totals))
    return np.stack([totals - tooth, tooth])


def pair_scores(table: np.ndarray) -> dict[str, float]:
    """Over all pairs of pixels, where a pair is positive if it lies in one cluster."""

    def pairs(counts: np.ndarray) -> int:
        return sum(math.comb(int(count), 2) for count in np.ravel(counts))  # exact past 2**63

    def share(part: float, whole: float) -> float:
        return part / whole if whole else 0.0

    both, true, found = pairs(table), pairs(table.sum(1)), pairs(table.sum(0))
    total, wrong = pairs(table.sum()), true + found - 2 * both
    above_chance = 2 * (both * total - true * found)
    return {
        "rand": 1 - share(wrong, total),
        "adjusted_rand": share(above_chance, above_chance + wrong * total) if wrong else 1.0,
        "fowlkes_mallows": share(both, math.sqrt(true * found)),
        "pair_precision": share(both, found),
        "pair_recall": share(both, true),
        "pair_f1": share(2 * both, true + found),
        "pair_jaccard": share(both, both + wrong),
    }
