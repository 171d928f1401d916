"""From memberships to a chosen model. Neither true groups nor test rows come in here."""

from collections.abc import Callable

import numpy as np

from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models import model_class
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._stored import last_features
from wgdro_plugin.training._group_log import GroupLog
from wgdro_plugin.training._loop import Progress, run_rounds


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
    observed = val.observed
    layer = algorithm.refit(
        last_features(progress.model, val),
        observed.y,
        observed.group,
        observed.space.n_classes,
        config,
        lambda: last_features(progress.model, train),
        observed.subjects,
    )
    progress.model["classifier.weight"] = layer.weight
    progress.model["classifier.bias"] = layer.bias
    progress.best_score = (layer.score, layer.score)
    progress.best_position = progress.best_position | layer.chosen
    if not progress.records:
        progress.records.append({**layer.chosen, "val_selection_score": layer.score})
