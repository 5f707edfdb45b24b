"""DBSCAN and Ward, on grey level and position at a small working size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import dbscan, ward_tree
from sklearn.feature_extraction.image import grid_to_graph

from dentseg.data.cases import Pixels
from dentseg.errors import UserError
from dentseg.methods.clustering.base import ClusterCount, Clustering, Criterion
from dentseg.methods.clustering.criteria import k_distances, knee
from dentseg.methods.clustering.points import Grid, Partition, Points
from dentseg.parallel import cores, thread_map
from dentseg.settings import Count, Positive

TREE_LEAVES = 64  # of a dendrogram
GRID_PERCENTILES = tuple(range(10, 100, 10))  # Dice has a narrow peak among them
# DBSCAN holds every neighbourhood in memory; a fifth of the image's side keeps that under 1 GB.
WIDEST_REACH = 0.2


@dataclass(kw_only=True)
class Spatial(Clustering):
    """A clustering that always uses position, since grey alone would give it one cluster."""

    position: Positive = 1.0


@dataclass(kw_only=True)
class Dbscan(Spatial):
    """DBSCAN; its noise is one more cluster."""

    eps: Positive | Literal["k-distance", "grid"] = "grid"
    min_samples: Count | Literal["grid"] = 4  # one more than the features
    parameter = "eps"
    second_parameter = "min_samples", (3, 4, 6, 12)

    @property
    def neighbours(self) -> int:
        return 4 if isinstance(self.min_samples, str) else self.min_samples

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value and self.value > WIDEST_REACH * self.position:
            raise UserError(
                f"method.eps={self.eps} is over the limit of {WIDEST_REACH} × method.position; "
                "so wide a reach makes one cluster. Lower it."
            )

    def identity(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**settings, "eps": GRID_PERCENTILES} if self.eps == "grid" else settings

    def candidates(self, images: Sequence[Pixels]) -> Sequence[float]:
        def propose(image: Pixels) -> np.ndarray:
            curve = k_distances(self.points(image.read()), self.neighbours)
            return (
                np.percentile(curve, GRID_PERCENTILES) if self.eps == "grid" else np.r_[knee(curve)]
            )

        medians = np.median(list(thread_map(propose, images)), axis=0)
        return list(medians.clip(1e-9, WIDEST_REACH * self.position).tolist())

    def partition(self, points: Points, value: float) -> Partition:
        _, labels = dbscan(points.values, value, min_samples=self.neighbours)
        return Partition(labels + 1, has_noise=True)

    def diagnostics(self, points: Points) -> dict[str, Any]:
        curve = np.percentile(k_distances(points, self.neighbours), np.arange(101))
        return {"k_distances": curve.round(5).tolist()}


@dataclass(kw_only=True)
class Ward(Spatial):
    """Ward's method. Only neighbours merge, which keeps memory linear in the pixels."""

    k: ClusterCount | Criterion = "grid"
    usual_k = (2, 4, 8, 16, 32, 64)

    def partition(self, points: Points, value: int) -> Partition:
        return self.partitions(points, [value])[0]

    def partitions(self, points: Points, values: Sequence[int]) -> list[Partition]:
        if (leaves := len(points.values)) == 1:
            return [Partition(np.zeros(1, int)) for _ in values]
        merges, _ = _tree(points)
        return [Partition(_cut(merges[: max(0, leaves - k)], leaves)) for k in values]

    def diagnostics(self, points: Points) -> dict[str, Any]:
        """The last merges, as SciPy's linkage matrix of the clusters that they join."""
        if (leaves := len(points.values)) == 1:
            return {}
        merges, distances = (part[1 - TREE_LEAVES :] for part in _tree(points))
        first = 2 * leaves - 1 - len(merges)  # the node that the first of them makes
        nodes = np.r_[np.unique(merges[merges < first]), first + np.arange(len(merges))]
        # A merge of neighbours may be nearer than an earlier one, which a tree cannot show.
        heights = np.maximum.accumulate(distances).round(4)
        return {"dendrogram": np.c_[np.searchsorted(nodes, merges), heights].tolist()}


def _tree(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """Each merge's two nodes, and its distance."""
    assert isinstance(points, Grid)
    neighbours = grid_to_graph(*points.working_size[::-1])
    # ward_tree's loop is Python, so only processes spread it over the cores.
    tree = get_reusable_executor(cores()).submit(
        ward_tree, points.values, connectivity=neighbours, return_distance=True
    )
    merges, *_, distances = tree.result()
    return merges, distances


def _cut(merges: np.ndarray, leaves: int) -> np.ndarray:
    nodes = leaves + len(merges)
    parents = np.repeat(np.arange(leaves, nodes), 2)
    links = coo_array((np.ones(len(parents)), (merges.ravel(), parents)), (nodes, nodes))
    return np.asarray(connected_components(links, directed=False)[1][:leaves])
