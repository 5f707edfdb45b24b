"""The settings of a network's training. Importing them does not import PyTorch."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from dentseg.data.resize import LARGEST_SIDE, STAGES, STRIDE, Size
from dentseg.errors import UserError
from dentseg.settings import (
    Checked,
    Constraint,
    Count,
    CountOrZero,
    Fraction,
    Positive,
    PositiveOrZero,
    Share,
    Text,
)

PRECISIONS = {"bf16": "bf16-mixed", "fp16": "16-mixed", "fp32": "32-true"}  # ours → Lightning's
# `cuda_graphs=auto` stays eager until `pytest -m device` has passed on a real GPU.
AUTO_ENABLES_GRAPHS = False

Duration = Annotated[str, Constraint("a time as DD:HH:MM:SS", pattern=r"^\d+(:\d+){3}$")]
Width = Annotated[int, Constraint("", ge=1, le=4096)]
Channels = Annotated[list[Width], Constraint("a list of whole numbers from 1 to 4096")]


def enables_cuda_graphs(setting: bool | str) -> bool:
    """Return whether this value of `cuda_graphs` asks for graphs on a CUDA GPU."""
    return AUTO_ENABLES_GRAPHS if setting == "auto" else bool(setting)


@dataclass(frozen=True)
class EncoderSettings(Checked):
    """`encoder.*`: a backbone, under its names in the two libraries that offer it."""

    name: Text
    timm: str
    smp: str | None = None  # None where SMP has no encoder of its own and uses timm's
    source: Literal["timm", "smp"] = "timm"
    pretrained: bool = True
    max_lr: Positive | None = None  # a higher `lr` would undo its pretraining
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # timm's other arguments


@dataclass(frozen=True)
class DecoderSettings(Checked):
    """`decoder.*`: one of SMP's architectures, and its arguments."""

    name: Text
    architecture: str  # SMP's name for it
    channels: Channels | None = None  # of a U-Net's stages, deepest first
    options: dict[str, Any] = field(default_factory=dict)  # SMP's other arguments
    needs_pairs: bool = False  # it normalises a pooled feature, which takes two samples

    def __post_init__(self) -> None:
        if "classes" in self.options:
            raise UserError(
                "The task sets the number of classes. Leave out decoder.options.classes."
            )
        lengths = (3, 4, STAGES) if self.architecture == "unet" else (STAGES,)
        if self.channels is not None and len(self.channels) not in lengths:
            counts = " or ".join(map(str, lengths))
            raise UserError(f"decoder.channels={self.channels} must list {counts} widths.")


@dataclass(kw_only=True)
class ClassifierSettings(Checked):
    """`method.*` of the networks that give a class."""

    class_weights: bool = False
    smoothing: Share = 0.0
    patience: CountOrZero = 0  # epochs without a better `val_loss` before it stops; 0 never does
    warm_up: CountOrZero = 0  # epochs before it may stop


@dataclass(frozen=True)
class Recipe(Checked):
    """The input size, the optimiser and the length of training."""

    epochs: Count
    batch_size: Count  # of one step, over all devices
    lr: Positive
    width: Count
    height: Count
    weight_decay: PositiveOrZero = 0.01
    schedule: Literal["constant", "one-cycle"] = "constant"
    epoch_size: CountOrZero = 0  # a smaller training set is repeated to about this many images
    accumulate: Count = 1  # steps whose gradients are summed before an update
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    devices: Count = 1

    def __post_init__(self) -> None:
        for setting, side in (("width", self.width), ("height", self.height)):
            nearest = min(max(STRIDE, STRIDE * round(side / STRIDE)), LARGEST_SIDE)
            if side != nearest:
                raise UserError(
                    f"{setting}={side} does not fit the network, which needs a multiple of "
                    f"{STRIDE} up to {LARGEST_SIDE}. Try {setting}={nearest}."
                )
        if self.size == (STRIDE, STRIDE):
            raise UserError(
                f"{STRIDE}×{STRIDE} leaves the encoder one pixel. Try width={2 * STRIDE}."
            )
        if self.batch_size % self.devices:
            raise UserError(
                f"batch_size={self.batch_size} cannot be shared by devices={self.devices}. "
                "Make it a multiple."
            )

    @property
    def size(self) -> Size:
        return self.width, self.height

    def repeats(self, cases: int) -> int:
        """How often an epoch shows each of so many training cases."""
        return max(1, round(self.epoch_size / cases))


@dataclass(frozen=True)
class Refinements(Checked):
    """`refine.*`: what a segmenter may add to its recipe. Each is off in the paper's."""

    soft_masks: bool = False  # learn each resized pixel's share of foreground, not cut at half
    edge_weight: PositiveOrZero = 0  # how much more the cross-entropy counts beside a boundary
    weight_average: Share = 0  # the decay, each step, of a moving average of the weights
    mirror: bool = False  # average with the mirrored image's prediction
    zoom: bool = False  # find the dentition first, and segment the crop around it
    freeze: bool = False  # the encoder's first stages stay as they were pretrained
    muon: bool = False  # the decoder's weight matrices are trained by Muon
    ectopic_teeth: bool = False  # some training images get teeth pasted in at random


@dataclass(frozen=True)
class TrainerSettings(Checked):
    """`trainer.*`: the arguments of Lightning's Trainer that dentseg leaves to the user."""

    gradient_clip_val: PositiveOrZero | None = None
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    max_steps: Count | None = None
    max_time: Duration | None = None
    min_epochs: CountOrZero | None = None
    min_steps: CountOrZero | None = None
    limit_train_batches: Count | Fraction | None = None
    limit_val_batches: Count | Fraction | None = None
    check_val_every_n_epoch: Count | None = None
    num_sanity_val_steps: CountOrZero | None = None
    log_every_n_steps: Count | None = None
    deterministic: bool | Literal["warn"] | None = None
    benchmark: bool | None = None
    detect_anomaly: bool | None = None
    sync_batchnorm: bool | None = None
    profiler: Literal["simple", "advanced", "pytorch"] | None = None
    enable_progress_bar: bool | None = None
    enable_model_summary: bool | None = None

    def __post_init__(self) -> None:
        if self.gradient_clip_algorithm and not self.gradient_clip_val:
            raise UserError("trainer.gradient_clip_algorithm needs trainer.gradient_clip_val.")

    def given(self) -> dict[str, Any]:
        """Those that the user set."""
        return {name: value for name, value in asdict(self).items() if value is not None}
