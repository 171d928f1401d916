"""The groups' training losses and weights, for the records of results.jsonl."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin.algorithms._base import Algorithm, Batch
from wgdro_plugin.models._base import Model, TorchModel
from wgdro_plugin.models._sampling import trained_groups
from wgdro_plugin.objective import SoftGroupDROLoss

_MOST_GROUPS = 1000  # more would swell every checkpoint
_Entry = dict[str, Any]


class GroupLog:
    """Watches the algorithms of a model, and changes nothing in them."""

    def __init__(self, learner: Model, memberships: np.ndarray) -> None:
        # An algorithm that takes all rows as one group is shown by the observed ones.
        groups = memberships if memberships.shape[1] > 1 else learner.train.observed.one_hot()
        is_watched = isinstance(learner, TorchModel) and groups.shape[1] <= _MOST_GROUPS
        modules = learner.modules.modules() if is_watched else ()  # type: ignore[attr-defined]
        self._tallies = [_Tally(m, len(groups)) for m in modules if isinstance(m, Algorithm)]
        self._groups, self._trained = groups, trained_groups(memberships)

    def entries(self, n_candidates: int) -> list[_Entry]:
        """For each candidate of the round that has just ended."""
        found = [entry for tally in self._tallies for entry in self._entries(tally)]
        # Models side by side are one candidate each; a single model is its round's last one.
        return ([{}] * n_candidates + found)[len(found) :]

    def _entries(self, tally: "_Tally") -> list[_Entry]:
        sums, draws = tally.take()
        if not draws.any():
            return []
        with np.errstate(invalid="ignore"):
            losses = sums @ self._groups / (draws @ self._groups)
        entries: list[_Entry] = [{"train_group_losses": _plain(row)} for row in losses]
        for objective in tally.algorithm.modules():
            if not isinstance(objective, SoftGroupDROLoss) or objective.hard_max:
                continue
            if objective.n_groups == self._trained.sum():
                weights = np.zeros((len(entries), len(self._trained)))
                weights[:, self._trained] = objective.group_weights.cpu().numpy()
                for entry, row in zip(entries, weights, strict=True):
                    entry["group_weights"] = _plain(row)
        return entries


class _Tally:
    """Each training row's summed loss, and how often it was drawn."""

    def __init__(self, algorithm: Algorithm, n_rows: int) -> None:
        self.algorithm, n_models = algorithm, int(np.prod(algorithm.task.stack))
        device = algorithm.group_sizes.device
        self._sums = torch.zeros(n_models, n_rows, device=device)
        self._draws = torch.zeros(n_rows, device=device)
        algorithm.register_forward_hook(self._add)

    def _add(self, _module: Any, _inputs: Any, output: tuple[Tensor, Batch]) -> None:
        batch, sums = output[1], self._sums
        if batch is not None and batch.rows is not None:  # a pass may predict no class
            rows = batch.rows.to(sums.device)
            sums.index_add_(1, rows, batch.losses.detach().to(sums).reshape(len(sums), -1))
            self._draws.index_add_(0, rows, sums.new_ones(len(rows)))

    def take(self) -> tuple[np.ndarray, np.ndarray]:
        taken = self._sums.double().cpu().numpy(), self._draws.double().cpu().numpy()
        self._sums.zero_()
        self._draws.zero_()
        return taken


def _plain(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values]
