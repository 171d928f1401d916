"""What your own algorithm, group estimator or noise model imports. See docs/extending.md."""

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Setting
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.data.noise._base import GroupNoise
from wgdro_plugin.groups.estimators._base import GroupEstimator

__all__ = ["Algorithm", "GroupEstimator", "GroupNoise", "Setting", "register"]
