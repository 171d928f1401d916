"""The loop of every model that we train: a round, an evaluation, perhaps a checkpoint."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models._base import Candidate, Model, Weights, trained_groups

_SECONDS_BETWEEN_CHECKPOINTS = 5.0
_MAX_GROUPS = 1000  # more would swell every checkpoint


@dataclass
class Progress:
    """What a checkpoint holds."""

    rounds_done: int = 0
    records: list[dict[str, Any]] = field(default_factory=list)
    best_score: tuple[float, float] = (-math.inf, -math.inf)
    best_position: dict[str, Any] = field(default_factory=dict)
    model: Weights = field(default_factory=dict)  # of the best candidate
    learner: dict[str, Any] | None = None  # None before the first round and after the last


class GroupLog:
    """The groups' training losses and weights, for the records of results.jsonl."""

    def __init__(self, observed: Observed, memberships: np.ndarray) -> None:
        # An algorithm that takes all rows as one group is shown by the observed ones.
        self._groups = memberships if memberships.shape[1] > 1 else observed.one_hot()
        self._trained = trained_groups(memberships)

    def entries(self, candidates: list[Candidate]) -> list[dict[str, Any]]:
        """For each candidate of one round. They all drew the same rows."""
        seen = [candidate.row_losses for candidate in candidates if candidate.row_losses]
        if not seen or not seen[0].draws.any() or self._groups.shape[1] > _MAX_GROUPS:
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


def run_rounds(
    learner: Model,
    validation: Validation,
    progress: Progress,
    save: Callable[[Progress], None] | None = None,
    log: GroupLog | None = None,
) -> None:
    """Advance `progress` to the end of training."""
    if progress.learner is not None:
        learner.load_state_dict(progress.learner)
    saved_at = time.monotonic()
    for index in progress_bar(range(progress.rounds_done, learner.n_rounds), "training"):
        candidates = learner.train_round(index)
        by_group = log.entries(candidates) if log else [{}] * len(candidates)
        for candidate, entry in zip(candidates, by_group, strict=True):
            _consider(candidate, validation, progress)
            progress.records[-1] |= entry
        progress.rounds_done = index + 1
        overdue = time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS
        if save and (overdue or not learner.on_features):
            progress.learner = learner.state_dict()
            save(progress)
            saved_at = time.monotonic()
    progress.learner = None


def _consider(candidate: Candidate, validation: Validation, progress: Progress) -> None:
    if not math.isfinite(candidate.train_loss):
        where = ", ".join(f"{name} {value}" for name, value in candidate.position.items())
        raise InputError(
            f"the training loss became {candidate.train_loss} at {where}. Train again, in a new "
            "folder, with a lower lr; the last checkpoint is intact"
        )
    score = validation.score(candidate.predictions)
    progress.records.append(
        {
            **candidate.position,
            "train_loss": candidate.train_loss,
            "val_selection_score": score[0],
            **validation.average(candidate.predictions),
        }
    )
    if score > progress.best_score:
        progress.best_score, progress.best_position = score, candidate.position
        progress.model = candidate.weights()


def _plain(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values]
