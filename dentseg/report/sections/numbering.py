"""What only numbered teeth have: scores by number, confusions, findings, and mouths."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from dentseg.data.formats.images import read_image
from dentseg.data.formats.instance_file import read_instances
from dentseg.data.overlays import as_jpeg
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS, in_notation, is_upper, place, quadrant
from dentseg.data.teeth.overlays import paint_mouth
from dentseg.errors import UserError
from dentseg.metrics.instances import matches, within_labels
from dentseg.metrics.overlap import COUNTS, overlap_scores
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.scores import distributions
from dentseg.report.figures.teeth import score_chart
from dentseg.report.parts import Cell, Plot, Section, Table, Thumbnail, mean_sd, number
from dentseg.report.sections.previews import WORST_CASES

CHARTED_MODELS, MOST_CONFUSIONS = 2, 15
FURTHER_SCORES = {
    "numbered_precision": "Numbered precision",
    "numbered_recall": "Numbered recall",
    "mask_ap": "Mask AP",
    "mask_ap50": "Mask AP50",
    "mask_ap_teeth": "Mask AP, teeth",
    "image_mask_ap": "Mean of images' mask AP",
}
KINDS = ("Neighbour", "Further along", "Other side", "Other jaw", "Other dentition")


def numbers_section(analysis: Analysis) -> Section:
    """COCO's scores, a chart of each number's F1, and which numbers are confused."""
    comparison = analysis.comparison
    notation, best = comparison.options.notation, comparison.best
    rows: list[dict[str, Any]] = [
        {"Model": model.label}
        | {title: mean_sd(list(model.scores(name)), 3) for name, title in FURTHER_SCORES.items()}
        for model in comparison.models
    ]
    caption = (
        f"{comparison.spread}. Mask AP is COCO's over IoUs of 0.5 to 0.95, pooled over a fold's "
        "images and averaged over the numbers and findings. The last column scores each image by "
        "itself, and is not comparable with it."
    )
    scores = {model.label: _f1_by_number(model) for model in comparison.ranked[:CHARTED_MODELS]}
    chart = Plot(
        "tooth-chart",
        "Each number's F1 over all scored cases, with the patient's right on the left. A white "
        "tooth was neither true nor predicted.",
        lambda: score_chart(scores, notation),
    )
    confused: list[dict[str, Any]] = [
        {"True": in_notation(true, notation), "Predicted": in_notation(given, notation)}
        | {"Teeth": _count(count, best), "Kind": _kind(true, given)}
        for (true, given), count in _confusions(best).most_common(MOST_CONFUSIONS)
    ]
    tables = [
        Table(
            "confusion-kinds", "Teeth that were found, but got another number.", _kinds(comparison)
        ),
        Table("confused-numbers", f"The commonest confusions of {best.label}.", confused),
    ]
    filled = [table for table in tables if table.rows]
    return Section("Teeth", [Table("instance-scores", caption, rows), chart, *filled])


def findings_section(analysis: Analysis) -> Section:
    """A row for each model and finding."""
    comparison = analysis.comparison
    rows: list[dict[str, Any]] = []
    for model in comparison.models:
        for name in comparison.benchmark.labels.names[len(NUMBERS) :]:
            tp, fp, fn = (model.case_values(f"{count}_on_{name}").sum() for count in COUNTS)
            rows.append(
                {"Model": model.label, "Finding": name, "Teeth with it": round(tp + fn)}
                | {"Precision": number(tp / (tp + fp) if tp + fp else None, 3)}
                | {"Recall": number(tp / (tp + fn) if tp + fn else None, 3)}
                | {"Mask AP": mean_sd(list(model.scores(f"mask_ap_of_{name}")), 3)}
            )
    caption = (
        "Precision and recall count teeth, over all scored cases: a finding is right only on the "
        "tooth of the right number. An implant or a pontic counts for the missing tooth whose "
        "site it is on. Mask AP is the mean ± SD over the folds that have the finding."
    )
    return Section("Findings", [Table("findings", caption, rows)] if rows else [])


def mouths_section(analysis: Analysis) -> Section:
    """The scores of all mouths, and those in which the best model makes the most mistakes."""
    comparison = analysis.comparison
    best, cases = comparison.best, comparison.informative_cases
    f1 = {model: model.case_values("f1")[cases] for model in comparison.plotted}
    caption = "Numbered F1 of each case that has teeth. Boxes span the quartiles."
    plot = Plot("case-distributions", caption, lambda: distributions(f1, "Numbered F1"))
    scored = comparison.best_cases
    worst = (scored["fp"] + scored["fn"]).sort_values(ascending=False, kind="stable")[:WORST_CASES]
    rows: list[dict[str, Any]] = [
        {"Case": case, "F1": number(scored["f1"][case], 3)}
        | {"Missed": int(scored["fn"][case]), "Wrong": int(scored["fp"][case])}
        for case in worst.index[worst > 0]
    ]
    section = Section("Mouths", [plot])
    try:
        for row in rows if comparison.options.radiographs else ():
            row |= _pictures(comparison, row["Case"])
    except UserError as error:
        section.parts.append(f"Some pictures are left out. {error}")
    caption = f"The worst mouths of {best.label}. Orange teeth have no match of their number."
    section.parts += [Table("worst-cases", caption, rows)] if rows else []
    return section


def _f1_by_number(model: Model) -> dict[str, float]:
    totals = pd.concat([record.cases for record in model.records]).sum(numeric_only=True)
    counts = {n: [totals.get(f"{count}_{n}", 0) for count in COUNTS] for n in NUMBERS}
    return {n: float(overlap_scores(*c)["dice"]) for n, c in counts.items() if any(c)}


def _confusions(model: Model) -> Counter[tuple[str, str]]:
    """Seeds are averaged within a fold."""
    found: Any = Counter()
    seeds = Counter(record.fold for record in model.records)
    for record in model.records:
        for pair in " ".join(record.cases["confused"].dropna()).split():
            found[tuple(pair.split(">"))] += 1 / seeds[record.fold]
    return Counter(found)


def _count(teeth: float, model: Model) -> Cell:
    return number(teeth, 0 if len(model.seeds) == 1 else 1)


def _kind(true: str, given: str) -> str:
    if is_upper(true) != is_upper(given):
        return KINDS[3]
    if quadrant(true) != quadrant(given):
        return KINDS[2]
    steps = abs(place(true) - place(given))
    return KINDS[4] if true[0] != given[0] else KINDS[steps > 1]


def _kinds(comparison: Comparison) -> list[dict[str, Any]]:
    rows = []
    for model in comparison.models:
        counts = dict.fromkeys(KINDS, 0.0)
        for pair, count in _confusions(model).items():
            counts[_kind(*pair)] += count
        teeth = {"Model": model.label, "True teeth": round(model.case_values("teeth").sum())}
        rows.append(teeth | {kind: _count(n, model) for kind, n in counts.items()})
    return rows


def _pictures(comparison: Comparison, case: str) -> dict[str, Thumbnail]:
    benchmark, folder = comparison.benchmark, comparison.best.record_of(case).folder / "masks"
    image = read_image(benchmark.previews / f"{case}.jpg")
    mouths = [read_instances(where, case, Mouth) for where in (benchmark.previews, folder)]
    true, given = (Mouth(mouth.size, mouth.teeth) for mouth in mouths)
    labels = ([tooth.label for tooth in mouth.teeth] for mouth in mouths)
    right = np.reshape(matches(within_labels(true.ious(given), *labels)), (-1, 2))
    pictures = {}
    for title, mouth, matched in zip(("Truth", "Prediction"), mouths, right.T, strict=True):
        wrong = set(range(len(mouth.teeth))) - set(matched)
        painted = paint_mouth(
            image, mouth, benchmark.labels.names, comparison.options.notation, wrong
        )
        pictures[title] = Thumbnail(as_jpeg(painted))
    return pictures
