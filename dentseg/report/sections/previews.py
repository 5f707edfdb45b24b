"""A case's pictures, from a benchmark's previews and a model's stored masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dentseg.data.formats.images import read_image
from dentseg.data.formats.instance_file import instance_file, read_instances
from dentseg.data.formats.picture_masks import read_masks
from dentseg.data.overlays import Colour, as_jpeg
from dentseg.data.resize import resize_mask, size_of
from dentseg.data.targets import Instances, LabelSet
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.gallery import gallery
from dentseg.report.parts import Gallery, Thumbnail
from dentseg.runs.reading import Benchmark

WORST_CASES = 8
GALLERY_QUANTILES = (0, 0.25, 0.5, 1)
GALLERY_MODELS = 7


@dataclass(frozen=True)
class CasePreview:
    """The small copy of a case's image and true masks."""

    case: str
    labels: LabelSet
    image: np.ndarray
    truth: np.ndarray
    ignored: np.ndarray | None = None  # the pixels that are not scored

    @classmethod
    def read(cls, benchmark: Benchmark, case: str) -> Self:
        truth = read_masks(benchmark.previews, case, benchmark.labels)
        image, ignored = read_image(benchmark.previews / f"{case}.jpg"), None
        if instance_file(benchmark.previews, case).exists():
            regions = read_instances(benchmark.previews, case, Instances)
            ignored = resize_mask(regions.mask(), size_of(image))
            truth = truth & ~ignored
        return cls(case, benchmark.labels, image, truth, ignored)

    def predicted(self, model: Model) -> np.ndarray:
        """The model's masks, at the preview's size."""
        masks = read_masks(model.record_of(self.case).folder / "masks", self.case, self.labels)
        small = resize_mask(masks, size_of(self.image))
        return small if self.ignored is None else small & ~self.ignored


def by_quantile(worst_first: Sequence[str]) -> list[str]:
    """The cases that a gallery shows."""
    last = len(worst_first) - 1
    return list(dict.fromkeys(worst_first[round(q * last)] for q in GALLERY_QUANTILES))


def case_gallery(
    comparison: Comparison,
    cases: Sequence[str],
    draw: Callable[[CasePreview, Model | None], np.ndarray],
    score: Callable[[Model, str], str],
    key: Mapping[str, Colour],
    more: str = "",
) -> Gallery:
    """`draw` paints a model's masks, or without one the truth. `more` names any further cases."""
    models = comparison.ranked[:GALLERY_MODELS]
    previews = [CasePreview.read(comparison.benchmark, case) for case in cases]
    rows = {"Radiograph": [(p.image, "") for p in previews]}
    rows["Truth"] = [(draw(p, None), "") for p in previews]
    rows |= {m.label: [(draw(p, m), score(m, p.case)) for p in previews] for m in models}
    tiles = {
        case: [
            Thumbnail(as_jpeg(row[index][0]), ": ".join(filter(None, (label, row[index][1]))))
            for label, row in rows.items()
        ]
        for index, case in enumerate(cases)
    }
    caption = f"The leader's worst, lower-quartile, median and best case{more}."
    caption += f" The first {len(models)} models are shown." * (
        len(comparison.ranked) > len(models)
    )
    return Gallery("gallery", caption, lambda: gallery(rows, cases, key), tiles, key)
