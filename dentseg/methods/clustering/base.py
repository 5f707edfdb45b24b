"""What all clusterings share: choosing their parameter, and which clusters are tooth."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import cv2
import numpy as np

from dentseg.data.cases import Pixels
from dentseg.files import read_json, write_json
from dentseg.methods import Run, Segmentation, Segmenter, TrainingSet
from dentseg.methods.clustering.criteria import silhouette
from dentseg.methods.clustering.points import Grid, Histogram, Partition, Points
from dentseg.methods.selecting import best_bins
from dentseg.metrics.validity import cluster_means, crisp_validity
from dentseg.parallel import thread_map
from dentseg.settings import Checked, Constraint, Count, PositiveOrZero

ClusterCount = Annotated[int, Constraint("a whole number from 2 to 128", ge=2, le=128)]
Criterion = Literal["silhouette", "grid"]  # what chooses k on the training folds
WorkingPixels = Annotated[int, Constraint("a whole number from 16 to 1000000", ge=16, le=10**6)]
Radius = Annotated[int, Constraint("a whole number from 0 to 200", ge=0, le=200)]
# Clusters with a position are recognised across images by the cell that their centre lies in.
CELLS = (8, 8, 8)  # grey, across, down
KINDS = int(np.prod(CELLS)) + 1  # the last is DBSCAN's noise


@dataclass(kw_only=True)
class Clustering(Segmenter, Checked):
    """Clusters each image by itself. The training folds choose k and the clusters to keep."""

    rule: Literal["learned", "brightest"] = "learned"  # the brightest needs no masks
    position: PositiveOrZero = 0.0  # the weight of the image's longer side against the grey range
    clahe: bool = False
    cleanup: Radius = 0  # the radius of an opening and a closing, in pixels
    working_pixels: WorkingPixels = 12_800  # where position counts
    fit_images: Count = 48  # how many of the training images are clustered to choose and learn

    family = "clustering"
    parallel = True
    parameter: ClassVar[str] = "k"
    # Another setting that may be "grid", with the values that are then tried.
    second_parameter: ClassVar[tuple[str, Sequence[Any]] | None] = None
    usual_k: ClassVar[Sequence[int]] = range(2, 9)

    def __post_init__(self) -> None:
        self.value: Any = None if isinstance(self.setting, str) else self.setting
        self.tooth_kinds: list[int] | None = None
        self.evidence: dict[str, Any] = {}  # for the report

    @property
    def setting(self) -> Any:
        """The parameter's value, or the name of the criterion that chooses it."""
        return getattr(self, self.parameter)

    @abstractmethod
    def partition(self, points: Points, value: Any) -> Partition: ...

    def partitions(self, points: Points, values: Sequence[Any]) -> list[Partition]:
        return [self.partition(points, value) for value in values]

    def candidates(self, images: Sequence[Pixels]) -> Sequence[Any]:
        return self.usual_k

    def points(self, image: np.ndarray) -> Histogram | Grid:
        if self.clahe:
            image = cv2.createCLAHE(2.0, (8, 8)).apply(image)
        if self.position:
            return Grid.of(image, self.position, self.working_pixels)
        return Histogram.of(image)

    def fit(self, training: TrainingSet, run: Run) -> None:
        order = np.random.default_rng(run.seed).permutation(len(training.images))
        chosen = order[: self.fit_images]
        name, choices = self.second_parameter or ("", ())
        if getattr(self, name, None) != "grid":
            self._fit_to(training, chosen)
            return
        trials = [replace(self, **{name: choice}) for choice in choices]
        best = max(trials, key=lambda trial: trial._fit_to(training, chosen))
        vars(self).update(vars(best))

    def diagnostics(self, points: Points) -> dict[str, Any]:
        """What the paper plots to choose the parameter, for one training image."""
        return {}

    def predict(self, image: Pixels) -> Segmentation:
        points = self.points(image.read())
        if self.value is None:  # never fitted, so the image chooses for itself
            found = self.partitions(points, self.candidates([image]))
            partition = found[int(np.argmax(self._merits(points, found)))]
        else:
            partition = self.partition(points, self.value)
        tooth = np.isin(
            self._kinds(points, partition), [0] if self.tooth_kinds is None else self.tooth_kinds
        )
        tooth &= np.ptp(points.grey) > 0  # a constant image has no teeth
        clustered = partition.labels >= int(partition.has_noise)
        kept, labels = points.subset(clustered), partition.labels[clustered]
        validity = crisp_validity(kept.values, kept.weights, labels) if clustered.any() else {}
        return Segmentation(
            mask=self._cleaned(points.to_pixels(tooth).astype(np.uint8)),
            clusters=points.to_pixels(partition.labels),
            validity=validity | partition.validity,
        )

    def choices(self) -> dict[str, Any]:
        return self._learnt() | self.evidence

    def save(self, folder: Path) -> None:
        write_json(folder / "learnt.json", self._learnt())

    def load(self, folder: Path, device: str = "auto") -> None:
        learnt = read_json(folder / "learnt.json")
        self.value, self.tooth_kinds = learnt[self.parameter], learnt["tooth_clusters"]
        if self.second_parameter and (name := self.second_parameter[0]) in learnt:
            setattr(self, name, learnt[name])

    def _learnt(self) -> dict[str, Any]:
        second = [self.second_parameter[0]] if self.second_parameter else []
        learnt = {self.parameter: self.value, "tooth_clusters": self.tooth_kinds}
        return learnt | {name: getattr(self, name) for name in second}

    def _fit_to(self, training: TrainingSet, chosen: np.ndarray) -> float:
        """On the training images at these positions. Returns their Dice."""
        images = [training.images[index] for index in chosen]
        values = self.candidates(images) if isinstance(self.setting, str) else [self.setting]

        def examine(index: int) -> tuple[np.ndarray, list[float]]:
            points = self.points(training.images[index].read())
            tooth = points.tooth_weights(training.masks[index].read())
            found = self.partitions(points, values)
            kinds = [self._kinds(points, partition) for partition in found]
            counts = [[np.bincount(k, w, KINDS) for w in (tooth, points.weights)] for k in kinds]
            merits = [] if self.setting == "grid" else self._merits(points, found)
            return np.array(counts), merits

        counts, merits = (
            np.sum(part, 0) for part in zip(*thread_map(examine, chosen), strict=True)
        )
        kinds, dice = zip(*(self._learn(*pair) for pair in counts), strict=True)
        best = int(np.argmax(dice if self.setting == "grid" else merits))
        self.value, self.tooth_kinds = values[best], kinds[best]
        self.evidence = self.diagnostics(self.points(images[0].read()))
        return float(dice[best])

    def _kinds(self, points: Points, partition: Partition) -> np.ndarray:
        """For each point, a name for its cluster that means the same in every image."""
        numbers, labels = np.unique(partition.labels, return_inverse=True)
        centres = cluster_means(points.values, points.weights, labels)
        noise = (numbers == 0) & partition.has_noise
        if self.position and self.rule == "learned":
            extent = np.r_[1, points.values[:, 1:].max(0)] + 1e-9
            kinds = np.ravel_multi_index(tuple((centres / extent * CELLS).astype(int).T), CELLS)
        else:  # 0 is the brightest
            kinds = np.where(noise, np.inf, -centres[:, 0]).argsort().argsort().clip(max=KINDS - 2)
        return np.where(noise, KINDS - 1, kinds)[labels]

    def _learn(self, tooth: np.ndarray, total: np.ndarray) -> tuple[list[int], float]:
        if self.rule == "brightest":
            return [0], float(2 * tooth[0] / max(total[0] + tooth.sum(), 1))
        return best_bins(tooth, total)

    def _merits(self, points: Points, found: Sequence[Partition]) -> list[float]:
        """Higher is better, and no mask is needed."""
        if self.setting in ("bic", "aic"):
            return [-getattr(partition, self.setting) for partition in found]
        return [silhouette(points, p.labels) if len(found) > 1 else 0.0 for p in found]

    def _cleaned(self, mask: np.ndarray) -> np.ndarray:
        if self.cleanup:
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * self.cleanup + 1,) * 2)
            mask = cv2.morphologyEx(
                cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc), cv2.MORPH_CLOSE, disc
            )
        return mask > 0
