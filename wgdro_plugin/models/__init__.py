"""Private: what is trained. A model is imported when it is chosen, as most of them load torch."""

from typing import TYPE_CHECKING

from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms import algorithm_of
from wgdro_plugin.models._options import ModelOptions

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split
    from wgdro_plugin.models._base import Model


def model_class(config: Config, train: "Split") -> "type[Model]":
    options = typed(ModelOptions, config)
    if options.network:
        from wgdro_plugin.models._small import SmallNetwork

        return SmallNetwork
    if options.recipe == "anchored":
        from wgdro_plugin.models._anchored import Anchored

        return Anchored
    if options.finetune:
        from wgdro_plugin.models._finetune import FineTune

        return FineTune
    if options.model == "boosted":
        from wgdro_plugin.models._boosted import Boosted

        return Boosted
    from wgdro_plugin.models._numpy_head import head_class

    return head_class(algorithm_of(config), train, options)
