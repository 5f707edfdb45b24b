"""Lightning's names for the settings that dentseg has names of its own for."""

from collections.abc import Collection

from omegaconf import DictConfig, OmegaConf, open_dict

from dentseg.cli.config.schema import field_names
from dentseg.errors import UserError, suggest
from dentseg.methods.networks.settings import PRECISIONS, TrainerSettings

TRAINER_ALIASES = {
    "max_epochs": "epochs",
    "accumulate_grad_batches": "accumulate",
    "precision": "precision",
    "devices": "devices",
}
PRECISION_ALIASES = {long: short for short, long in PRECISIONS.items()} | {
    "16": "fp16",
    "32": "fp32",
}
SET_ELSEWHERE = {
    "accelerator": "device=",
    "strategy": "devices=N",
    "callbacks": "callbacks=",
    "logger": "logger=",
    "default_root_dir": "runs=",
    "fast_dev_run": "trainer.max_steps=1",
}


def refuse_both_names(config: DictConfig, typed: Collection[str]) -> None:
    """The alias would win without a word, even from a YAML file."""
    for alias, setting in TRAINER_ALIASES.items():
        if setting in typed and OmegaConf.select(config, f"trainer.{alias}") is not None:
            raise UserError(f"trainer.{alias} and {setting} are one setting. Set trainer.{alias}.")


def apply_aliases(config: DictConfig) -> None:
    """So that `trainer.max_epochs=3` and `epochs=3` are one model, as are a null and no entry."""
    if OmegaConf.select(config, "encoder.max_lr", default=0) is None:
        with open_dict(config.encoder):
            del config.encoder.max_lr
    groups = [config.get(name) for name in ("trainer", "callbacks")]
    for group in (group for group in groups if isinstance(group, DictConfig)):
        with open_dict(group):
            for key in [key for key in group if group[key] is None]:
                del group[key]
    if not isinstance(trainer := groups[0], DictConfig):
        return
    for key, setting in SET_ELSEWHERE.items():
        if key in trainer:
            raise UserError(f"dentseg sets trainer.{key} itself. Use {setting} instead.")
    known = [*field_names(TrainerSettings), *TRAINER_ALIASES]
    if unknown := [key for key in trainer if key not in known]:
        raise UserError(
            f"There is no setting “trainer.{unknown[0]!s}”. {suggest(unknown[0], known)}"
        )
    with open_dict(trainer):
        for key in [key for key in TRAINER_ALIASES if key in trainer]:
            value = trainer.pop(key)
            alias = PRECISION_ALIASES.get(str(value), value) if key == "precision" else value
            config[TRAINER_ALIASES[key]] = alias
