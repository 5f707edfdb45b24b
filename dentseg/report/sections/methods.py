"""A paragraph for a paper's methods, and what its author must still supply."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dentseg.data.targets import Findings
from dentseg.data.teeth.notation import NUMBERS
from dentseg.errors import shortlist
from dentseg.metrics.measures import Overlap
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model, flatten
from dentseg.report.parts import Table
from dentseg.report.sections.external import ExternalTest
from dentseg.report.statistics.evidence import DRAWS
from dentseg.runs.lineage import in_words
from dentseg.version import __version__

BIAS_CORRECTION = "Tsamardinos et al., Machine Learning 2018, doi:10.1007/s10994-018-5714-4"
NETWORKS = ("unet", "numbering-unet", "cnn", "transfer")  # dentseg's own, whose losses are known
LIMMA = "Smyth, 2004, doi:10.2202/1544-6115.1027"
CLAIM = "Checklist for Artificial Intelligence in Medical Imaging (CLAIM), Mongan et al., 2020"
TO_SUPPLY = {
    "1 to 4": "Title, abstract, background and hypotheses",
    "5, 6": "Whether the study is prospective, and its goal",
    "7, 8": "Where and when the images were taken, with which devices, and who was eligible",
    "12, 13": "How the data were de-identified, and why any cases were left out",
    "14 to 18": "The reference standard: its definition, raters, tool, and their agreement",
    "19": "Why the sample has this size",
    "31": "Any method of explanation",
    "32": "A test on other data; `evaluate test.root=DIR` runs one",
    "34": "The patients' age, sex and clinical state, beyond the cohort table",
    "38 to 42": "Limitations, implications, registration, protocol and funding",
}
NUMBERING = {  # by the setting `instances`
    "true": "An instance network also learnt each pixel's offset to its tooth's centre. Peaks of "
    "those votes were the teeth, and the Hungarian method gave each a number of its own.",
    "false": "A plain network gave each pixel its likeliest number, and a number's largest region "
    "was the tooth.",
}
# Each is said if any network has the setting at a value other than these.
UNSET = {"0", "0.0", "false", "null"}
EXTRAS = {
    "refine.soft_masks": "soft masks as targets",
    "refine.edge_weight": "extra weight on edges",
    "refine.weight_average": "a moving average of the weights",
    "refine.mirror": "an average with the mirrored image's prediction",
    "refine.zoom": "a zoom (a first pass at half the size chose the crop to segment)",
    "refine.freeze": "frozen weights in the encoder's first two stages",
    "refine.muon": "the Muon optimiser for the decoder's weight matrices",
    "refine.ectopic_teeth": "copies of training teeth pasted at random toothless places",
    "recipe.epoch_size": "repeats of a small training set within an epoch",
    "class_weights": "class weights",
    "smoothing": "label smoothing",
    "validation": "validation on a part of the training folds",
    "patience": "early stopping on a part of the training folds",
}


def paragraphs(analysis: Analysis) -> list[str]:
    """Data, models, and statistics with software. Brackets mark what the records cannot know."""
    comparison = analysis.comparison
    return [
        _data(comparison),
        _models(comparison),
        f"{_statistics(analysis)} {_software(comparison)}",
    ]


def test_paragraphs(tests: Sequence[ExternalTest]) -> list[Any]:
    """One on the external test sets, if there are any."""
    sets = ", and ".join(f"{len(t.analysis.comparison.cases)} images of {t.title}" for t in tests)
    return [
        f"The trained models were tested on {sets} [cite their source, and say who made the "
        "reference standard]. A model's score there was the mean over its trainings. Its interval, "
        f"and a Bonferroni-corrected t-test of each difference, took the variance of {DRAWS:,} "
        "bootstrap draws of patients plus any between trainings."
    ] * bool(tests)


def claim_table() -> Table:
    """The checklist's items that no record can answer."""
    rows: list[dict[str, Any]] = [
        {"Items": items, "To supply": text} for items, text in TO_SUPPLY.items()
    ]
    return Table("claim", f"What the author must still supply, of the {CLAIM}.", rows)


