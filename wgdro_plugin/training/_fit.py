"""From memberships to a chosen model. Neither true groups nor test labels come in here."""

from collections.abc import Callable
from functools import partial

import numpy as np

from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models import model_class
from wgdro_plugin.models._linear_head import WEIGHT_DECAYS
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._stored import class_logits, last_features
from wgdro_plugin.training._loop import GroupLog, Progress, run_rounds

# Training rows × features × classes, up to which a plain model is cheap.
_MAX_CELLS = {"linear": 20_000_000, "boosted": 4_000_000}


def fit_model(
    train: Split,
    memberships: np.ndarray,
    val: Split,
    validation: Validation,
    config: Config,
    progress: Progress | None = None,
    save: Callable[[Progress], None] | None = None,
) -> Progress:
    """Train from `progress`, or from the start, to the end."""
    options = typed(ModelOptions, config)
    algorithm, progress = algorithm_class(options.algorithm), progress or Progress()
    model, val = model_class(config, train), algorithm.validation_rows(val, config)
    if not (model.on_features and algorithm.fits_on_validation):  # else the refit replaces it all
        with model.context(options.seed):
            learner = model(algorithm, train, memberships, val, config, validation)
            log = GroupLog(train.observed, memberships) if save else None
            run_rounds(learner, validation, progress, save, log)
    if algorithm.fits_on_validation:
        _refit(algorithm, train, val, config, progress)
    return progress


def _refit(
    algorithm: type[Method], train: Split, val: Split, config: Config, progress: Progress
) -> None:
    features = partial(last_features, progress.model)
    layer = algorithm.refit(features(val), val.observed, partial(features, train), config)
    progress.model["classifier.weight"] = layer.weight
    progress.model["classifier.bias"] = layer.bias
    progress.best_score = (layer.score, layer.score)
    progress.best_position = progress.best_position | layer.chosen
    if not progress.records:
        progress.records.append({**layer.chosen, "val_selection_score": layer.score})


def plain_predictions(
    train: Split, val: Split, test: Examples, options: ModelOptions
) -> np.ndarray | None:
    """Of the model that a user would have trained anyway: ERM, chosen by its average.

    None where that is not cheap.
    """
    if options.algorithm == "ERM" or not options.is_frozen:
        return None
    target = train.observed.space.target
    if train.z.size * max(target.n_outputs - 1, 1) > _MAX_CELLS[options.model]:
        return None
    validation = Validation(
        "average", val.observed.targets, np.ones((len(val), 1)), np.ones(1), target
    )
    config = {"algorithm": "ERM", "model": options.model, "seed": options.seed}
    if options.model == "linear":  # stopping early does the work of a grid, at a sixth of the cost
        config["weight_decay"] = WEIGHT_DECAYS[0]
    model = fit_model(train, np.ones((len(train), 1)), val, validation, config).model
    return target.predictions(class_logits(model, test))
