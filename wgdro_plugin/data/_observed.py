"""Group labels as a user sees them: perhaps wrong, perhaps missing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from wgdro_plugin import _limits
from wgdro_plugin.data._crossing import Crossing
from wgdro_plugin.data._evidence import MISSING, Evidence
from wgdro_plugin.tasks import Classification, Regression, Target


@dataclass(frozen=True)
class GroupSpace:
    """Groups are (class, attribute) pairs, numbered class × attribute values + attribute.

    Without `by_class` a group is an attribute value alone: a domain. So it is for a numeric
    target, whose bands take the classes' place in the estimate of groups.
    """

    n_classes: int
    n_attributes: int
    by_class: bool = True
    value_names: tuple[str, ...] = field(default=(), compare=False)  # for messages
    regression: Regression | None = None
    crossing: Crossing | None = field(default=None, compare=False)  # of several attributes
    class_names: tuple[str, ...] = field(default=(), compare=False)
    column_names: tuple[str, ...] = field(default=(), compare=False)  # the target, the attributes

    def __post_init__(self) -> None:
        merge = "Merge rare values, or group by fewer columns"
        _limits.check_limit("classes", self.n_classes, _limits.MAX_CLASSES, "Merge rare classes")
        _limits.check_limit(
            "attribute values", self.n_attributes, _limits.MAX_ATTRIBUTE_VALUES, merge
        )
        _limits.check_limit("groups", self.n_groups, _limits.MAX_GROUPS, merge)

    @property
    def n_groups(self) -> int:
        return self.n_attributes * (self.n_classes if self.by_class else 1)

    @property
    def target(self) -> Target:
        return self.regression or Classification(self.n_classes)

    def group_of(self, y: np.ndarray, attribute: np.ndarray) -> np.ndarray:
        offset = y * self.n_attributes if self.by_class else 0
        return np.where(attribute == MISSING, MISSING, offset + attribute)

    def groups_with(self, values: np.ndarray) -> np.ndarray:
        """The groups of these sorted attribute values, in order."""
        return (np.arange(0, self.n_groups, self.n_attributes)[:, None] + values).ravel()

    def spread(self, y: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """Memberships (n, groups) from a belief about the attribute (n, attribute values)."""
        if not self.by_class:
            return belief
        memberships = np.zeros((len(y), self.n_classes, self.n_attributes))
        memberships[np.arange(len(y)), y] = belief
        return memberships.reshape(len(y), self.n_groups)

    def belief(self, memberships: np.ndarray) -> np.ndarray:
        """The reverse of `spread`."""
        return memberships.reshape(len(memberships), -1, self.n_attributes).sum(1)

    @property
    def group_names(self) -> list[str]:
        return self.names(self.class_names, self.value_names)

    def names(self, classes: Sequence[str], attributes: Sequence[str]) -> list[str]:
        """Such as "outcome=0, site=s3". A group of one value is named by that alone."""
        if not self.by_class:
            return list(attributes) or ["all rows"]
        if not attributes:
            return list(classes)
        return [group_name(self.column_names, y, value) for y in classes for value in attributes]


def group_name(columns: Sequence[str], label: str, value: str) -> str:
    """`columns` are the target's, then the attributes'. `value` joins one value of each."""
    target, *attributes = columns or ["y"]
    parts = value.split(", ", len(attributes) - 1)
    named = [
        part if re.match(r"\w+=", part) else f"{column}={part}"  # WILDS's values have their own
        for column, part in zip(attributes, parts, strict=False)
    ]
    return ", ".join([f"{target}={label}", *(named or [value])])


@dataclass(frozen=True)
class Observed:
    """The labels of one split. This is all that training and selection may know of its groups."""

    y: np.ndarray
    group: np.ndarray  # MISSING where unlabelled; under noise it may contradict the class
    space: GroupSpace
    evidence: Evidence | None = None  # where there is more than a column; `group` is its best label
    numbers: np.ndarray | None = None  # a numeric target; `y` then holds its bands
    partial: np.ndarray | None = None  # (rows, attributes): what rows without a group do have
    class_is_verified: np.ndarray | None = None  # per row: whether a person confirmed its class
    subjects: np.ndarray | None = None  # codes: the rows of one person share theirs

    def __post_init__(self) -> None:
        _limits.check_limit(
            "memberships (rows × groups)",
            len(self.y) * self.space.n_groups,
            _limits.MAX_MEMBERSHIP_CELLS,
            "Use fewer rows or fewer groups",
        )

    @classmethod
    def of(cls, y: np.ndarray, attribute: np.ndarray, space: GroupSpace) -> "Observed":
        return cls(y, space.group_of(y, attribute), space)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "Observed":
        evidence = self.evidence and self.evidence.take(rows)
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays, evidence=evidence)

    @property
    def targets(self) -> np.ndarray:
        """What a model is to predict: the class codes, or the numbers."""
        return self.y if self.numbers is None else self.numbers

    @property
    def labeled(self) -> np.ndarray:
        return self.group != MISSING

    @property
    def sources(self) -> Evidence:
        return self.evidence or Evidence.of(self.attribute)

    @property
    def contradicted(self) -> np.ndarray:
        """Rows whose observed group belongs to another class, and so is surely wrong."""
        if not self.space.by_class:
            return np.zeros(len(self), bool)
        return self.labeled & (self.group // self.space.n_attributes != self.y)

    @property
    def attribute(self) -> np.ndarray:
        """The observed attribute; MISSING also where the group contradicts the class."""
        usable = self.labeled & ~self.contradicted
        return np.where(usable, self.group % self.space.n_attributes, MISSING)

    def nameable_groups(self) -> np.ndarray:
        """The groups of the attribute values that these labels hold, in order."""
        return self.space.groups_with(np.unique(self.group[self.labeled] % self.space.n_attributes))

    def one_hot(self) -> np.ndarray:
        return one_hot(self.group, self.space.n_groups)


def one_hot(labels: np.ndarray, n_values: int) -> np.ndarray:
    """A MISSING label gives a row of zeros."""
    return (labels[:, None] == np.arange(n_values)).astype(np.float64)


def symmetric_transition(n_values: int, rate: float) -> np.ndarray:
    """P(observed | true) when a share `rate` of the labels moves evenly to the other values."""
    if n_values == 1:
        return np.ones((1, 1))
    transition = np.full((n_values, n_values), rate / (n_values - 1))
    np.fill_diagonal(transition, 1 - rate)
    return transition


@dataclass(frozen=True)
class ScoredGroups:
    """The groups of a benchmark's worst-group figure, where they are not those that train."""

    names: list[str]
    of: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """From row numbers, their classes and their memberships."""