def _data(comparison: Comparison) -> str:
    description, cases = comparison.description, comparison.cases
    kind = "synthetic images" if description["synthetic"] else "images"
    who, together = "", "No patients were named, so only copies of an image were kept in one fold."
    if comparison.unit == "patients":
        who = f" from {cases['group'].nunique()} patients"
        together = "A patient's images, and any copies of an image, lay in one fold."
    truth, drawn = "a mask for each image", f"drawn with seed {description.get('split_seed')}"
    if comparison.classes is not None:
        truth, drawn = "one class an image", f"{drawn} and stratified by class"
    if description["target"] == Findings.kind:
        truth, drawn = "the findings of each image", f"{drawn} and stratified by them"
    if description.get("split_seed") is None:
        drawn = "given with the data"
    if comparison.fold_by:
        drawn = f"that were each one {comparison.fold_by} ({', '.join(description['fold_names'])})"
    elif description.get("sources") and description.get("split_seed") is not None:
        drawn += ", with each source's share in every fold"
    if subset := description.get("subset"):
        who += f", the subset {' and '.join(subset)}"
    if ignored := description.get("ignore_labels"):
        together += f" Pixels labelled {', '.join(ignored)} were not scored."
    names = ", ".join(comparison.benchmark.labels.names)
    if comparison.numbers_teeth:
        truth = "an outline and a number for each tooth"
        findings = comparison.benchmark.labels.names[len(NUMBERS) :]
        names = f"with the findings {', '.join(findings)}" * bool(findings)
    if names:
        truth += f" ({names})"
    folds, scored = description["folds"], len(comparison.folds)
    extent = "" if scored == folds else f"; we scored {scored} of them"
    return (
        f"We used {len(cases)} {kind}{who} ({description['name']}) [cite their source]. The "
        f"reference standard was {truth} [say who made it, and how]. Models were compared by "
        f"{folds}-fold cross-validation, on folds {drawn}{extent}. {together}"
    )


def _models(comparison: Comparison) -> str:
    models = comparison.ranked
    sentences = [f"We evaluated {shortlist((model.label for model in models), 30)}."]
    several = comparison.description["target"] == Findings.kind
    if networks := [model for model in models if model.settings.get("kind") in NETWORKS]:
        sentences.append(_networks([dict(flatten(model.settings)) for model in networks], several))
    if parents := {in_words(model.ancestors[0]) for model in models if model.ancestors}:
        sentences.append(
            f"Fine-tuned networks started from {' or from '.join(sorted(parents))}. No ancestor "
            "was trained on a scored image."
        )
    if any(model.fraction < 1 for model in models):
        sentences.append(
            "A model named with a percentage learnt from that share of the training folds' "
            f"{comparison.unit}, in nested random subsets."
        )
    sentences += ["The table of models gives each one's settings.", *_seeds(models)]
    external = [model.label for model in models if model.family == "external"]
    if external:
        sentences.append(
            f"The masks of {shortlist(external, 30)} came from another tool [say how it was kept "
            "from the scored cases]."
        )
    if len(external) < len(models):
        which = "other model" if external else "model"
        sentences.append(f"Each {which} was fitted without the fold that it was scored on.")
    return " ".join(sentences)


def _seeds(models: list[Model]) -> list[str]:
    most = max(len(model.seeds) for model in models)
    return [f"Up to {most} seeds of a model were averaged within each fold."] if most > 1 else []


