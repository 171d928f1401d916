"""The result of every way to get memberships."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from wgdro_plugin.data._observed import GroupSpace, group_name
from wgdro_plugin.pickles import Pickled

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupEstimate(Pickled):
    """What the labels and features say about each row's true group.

    Attributes
    ----------
    memberships
        (rows, groups); the belief about each row's true group. Rows sum to 1, but under "given"
        an unlabelled row is all 0.
    groups
        The (class, attribute value) of each column of `memberships`.
    attribute_values
        The order of the rows and columns of `transition`.
    noise_rate
        The share of the given labels that is wrong; NaN where it cannot be identified, and None for
        methods that do not estimate it.
    noise_rate_interval
        Its 95% interval, where there is one. A lower end of 0 means that the data bound the rate
        only from above.
    transition
        (values, values); P(observed attribute | true attribute), rows being true values.
    identifiable
        Whether the data can tell noise from hard examples.
    class_noise_rate, class_noise_rate_interval
        The share of wrong classes, and its 95% interval. It is NaN without an attribute, and where
        the features do not separate the classes well.
    class_reliability
        (rows,); the chance that each row's class is right, by which training weighs it.
    identified_by
        What tells wrong attributes from hard examples: "checked" rows, "votes", "features" or
        "clusters".
    by_source
        With votes or a proxy, each source's number of `labels`, its `noise_rate` and its
        `transition`, by its name.
    note
        What a user should know about this estimate, such as the values whose labels are kept.
    by_attribute
        For several attributes, each one's own estimate, by its name.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin import estimate_groups
    >>> rng = np.random.default_rng(0)
    >>> y, site = rng.integers(2, size=(2, 1000))
    >>> X = rng.normal(size=(1000, 2)) + 6 * np.column_stack([y, site])
    >>> noted = np.where(rng.random(1000) < 0.2, 1 - site, site)  # a fifth is wrong
    >>> estimate = estimate_groups(X, y, noted, random_state=0)
    >>> estimate.groups
    ((0, 0), (0, 1), (1, 0), (1, 1))
    >>> estimate.memberships.shape
    (1000, 4)
    """

    _not_pickled = ("_inferred",)
    memberships: np.ndarray
    groups: tuple[tuple[Any, Any], ...] = ()
    attribute_values: tuple[Any, ...] = ()
    noise_rate: float | None = None
    noise_rate_interval: tuple[float, float] | None = None
    transition: np.ndarray | None = None
    identifiable: bool | None = None
    class_noise_rate: float = math.nan
    class_noise_rate_interval: tuple[float, float] | None = None
    class_reliability: np.ndarray | None = None
    identified_by: str | None = None
    by_source: dict[str, dict[str, Any]] | None = None
    note: str = ""
    by_attribute: "dict[str, GroupEstimate] | None" = None
    _rate_error: float = field(default=0.0, repr=False)  # under the fit's own assumptions
    _warns: bool = field(default=False, repr=False)  # whether `note` must not go unread
    # Where the groups are XRM's own: the memberships of any other rows.
    _inferred: "Callable[[Split], np.ndarray] | None" = field(default=None, repr=False)


INFERRED_VALUES = ("majority", "minority")


def inferred_names(space: GroupSpace) -> list[str]:
    target = space.column_names[:1]
    return [group_name(target, y, value) for y in space.class_names for value in INFERRED_VALUES]
