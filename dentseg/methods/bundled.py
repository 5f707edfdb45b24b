"""An exported network, run by ONNX Runtime with no PyTorch."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from dentseg.data.cases import Pixels
from dentseg.data.resize import LARGEST_SIDE, Size, resize, size_of
from dentseg.methods import Classification, Classifier, Method, Segmentation, Segmenter
from dentseg.methods.numbering.maps import map_channels
from dentseg.methods.numbering.prediction import Numberer, Numbering, Passes, known_classes
from dentseg.methods.zoom import Zoom, locate_windows, locating_size, segment
from dentseg.parallel import cores

NETWORK_FILE, LOCATOR_FILE = "model.onnx", "locator.onnx"
EXTERNAL_DATA_DIRECTORY_KEY = "session.model_external_initializers_file_folder_path"


def graph_files(sizes: Sequence[Size]) -> dict[Size, str]:
    """A graph has a fixed size, which runs faster. So a zoom's first pass has one of its own."""
    return {sizes[0]: LOCATOR_FILE} | {sizes[-1]: NETWORK_FILE}


@dataclass
class Bundled(Method):
    """The graphs of a bundle. Its settings are not `Checked`, which would need pydantic."""

    width: int
    height: int
    parallel = True  # one image is decoded and written while another is in the network

    @property
    def input_sizes(self) -> list[Size]:
        return [(self.width, self.height)]

    def load(self, folder: Path, device: str = "auto") -> None:
        if not all(
            isinstance(side, int) and 0 < side <= LARGEST_SIDE for side in (self.width, self.height)
        ):
            raise ValueError(f"its width and height must be within the limit of {LARGEST_SIDE}")
        self.folder = folder
        self._open_all(threads=cores())

    def keep_to_one_core(self) -> None:
        if self.threads > 1:
            self._open_all(threads=1)

    @abstractmethod
    def output_shapes(self, size: Size) -> list[list[int]]:
        """Those that a graph with an input of that size may have."""

    def run_network(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the output for each of `images`. A graph's batch size is fixed at 1."""
        for image in images:
            session = self.sessions[size_of(image)]
            yield np.asarray(session.run(None, {"image": image[None, None]})[0][0])

    def probabilities(self, image: Pixels) -> np.ndarray:
        return next(self.run_network([resize(image.read(), (self.width, self.height))]))

    def _open_all(self, threads: int) -> None:
        self.threads, files = threads, graph_files(self.input_sizes).items()
        self.sessions = {size: self._open(self.folder / name, size) for size, name in files}

    def _open(self, path: Path, size: Size) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A graph must not read other files. Its external data would resolve against the working
        # directory, so use the graph's own file as their directory: nothing exists under a file.
        options.add_session_config_entry(EXTERNAL_DATA_DIRECTORY_KEY, str(path.resolve()))
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        (taken,), (given,) = session.get_inputs(), session.get_outputs()
        if taken.shape != [1, 1, *size[::-1]] or given.shape not in self.output_shapes(size):
            raise ValueError("its graph has other sizes than model.json states")
        return session


@dataclass
class BundledMaps(Bundled):
    """An exported network that gives maps, and may zoom."""

    zoom: Sequence[float] | None = None  # the usual box

    @property
    def input_sizes(self) -> list[Size]:
        (size,) = super().input_sizes
        return [size] if self.zoom is None else [locating_size(size), size]

    def load(self, folder: Path, device: str = "auto") -> None:
        super().load(folder, device)
        self.size = self.input_sizes[-1]
        self.zooming = None if self.zoom is None else Zoom.stored(self.size, self.zoom)


@dataclass
class BundledSegmenter(BundledMaps, Segmenter):
    """An exported network that gives masks."""

    def output_shapes(self, size: Size) -> list[list[int]]:
        return [[1, len(self.label_set.names), *size[::-1]]]

    def network_input(self, image: Pixels) -> np.ndarray:
        """What the last pass gets."""
        grey = image.read()
        (window,) = locate_windows([grey], self.run_network, self.zooming)
        return resize(grey[window], self.size)

    def predict(self, image: Pixels) -> Segmentation:
        return segment([image], self.run_network, self.size, self.zooming, self.label_set)[0]


@dataclass(kw_only=True)
class BundledNumberer(BundledMaps, Numberer):
    """An exported network that numbers teeth."""

    mirror: bool
    known: Sequence[str]

    def load(self, folder: Path, device: str = "auto") -> None:
        super().load(folder, device)
        known = known_classes(self.known, labels := self.label_set)
        self.passes = Passes(self.run_network, self.size, self.zooming, self.mirror, labels, known)

    def output_shapes(self, size: Size) -> list[list[int]]:
        """Its maps have the decoder's own resolution."""
        return [
            [1, map_channels(self.label_set, instances), size[1] // stride, size[0] // stride]
            for instances in (True, False)
            for stride in (1, 2, 4, 8)
        ]

    def number(self, image: Pixels) -> Numbering:
        return self.passes.number([image])[0]


@dataclass
class BundledClassifier(Bundled, Classifier):
    """An exported network that gives a class."""

    classes: Sequence[str]

    def output_shapes(self, size: Size) -> list[list[int]]:
        return [[1, len(self.classes)]]

    def predict(self, image: Pixels) -> Classification:
        return self.answer(self.classes, self.probabilities(image))