def _networks(settings: Sequence[Mapping[str, str]], has_findings: bool) -> str:
    """All in one description, which lists the values wherever they differ."""

    def values(key: str) -> list[str]:
        return list(dict.fromkeys(one[key] for one in settings if key in one))

    def any_of(key: str) -> str:
        *others, last = values(key) or ["unknown"]
        return f"{', '.join(others)} or {last}" if others else last

    body = f"the {any_of('encoder.name')} encoder"
    if not all("encoder.name" in one for one in settings):
        body = f"{body} or a small CNN" if values("encoder.name") else "a small CNN"
    loss, decision = "cross-entropy", "The most probable class was predicted."
    if has_findings:
        loss, decision = "binary cross-entropy", "A finding was predicted above 0.5."
    if values("decoder.name"):
        body += f" and the {any_of('decoder.name')} decoder"
        loss = "binary cross-entropy and Dice loss, of equal weight,"
        decision = "Probabilities were resized to the image and cut at 0.5."
    if values("instances"):
        loss = "binary cross-entropy and Dice loss on the masks, and cross-entropy on the numbers,"
        decision = " ".join(NUMBERING[value] for value in values("instances"))
    starts = set(map(_start, settings))
    views = [text for one in settings for key, text in one.items() if key.startswith("views.")]
    steps = sorted({step["name"] for view in views for step in json.loads(view)})
    extras = [text for key, text in EXTRAS.items() if set(values(key)) - UNSET]
    callbacks = {
        key.split(".")[1] for one in settings for key in one if key.startswith("callbacks.")
    }
    if extras := extras + sorted(f"the callback {name}" for name in callbacks):
        decision += f" Where its settings say so, a network used {', '.join(extras)}."
    rate = any_of("recipe.lr")
    capped = [one for one in settings if one.get("encoder.max_lr", "null") not in UNSET]
    if caps := sorted({f"{one['encoder.max_lr']} for {one['encoder.name']}" for one in capped}):
        rate += f", and where a model caps its encoder's, at most {' and '.join(caps)}"
    return (
        f"Networks had {body}, started from {' or '.join(sorted(starts))} weights, and took images "
        f"{any_of('recipe.width')} pixels wide and {any_of('recipe.height')} high. They were "
        f"trained with {loss} for up to {any_of('recipe.epochs')} epochs by AdamW (learning rate "
        f"{rate}; {any_of('recipe.schedule')} schedule; weight decay "
        f"{any_of('recipe.weight_decay')}; batch size {any_of('recipe.batch_size')}; augmentation: "
        f"{', '.join(steps) or 'none'}). {decision}"
    )


def _start(settings: Mapping[str, str]) -> str:
    """Whose weights a network started from."""
    if "init" in settings:
        return "a parent's"
    if settings.get("encoder.pretrained") != "true":
        return "random"
    tag = settings.get("encoder.timm", "").partition(".")[2]  # names the data, as in “fb_in1k”
    return "ImageNet" if not tag or re.search(r"in\d+k", tag) else f"pretrained (timm's {tag})"


def _statistics(analysis: Analysis) -> str:
    comparison, folds = analysis.comparison, len(analysis.comparison.folds)
    primary = f"The primary measure was the mean over folds of {comparison.title}"
    if isinstance(comparison.measure, Overlap) and "label" not in comparison.best_cases:
        primary += f", pooled over each fold's {comparison.pooled_over}"
    if comparison.numbers_teeth:
        primary += ". A tooth was right if a true tooth had its number and an IoU with it above 0.5"
    sentences = [f"{primary}."]
    if comparison.fold_by:
        sentences.append(f"Each {comparison.fold_by}'s own score was reported first.")
    scores = [analysis.scores, *analysis.by_clinic.values()]
    if any(found[comparison.best].bounds for found in scores):
        form = "a t interval on the logit of a score, or the logarithm of a distance"
        if comparison.measure.is_share:
            form = "Korn and Graubard's, as in R's survey::svyciprop"
        sentences.append(
            f"A model's 95% interval was {form}, from the variance of {DRAWS:,} bootstrap draws of "
            f"{comparison.unit}, rescaled after Rao and Wu, and any further variance between "
            "trainings."
        )
    if any(difference.p is not None for difference in analysis.differences.values()):
        test = "a t-test on the variance between seeds plus the bootstrap variance"
        if folds > 1:
            test = "a paired t-test over folds, and also against the bootstrap variance"
        sentences.append(
            f"Each model was compared with the leader by {test}. Intervals and p-values were "
            "Bonferroni-corrected for all pairs of models, at a level of 0.05."
        )
        if min(folds, sum(m.kind == comparison.best.kind for m in analysis.models)) > 2:
            sentences.append(
                f"Variances of like models were moderated where they agreed ({LIMMA})."
            )
    if analysis.corrected and not comparison.fold_by:
        gain = abs(analysis.corrected.value - analysis.scores[comparison.best].value)
        sentences.append(
            f"Selecting the leader flattered it by {gain:.4f}, as estimated by bootstrapping that "
            f"selection over folds ({BIAS_CORRECTION})."
        )
    return " ".join(sentences)


def _software(comparison: Comparison) -> str:
    found = defaultdict(set)
    for record in comparison.benchmark.records:
        for name, version in record.result.get("versions", {}).items():
            found[name].add(str(version))
    listed = ", ".join(f"{name} {' and '.join(sorted(found[name]))}" for name in found)
    return f"The analysis ran in dentseg {__version__}, and the models in {listed or '[versions]'}."
