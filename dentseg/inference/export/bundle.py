"""Write a bundle, and refuse to if it does not predict what the trained model does."""

import shutil
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from dentseg.errors import UserError
from dentseg.inference.export.card import model_card
from dentseg.inference.export.requirements import requirements
from dentseg.inference.export.samples import CheckImages, check_images
from dentseg.inference.predictor import load_predictor, model_folders
from dentseg.methods import Method
from dentseg.methods.bundled import Bundled
from dentseg.methods.doubt.limits import Limits
from dentseg.methods.storage import ModelDescription, load_method, save_method
from dentseg.runs.lineage import read_lineage, write_lineage
from dentseg.terminal import say

LARGEST_DISAGREEMENT = 2e-3  # in any one probability
IMAGES_CHECKED = 4


def export_bundle(
    model: Path, output: Path, int8: bool = False, trust: Collection[str] = ()
) -> None:
    """One folder for a fold, or with a `member-N/` for each fold of a model."""
    if output.exists() and any(output.iterdir()):
        raise UserError(f"output={output} is not empty. Choose a new folder.")
    sources, predictor = model_folders(model), load_predictor(model, "cpu", trust)
    if isinstance(predictor.members[0], Bundled):
        raise UserError(
            f"{model} is a bundle already. Copy it, or export the run that it came from."
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output.parent) as scratch:
        bundle, notes = Path(scratch, "bundle"), []
        for index, (source, method) in enumerate(zip(sources, predictor.members, strict=True)):
            folder = bundle if len(sources) == 1 else bundle / f"member-{index}"
            description = replace(ModelDescription.read(source), members=len(sources))
            samples = check_images(source.parent, predictor.task)
            checks = [_export_member(method, description, folder, samples, trust)]
            write_lineage(folder, [one.for_passing_on() for one in read_lineage(source)])
            Limits.read(source).write(folder)
            if int8:
                from dentseg.inference.export.quantise import quantise_if_faster

                checks.append(quantise_if_faster(method, folder, samples))
            notes.append(f"{source.resolve().parent.name}: {' '.join(checks)}")
            say(notes[-1])
        card = model_card(sources, predictor.labels, notes)
        (bundle / "MODEL_CARD.md").write_text(card, encoding="utf-8")
        packages = requirements(ModelDescription.read(folder).method)
        (bundle / "requirements.txt").write_text(packages, encoding="utf-8")
        shutil.copytree(bundle, output, dirs_exist_ok=True)
    say(f"Bundle: {output}")


def _export_member(
    method: Method,
    description: ModelDescription,
    folder: Path,
    samples: CheckImages,
    trust: Collection[str],
) -> str:
    folder.mkdir(parents=True)
    if lighter := method.export(folder):
        replace(description, method=lighter).write(folder)
    else:
        save_method(folder, method, description)
    exported = load_method(folder, "cpu", trust)
    images = samples.scored[:IMAGES_CHECKED]
    gaps = [method.predict(i).as_array() - exported.predict(i).as_array() for i in images]
    gap = float(np.max([np.abs(differences).max() for differences in gaps]))
    if not gap <= LARGEST_DISAGREEMENT:
        raise UserError(
            f"The export differs from the trained model by {gap:.2g} in a probability, so no "
            "bundle was written. Predict with the run's folder instead."
        )
    return f"On {len(images)} images, probabilities match the trained model to {gap:.1e}."
