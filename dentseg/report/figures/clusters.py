"""The plots by which the clustering paper chooses ε and k."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram

from dentseg.report.figures.style import INK, canvas, colour


def parameter_plots(choices: Mapping[str, Mapping[str, Any]]) -> Figure:
    """A panel for each model: its k-distance curve or its dendrogram, and what it chose."""
    figure = canvas(2.3 * -(-len(choices) // 2))
    for position, (label, made) in enumerate(choices.items(), 1):
        axes = figure.add_subplot(-(-len(choices) // 2), min(2, len(choices)), position)
        if "k_distances" in made:
            axes.plot(made["k_distances"], color=INK)
            axes.set(xlabel="Pixels (%)", ylabel=f"Distance to neighbour {made['min_samples']}")
            cut = made["eps"]
        else:
            links = np.array(made["dendrogram"])
            tree = np.c_[links, np.full(len(links), 2)]
            dendrogram(tree, ax=axes, no_labels=True, link_color_func=lambda _: INK)
            axes.set(xlabel=f"The last {len(links) + 1} clusters", ylabel="Ward's distance")
            cut = np.r_[0, 0, links[:, 2]][-min(made["k"], len(links) + 1) :][:2].mean()
        axes.axhline(cut, color=colour("clustering"), linewidth=1)
        axes.set_title(label)
    return figure
