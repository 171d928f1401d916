"""The algorithms whose loss is a weighted sum of the rows' losses. Importing loads no torch.

They differ in where the groups come from, and in what weighs the same.
"""

from typing import ClassVar, Literal

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.groups._options import DRO_SETTINGS, HARD_ASSIGNMENTS, estimator_setting


class WeightedSum(Method):
    """`WeightedLoss` computes it in torch, and the linear head in NumPy."""

    weighs: ClassVar[Literal["rows", "groups", "worst_groups"]]
    source: ClassVar[str | None] = None  # its group estimator, unless a setting chooses one
    stackable = True

    @classmethod
    def estimator(cls, config: Config) -> str:
        return cls.source or estimator_setting().of(config)


@register
class ERM(WeightedSum):
    """Empirical risk minimisation."""

    weighs, source = "rows", "none"


@register
class WeightedERM(WeightedSum):
    """Equal weight on each observed group (Sagawa et al. 2020)."""

    weighs, source = "groups", "given"


@register
class ClassBalancedERM(WeightedSum):
    """The rival that uses no group label: equal weight on each class, chosen by the worst class."""

    weighs, source, needs_classes = "groups", "classes", True


@register
class GroupDRO(WeightedSum):
    """Group DRO (Sagawa et al. 2020), which takes the observed groups as true."""

    weighs, source, settings = "worst_groups", "given", DRO_SETTINGS


@register
class XRM(WeightedSum):
    """Group DRO on the groups that XRM infers (Pezeshki et al. 2024). It reads no group label."""

    weighs, source, settings, needs_classes = "worst_groups", "xrm", DRO_SETTINGS, True


@register
class WeightedGroupDRO(WeightedSum):
    """Weighted Group DRO on smoothed labels, or on memberships that the user supplies."""

    weighs, source, settings = "worst_groups", "smoothing", (*DRO_SETTINGS, HARD_ASSIGNMENTS)


@register
class WGDRO_EM(WeightedSum):
    """Weighted Group DRO on memberships that EM recovers from noisy labels."""

    weighs = "worst_groups"
    settings = (*DRO_SETTINGS, estimator_setting("em_published"), HARD_ASSIGNMENTS)


@register
class WGDRO_FewLabel(WeightedSum):
    """Weighted Group DRO on memberships learned from a few labelled rows."""

    weighs = "worst_groups"
    settings = (*DRO_SETTINGS, estimator_setting("few_label"), HARD_ASSIGNMENTS)
