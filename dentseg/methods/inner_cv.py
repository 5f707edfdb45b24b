"""Splits inside the training folds, for whatever a method chooses."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dentseg.data.splits.folds import draw_folds, spread_order
from dentseg.errors import UserError

FOLDS = 5
TOO_SMALL = "The training folds are too small to hold cases out of them. Add cases."
Splits = list[tuple[np.ndarray, np.ndarray]]  # (training, held-out) positions


def inner_splits(labels: Sequence[object], groups: Sequence[str], seed: int) -> Splits:
    """Stratified and grouped. A class may have fewer cases than there are folds."""
    names = [str(position) for position in range(len(labels))]
    splits = []
    if (count := min(FOLDS, len(set(groups)))) > 1:
        classes = dict(zip(names, map(str, labels), strict=True))
        fold_of = draw_folds(dict(zip(names, groups, strict=True)), classes, count, seed)
        dealt = np.array(list(fold_of.values()))
        splits = [(np.flatnonzero(dealt != f), np.flatnonzero(dealt == f)) for f in range(count)]
    usable = [split for split in splits if len({labels[i] for i in split[0].tolist()}) > 1]
    if not usable:
        raise UserError(TOO_SMALL)
    return usable


def hold_out(
    labels: Sequence[str], groups: Sequence[str], share: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation positions. The latter are whole groups, as near `share` as can be.

    `labels` may be empty. If not, each class gives about that share.
    """
    positions = np.arange(len(groups))
    if not share:
        return positions, positions[:0]
    if len(counts := Counter(groups)) < 2:
        raise UserError(TOO_SMALL)
    names = list(map(str, positions))
    by_name = dict(zip(names, groups, strict=True)), dict(zip(names, labels, strict=False))
    order = spread_order(*by_name, seed)[:-1]  # one group at least is learnt from
    sizes = np.cumsum([counts[group] for group in order])
    held_out = np.isin(groups, order[: np.abs(sizes - share * len(groups)).argmin() + 1])
    return positions[~held_out], positions[held_out]
