"""The ICDAS grade of a tooth's CBCT slice (Zanini et al., HEALTHINF 2024)."""

from pathlib import Path

import numpy as np

from dentseg.data.cases import Case
from dentseg.data.dataset import Dataset
from dentseg.data.formats.picture_masks import write_mask
from dentseg.data.overlays import FALSE_NEGATIVE, FALSE_POSITIVE, as_jpeg, paint
from dentseg.files import write_bytes
from dentseg.methods import Classification
from dentseg.metrics.classes import grade_of
from dentseg.metrics.measures import Confusion, Measure
from dentseg.tasks.base import CaseScores
from dentseg.tasks.classification import ClassificationTask


class Caries(ClassificationTask):
    """Also keeps the lesion that the paper's segmentation finds, whichever method grades it."""

    reads_volumes = True
    sections = ("classes", "sound-carious", "class-curves", "mistakes", "stages", "features")

    def phantoms(self, count: int) -> Path:
        from dentseg.data.phantoms import phantom_folder, tooth_slices

        return phantom_folder(tooth_slices, count)

    def measures(self, data: Dataset) -> list[Measure]:
        """Where the classes are grades, a near miss costs less in a weighted kappa."""
        graded = all(grade_of(name) is not None for name in data.label_set.names)
        weighted = Confusion("weighted_kappa", "Weighted kappa", "weighted_kappa")
        return super().measures(data) + [weighted] * graded

    def score(
        self, data: Dataset, case: Case, prediction: Classification, folder: Path
    ) -> CaseScores:
        # SciPy is slow to import.
        from dentseg.methods.features.lesions import find_anatomy, separate_lesions

        image = data.image(case).read()
        anatomy = find_anatomy(image)
        write_mask(folder / "masks" / f"{case.name}.png", anatomy.lesion)
        tissues = paint(paint(image, anatomy.tooth, opacity=0.25), anatomy.enamel, opacity=0.6)
        overlay = paint(
            paint(image, anatomy.enamel, opacity=0.25), anatomy.lesion, FALSE_POSITIVE, 0.8
        )
        candidates = paint(image, anatomy.candidates, FALSE_NEGATIVE, 0.6)
        stages = [np.dstack([image] * 3), np.dstack([anatomy.enhanced] * 3), tissues, candidates]
        write_bytes(folder / "overlays" / f"{case.name}.jpg", as_jpeg(overlay))
        write_bytes(folder / "stages" / f"{case.name}.jpg", as_jpeg(np.hstack([*stages, overlay])))
        areas = [int(lesion.sum()) for lesion in separate_lesions(anatomy.lesion)]
        return super().score(data, case, prediction, folder) | {
            "lesion_area": sum(areas),
            "lesions": len(areas),
            "lesion_areas": " ".join(map(str, areas)),
            "tooth_area": int(anatomy.tooth.sum()),
        }
