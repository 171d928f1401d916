"""Weighted Group DRO on smoothed labels, or on memberships that the user supplies."""

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._group_dro import GroupDRO
from wgdro_plugin.groups._options import DRO_SETTINGS, HARD_ASSIGNMENTS


@register
class WeightedGroupDRO(GroupDRO):
    settings = (*DRO_SETTINGS, HARD_ASSIGNMENTS)

    @classmethod
    def estimator(cls, config: Config) -> str:
        return "smoothing"
