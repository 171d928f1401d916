"""A summary's figures for each split, in our own runs and in DomainBed's."""

from typing import Any

import numpy as np

from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import inferred_names
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.training._scoring import Scorer


def figures_by_split(
    scorer: Scorer,
    splits: dict[str, Split],
    predictions: dict[str, np.ndarray],
    validation: Validation,
    memberships: np.ndarray | None,  # of the training rows, if they estimate the true groups
) -> dict[str, Any]:
    dataset, is_inferred = scorer.dataset, validation.rule == "inferred"
    names = inferred_names(dataset.space) if is_inferred else dataset.scored_names
    figures = scorer.label_figures(splits["train"], memberships) | {
        "train": scorer.figures("train", predictions["train"], splits["train"]),
        "val": validation.figures(predictions["val"], names),
        "test": scorer.figures("test", predictions["test"], splits["test"]),
    }
    if not dataset.attribute_values and not is_inferred:
        figures["val"]["groups_are"] = figures["test"]["groups_are"]
    if dataset.official_metrics is not None:
        figures["official"] = {
            name: dataset.official_metrics(dataset.rows(name), predicted)
            for name, predicted in predictions.items()
            if name != "train"
        }
    return figures
