"""Time `predict` on a directory: the batched pipeline against a loop over single images.

Both decode, predict, check and write masks. The loop runs on one thread, as a plain script does.
The last line is the ratio of the loop's time to the pipeline's.
"""

import tempfile
from pathlib import Path

import numpy as np
from common import parser, seconds

import dentseg
from dentseg.data.cases import Case
from dentseg.data.discovery.folders import image_files
from dentseg.data.formats.images import read_picture
from dentseg.inference.folders import predict_folder
from dentseg.inference.predictor import Predictor, convert_to_pixels
from dentseg.terminal import muted
from dentseg.writers import OutputOptions, PredictedCase
from dentseg.writers.folder import OutputFolder

OPTIONS = OutputOptions(overlays=False, review=False)


def predict_one_by_one(predictor: Predictor, paths: list[Path]) -> None:
    writers = predictor.task.writers(predictor.labels, OPTIONS)
    with tempfile.TemporaryDirectory() as output_directory:
        output = OutputFolder(Path(output_directory))
        for path in paths:
            image = convert_to_pixels(read_picture(path, depths=predictor.depths))
            prediction = predictor.predict_pixels(image)
            case = Case(path.stem, path)
            predicted = PredictedCase(case, path.name, image.read(), prediction, predictor.labels)
            if prediction.status != "rejected":
                for writer in writers:
                    writer.write(predicted, output)


def predict_in_batches(predictor: Predictor, input_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as output_directory, muted():
        predict_folder(predictor, input_directory, Path(output_directory), OPTIONS)


def measure_disagreement(predictor: Predictor, paths: list[Path]) -> float:
    """Return the largest difference in a probability between a batch and single images."""
    images = [convert_to_pixels(read_picture(path, depths=predictor.depths)) for path in paths]
    batched = predictor.predict_batch(images, check=False)
    single = [predictor.predict_pixels(image, check=False) for image in images]
    pairs = zip(batched, single, strict=True)
    return max(float(np.abs(a.as_array() - b.as_array()).max()) for a, b in pairs)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("fold", type=Path, help="a finished fold, or any model of `predict`")
    options.add_argument("images", type=Path, help="a directory of radiographs")
    options.add_argument("--device", default="auto")
    options.add_argument("--repeats", type=int, default=3)
    arguments = options.parse_args()
    predictor = dentseg.load(arguments.fold, arguments.device, cuda_graphs=False)
    paths = image_files(arguments.images)
    batch_size = predictor.get_batch_size()

    # This also warms up both input shapes.
    disagreement = measure_disagreement(predictor, paths[: max(2, batch_size)])
    repeats = arguments.repeats
    single = seconds(lambda: predict_one_by_one(predictor, paths), repeats, warm_up=False)
    batched = seconds(
        lambda: predict_in_batches(predictor, arguments.images), repeats, warm_up=False
    )
    print(f"{len(paths)} images, {batch_size} per call, device={arguments.device}")
    print(f"Largest difference in a probability: {disagreement:.1e}")
    print(f"One by one: {1000 * single / len(paths):.1f} ms per image")
    print(f"Batched: {1000 * batched / len(paths):.1f} ms per image")
    if arguments.device.startswith("cuda"):
        predictor = dentseg.load(arguments.fold, arguments.device, cuda_graphs=True)
        predict_one_by_one(predictor, paths[:1])  # captures the graphs
        captured = seconds(lambda: predict_one_by_one(predictor, paths), repeats, warm_up=False)
        print(f"Graph speedup: {single / captured:.2f}, one by one")
    print(f"Ratio: {single / batched:.2f}")


if __name__ == "__main__":
    main()
