"""Which model to use, and the paired evidence for it."""

from collections.abc import Sequence
from typing import Any

from dentseg.errors import shortlist
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.scores import differences
from dentseg.report.parts import Plot, Section, Table, number, p_value
from dentseg.report.sections.adapting import parent_of
from dentseg.report.statistics.intervals import why_no_interval
from dentseg.report.statistics.paired import FEWEST_TO_COMPARE

CLEARLY_FASTER = 2  # timings of one model differ by less than this factor


def answer(analysis: Analysis) -> str:
    """The report's first sentences. Each says only what the primary analysis shows."""
    comparison = analysis.comparison
    first = [] if comparison.fold_by else _score(analysis)
    sentences = [*first, *_clinics(analysis), *_rivals(analysis), *_parent(analysis)]
    sentences += [*_at_chance(comparison), *_limits(analysis)]
    return " ".join([*sentences, *unranked_leaders(comparison), *unseen_training(comparison)])


def tied_with_leader(analysis: Analysis) -> list[Model]:
    """The other models that are tested, and not shown to be worse."""
    found = analysis.differences.items()
    return [model for model, gap in found if gap.p is not None and not gap.is_shown]


def cheapest_within(analysis: Analysis, margin: float) -> Model:
    """By operations if all candidates have a count, and else by time. The leader if none is."""
    best, sign = analysis.comparison.best, analysis.comparison.sign
    close = [
        model
        for model, difference in analysis.differences.items()
        if (ends := difference.estimate.bounds) and min(sign * end for end in ends) >= -margin
        if model.family != "external"  # its cost is unknown
    ]
    if all(model.cost("gmacs") for model in close):
        return min(close, key=lambda model: model.cost("gmacs") or 0, default=best)
    return min(close, key=lambda model: model.seconds / (CLEARLY_FASTER if model is best else 1))


def unranked_leaders(comparison: Comparison) -> list[str]:
    """A partial sweep must not crown one model while a better one is waiting for its folds."""
    best = comparison.fold_scores.loc[comparison.best.id].dropna()
    leaders = [
        f"{model.label} ({scores.mean():.4f})"
        for model in comparison.models[len(comparison.ranked) :]
        for scores in [model.scores(comparison.metric)]
        if comparison.sign * (scores - best.reindex(scores.index).fillna(best.mean())).mean() > 0
    ]
    named = shortlist(leaders, 3)
    return (
        [f"Ahead on the folds that they have, but with too few to be ranked: {named}."]
        if leaders
        else []
    )


def unseen_training(comparison: Comparison) -> list[str]:
    """Another tool's masks are scored on trust, which must stand beside their score."""
    external = [model.label for model in comparison.models if model.family == "external"]
    return [
        f"dentseg cannot see the training behind {shortlist(external, 3)}: such a score holds only "
        "if each mask came from a model that never saw its patient."
    ] * bool(external)


def paired_section(analysis: Analysis) -> Section:
    """Each model's difference from the leader, as a table and as a plot."""
    comparison, (best, *others) = analysis.comparison, analysis.models
    section, gaps = Section("Against the leader"), analysis.differences
    if not others:
        return section
    rows: list[dict[str, Any]] = [
        {"Model": model.label, comparison.title: analysis.scores[model].cell()}
        | {"Difference": number(None) if model is best else gaps[model].estimate.cell()}
        | {"p": p_value(gaps[model].p)}
        for model in analysis.models
    ]
    caption = (
        f"{comparison.title} and its difference from the leader, with 95% intervals. Those of the "
        "differences hold for all pairs of models at once, and so do the p-values."
    )
    if comparison.is_test:
        caption += (
            " A model's folds and seeds count as its trainings. With a single one, a difference "
            "holds for that trained model, and not for another seed."
        )
    else:
        section.parts.append(
            "This is the primary analysis. An interval that holds zero leaves the question open; "
            "only one inside the margin shows that a model is close."
        )
    section.parts.append(Table("paired", caption, rows))
    if any(gaps[model].estimate.bounds for model in others):
        estimates = {model: gaps[model].estimate for model in comparison.plotted}
        margin = comparison.sign * comparison.options.margin
        caption = (
            "Differences from the leader, with simultaneous 95% intervals. An arrow stands for a "
            "model that lies beyond the axis."
        )
        section.parts.append(
            Plot(
                "paired-differences",
                caption,
                lambda: differences(estimates, margin, comparison.title),
            )
        )
    return section


def _names(models: Sequence[Model]) -> str:
    return shortlist((model.label for model in models), 12)


