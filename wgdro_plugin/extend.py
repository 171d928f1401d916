"""What your own algorithm, group estimator or noise model imports. See docs/extending.md."""

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Setting
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.data.noise._base import GroupNoise
from wgdro_plugin.groups.estimators import _base

__all__ = ["Algorithm", "GroupEstimator", "GroupNoise", "Setting", "register"]


class GroupEstimator(_base.GroupEstimator):
    """Turns observed labels into memberships. `--group_estimator NAME` chooses it.

    Write ``memberships(self, train)``. `train` has the `features`, their principal components `z`,
    and the `observed` labels. Return (rows, groups), where a row sums to 1, or is all 0 if it is in
    no group. There may be any number of groups. If there are as many as the data has, they must be
    the data's, in order, since reports and the hosts' algorithms take them so. The model is chosen
    on denoised validation groups, as with "em".

    Examples
    --------
    >>> from wgdro_plugin.extend import GroupEstimator, register
    >>> @register
    ... class Softened(GroupEstimator):
    ...     def memberships(self, train):
    ...         votes = train.observed.one_hot() + 0.1
    ...         return votes / votes.sum(1, keepdims=True)
    >>> Softened.name
    'Softened'
    """

    selection = "denoised"  # as for "em", so that a comparison shows the estimators alone
