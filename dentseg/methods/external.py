"""Score another tool's masks, nnU-Net's for one, on the same folds."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dentseg.data.cases import MaskFile, Pixels
from dentseg.data.discovery.folders import image_files
from dentseg.data.discovery.pairing import NamedMask, NameIndex, mask_files
from dentseg.data.resize import Size, size_of
from dentseg.errors import UserError, bulleted
from dentseg.files import expand_home, file_digest
from dentseg.methods import Method, Segmentation, Segmenter
from dentseg.parallel import thread_map
from dentseg.settings import Checked, Text


@dataclass
class ExternalFiles(Method, Checked):
    """dentseg cannot know what the tool was trained on: its masks must be out-of-fold."""

    masks: Text  # where they are

    family = "external"
    parallel = True
    reads_image = False

    def __post_init__(self) -> None:
        self.path = expand_home(self.masks)
        self.files = self.list_files()
        self.paired: dict[str, list[MaskFile]] = defaultdict(list)

    @abstractmethod
    def list_files(self) -> list[NamedMask]: ...

    def identity(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        digests = {path: file_digest(path) for path in {mask.path for _, mask in self.files}}
        return {**settings, "masks": [(name, digests[mask.path]) for name, mask in self.files]}

    def expect(self, names: Sequence[str]) -> None:
        """Masks of other cases, such as excluded ones, are no fault."""
        index = NameIndex(names)
        for name, mask in self.files:
            if len(owners := index.find_for_mask(name)) == 1:
                self.paired[owners[0]].append(mask)

    def check(self, images: Sequence[Pixels]) -> None:
        def fault(image: Pixels) -> str | None:
            try:
                self.predict(image)
            except UserError as error:
                return str(error)
            return None

        if errors := list(filter(None, thread_map(fault, images))):
            raise UserError(f"The masks in {self.path} do not fit the data:{bulleted(errors)}")

    def file_of(self, image: Pixels) -> MaskFile:
        files = self.paired[image.name]
        if len(files) != 1:
            raise UserError(f"{image.name} has {len(files)} masks there, and needs one.")
        return files[0]

    def require_size(self, file: MaskFile, size: Size, image: Pixels) -> None:
        if size != image.size:
            sizes = "{}×{}, but its image is {}×{}".format(*size, *image.size)
            name = f"{file.path}, image {file.entry}," if file.entry else file.path
            raise UserError(f"{name} is {sizes}. Export it at the image's size.")


@dataclass
class External(ExternalFiles, Segmenter):
    """A folder with a picture mask for each case."""

    def list_files(self) -> list[NamedMask]:
        if not self.path.is_dir():
            raise UserError(f"method.masks={self.masks} is not a folder of the tool's masks.")
        return mask_files(image_files(self.path), self.path)

    def predict(self, image: Pixels) -> Segmentation:
        mask = (file := self.file_of(image)).read().mask()
        self.require_size(file, size_of(mask), image)
        return Segmentation(mask)
