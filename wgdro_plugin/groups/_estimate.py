"""The result of every way to get memberships."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from wgdro_plugin.data._observed import GroupSpace, group_name

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupEstimate:
    """What the labels and features say about each row's true group.

    Attributes
    ----------
    memberships : (rows, groups); the belief about each row's true group.
    groups : the (class, attribute value) of each column of `memberships`.
    attribute_values : the order of the rows and columns of `transition`.
    noise_rate : the share of the given labels that is wrong; NaN where it cannot be identified,
        and None for methods that do not estimate it.
    noise_rate_interval : its 95% interval, where there is one. It assumes that mistakes depend
        on the true value alone, and that each value is absent from some part of the inputs.
    transition : (values, values); P(observed attribute | true attribute), rows being true values.
    identifiable : whether the data can tell noise from hard examples.
    note : what a user should know about this estimate, such as the values whose labels are kept.
    by_attribute : for several attributes, each one's own estimate, by its name.
    """

    memberships: np.ndarray
    groups: tuple[tuple[Any, Any], ...] = ()
    attribute_values: tuple[Any, ...] = ()
    noise_rate: float | None = None
    noise_rate_interval: tuple[float, float] | None = None
    transition: np.ndarray | None = None
    identifiable: bool | None = None
    note: str = ""
    by_attribute: "dict[str, GroupEstimate] | None" = None
    _warns: bool = field(default=False, repr=False)  # whether `note` must not go unread
    # Where the groups are XRM's own: the memberships of any other rows.
    _inferred: "Callable[[Split], np.ndarray] | None" = field(default=None, repr=False)


INFERRED_VALUES = ("majority", "minority")


def inferred_names(space: GroupSpace) -> list[str]:
    target = space.column_names[:1]
    return [group_name(target, y, value) for y in space.class_names for value in INFERRED_VALUES]
