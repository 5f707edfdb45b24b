"""An encoder's name in timm or in SMP, and its ImageNet weights."""

from dataclasses import dataclass
from typing import Any

import timm
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from segmentation_models_pytorch.encoders import encoders as smp_encoders

from dentseg.errors import UserError, require_choice
from dentseg.methods.networks.settings import EncoderSettings
from dentseg.quiet import silenced

WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class Encoder(EncoderSettings):
    """Finds the backbone that `encoder.*` names, and its weights."""

    def __post_init__(self) -> None:
        # This also refuses timm's “hf-hub:” names, which would reach the network.
        if ":" in self.timm or not timm.is_model(self.timm):
            raise UserError(f"timm has no model “{self.timm}”. See timm.list_models().")
        if self.smp is not None:
            require_choice("encoder.smp", self.smp, smp_encoders)

    @property
    def from_smp(self) -> bool:
        return self.source == "smp" and self.smp is not None

    @property
    def smp_name(self) -> str:
        return str(self.smp) if self.from_smp else f"tu-{self.timm}"

    def timm_weights(self) -> dict[str, Any]:
        """The arguments that make timm load the staged file and stay off the network."""
        return {"pretrained_cfg_overlay": {"file": self.weights_file()}}

    def staged_file(self) -> str | None:
        """The weights, if they are in the local cache."""
        repository, revision = self._published()
        staged = try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision)
        return staged if isinstance(staged, str) else None

    def weights_file(self) -> str:
        """From the local cache if it is there; else downloaded. Never random weights instead."""
        if staged := self.staged_file():
            return staged
        repository, revision = self._published()
        try:
            with silenced("huggingface_hub"):
                return hf_hub_download(repository, WEIGHTS_FILE, revision=revision)
        except Exception as error:  # the HTTP client's, the hub's or the disk's
            raise UserError(
                f"The ImageNet weights of {self.name} ({repository} on huggingface.co) could not "
                f"be downloaded ({type(error).__name__}). On a host that is online, run "
                f"`dentseg stage encoder={self.name} encoder.source={self.source}` and copy its "
                f"Hugging Face cache to {constants.HF_HUB_CACHE}. "
                "To train from random weights instead, set encoder.pretrained=false."
            ) from error

    def _published(self) -> tuple[str, str | None]:
        if self.from_smp:
            listed = smp_encoders[self.smp]["pretrained_settings"]["imagenet"]
            return listed["repo_id"], listed["revision"]
        config = timm.models.get_pretrained_cfg(self.timm)
        if not (config and config.hf_hub_id):
            raise UserError(f"{self.timm} has no published weights. Set encoder.pretrained=false.")
        return config.hf_hub_id, None
