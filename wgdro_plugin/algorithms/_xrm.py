"""Group DRO on the groups that XRM infers (Pezeshki et al. 2024). It reads no group label."""

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._group_dro import GroupDRO


@register
class XRM(GroupDRO):
    needs_classes = True

    @classmethod
    def estimator(cls, config: Config) -> str:
        return "xrm"
