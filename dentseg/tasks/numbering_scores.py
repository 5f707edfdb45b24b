"""A mouth's row of cases.csv, and the measures that are summed from those rows."""

from collections.abc import Sequence

import numpy as np

from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS, PERMANENT, is_tooth
from dentseg.data.teeth.sites import findings_by_tooth
from dentseg.metrics.instances import average_precisions, detections, matches, within_labels
from dentseg.metrics.measures import Mean, Measure, Overlap, PanopticQuality, Ratio
from dentseg.metrics.overlap import COUNTS, overlap_scores
from dentseg.tasks.base import CaseScores

DETECTIONS = "_detections"
STATISTICS = {"f1": "dice", "precision": "precision", "recall": "recall"}  # F1 is Dice of counts


def numbering_measures(findings: Sequence[str]) -> list[Measure]:
    """Numbered F1 comes first."""

    def counted(name: str, title: str, statistic: str, suffix: str, main: bool = False) -> Overlap:
        columns = [[count + suffix for count in COUNTS]]
        return Overlap(name, title, STATISTICS[statistic], columns, main=main)

    return [
        counted("numbered_f1", "Numbered F1", "f1", "", main=True),
        counted("numbered_precision", "Numbered precision", "precision", ""),
        counted("numbered_recall", "Numbered recall", "recall", ""),
        counted("detection_f1", "Detection F1", "f1", "_detected", main=True),
        PanopticQuality("panoptic_quality", "Panoptic quality", NUMBERS),
        Ratio("tooth_dice", "Dice a tooth", "dice_sum", "teeth"),
        Mean("mouths_right", "Mouths entirely right", "right"),
        Mean("image_mask_ap", "Mean of images' mask AP", "mask_ap", main=False),
        *(
            counted(
                f"{score}_on_{name}", f"{name}: {score.replace('f1', 'F1')}", score, f"_on_{name}"
            )
            for name in findings
            for score in STATISTICS
        ),
    ]


def mouth_scores(
    truth: Mouth, found: Mouth, findings: Sequence[str], weak: Sequence[Instance] = ()
) -> CaseScores:
    """A tooth is right if a true one has its number, and an IoU with it above a half.

    `weak` predictions count for average precision only.
    """
    ranked = Mouth(found.size, [*found.items, *weak])
    ious = truth.ious(ranked)
    true, given, every = ([item.label for item in m.items] for m in (truth, found, ranked))
    per_class = detections(ious, true, every, [item.score for item in ranked.items])
    precisions = list(average_precisions(per_class).values())
    of_teeth = ious[list(map(is_tooth, true)), : len(given)][:, list(map(is_tooth, given))]
    return {
        **_tooth_scores(of_teeth, list(filter(is_tooth, true)), found.teeth),
        "mask_ap": float(np.mean(precisions)) if precisions else None,
        **_finding_counts(truth, found, findings),
        DETECTIONS: per_class,
    }


def _tooth_scores(ious: np.ndarray, true: Sequence[str], teeth: Sequence[Instance]) -> CaseScores:
    given = [tooth.label for tooth in teeth]
    alike = within_labels(ious, true, given)
    right, detected, best = matches(alike), matches(ious), alike.max(1, initial=0)
    hits = {index for _, index in right}
    row: CaseScores = _counts("", len(right), len(true), len(given))
    row |= {
        "f1": float(overlap_scores(*row.values())["dice"]),
        "right": int(len(right) == len(true) == len(given)),
        **_counts("_detected", len(detected), len(true), len(given)),
        "teeth": len(true),
        "dice_sum": float((2 * best / (1 + best)).sum()),
        "confused": " ".join(f"{true[t]}>{given[g]}" for t, g in detected if true[t] != given[g]),
        "confidences": " ".join(f"{t.score:.3f}:{int(i in hits)}" for i, t in enumerate(teeth)),
    }
    for number in sorted({*PERMANENT, *true, *given}):
        own = [ious[pair] for pair in right if true[pair[0]] == number]
        row |= _counts(f"_{number}", len(own), true.count(number), given.count(number))
        row[f"iou_{number}"] = float(sum(own))
    return row


def _finding_counts(truth: Mouth, found: Mouth, findings: Sequence[str]) -> CaseScores:
    """A finding is right on a tooth if the truth has it on the tooth of that number."""
    row: CaseScores = {}
    charts = [findings_by_tooth(mouth) for mouth in (truth, found)]
    for name in findings:
        true, given = ({n for n, kinds in chart.items() if name in kinds} for chart in charts)
        row |= _counts(f"_on_{name}", len(true & given), len(true), len(given))
    return row


def _counts(suffix: str, right: int, true: int, given: int) -> CaseScores:
    return {f"tp{suffix}": right, f"fp{suffix}": given - right, f"fn{suffix}": true - right}
