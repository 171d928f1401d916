"""The groups' training losses and weights, for the records of results.jsonl."""

from typing import Any

import numpy as np

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.models._base import Candidate, trained_groups

_MOST_GROUPS = 1000  # more would swell every checkpoint


class GroupLog:
    def __init__(self, observed: Observed, memberships: np.ndarray) -> None:
        # An algorithm that takes all rows as one group is shown by the observed ones.
        self._groups = memberships if memberships.shape[1] > 1 else observed.one_hot()
        self._trained = trained_groups(memberships)

    def entries(self, candidates: list[Candidate]) -> list[dict[str, Any]]:
        """For each candidate of one round. They all drew the same rows."""
        seen = [candidate.row_losses for candidate in candidates if candidate.row_losses]
        if not seen or not seen[0].draws.any() or self._groups.shape[1] > _MOST_GROUPS:
            return [{}] * len(candidates)
        with np.errstate(invalid="ignore"):
            losses = np.array([own.sums for own in seen]) @ self._groups
            losses /= seen[0].draws @ self._groups
        entries = [{"train_group_losses": _plain(row)} for row in losses]
        for entry, own in zip(entries, seen, strict=True):
            if own.group_weights is not None and len(own.group_weights) == self._trained.sum():
                weights = np.zeros(len(self._trained))
                weights[self._trained] = own.group_weights
                entry["group_weights"] = _plain(weights)
        return entries


def _plain(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values]
