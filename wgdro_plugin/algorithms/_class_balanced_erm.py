"""The rival that uses no group label: equal weight on each class, chosen by the worst class."""

from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._weighted_erm import WeightedERM


class ClassBalancedERM(WeightedERM):
    @classmethod
    def estimator(cls, config: Config) -> str:
        return "classes"

    @classmethod
    def selection(cls, config: Config) -> str:
        return "worst_class"
