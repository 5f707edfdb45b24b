"""Predict for a file or a folder. A bad file is named, and the rest go on."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dentseg.data.cases import Case, Pixels, match_key
from dentseg.data.discovery.folders import all_files, stem_within
from dentseg.data.discovery.listing import slices_of
from dentseg.data.formats.decoding import open_raster
from dentseg.data.formats.images import is_image, read_picture
from dentseg.errors import UserError, shortlist
from dentseg.inference.pipeline import Pipeline
from dentseg.inference.predictor import Predictor, convert_to_pixels
from dentseg.methods.predictions import Prediction, Verdict
from dentseg.parallel import cores
from dentseg.terminal import progress, say
from dentseg.writers import OutputOptions, PredictedCase, TableWriter
from dentseg.writers.folder import OutputFolder
from dentseg.writers.review.page import ReviewPage, case_file
from dentseg.writers.table import PredictionsTable

MANY_A_CORE = 10  # images; with fewer, opening a graph again costs more than it saves
SLICE_PIXEL_COUNT = 1024 * 1024  # assumed for a volume's slice
ORIENTATION = (
    "The patient's right is taken to be on the image's left, unless a DICOM file says otherwise. "
    "In a mirrored image, every tooth would get the other side's number."
)

type _Sample = tuple[Case, Pixels, Prediction | None] | UserError


def predict_folder(
    predictor: Predictor,
    source: Path,
    output: Path,
    options: OutputOptions,
    mirror: bool = False,
    check: bool = True,
) -> int:
    """Hands each prediction to the task's writers. Returns how many failed or were rejected."""
    labels, outputs = predictor.labels, OutputFolder(output)
    writers = predictor.task.writers(labels, options)
    if predictor.task.numbers_teeth:
        say(ORIENTATION)
    elif options.notation != "fdi":
        raise UserError(f"notation has no effect on task={predictor.task.name}. Leave it out.")
    if mirror:
        labels.require_mirrors("mirror=true")
    if options.probabilities:  # only a prediction shows whether the method has them
        trial = predictor.predict(255 * np.eye(64, dtype=np.uint8), check=False)
        trial.probability_maps(labels, (64, 64))
    cases = _cases(source, outputs, predictor.task.reads_volumes)
    has_columns = any(isinstance(writer, TableWriter) for writer in writers)
    table = PredictionsTable(outputs, source if has_columns else None)
    page = ReviewPage(outputs, labels, options.notation) if options.review else None
    table.require_free()
    if page:
        page.require_free()
    for writer in writers:
        writer.check(cases)
        if writer.summary_file:
            outputs.require_free(writer.summary_file, source)

    def read_case(case: Case) -> _Sample:
        try:
            picture = read_picture(case.image, case.slice_index, predictor.depths)
        except UserError as error:
            return error
        return case, convert_to_pixels(picture), None

    def write_case(sample: _Sample) -> _Outcome | UserError:
        if isinstance(sample, UserError):
            return sample
        case, image, prediction = sample
        assert prediction is not None, "_predict_samples has run"
        try:
            if check:
                prediction = predictor.add_verdict(image, prediction)
            name = case.image.relative_to(_base(source)).as_posix()
            predicted = PredictedCase(case, name, image.read(), prediction, labels)
            row, parts = {"case": case.name}, None
            if prediction.status == "rejected":
                outputs.withdraw(case.name, case.image)
            else:
                parts = [writer.write(predicted, outputs) for writer in writers]
                for writer, part in zip(writers, parts, strict=True):
                    row |= part if isinstance(writer, TableWriter) else {}
            if not page:  # or an earlier page would go on showing the earlier prediction
                outputs.remove(case_file(case.name), case.image)
            entry = page.write_case(predicted) if page else {}
            return _Outcome(case, prediction.verdict, row, parts, entry)
        except UserError as error:
            return error

    outcomes, parallel = [], predictor.members[0].parallel
    if parallel and len(cases) > MANY_A_CORE * cores():
        for member in predictor.members:
            member.keep_to_one_core()
    prediction_count = len(predictor.members) * (2 if mirror else 1)
    pipeline = Pipeline.from_method(predictor.members[0], predictor.task, prediction_count)
    items = ((_estimate_pixel_count(case), case) for case in cases)
    results = pipeline.run(
        items, read_case, partial(_predict_samples, predictor, mirror), write_case
    )
    for result in progress(results, "Predicting", len(cases)):
        if isinstance(result, UserError):
            say(f"Skipped: {result}")
            continue
        outcomes.append(result)
        if (verdict := result.verdict).reason:
            case = result.case
            named = case.image if case.slice_index is None else case.name
            say(f"{verdict.status.capitalize()}: {named}: {verdict.reason}.")
    done = [outcome.parts for outcome in outcomes if outcome.parts is not None]
    for index, writer in enumerate(writers):
        if writer.summary_file and outcomes and not done:
            (output / writer.summary_file).unlink(missing_ok=True)
        elif writer.summary_file and done:
            with outputs.writing(writer.summary_file, source) as path:
                writer.write_summary([parts[index] for parts in done], path)
    if outcomes:
        table.write(_rows(outcomes))
    say(f"{len(done)} of {len(cases)} images predicted into {output}")
    if outcomes and check:
        say(_tally(outcomes))
    if outcomes and page:
        say(f"Review: {page.write([outcome.entry for outcome in outcomes]).resolve()}")
    return len(cases) - len(done)


