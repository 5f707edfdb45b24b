"""With `init=MODEL`, a network takes its architecture from its parent."""

from collections.abc import Collection
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from dentseg.benchmark.parents import Parent, open_parent
from dentseg.cli.config.plain import user_path
from dentseg.errors import UserError

SIGNS = {"encoder": "encoder.name", "decoder": "decoder.name"}  # by which a group's choice shows
INHERITED = ("encoder", "decoder", "width", "height", "refine.zoom")


def apply_inheritance(config: DictConfig) -> None:
    """A refinement that is null, as in `recipe=finetune`, becomes the parent's too."""
    parent = _parent(config)
    refine = config.get("refine")
    refinements = parent.description.method.get("refine", {}) if parent else {}
    for name in [n for n in refine if refine[n] is None] if isinstance(refine, DictConfig) else ():
        if config.init is None:
            raise UserError(f"recipe=finetune, like refine.{name!s}=null, needs init=MODEL.")
        config.refine[name] = refinements.get(name, False)
    if not parent:
        return
    with open_dict(config):
        for key, value in _architecture(parent, config).items():
            OmegaConf.update(config, key, value, merge=False)
        if OmegaConf.is_interpolation(config.method, "name"):
            config.method.name = f"{config.method.name}-finetuned"
        config.method.init = parent.id


def refuse_contradictions(config: DictConfig, chosen: Collection[str]) -> None:
    """`chosen` are the settings that the user has set. Call it before `apply_inheritance`."""
    if not (parent := _parent(config)):
        return
    inherited = OmegaConf.create()
    for key, value in _architecture(parent, config).items():
        OmegaConf.update(inherited, key, value)
    for key in (key for key in chosen if key in INHERITED or key.partition(".")[0] in SIGNS):
        own, parents = (OmegaConf.select(one, SIGNS.get(key, key)) for one in (config, inherited))
        if own != parents:
            raise UserError(
                f"{key}={own} contradicts the parent, which has {key}={parents}. A fine-tuned "
                "model keeps its parent's encoder, decoder, input size and zoom. Leave out the "
                "setting, or the experiment that makes it."
            )


def changed_by(config: DictConfig, without: DictConfig) -> list[str]:
    """The inherited settings that differ between the two, as by an experiment's file."""
    return [k for k in INHERITED if OmegaConf.select(config, k) != OmegaConf.select(without, k)]


def _parent(config: DictConfig) -> Parent | None:
    """None for a method that cannot start from one, and where it is applied already."""
    method = config.get("method")
    if not isinstance(method, DictConfig) or "decoder" not in method or "init" in method:
        return None
    return None if config.init is None else open_parent(user_path("init", config.init))


def _architecture(parent: Parent, config: DictConfig) -> dict[str, Any]:
    """The encoder's `max_lr` only concerns training, so the child may have its own."""
    stored, encoder = parent.description.method, config.get("encoder") or {}
    own = {"max_lr": encoder["max_lr"]} if "max_lr" in encoder else {}
    return {
        "encoder": {**stored["encoder"], **own},
        "decoder": stored["decoder"],
        "width": stored["recipe"]["width"],
        "height": stored["recipe"]["height"],
        "refine.zoom": stored.get("refine", {}).get("zoom", False),
    }
