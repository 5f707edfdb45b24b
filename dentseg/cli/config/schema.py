"""The settings of a job that dentseg reads itself. A method or a task declares its own."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from dentseg.cli.config.compose import Config
from dentseg.data.settings import DataSettings
from dentseg.methods.base import require_known_device
from dentseg.methods.networks.settings import (
    ClassifierSettings,
    DecoderSettings,
    EncoderSettings,
    Recipe,
    Refinements,
    TrainerSettings,
)
from dentseg.methods.storage import METHODS
from dentseg.settings import (
    Checked,
    Constraint,
    Count,
    CountOrZero,
    Share,
    Text,
    validate,
)


@dataclass(frozen=True, kw_only=True)
class JobSettings(Checked):
    """One job of `train`. Every other setting acts by being referred to from one of these."""

    data: DataSettings
    task: dict[str, Any]
    method: dict[str, Any]
    init: Text | None
    fold: CountOrZero | Literal["all"]
    folds: Annotated[int, Constraint("a whole number of at least 2", ge=2)]
    seed: CountOrZero
    runs: Text
    device: str
    workers: CountOrZero | Literal["auto"]
    compile: bool | Literal["auto"]
    cuda_graphs: bool | Literal["auto"]
    loggers: dict[str, dict[str, Any]]
    jobs: Count
    per_gpu: Count | Literal["auto"] | None

    def __post_init__(self) -> None:
        require_known_device(self.device)

    @property
    def jobs_per_gpu(self) -> int | None:
        """`per_gpu` as a number. `auto` counts as 1 until the launch resolves it."""
        return 1 if self.per_gpu == "auto" else self.per_gpu


@dataclass(frozen=True, kw_only=True)
class InspectSettings(JobSettings):
    """`check` and `cost` take the settings of a `train` command, and a place to write to."""

    output: Text | None


@dataclass(frozen=True, kw_only=True)
class _NetworkGroups(Checked):
    encoder: EncoderSettings
    decoder: DecoderSettings
    refine: Refinements
    trainer: TrainerSettings
    validation: Share


def field_names(declared: Any) -> list[str]:
    """The settings that a dataclass declares."""
    return [field.name for field in fields(declared)]


def job_settings(config: Config, declared: type[JobSettings] = JobSettings) -> Any:
    """Also checks the networks' settings, under the names that users type and without PyTorch."""

    def checked(part: Any, values: Config = config, prefix: str = "") -> Any:
        return validate(part, {k: values[k] for k in field_names(part) if k in values}, prefix)

    settings = checked(declared)
    checked(Recipe)
    checked(_NetworkGroups)
    if METHODS.stable(settings.method).get("kind") in ("cnn", "transfer"):
        checked(ClassifierSettings, settings.method, "method.")
    return settings
