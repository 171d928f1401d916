"""What is known of each row's attribute, source by source. No trained model reads it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

MISSING = -1
# The names of these sources. A vote has its column's, and MODEL is a zero-shot model's.
COLUMN, PROXY, MODEL = "attribute", "proxy", "model_answer"


@dataclass(frozen=True)
class Evidence:
    """Labels are positions among the attribute values, or MISSING."""

    column: np.ndarray  # one label a row, which may be wrong
    verified: np.ndarray  # true values
    sampled: np.ndarray  # per row: whether it was verified as one of a random sample
    votes: dict[str, np.ndarray] = field(default_factory=dict)  # by annotator, rule or model
    proxy: np.ndarray | None = None  # (rows, values): probabilities, or zeros for a row without
    # Per row: the chance with which a report drew it to be checked, or NaN. The chances differ, so
    # such rows are not `sampled`.
    chance: np.ndarray | None = None

    @classmethod
    def of(cls, column: np.ndarray, **more: Any) -> "Evidence":
        blank = np.full(len(column), MISSING)
        return replace(cls(column, blank, np.zeros(len(column), bool)), **more)

    @classmethod
    def joined(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """The rows of all `parts`, which may lack each other's votes or proxy."""

        def each(get: Callable[["Evidence"], Any], blank: Any) -> np.ndarray:
            found = ((get(part), len(part.column)) for part in parts)
            return np.concatenate(
                [np.array([blank] * n) if own is None else own for own, n in found]
            )

        names = dict.fromkeys(name for part in parts for name in part.votes)
        votes = {n: each(lambda part, n=n: part.votes.get(n), MISSING) for n in names}  # type: ignore[misc]
        proxies = [part.proxy for part in parts if part.proxy is not None]
        proxy = each(attrgetter("proxy"), 0 * proxies[0][0]) if proxies else None
        column, verified, sampled = (
            each(attrgetter(name), None) for name in ("column", "verified", "sampled")
        )
        return cls(column, verified, sampled, votes, proxy)

    def take(self, rows: np.ndarray) -> "Evidence":
        votes = {name: labels[rows] for name, labels in self.votes.items()}
        proxy = None if self.proxy is None else self.proxy[rows]
        arrays = self.column[rows], self.verified[rows], self.sampled[rows]
        return Evidence(*arrays, votes, proxy, None if self.chance is None else self.chance[rows])

    @property
    def chances(self) -> np.ndarray:
        return np.full(len(self.column), np.nan) if self.chance is None else self.chance

    @property
    def is_checked(self) -> np.ndarray:
        """Per row: whether it was verified as one of a sample, with equal chances or not."""
        return self.sampled | ~np.isnan(self.chances)

    def labels(self) -> dict[str, np.ndarray]:
        """Of each source that may be wrong. A proxy's label is its likeliest value."""
        labels = {COLUMN: self.column, **self.votes}
        if self.proxy is not None:
            labels[PROXY] = np.where(self.proxy.any(1), self.proxy.argmax(1), MISSING)
        return labels

    def unverified(self) -> np.ndarray:
        """Each row's label at face value: the column's, the majority vote, or the proxy's."""
        label = self.column
        for other in (majority(self.votes.values()), self.labels().get(PROXY)):
            label = label if other is None else np.where(label == MISSING, other, label)
        return label

    def best_label(self) -> np.ndarray:
        return np.where(self.verified == MISSING, self.unverified(), self.verified)

    @property
    def chosen(self) -> np.ndarray:
        """Per row: whether its best label exists only because the row was picked out for one."""
        is_guessed = (self.votes.get(MODEL, MISSING) != MISSING) & (self.column == MISSING)
        return is_guessed | ((self.verified != MISSING) & ~self.sampled)

    def content(self) -> list[np.ndarray]:
        """What a fingerprint needs besides `best_label`."""
        votes = (
            own
            for name, own in self.votes.items()
            if name != MODEL or own[~self.chosen].max(initial=MISSING) >= 0
        )
        proxy = [] if self.proxy is None else [self.proxy]
        chance = [] if self.chance is None else [self.chance]
        return [self.chosen, self.verified != MISSING, self.column, *votes, *proxy, *chance]


def majority(votes: Iterable[np.ndarray]) -> np.ndarray | None:
    """A tie goes to the earliest vote."""
    votes = list(votes)
    if len(votes) < 2:
        return votes[0] if votes else None
    counts = np.zeros((len(votes[0]), max(labels.max(initial=0) for labels in votes) + 2))
    for number, labels in enumerate(votes):
        counts[np.arange(len(labels)), labels] += 1 + 0.5 ** (number + 2)
    return np.where(counts[:, :-1].any(1), counts[:, :-1].argmax(1), MISSING)
