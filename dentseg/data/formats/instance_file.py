"""An image's instances as one small .npz, for the cache and the records."""

import io
from pathlib import Path

import numpy as np

from dentseg.data.formats.decoding import decoding
from dentseg.data.targets import Instance, Instances


def instances_bytes(instances: Instances) -> bytes:
    """`bits` holds each cropped mask's rows, one mask after another."""
    items, buffer = instances.items, io.BytesIO()
    np.savez_compressed(
        buffer,
        size=instances.size,
        encoding=instances.encoding,
        labels=np.array([item.label for item in items], str),
        scores=[item.score for item in items],
        boxes=np.array([item.box for item in items], int).reshape(-1, 4),
        bits=np.packbits(np.concatenate([np.zeros(0, bool), *(i.mask.ravel() for i in items)])),
    )
    return buffer.getvalue()


def instances_from[Kind: Instances](content: bytes, kind: type[Kind]) -> Kind:
    """The reverse of `instances_bytes`."""
    stored = dict(np.load(io.BytesIO(content)))
    boxes = stored["boxes"]
    masks = np.split(np.unpackbits(stored["bits"]).view(bool), boxes[:, 2:].prod(1).cumsum())[:-1]
    fields = zip(stored["labels"].tolist(), boxes.tolist(), masks, stored["scores"], strict=True)
    items = [
        Instance(label, tuple(box), mask.reshape(box[3], box[2]), float(score))
        for label, box, mask, score in fields
    ]
    return kind(tuple(stored["size"].tolist()), items, str(stored["encoding"]))


def read_instances[Kind: Instances](folder: Path, case: str, kind: type[Kind]) -> Kind:
    """From a record's masks or a benchmark's previews."""
    with decoding(path := instance_file(folder, case)):
        return instances_from(path.read_bytes(), kind)


def instance_file(folder: Path, case: str) -> Path:
    """Where a case's instances lie within such a folder."""
    return folder / f"{case}.npz"
