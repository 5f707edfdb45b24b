"""Predict and score cases: the rows of cases.csv."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dentseg.data.cases import Case, Pixels
from dentseg.data.dataset import Dataset
from dentseg.inference.pipeline import Pipeline
from dentseg.methods import Method, Prediction
from dentseg.methods.base import predict_images
from dentseg.methods.doubt.limits import Limits
from dentseg.tasks import CaseScores, Task
from dentseg.terminal import progress

TIMED_CASE_COUNT = 5  # of a method that predicts in batches


@dataclass(frozen=True)
class _Sample:
    case: Case
    image: Pixels
    seconds: float | None  # spent on this image alone; None once it has been in a batch


def score_cases(
    task: Task,
    method: Method,
    data: Dataset,
    cases: Sequence[Case],
    output_directory: Path,
    limits: Limits,
    *,
    measure_latency: bool = True,
    member_count: int = 1,
) -> list[CaseScores]:
    """Return the rows of cases.csv. The method gets each image, and never its ground truth.

    A prediction is scored whatever its verdict, so that no hard case drops out of a score.

    `seconds` is the time to decode and predict one image. A batch has no such time, so for a
    batched method it is None, except in a few cases that `measure_latency` predicts again, alone.
    `member_count` is the size of an ensemble, for the memory estimate.
    """
    pipeline = Pipeline.from_method(method, task, member_count)
    is_batched = pipeline.batch_size > 1

    def read_case(case: Case) -> _Sample:
        started = time.perf_counter()
        image = replace(data.image(case), digest=None)  # bypass the cache, which would hide work
        if method.reads_image:
            image = image.holding(image.read())
        return _Sample(case, image, time.perf_counter() - started)

    def predict_samples(samples: Sequence[_Sample]) -> list[tuple[_Sample, Prediction]]:
        started = time.perf_counter()
        predictions = predict_images(method, [sample.image for sample in samples])
        elapsed = time.perf_counter() - started
        samples = [
            replace(sample, seconds=None if is_batched else (sample.seconds or 0) + elapsed)
            for sample in samples
        ]
        return list(zip(samples, predictions, strict=True))

    def score_sample(predicted: tuple[_Sample, Prediction]) -> CaseScores:
        sample, prediction = predicted
        scores = task.score(data, sample.case, prediction, output_directory)
        row = {"case": sample.case.name, **scores, "seconds": sample.seconds}
        if method.reads_image:
            verdict = task.verdict(limits, sample.image, prediction).as_row()
            # The task's own columns take precedence.
            row = row | verdict | {"true_quality": task.true_quality(row)} | row
        return row

    def time_case(case: Case) -> float:
        started = time.perf_counter()
        method.predict(read_case(case).image)
        return time.perf_counter() - started

    items = [(math.prod(data.info[case.name].size), case) for case in cases]
    results = pipeline.run(items, read_case, predict_samples, score_sample)
    rows = list(progress(results, "Scoring", len(cases)))
    if is_batched and measure_latency and cases:
        time_case(cases[0])  # warm-up: a batch of one is a new input shape
        timed_count = min(TIMED_CASE_COUNT, len(cases))
        for step in range(timed_count):
            index = step * len(cases) // timed_count
            rows[index]["seconds"] = time_case(cases[index])
    return rows
