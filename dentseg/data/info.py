"""Decode each case once, and cache what the checks, the split and the report need of it."""

import io
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import cv2
import numpy as np
from PIL import Image

from dentseg.data.cache import cache_entry, load_entry, packed, store_entry, unpacked
from dentseg.data.cases import Case
from dentseg.data.formats.decoding import decoding
from dentseg.data.formats.images import read_picture
from dentseg.data.formats.instance_file import instances_bytes, instances_from
from dentseg.data.mask_files import MaskSource
from dentseg.data.resize import Size, fit_within, resize, resize_mask, size_of
from dentseg.data.splits.signatures import Signature
from dentseg.data.targets import Instances, LabelSet, channels, pixel_digest
from dentseg.data.truth import TruthReader
from dentseg.errors import UserError
from dentseg.files import FileVersion
from dentseg.parallel import thread_map
from dentseg.terminal import progress

PREVIEW_SIDE = 512
Parts = dict[str, bytes]  # of a cache entry


@dataclass(frozen=True)
class _Cached:
    entry: Path

    @classmethod
    def load(cls, entry: Path) -> Self | None:
        if not (stored := load_entry(entry).get("info")):
            return None
        values: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(stored).items()
        }
        return cls(entry, **values)

    def parts(self) -> Parts:
        if not (parts := load_entry(self.entry)):
            raise UserError("The cache was changed during this run. Run the command again.")
        return parts

    def store(self, parts: Parts) -> None:
        values = {name: value for name, value in asdict(self).items() if name != "entry"}
        store_entry(self.entry, {"info": json.dumps(values).encode(), **parts})


@dataclass(frozen=True)
class ImageInfo(_Cached):
    """What decoding an image showed, so that it need not be decoded again."""

    digest: str
    size: Size
    bits: int
    stretched: bool | None
    spacing: tuple[float, float] | None
    patient_key: str | None
    blank: bool
    flipped: tuple[int, ...]

    def preview_jpeg(self) -> bytes:
        return self.parts()["preview"]

    def preview(self) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(self.preview_jpeg())))

    def signature(self) -> Signature:
        parts = self.parts()
        return Signature(*(unpacked(parts[field.name]) for field in fields(Signature)))


