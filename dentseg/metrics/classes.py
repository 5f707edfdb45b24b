"""Scores of a classifier, from confusion matrices with the truth in rows."""

import re

import numpy as np

from dentseg.metrics.overlap import ratio

CLASS_SCORES = ("accuracy", "macro_precision", "macro_recall", "macro_specificity", "macro_f1")


def per_class_scores(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Leading axes are kept, so a stack of bootstrap draws is scored at once."""
    hits, true, found = np.diagonal(matrix, 0, -2, -1), matrix.sum(-1), matrix.sum(-2)
    others = true.sum(-1, keepdims=True) - true
    return {
        "precision": ratio(hits, found),
        "recall": ratio(hits, true),
        "specificity": ratio(others - (found - hits), others, undefined=1.0),
        "f1": ratio(2 * hits, true + found),
    }


def class_scores(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Macro means run over the classes that are true or predicted, as scikit-learn's do."""
    seen = matrix.sum(-1) + matrix.sum(-2) > 0
    scores = {"accuracy": ratio(np.trace(matrix, 0, -2, -1), matrix.sum((-2, -1)))}
    for name, values in per_class_scores(matrix).items():
        scores[f"macro_{name}"] = ratio((values * seen).sum(-1), seen.sum(-1))
    true = matrix.sum(-1)
    scores["weighted_f1"] = ratio((per_class_scores(matrix)["f1"] * true).sum(-1), true.sum(-1))
    return scores | {"kappa": kappa(matrix, 1 - np.eye(true.shape[-1]))}


def kappa(matrix: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Cohen's κ, with a cost for each pair of a true and a predicted class. 0 with one class."""
    by_chance = matrix.sum(-1)[..., None] * matrix.sum(-2)[..., None, :]
    observed = (costs * matrix).sum((-2, -1)) * matrix.sum((-2, -1))
    return 1 - ratio(observed, (costs * by_chance).sum((-2, -1)), undefined=1.0)


def grade_of(name: str) -> int | None:
    """The number in a class's name, such as ICDAS 3. A sound tooth is grade 0."""
    numbers = re.findall(r"\d+(?:\.0)?", name)
    if name.casefold() in ("sound", "healthy"):
        return 0
    return int(float(numbers[0])) if len(numbers) == 1 else None
