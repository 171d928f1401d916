"""Choosing a model by what a user could observe of the validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin.data._observed import Observed, ScoredGroups, one_hot
from wgdro_plugin.groups import _by_group
from wgdro_plugin.tasks import Target

_RULES = {
    "denoised": "worst-group validation accuracy, on denoised memberships",
    "observed": "worst-group validation accuracy, on the observed groups",
    "inferred": "worst-group validation accuracy, on the groups that XRM found",
    "worst_class": "worst-class validation accuracy",
    "average": "average validation accuracy",
    "oracle": "worst-group validation accuracy, on the true groups: an oracle",
}


@dataclass(frozen=True)
class Validation:
    rule: str
    y: np.ndarray  # class codes, or numbers
    memberships: np.ndarray  # denoised under the rule "denoised", else the observed groups
    train_counts: np.ndarray  # the size of the same groups in the training split
    target: Target
    labeled: np.ndarray | None = None  # the observed groups, where `memberships` are others
    chosen: np.ndarray | None = None  # rows whose labels do not stand for their groups

    @classmethod
    def of(
        cls, rule: str, val: Observed, memberships: np.ndarray, train_counts: np.ndarray
    ) -> "Validation":
        labeled = None if rule == "inferred" else val.one_hot()
        chosen = _by_group.chosen_rows(val)
        return cls(rule, val.targets, memberships, train_counts, val.space.target, labeled, chosen)

    def over(self, scored: ScoredGroups, rows: np.ndarray) -> "Validation":
        """The same rule on a benchmark's own groups. `rows` are the validation rows' numbers."""
        memberships = scored.of(rows, self.y, self.memberships)
        counts = np.zeros(len(scored.names))
        return replace(self, memberships=memberships, train_counts=counts, labeled=None)

    def row_scores(self, predictions: np.ndarray) -> np.ndarray:
        return self.target.scores(predictions, self.y)

    def score(self, predictions: np.ndarray) -> tuple[float, float]:
        """The rule's figure, and the mean over the same groups, which breaks ties."""
        means = _by_group.group_means(self.row_scores(predictions), self._counted_groups)
        ranked = self.target.ranked(means)
        return float(ranked.min()), float(ranked.mean())

    def average(self, predictions: np.ndarray) -> dict[str, float]:
        """The entry of a record in results.jsonl."""
        mean = self.target.shown(self.row_scores(predictions).mean())
        return {f"val_average_{self.target.figure}": float(mean)}

    def figures(self, predictions: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
        kinds = {"denoised": _by_group.DENOISED_GROUPS, "oracle": _by_group.TRUE_GROUPS}
        kind = (kinds | {"inferred": "found by XRM"}).get(self.rule, _by_group.OBSERVED_GROUPS)
        memberships = self.memberships
        if kind == _by_group.OBSERVED_GROUPS and self.chosen is not None:
            memberships = memberships * ~self.chosen[:, None]
        labeled = self.labeled if kind == _by_group.DENOISED_GROUPS else None
        return _by_group.split_figures(
            predictions, self.y, memberships, self.train_counts, names, kind, labeled, self.target
        )

    def describe(self) -> dict[str, str]:
        words = _RULES[self._rule_in_force].replace("accuracy", self.target.figure)
        return {"rule": self._rule_in_force, "description": words}

    @cached_property
    def _rule_in_force(self) -> str:
        needs_groups = self.rule in ("denoised", "observed")
        rule = "worst_class" if needs_groups and not self.memberships.any() else self.rule
        return "average" if rule == "worst_class" and self.target.figure == "error" else rule

    @cached_property
    def _counted_groups(self) -> np.ndarray:
        if self._rule_in_force == "average":
            return np.ones((len(self.y), 1))
        by_class = self._rule_in_force == "worst_class"
        groups = one_hot(self.y, self.y.max() + 1) if by_class else self.memberships
        return groups[:, _by_group.counted_groups(groups, self.y, self.target)]
