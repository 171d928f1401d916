"""Weighted Group DRO on memberships that EM recovers from noisy labels."""

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._group_dro import GroupDRO
from wgdro_plugin.groups._options import DRO_SETTINGS, HARD_ASSIGNMENTS, estimator_setting


@register
class WGDRO_EM(GroupDRO):
    settings = (*DRO_SETTINGS, estimator_setting("em_published"), HARD_ASSIGNMENTS)

    @classmethod
    def estimator(cls, config: Config) -> str:
        return config["group_estimator"]
