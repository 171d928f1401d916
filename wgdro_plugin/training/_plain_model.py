"""The model that a user would have trained anyway, to compare a run with."""

import numpy as np

from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models._linear_head import WEIGHT_DECAYS
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.training._fit import fit_model

NAME = "the plain model"
_MOST_CELLS = {"linear": 20_000_000, "boosted": 4_000_000}  # training rows × features × classes


def plain_predictions(
    train: Split, val: Split, test: Split, options: ModelOptions
) -> np.ndarray | None:
    """Of the same kind of model under ERM, chosen by its average. None where that is not cheap."""
    if options.algorithm == "ERM" or options.finetune or options.network:
        return None
    target = train.observed.space.target
    if train.z.size * max(target.n_outputs - 1, 1) > _MOST_CELLS[options.model]:
        return None
    validation = Validation(
        "average", val.observed.targets, np.ones((len(val), 1)), np.ones(1), target
    )
    config = {"algorithm": "ERM", "model": options.model, "seed": options.seed}
    if options.model == "linear":  # stopping early does the work of a grid, at a sixth of the cost
        config["weight_decay"] = WEIGHT_DECAYS[0]
    model = fit_model(train, np.ones((len(train), 1)), val, validation, config).model
    return target.predictions(class_logits(model, test))
