"""Private: what is trained. A model is imported when it is chosen, as most of them load torch."""

from typing import TYPE_CHECKING

from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms import algorithm_class

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split
    from wgdro_plugin.models._base import Model


def model_class(config: Config, train: "Split") -> "type[Model]":
    if config.get("network"):
        from wgdro_plugin.models._small import Small

        return Small
    if config.get("recipe") == "anchored":
        from wgdro_plugin.models._anchored import Anchored

        return Anchored
    if config.get("finetune"):
        from wgdro_plugin.models._finetune import FineTune

        return FineTune
    if config.get("model") == "boosted":
        from wgdro_plugin.models._boosted import Boosted

        return Boosted
    from wgdro_plugin.models._numpy_head import head_class

    return head_class(algorithm_class(config["algorithm"]), train, config)
