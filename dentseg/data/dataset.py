"""A data set as one task reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from dentseg.data.cases import Case, Pixels
from dentseg.data.discovery.patient_folders import folders_of
from dentseg.data.formats.decoding import patient_key
from dentseg.data.formats.depth import Depths
from dentseg.data.formats.images import read_image
from dentseg.data.info import ImageInfo, MaskInfo, files_of
from dentseg.data.resize import size_of
from dentseg.data.settings import FolderSettings
from dentseg.data.splits.signatures import texture_hash
from dentseg.data.targets import ClassLabel, Findings, Instances, LabelSet, Target, pixel_digest
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.truth import TruthReader
from dentseg.errors import UserError, bulleted
from dentseg.files import FileVersion, digest
from dentseg.parallel import thread_map


@dataclass
class Dataset:
    """The cases of one folder or several, with their truth, their groups and their folds."""

    name: str
    synthetic: bool
    layout: str
    settings: FolderSettings
    reader: TruthReader
    label_set: LabelSet
    cases: list[Case] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    info: dict[str, ImageInfo] = field(default_factory=dict)
    depths: Depths = ()
    versions: dict[Path, FileVersion] = field(default_factory=dict)  # of its files, when opened
    masks: dict[str, MaskInfo] = field(default_factory=dict)  # where those are the truth
    targets: dict[str, Target] = field(default_factory=dict)  # any other truth
    ignored: dict[str, Instances] = field(default_factory=dict)  # regions that are not scored
    patients: dict[str, list[str]] = field(default_factory=dict)
    repeats_patient_ids: bool = False  # in two places, so that `same_patients` has a say
    copies: list[list[str]] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)
    split: dict[str, int] = field(default_factory=dict)
    split_seed: int | None = None  # None for the user's own split
    fold_by: str | None = None  # the column whose values are the folds
    fold_names: list[str] = field(default_factory=list)  # those values

    @cached_property
    def sources(self) -> list[str]:
        """The folders' names, where there are several."""
        return sorted({case.source for case in self.cases if case.source})

    @cached_property
    def strata(self) -> dict[str, str]:
        """What a fold or a subset gets its share of: each class, within each source."""
        classes = self.labels | {name: one.digest() for name, one in self.findings.items()}
        return {case.name: case.source + classes.get(case.name, "") for case in self.cases}

    @cached_property
    def texture_hashes(self) -> dict[str, str]:
        """By which a model knows the images that it has seen. A blank one has none."""
        infos = {name: info for name, info in self.info.items() if not info.blank}
        hashes = thread_map(lambda info: texture_hash(info.preview()), infos.values())
        return dict(zip(infos, hashes, strict=True))

    @property
    def folds(self) -> int:
        return len(set(self.split.values()))

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each case's class, where that is its truth."""
        return {name: t.name for name, t in self.targets.items() if isinstance(t, ClassLabel)}

    @cached_property
    def findings(self) -> dict[str, Findings]:
        """Each case's, where those are its truth."""
        return {name: t for name, t in self.targets.items() if isinstance(t, Findings)}

    @cached_property
    def classes(self) -> dict[str, Sequence[str]]:
        """The classes that each case shows, where there are several to tell apart."""
        regions = {} if self.label_set.is_binary else self.masks
        return (
            {name: mask.classes for name, mask in regions.items()}
            | {name: [label] for name, label in self.labels.items()}
            | {name: one.names for name, one in self.findings.items()}
            | {name: sorted({f.label for f in m.findings}) for name, m in self.mouths.items()}
        )

    @cached_property
    def mouths(self) -> dict[str, Mouth]:
        """Each case's numbered teeth, where those are its truth."""
        return {name: t for name, t in self.targets.items() if isinstance(t, Mouth)}

    def in_standard_view(self, name: str) -> Mouth:
        """The case's teeth with the head up and the patient's right on the left."""
        return cast(Mouth, self.targets[name]).turned(self.info[name].flipped)

    def image(self, case: Case) -> Pixels:
        info = self.info[case.name]
        read = partial(_read_image, case, info.digest)
        return Pixels(case.name, info.size, read, info.digest, info.spacing, info.flipped)

    def mask(self, case: Case) -> Pixels:
        """The array of the case's `Mask` or `RegionMasks`."""
        info = self.masks[case.name]
        versions = [self.versions[path] for path in files_of(case)]
        read = partial(_read_mask, self.reader, case, self.label_set, info, versions)
        return Pixels(case.name, info.size, read, info.digest)

    def ignored_pixels(self, case: Case) -> np.ndarray | None:
        """Those of `ignore_labels`, if the case has any."""
        regions = self.ignored.get(case.name)
        return regions.mask() if regions else None

    def patient_digests(self, salt: str, any_folder: bool = False) -> dict[str, list[str]]:
        """What a benchmark stores of each case's patient ids, to know them in a test set.

        A test set may have too few folders to look like patients', so there `any_folder` counts.
        """
        keys = {
            c.name: [*self.patients[c.name], *map(patient_key, folders_of(c) if any_folder else ())]
            for c in self.cases
        }
        return {name: [digest([salt, key])[:16] for key in found] for name, found in keys.items()}

    @property
    def distance_unit(self) -> str:
        """One unit for the whole set, so that distances can be averaged."""
        return "mm" if all(info.spacing for info in self.info.values()) else "px"

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Of the decoded content, so that neither a file format nor a path changes them."""
        masks = {name: mask.digest for name, mask in self.masks.items()}
        others = {name: target.digest() for name, target in self.targets.items()}
        others |= {name: self.in_standard_view(name).digest() for name in self.mouths}
        content = {
            name: [info.digest, masks.get(name), info.spacing, others.get(name)]
            for name, info in self.info.items()
        }
        for name, regions in self.ignored.items():
            content[name].append(regions.digest())
        return {
            "data_fingerprint": digest(content),
            "split_fingerprint": digest([self.split, self.groups]),
        }

    def require_valid(self) -> "Dataset":
        if self.errors:
            raise UserError(
                f"The data in “{self.name}” cannot be used yet:{bulleted(self.errors)}\n"
                "Mend these, or leave cases out with data.exclude=[name,name]."
            )
        return self


def _read_image(case: Case, expected: str) -> np.ndarray:
    image = read_image(case.image, case.slice_index, case.depths)
    _require_digest(case.image, pixel_digest(image, size_of(image)), expected)
    return image


def _read_mask(
    reader: TruthReader, case: Case, labels: LabelSet, info: MaskInfo, files: Sequence[FileVersion]
) -> np.ndarray:
    if all(file.unchanged for file in files) and (layers := info.layers()) is not None:
        return layers[0] if labels.is_binary else layers
    target: Any = reader.target(case, labels)
    _require_digest(
        case.mask.files[0].path if case.mask else case.image, target.digest(), info.digest
    )
    return np.asarray(target.array)


def _require_digest(path: Path, found: str, expected: str) -> None:
    if found != expected:
        raise UserError(
            f"{path} has changed since this run began. Restore it and run the command again; "
            "with the change, that command starts a new benchmark."
        )
