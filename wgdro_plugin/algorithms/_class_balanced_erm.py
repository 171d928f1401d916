"""The rival that uses no group label: equal weight on each class, chosen by the worst class."""

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._weighted_erm import WeightedERM


@register
class ClassBalancedERM(WeightedERM):
    needs_classes = True

    @classmethod
    def estimator(cls, config: Config) -> str:
        return "classes"
