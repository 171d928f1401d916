"""The rows of one or more splits, with their evidence, as the arrays that the model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from wgdro_plugin.data._evidence import COLUMN, MISSING, PROXY, Evidence, majority
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split

_FEWEST_LABELS = 3  # of one value; rarer values keep their labels
# Rows with two labels, and their share of the labelled ones, for agreement to show the noise.
_FEWEST_SHARED, _LEAST_SHARED = 20, 0.15
_COPIED = 0.99  # of a source's labels; rounding may change the rest


@dataclass(frozen=True)
class Scope:
    """What a fit covers."""

    values: np.ndarray  # of the attribute
    sources: tuple[str, ...]

    @classmethod
    def of(cls, evidence: Evidence) -> "Scope":
        labels = {name: own for name, own in evidence.labels().items() if (own != MISSING).any()}
        known = np.concatenate([*labels.values(), evidence.verified])
        counts = np.bincount(known[known != MISSING])
        frequent = counts >= _FEWEST_LABELS
        values = np.flatnonzero(frequent if frequent.sum() > 1 else counts > 0)
        return cls(values, tuple(name for name in labels if not _is_derived(name, labels)))


@dataclass(frozen=True)
class Sources:
    """Labels are positions in the scope's values, or MISSING."""

    z: np.ndarray
    y: np.ndarray
    split: np.ndarray  # 0 for training rows
    units: np.ndarray  # the same number for a subject's rows, and for copies
    labels: np.ndarray  # (rows, sources)
    verified: np.ndarray
    sampled: np.ndarray
    proxy: np.ndarray  # (rows, values); zeros for a row without
    n_classes: int

    @classmethod
    def of(cls, splits: Sequence[Split], scope: Scope) -> "Sources":
        space, evidence = splits[0].observed.space, evidence_of(splits)
        labels, blank = evidence.labels(), np.full(len(evidence.column), MISSING)
        position = np.full(space.n_attributes + 1, MISSING)
        position[scope.values] = np.arange(len(scope.values))
        proxy = np.zeros((len(blank), len(scope.values)))
        proxy = proxy if evidence.proxy is None else evidence.proxy[:, scope.values]
        return cls(
            np.vstack([split.z for split in splits]) if splits[1:] else splits[0].z,
            np.concatenate([split.observed.y for split in splits]),
            np.repeat(range(len(splits)), [len(split) for split in splits]),
            np.concatenate([2 * split.units + number for number, split in enumerate(splits)]),
            position[np.transpose([labels.get(name, blank) for name in scope.sources or [COLUMN]])],
            position[evidence.verified],
            evidence.sampled,
            proxy,
            space.n_classes,
        )

    @classmethod
    def of_classes(cls, splits: Sequence[Split], value: np.ndarray) -> "Sources":
        """With the roles exchanged: the class is the label, and the `value` is the class."""
        rows = cls.of(splits, Scope(np.zeros(splits[0].observed.space.n_classes, int), (COLUMN,)))
        is_sure = np.hstack([np.full(len(s), s.observed.class_is_verified, bool) for s in splits])
        rows = replace(rows, labels=rows.y[:, None], verified=np.where(is_sure, rows.y, MISSING))
        return replace(rows, y=value, n_classes=value.max() + 1)

    def take(self, rows: np.ndarray) -> "Sources":
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)[:-1]})

    @property
    def n_values(self) -> int:
        return self.proxy.shape[1]

    @cached_property
    def context(self) -> np.ndarray:
        """The class and the split: each has its own shares of the values."""
        return self.y + self.n_classes * self.split

    @cached_property
    def label(self) -> np.ndarray:
        """What most sources say."""
        return np.asarray(majority(self.labels.T))

    @property
    def overlap(self) -> bool:
        """Whether the sources can be checked against each other."""
        counts = (self.labels != MISSING).sum(1)
        return bool((counts > 1).sum() >= max(_FEWEST_SHARED, _LEAST_SHARED * (counts > 0).sum()))

    def trusting(self, likelihood: np.ndarray) -> np.ndarray:
        """`likelihood` (rows, values) of the labels, but a verified row can have only its value."""
        is_verified = (self.verified != MISSING)[:, None]
        return np.where(is_verified, one_hot(self.verified, self.n_values), likelihood)


def evidence_of(splits: Sequence[Split]) -> Evidence:
    return Evidence.joined([split.observed.sources for split in splits])


def share_wrong(labels: np.ndarray, belief: np.ndarray) -> float:
    """Of the given `labels` (rows, sources), if `belief` (rows, values) holds."""
    row, source = np.nonzero(labels != MISSING)
    return max(float(1 - belief[row, labels[row, source]].mean()), 0.0)


def _is_derived(name: str, labels: dict[str, np.ndarray]) -> bool:
    """A copy of another source, or a majority of the votes, would confirm itself."""
    names, rows = list(labels), np.flatnonzero(labels[name] != MISSING)
    own = labels[name][rows]
    later = [labels[other][rows] for other in names[names.index(name) + 1 :]]
    if any((own == other).mean() >= _COPIED for other in later):
        return True
    if name != COLUMN or len(votes := later[: len(later) - (PROXY in names)]) < 2:
        return False
    support, most = (sum(vote == label for vote in votes) for label in (own, majority(votes)))
    return bool(np.all((support == most) & (np.max(votes, 0) != MISSING)))
