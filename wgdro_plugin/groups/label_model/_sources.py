"""The rows of one or more splits, with their evidence, as the arrays that the model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wgdro_plugin.data._evidence import COLUMN, MISSING, PROXY, Evidence, majority
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split

_FEWEST_LABELS = 3  # of one value; rarer values keep their labels
# Rows with two labels, and their share of the labelled ones, for agreement to show the noise.
_FEWEST_SHARED, _LEAST_SHARED = 20, 0.15
_LEAST_PROBABILITY = 0.005  # a proxy's 0 is a rounded figure, and no certainty


@dataclass(frozen=True)
class Scope:
    """What a fit covers."""

    values: np.ndarray  # of the attribute
    sources: tuple[str, ...]
    reads_proxy: bool  # as one more input; where it is the only evidence, it is a source

    @classmethod
    def of(cls, evidence: Evidence) -> "Scope":
        labels = {name: own for name, own in evidence.labels().items() if (own != MISSING).any()}
        verified = evidence.verified
        known = np.concatenate([*labels.values(), verified])
        counts = np.bincount(known[known != MISSING])
        frequent = counts >= _FEWEST_LABELS
        values = np.flatnonzero(frequent if frequent.sum() > 1 else counts > 0)
        names = [name for name in labels if name != PROXY and not _is_derived(name, labels)]
        if not names and (verified == MISSING).all():
            return cls(values, (PROXY,), False)
        return cls(values, tuple(names), PROXY in labels)


@dataclass(frozen=True)
class Sources:
    """Labels are positions in the scope's values, or MISSING."""

    z: np.ndarray
    y: np.ndarray
    split: np.ndarray  # 0 for training rows
    labels: np.ndarray  # (rows, sources)
    verified: np.ndarray
    sampled: np.ndarray
    proxy: np.ndarray  # (rows, values); zeros for a row without
    n_classes: int

    @classmethod
    def of(cls, splits: Sequence[Split], scope: Scope) -> "Sources":
        space, evidence = splits[0].observed.space, evidence_of(splits)
        labels, verified = evidence.labels(), evidence.verified
        position = np.full(space.n_attributes + 1, MISSING)
        position[scope.values] = np.arange(len(scope.values))
        blank = np.full(len(verified), MISSING)
        columns = np.array([labels.get(name, blank) for name in scope.sources], int)
        proxy = (
            np.zeros((len(blank), space.n_attributes)) if evidence.proxy is None else evidence.proxy
        )
        proxy = proxy[:, scope.values]
        z = np.vstack([split.z for split in splits]) if splits[1:] else splits[0].z
        if scope.reads_proxy:  # at a scale that a ridge's penalty leaves alone
            z = np.hstack([z, centred_logs(proxy) * np.sqrt(z.shape[1]) / 4], dtype=z.dtype)
        return cls(
            z,
            np.concatenate([split.observed.y for split in splits]),
            np.repeat(range(len(splits)), [len(split) for split in splits]),
            position[columns.reshape(-1, len(blank)).T],
            position[verified],
            evidence.sampled,
            proxy,
            space.n_classes,
        )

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
        found = majority(self.labels.T)
        return np.full(len(self.y), MISSING) if found is None else found

    @property
    def overlap(self) -> bool:
        """Whether the sources can be checked against each other."""
        counts = (self.labels != MISSING).sum(1)
        return bool((counts > 1).sum() >= max(_FEWEST_SHARED, _LEAST_SHARED * (counts > 0).sum()))

    def merged(self) -> "Sources":
        return replace(self, labels=self.label[:, None])

    def labeled_in(self, split: int) -> "Sources":
        return replace(self, labels=np.where(self.split[:, None] == split, self.labels, MISSING))

    def trusting(self, likelihood: np.ndarray) -> np.ndarray:
        """`likelihood` (rows, values) of the labels, but a verified row can have only its value."""
        is_verified = (self.verified != MISSING)[:, None]
        return np.where(is_verified, one_hot(self.verified, self.n_values), likelihood)


def evidence_of(splits: Sequence[Split]) -> Evidence:
    return Evidence.joined([split.observed.sources for split in splits])


def units_of(splits: Sequence[Split]) -> np.ndarray:
    return np.concatenate([2 * split.units + number for number, split in enumerate(splits)])


def share_wrong(labels: np.ndarray, belief: np.ndarray) -> float:
    """Of the given `labels` (rows, sources), if `belief` (rows, values) holds."""
    row, source = np.nonzero(labels != MISSING)
    return max(float(1 - belief[row, labels[row, source]].mean()), 0.0)


def _is_derived(name: str, labels: dict[str, np.ndarray]) -> bool:
    """A copy of another source, or a majority of the votes, would confirm itself."""
    names, rows = list(labels), np.flatnonzero(labels[name] != MISSING)
    own, later = (
        labels[name][rows],
        [labels[other][rows] for other in names[names.index(name) + 1 :]],
    )
    if any((own == other).all() for other in later):
        return True
    if name != COLUMN or len(votes := later[: len(later) - (PROXY in names)]) < 2:
        return False
    support, most = (sum(vote == label for vote in votes) for label in (own, majority(votes)))
    return bool(np.all((support == most) & (np.max(votes, 0) != MISSING)))


def centred_logs(proxy: np.ndarray) -> np.ndarray:
    logs = np.log(proxy + _LEAST_PROBABILITY)
    return logs - logs.mean(1, keepdims=True)