@dataclass(frozen=True)
class MaskInfo(_Cached):
    """A case's true masks in a few numbers. Those of position are of all classes' union."""

    digest: str
    size: Size
    encoding: str
    classes: Sequence[str]  # that have pixels here
    area: float  # as a fraction of the image
    looks_inverted: bool  # a class covers most of the image, up to its edges
    centre: tuple[float, float] | None  # as fractions of the width and height

    def preview(self) -> np.ndarray:
        """Classes × height × width."""
        width, height = fit_within(self.size, PREVIEW_SIDE)
        return np.asarray(Image.open(io.BytesIO(self.parts()["preview"]))).reshape(
            -1, height, width
        )

    def layers(self) -> np.ndarray | None:
        """The same at full size, which is quicker than decoding; None if the cache has lost it."""
        if not (stored := load_entry(self.entry).get("layers")):
            return None
        bits = np.frombuffer(zlib.decompress(stored), np.uint8)
        width, height = self.size
        return np.unpackbits(bits.reshape(-1, height, -(-width // 8)), -1, width).view(bool)


@dataclass(frozen=True)
class _InstancesInfo(_Cached):
    """Only an entry: instances are small enough to stay in memory, but slow to draw."""


Info = TypeVar("Info", bound=_Cached)


class Decoder:
    """Gives each readable case's info, and collects the errors of the others."""

    def __init__(self, cases: Sequence[Case]) -> None:
        # Every byte is hashed at each start: sizes and dates can stay the same when a file changes.
        paths = {path for case in cases for path in files_of(case)}
        self.versions = dict(zip(paths, thread_map(FileVersion.of, paths), strict=True))
        self.errors: list[str] = []

    def images(self, cases: Sequence[Case]) -> dict[str, ImageInfo]:
        return self._gather(ImageInfo, cases, self._image_key, _examine_image)

    def masks(
        self, cases: Sequence[Case], reader: TruthReader, labels: LabelSet
    ) -> dict[str, MaskInfo]:
        def examine(case: Case, entry: Path) -> tuple[MaskInfo, Parts]:
            return _examine_mask(reader.target(case, labels), labels, entry)

        key = partial(self._truth_key, reader, labels)
        return self._gather(MaskInfo, [case for case in cases if case.mask], key, examine)

    def instances(
        self, cases: Sequence[Case], reader: TruthReader, labels: LabelSet
    ) -> dict[str, Any]:
        key = partial(self._truth_key, reader, labels)
        masked, kind = [case for case in cases if case.mask], reader.target_type
        return self._instances(masked, key, lambda case: reader.target(case, labels), kind)

    def ignored(self, cases: Sequence[Case]) -> dict[str, Instances]:
        """For each case that has any, the regions that are not scored."""

        def key(case: Any) -> object:
            return [self._mask_key(case.ignored), self._image_key(case)]

        marked = [case for case in cases if case.ignored]
        found = self._instances(marked, key, lambda case: case.ignored.read(), Instances)
        return {name: regions for name, regions in found.items() if regions.items}

    def _instances(
        self,
        cases: Sequence[Case],
        key: Callable[[Case], object],
        read: Callable[[Any], Any],
        kind: Any,
    ) -> dict[str, Any]:
        def examine(case: Case, entry: Path) -> tuple[_InstancesInfo, Parts]:
            return _InstancesInfo(entry), {"instances": instances_bytes(read(case))}

        found = self._gather(_InstancesInfo, cases, key, examine)
        return {name: instances_from(i.parts()["instances"], kind) for name, i in found.items()}

    def _mask_key(self, mask: MaskSource) -> tuple[object, list[object]]:
        files = [[self.versions[f.path].digest, f.entry, f.label] for f in mask.files]
        return files, [mask.classes, mask.inverted]

    def _truth_key(self, reader: TruthReader, labels: LabelSet, case: Case) -> object:
        assert case.mask is not None
        files, rules = self._mask_key(case.mask)
        rules += [reader.identity, labels.as_json()]
        # A task's truth may also follow from the image, or from the case's row of the table.
        return [files, rules, self._image_key(case), case.name, case.label, case.metadata]

    def _image_key(self, case: Case) -> object:
        return [self.versions[case.image].digest, case.slice_index, case.depths]

    def _gather(
        self,
        kind: type[Info],
        cases: Sequence[Case],
        key: Callable[[Case], object],
        examine: Callable[[Case, Path], tuple[Info, Parts]],
    ) -> dict[str, Info]:
        def info_of(case: Case) -> Info | UserError:
            entry = cache_entry(kind.__name__, key(case))
            if cached := kind.load(entry):
                return cached
            try:
                info, parts = examine(case, entry)
                for path in files_of(case):
                    self.versions[path].require_unchanged()
            except UserError as error:
                return error
            info.store(parts)
            return info

        results = list(progress(thread_map(info_of, cases), "Reading", len(cases)))
        self.errors += dict.fromkeys(str(r) for r in results if isinstance(r, UserError))
        found = zip(cases, results, strict=True)
        return {case.name: info for case, info in found if not isinstance(info, UserError)}


def size_errors(
    cases: Sequence[Case],
    images: Mapping[str, ImageInfo],
    masks: Mapping[str, MaskInfo | Instances],
) -> list[str]:
    """One for each mask that has another size than its image."""
    return [
        "The mask {} is {}×{}, but its image {} is {}×{}. Export both at one size.".format(
            case.mask.files[0].path, *mask.size, case.image, *image.size
        )
        for case in cases
        if case.mask and (image := images.get(case.name)) and (mask := masks.get(case.name))
        if image.size != mask.size
    ]


def files_of(case: Case) -> list[Path]:
    """Its image's and its masks'."""
    return [case.image, *(file.path for file in (case.mask.files if case.mask else ()))]


def _examine_image(case: Case, entry: Path) -> tuple[ImageInfo, Parts]:
    with decoding(case.image):
        picture = read_picture(case.image, case.slice_index, case.depths)
    image, size = picture.pixels, size_of(picture.pixels)
    info = ImageInfo(
        entry=entry,
        digest=pixel_digest(image, size),
        size=size,
        bits=picture.bits,
        stretched=picture.stretched,
        spacing=picture.spacing,
        patient_key=picture.patient_key,
        flipped=picture.flipped,
        blank=bool(image.min() == image.max()),
    )
    preview = resize(image, fit_within(size, PREVIEW_SIDE))
    signature = {name: packed(array) for name, array in vars(Signature.of(preview)).items()}
    return info, {"preview": _encoded(preview, "JPEG"), **signature}


def _examine_mask(mask: Any, labels: LabelSet, entry: Path) -> tuple[MaskInfo, Parts]:
    layers = channels(mask.array)
    union = layers.max(0)
    width, height = fit_within(size_of(union), PREVIEW_SIDE)
    small = resize_mask(layers, (width, height))
    moments = cv2.moments(small.max(0).astype(np.uint8))
    area = moments["m00"]
    info = MaskInfo(
        entry=entry,
        digest=mask.digest(),
        size=size_of(union),
        encoding=mask.encoding,
        classes=[name for name, layer in zip(labels.names, layers, strict=True) if layer.any()],
        area=int(np.count_nonzero(union)) / union.size,
        looks_inverted=any(map(_looks_inverted, layers)),
        centre=(moments["m10"] / area / width, moments["m01"] / area / height) if area else None,
    )
    whole = zlib.compress(np.packbits(layers, -1).tobytes(), 1)
    return info, {"preview": _encoded(np.vstack(list(small)), "PNG"), "layers": whole}


def _looks_inverted(mask: np.ndarray) -> bool:
    border = np.r_[mask[0], mask[-1], mask[:, 0], mask[:, -1]]
    return bool(border.mean() > 0.75 and mask.mean() > 0.5)


def _encoded(array: np.ndarray, form: str) -> bytes:
    Image.fromarray(array).save(buffer := io.BytesIO(), form, quality=80)
    return buffer.getvalue()
