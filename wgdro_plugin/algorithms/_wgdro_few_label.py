"""Weighted Group DRO on memberships learned from a few labelled rows."""

from wgdro_plugin._registry import register
from wgdro_plugin.algorithms._wgdro_em import WGDRO_EM
from wgdro_plugin.groups._options import DRO_SETTINGS, HARD_ASSIGNMENTS, estimator_setting


@register
class WGDRO_FewLabel(WGDRO_EM):
    settings = (*DRO_SETTINGS, estimator_setting("few_label"), HARD_ASSIGNMENTS)
