"""Scores on an external test set, beside the cross-validated ones."""

from dataclasses import dataclass
from typing import Any

from dentseg.errors import shortlist
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.parts import Table, number
from dentseg.report.sections.answer import tied_with_leader
from dentseg.report.statistics.intervals import WHERE_INTERVALS, why_no_interval

PARTS = {"precision_pooled", "recall_pooled", "numbered_precision", "numbered_recall"}


@dataclass(frozen=True)
class ExternalTest:
    """One test set's statistics, and the cross-validation of its models if there is one."""

    analysis: Analysis
    home: Comparison | None
    mark: str = ""  # tells it from a namesake

    @property
    def title(self) -> str:
        description = self.analysis.comparison.description
        title = " ".join([description["name"], *(description.get("subset") or ())])
        if ignored := description.get("ignore_labels"):
            title += f" without {shortlist(ignored)}"
        return title + self.mark + " (synthetic)" * description["synthetic"]

    def score_of(self, model: Model) -> float | None:
        """Of a cross-validated model's folds."""
        return next((s.value for m, s in self.analysis.scores.items() if m.id == model.id), None)

    def cross_validated(self, model: Model) -> float | None:
        """The score of that model's folds at home, also for its ensemble and its `fold=all`."""
        own = model.records[0].result["trained_as"]
        same = [other for other in self.home.models if other.id == own] if self.home else []
        return float(same[0].scores(self.home.metric).mean()) if same and self.home else None

    def answer(self) -> str:
        """First the model that cross-validation chose, since the test must not choose."""
        analysis, comparison = self.analysis, self.analysis.comparison
        chosen = self.home.best.id if self.home else None
        own = [m for m in analysis.models if m.records[0].result["trained_as"] == chosen]
        model = min(own, key=lambda model: model.id != chosen, default=comparison.best)
        score, before = analysis.scores[model], self.cross_validated(model)
        first = (
            f"On the test set {self.title}, of {len(comparison.cases)} cases, {model.label} "
            f"reaches {comparison.title} {score.in_words()}"
        )
        sentences = [first + ("." if before is None else f", against {before:.4f} in its folds.")]
        parts = [m for name, m in comparison.measures.items() if name in PARTS]
        if scores := [f"{m.title.lower()} {model.scores(m.name).mean():.3f}" for m in parts]:
            sentences.append(f"It has {' and '.join(scores)}.")
        return " ".join([*sentences, *self._rivals(model), *self._limits()])

    def table(self, name: str) -> Table:
        """Each model's score there, its drop, and its other main scores."""
        analysis, comparison = self.analysis, self.analysis.comparison
        others = [m for m in comparison.measures.values() if m.main and m is not comparison.measure]
        rows: list[dict[str, Any]] = []
        for model, there in analysis.scores.items():
            row: dict[str, Any] = {"Model": model.label, "Trainings": len(model.records)}
            row[f"{comparison.title} there"] = there.cell()
            if self.home:
                here = self.cross_validated(model)
                drop = None if here is None else comparison.sign * (here - there.value)
                row |= {"Cross-validated": number(here), "Drop": number(drop)}
            rows.append(row | {m.title: number(model.scores(m.name).mean()) for m in others})
        caption = (
            f"{comparison.title} on all {len(comparison.cases)} cases of {self.title}, "
            f"{WHERE_INTERVALS}: the mean over a model's trainings, which are its folds and seeds."
        )
        return Table(name, caption, rows)

    def _rivals(self, featured: Model) -> list[str]:
        analysis, best = self.analysis, self.analysis.comparison.best
        if len(analysis.models) == 1:
            return []
        sentences = ["It leads there."]
        if best is not featured:
            sentences = [f"There, {best.label} leads, with {analysis.scores[best].in_words()}."]
        if tied := tied_with_leader(analysis):
            names = shortlist((model.label for model in tied), 12)
            sentences.append(f"These cannot be told from the leader: {names}.")
        elif all(analysis.differences[model].is_shown for model in analysis.models[1:]):
            sentences.append("Every other model is shown to be worse there.")
        if best is not featured or not self.home:
            sentences.append("A model that is picked by this set is flattered by its score on it.")
        return sentences

    def _limits(self) -> list[str]:
        comparison, sentences = self.analysis.comparison, []
        if lack := why_no_interval(self.analysis.evidence):
            sentences.append(f"An interval needs {lack}.")
        if blind := [m.label for m in comparison.models if not m.records[0].result["checked"]]:
            sentences.append(
                f"dentseg cannot see what {shortlist(blind)} was trained on, so its score holds "
                "only if that was none of these patients."
            )
        return sentences + list(filter(None, [comparison.description.get("caveat")]))