@dataclass(frozen=True)
class _Outcome:
    case: Case
    verdict: Verdict
    row: dict[str, Any]  # the task's part of predictions.csv
    parts: list[Any] | None  # for the writers' summaries; None if it was rejected
    entry: dict[str, Any]  # in the review page's list


def _predict_samples(
    predictor: Predictor, mirror: bool, samples: Sequence[_Sample]
) -> list[_Sample]:
    """Add a prediction to each decoded sample, or replace it by the error that its image causes."""
    decoded = [sample for sample in samples if not isinstance(sample, UserError)]
    if not decoded:
        return list(samples)
    try:
        images = [image for _, image, _ in decoded]
        predictions = iter(predictor.predict_batch(images, mirror, check=False))
    except UserError as error:
        if len(samples) == 1:
            return [error]
        # Retry one at a time, so that only the image that fails is skipped.
        return [_predict_samples(predictor, mirror, [sample])[0] for sample in samples]
    return [
        sample if isinstance(sample, UserError) else (*sample[:2], next(predictions))
        for sample in samples
    ]


def _estimate_pixel_count(case: Case) -> int:
    """Read a raster file's header. For DICOM and bad files, assume one pixel per byte."""
    if case.slice_index is not None:
        return SLICE_PIXEL_COUNT
    with suppress(UserError), open_raster(case.image) as image:
        return image.width * image.height
    with suppress(OSError):
        return case.image.stat().st_size
    return 0


def _rows(outcomes: Sequence[_Outcome]) -> list[dict[str, Any]]:
    """The task's columns come first, also if the first case was rejected."""
    blank = {column: None for outcome in outcomes for column in outcome.row}
    return [blank | outcome.row | outcome.verdict.as_row() for outcome in outcomes]


def _tally(outcomes: Sequence[_Outcome]) -> str:
    counts = Counter(outcome.verdict.status for outcome in outcomes)
    text = f"{counts['ok']} ok, {counts['doubtful']} doubtful, {counts['rejected']} rejected."
    return text + " To predict rejected images anyway, set check=false." * bool(counts["rejected"])


def _base(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def _cases(source: Path, outputs: OutputFolder, volumes: bool) -> list[Case]:
    if not source.exists():
        raise UserError(f"input={source} does not exist.")
    files = [source]
    if source.is_dir():
        found = [path for path in all_files(source) if not outputs.wrote(path)]
        files = list(filter(is_image, found))
        if others := sorted(path.name for path in set(found) - set(files)):
            say(f"Not images, so not read: {shortlist(others)}.")
    if not files:
        raise UserError(f"input={source} holds no images.")
    cases = [Case(stem_within(path, _base(source)), path) for path in files]
    # 1.jpg and 1.png both keep their suffix, and 1.JPG beside 1.jpg gets a number too.
    stems, taken = Counter(match_key(case.name) for case in cases), Counter[str]()
    for index, case in enumerate(cases):
        if stems[match_key(case.name)] > 1:
            name = case.image.relative_to(source).as_posix()
            taken[match_key(name)] += 1
            repeat = taken[match_key(name)] + stems[match_key(name)]
            cases[index] = replace(case, name=name if repeat == 1 else f"{name}-{repeat}")
    return [part for case in cases for part in slices_of(case)] if volumes else cases
