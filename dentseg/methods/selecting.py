"""Which bins of pixels to call tooth."""

import numpy as np


def best_bins(tooth: np.ndarray, total: np.ndarray) -> tuple[list[int], float]:
    """The bins whose union has the highest pooled Dice, and that Dice.

    The best union is always the purest few, so only those need trying.
    """
    order = np.argsort(-tooth / np.maximum(total, 1), kind="stable")
    dice = 2 * tooth[order].cumsum() / np.maximum(total[order].cumsum() + tooth.sum(), 1)
    if not dice.any():
        return [], 0.0
    return sorted(order[: dice.argmax() + 1].tolist()), float(dice.max())