def _score(analysis: Analysis) -> list[str]:
    comparison, corrected = analysis.comparison, analysis.corrected
    best, title, count = comparison.best, comparison.title, len(analysis.models)
    extent = f"{len(comparison.folds)} of {comparison.description['folds']} folds"
    score = analysis.scores[best]
    is_clear = all(analysis.differences[model].is_shown for model in analysis.models[1:])
    if count == 1:
        return [f"{best.label} reaches {title} {score.in_words()} on {extent}."]
    first = f"The best model is {best.label}" if is_clear else f"{best.label} leads"
    if not corrected or str(number(corrected.value)) == str(number(score.value)):
        return [f"{first}, with {title} {score.in_words()} on {extent}."]
    return [
        f"{first}, with {title} {score.value:.4f} on {extent}.",
        f"Corrected for being picked from {count} models, expect {corrected.in_words()}.",
    ]


def _clinics(analysis: Analysis) -> list[str]:
    """A score pooled over clinics that differ describes none of them."""
    comparison = analysis.comparison
    best, column = comparison.best, comparison.fold_by
    scores = shortlist(
        (f"{found[best].in_words()} on {name}" for name, found in analysis.by_clinic.items()), 12
    )
    if not column:
        return [f"By folder, it reaches {scores}."] * bool(scores)
    sentences = [
        f"With each {column} left out of training in turn, {best.label} reaches "
        f"{comparison.title} {scores}."
    ]
    if len(analysis.models) > 1:
        sentences.append(f"It has the best mean over those, of {len(analysis.models)} models.")
    return sentences


def _parent(analysis: Analysis) -> list[str]:
    """Of the best fine-tuned model."""
    for child in analysis.models:
        if parent := parent_of(child, analysis.models):
            whose = (
                "the leader's parent"
                if child is analysis.models[0]
                else f"the parent of {child.label}"
            )
            gain = analysis.differences_from(parent)[child].estimate.in_words()
            score = analysis.scores[parent].value
            return [f"Untouched, {whose} reaches {score:.4f}; fine-tuning changes that by {gain}."]
    return []


def _rivals(analysis: Analysis) -> list[str]:
    comparison, others = analysis.comparison, analysis.models[1:]
    if not others:
        return []
    if analysis.evidence.design.patients < FEWEST_TO_COMPARE:
        return [f"With so few {comparison.unit}, no comparison can be made."]
    untested = [model for model in others if analysis.differences[model].p is None]
    tied, margin, sentences = tied_with_leader(analysis), comparison.options.margin, []
    if untested:
        sentences.append(
            f"With a single training, no comparison can be made with {_names(untested)}: run more "
            "folds, or more seeds of both."
        )
        if untested == others:
            return sentences
    if tied:
        sentences.append(f"These cannot be told from it: {_names(tied)}.")
    if len(tied + untested) < len(others):
        which = "remaining" if tied or untested else "other"
        sentences.append(f"Every {which} ranked model is shown to be worse.")
    if (choice := cheapest_within(analysis, margin)) is comparison.best:
        return [*sentences, f"No cheaper model is shown to stay within {margin:g} of it."]
    gmacs = choice.cost("gmacs")
    cost = f"{gmacs:.2f} GMACs" if gmacs else f"{choice.seconds:.2g} s an image"
    return [
        *sentences,
        f"The cheapest model that stays within {margin:g} of it is {choice.label}, at {cost}, "
        f"with a difference of {analysis.differences[choice].estimate.in_words()}.",
    ]


def _at_chance(comparison: Comparison) -> list[str]:
    """A baseline that learnt nothing makes no other model look good."""
    guessing = [
        model
        for model in comparison.models
        if 2 * sum(bool(r.result.get("at_chance")) for r in model.records) > len(model.records)
    ]
    return [f"No better than a guess in most folds: {_names(guessing)}."] * bool(guessing)


def _limits(analysis: Analysis) -> list[str]:
    """What the intervals leave out."""
    comparison, folds, sentences = analysis.comparison, len(analysis.comparison.folds), []
    if not comparison.options.metric and comparison.metric != next(iter(comparison.measures)):
        sentences.append("The classes are unbalanced, so their mean recall is ranked.")
    if ignored := comparison.description.get("ignore_labels"):
        sentences.append(f"The pixels of {shortlist(ignored)} are not scored.")
    if comparison.fold_by:
        names = comparison.description["fold_names"]
        if waiting := [name for name in names if name not in analysis.by_clinic]:
            sentences.append(f"Not scored yet: {shortlist(waiting)}.")
        if folds > 1 and len(analysis.models) > 1:
            sentences.append(f"Each {comparison.fold_by} counts once in a comparison of models.")
    elif lack := why_no_interval(analysis.evidence):
        sentences.append(f"An interval for a score needs {lack}.")
    elif folds == 1 and len(comparison.best.seeds) == 1:
        sentences.append(f"The interval covers the choice of {comparison.unit}, not of the seed.")
    if 1 < folds < min(4, comparison.description["folds"]) and tied_with_leader(analysis):
        sentences.append(f"{folds} folds leave even large differences open; run the others.")
    if folds > 1 and (shared := [model for model in analysis.models if model.shares_luck]):
        sentences.append(
            f"The folds of {_names(shared)} share one random stream, so differences are given more "
            "room. Train them again for narrower intervals."
        )
    return sentences
