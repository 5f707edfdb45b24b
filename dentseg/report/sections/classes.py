"""What only classifiers have: classes, confusions and selected features."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dentseg.metrics.classes import grade_of, per_class_scores
from dentseg.metrics.measures import Confusion
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.classes import fold_boxes
from dentseg.report.figures.scores import confusions
from dentseg.report.parts import Plot, Section, Table, number, p_value
from dentseg.report.sections.class_scores import per_class_parts
from dentseg.report.statistics.intervals import WHERE_INTERVALS

SCORE_TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
}


def sound_carious_section(analysis: Analysis) -> Section:
    """The grades merged into two classes."""
    comparison = analysis.comparison
    return Section("Sound against carious", [_sound_against_carious(*_confusions(comparison))])


def class_section(analysis: Analysis) -> Section:
    """Intervals for every score, the confusion matrices, and each class's scores."""
    comparison = analysis.comparison
    classes, matrices = _confusions(comparison)
    plotted = {model: matrices[model] for model in comparison.plotted}
    caption = "Confusion matrices over all scored cases, shaded by the share of the true class."
    parts: list[Any] = [
        _intervals(analysis),
        Plot("confusion", caption, lambda: confusions(plotted, classes)),
    ]
    return Section("Classes", [*parts, *per_class_parts(analysis), *_by_fold(analysis)])


def findings_section(analysis: Analysis) -> Section:
    """The same for several findings an image, as far as it applies."""
    return Section("Findings", [_intervals(analysis), *per_class_parts(analysis)])


def mcnemar(only_first: int, only_second: int) -> float:
    """The p of χ² = (|b − c| − 1)² / (b + c), for the cases that only one of two gets right."""
    differing = only_first + only_second
    statistic = max(abs(only_first - only_second) - 1, 0) ** 2 / differing if differing else 0
    return float(stats.chi2.sf(statistic, 1))


def _by_fold(analysis: Analysis) -> list[Table | Plot]:
    """The caries paper's box plots and tests."""
    comparison, (best, *others) = analysis.comparison, analysis.models
    if len(comparison.folds) < 2:
        return []
    shown = [comparison.measures[n] for n in ("accuracy", "macro_f1") if n in comparison.measures]
    scores = {m.title: {one.label: one.scores(m.name) for one in comparison.plotted} for m in shown}

    def right(model: Model, fold: int) -> pd.Series:
        cases = next(record for record in model.records if record.fold == fold).cases
        return cases["label"] == cases["predicted"]

    rows: list[dict[str, Any]] = []
    for model in others:
        rows.append({"Model": model.label})
        for fold in comparison.folds:
            ours, theirs = right(best, fold), right(model, fold)
            p = mcnemar(int((ours & ~theirs).sum()), int((theirs & ~ours).sum()))
            rows[-1][f"Fold {fold}"] = p_value(p)
    caption = (
        f"McNemar's p against {best.label} in each fold, with the first seed, as the caries paper "
        "gives it. It takes cases as independent and is not corrected, so it decides nothing here."
    )
    boxes = [Plot("fold-boxes", "Scores over the folds.", lambda: fold_boxes(scores))] * bool(shown)
    return [*boxes, *[Table("mcnemar", caption, rows)] * bool(rows)]


def feature_section(analysis: Analysis) -> Section:
    """How often each feature was selected."""
    comparison = analysis.comparison
    chosen: dict[str, Counter[str]] = {}
    notes, weights = [], {}
    for model in comparison.models:
        choices = [record.result.get("choices", {}) for record in model.records]
        if any("features" in made for made in choices):
            title = f"{model.label} (of {len(choices)})"
            chosen[title] = Counter(name for made in choices for name in made.get("features", ()))
        if given := [made["weights"] for made in choices if "weights" in made]:
            weights[f"{model.label}, weight"] = pd.DataFrame(given).mean()
        if fallbacks := sum(bool(made.get("none_significant")) for made in choices):
            notes.append(
                f"In {fallbacks} runs of {model.label}, χ² kept no feature, so the best was used."
            )
    if not chosen:
        return Section("Selected features")
    rows: list[dict[str, Any]] = [
        {"Feature": name, **{title: counts[name] for title, counts in chosen.items()}}
        | {title: number(found.get(name), 2) for title, found in weights.items()}
        for name, _ in sum(chosen.values(), Counter[str]()).most_common()
    ]
    caption = "In how many runs each feature was selected, inside the training folds."
    if weights:
        caption += (
            " A weight is a mean over runs: of a forest's importance, or of the share of the "
            "swarm's agents whose best subset has the feature."
        )
    return Section("Selected features", [Table("features", caption, rows), *notes])


def _confusion_measures(comparison: Comparison) -> list[Confusion]:
    return [measure for measure in comparison.measures.values() if isinstance(measure, Confusion)]


def _confusions(comparison: Comparison) -> tuple[Sequence[str], dict[Model, np.ndarray]]:
    """The classes, and each model's matrix over all of its scored cases."""
    how = _confusion_measures(comparison)[0]
    return how.classes, {m: how.matrix(m.terms(how).sum().to_numpy()) for m in comparison.models}


def _scores(matrix: np.ndarray, index: int) -> dict[str, Any]:
    scores = per_class_scores(matrix)
    return {title: number(scores[name][index], 3) for name, title in SCORE_TITLES.items()}


def _intervals(analysis: Analysis) -> Table:
    measures = [m for m in analysis.comparison.measures.values() if not m.name.startswith("auc_")]
    scores = {m.title: found for m in measures if (found := analysis.scores_by(m))}
    rows: list[dict[str, Any]] = [
        {"Model": model.label} | {title: found[model].cell() for title, found in scores.items()}
        for model in analysis.models
    ]
    return Table("intervals", f"Mean scores, {WHERE_INTERVALS}.", rows)


def _sound_against_carious(
    classes: Sequence[str], matrices: dict[Model, np.ndarray]
) -> Table | str:
    sound = np.array([grade_of(name) == 0 for name in classes])
    if not sound.any():
        return "No class is named 0, sound or healthy, so sound and carious cannot be told apart."
    merge = np.stack([sound, ~sound]).astype(float)
    rows: list[dict[str, Any]] = []
    for model, matrix in matrices.items():
        two = merge @ matrix @ merge.T
        rows.append(
            {"Model": model.label, "Accuracy": number(np.trace(two) / two.sum(), 3)}
            | _scores(two, 1)
        )
    return Table(
        "sound-carious", "Sound against carious, with every grade above 0 as positive.", rows
    )
