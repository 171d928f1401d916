"""Weighted Group DRO for scikit-learn. Pickles name this module."""

from wgdro_plugin.estimator._choice import rows_to_label
from wgdro_plugin.estimator._classifier import WeightedGroupDROClassifier
from wgdro_plugin.estimator._estimate import estimate_groups
from wgdro_plugin.estimator._regressor import WeightedGroupDRORegressor
from wgdro_plugin.estimator._report import group_report
from wgdro_plugin.estimator._scorer import _WorstGroupScorer, worst_group_scorer  # noqa: F401

__all__ = [
    "WeightedGroupDROClassifier",
    "WeightedGroupDRORegressor",
    "estimate_groups",
    "group_report",
    "rows_to_label",
    "worst_group_scorer",
]
