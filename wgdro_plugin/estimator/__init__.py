"""Weighted Group DRO for scikit-learn."""

from wgdro_plugin.estimator._classifier import WeightedGroupDROClassifier
from wgdro_plugin.estimator._estimate import estimate_groups, rows_to_label
from wgdro_plugin.estimator._regressor import WeightedGroupDRORegressor
from wgdro_plugin.estimator._report import group_report
from wgdro_plugin.estimator._scorer import worst_group_scorer
from wgdro_plugin.estimator._slices import find_slices

__all__ = [
    "WeightedGroupDROClassifier",
    "WeightedGroupDRORegressor",
    "estimate_groups",
    "find_slices",
    "group_report",
    "rows_to_label",
    "worst_group_scorer",
]
