"""Private: what is trained. Each module here is imported at the first look-up."""

from typing import TYPE_CHECKING

from wgdro_plugin._registry import Registry
from wgdro_plugin._settings import Config

if TYPE_CHECKING:
    from wgdro_plugin.models._base import Model

_MODELS = Registry["type[Model]"]("model", __name__)


def model_class(config: Config) -> "type[Model]":
    if config.get("network"):
        return _MODELS["small"]
    if config.get("recipe") == "anchored":
        return _MODELS["anchored"]
    if config.get("model") == "boosted":
        return _MODELS["boosted"]
    return _MODELS["finetune" if config.get("finetune") else "linear"]
