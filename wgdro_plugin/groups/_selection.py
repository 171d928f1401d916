"""Choosing a model by what a user could observe of the validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin.data._observed import Observed, ScoredGroups, one_hot
from wgdro_plugin.groups import _by_group
from wgdro_plugin.tasks import Target

_LEAST_MASS = 5  # the accuracy of a smaller group is too coarse to choose by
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

    @classmethod
    def of(
        cls, rule: str, val: Observed, memberships: np.ndarray, train_counts: np.ndarray
    ) -> "Validation":
        labeled = None if rule == "inferred" else val.one_hot()
        return cls(rule, val.targets, memberships, train_counts, val.space.target, labeled)

    def over(self, judged: ScoredGroups, rows: np.ndarray) -> "Validation":
        """The same rule on a benchmark's own groups. `rows` are the validation rows' numbers."""
        memberships, counts = judged.of(rows, self.memberships), np.zeros(len(judged.names))
        return replace(self, memberships=memberships, train_counts=counts, labeled=None)

    def row_scores(self, predictions: np.ndarray) -> np.ndarray:
        return self.target.scores(predictions, self.y)

    def score(self, predictions: np.ndarray) -> tuple[float, float]:
        """The rule's figure, and the mean over the same groups, which breaks ties."""
        accuracies, _ = _by_group.group_accuracies(
            self.row_scores(predictions), self._judged_groups
        )
        ranked = self.target.ranked(accuracies)
        return float(ranked.min()), float(ranked.mean())

    def average(self, predictions: np.ndarray) -> dict[str, float]:
        """The entry of a record in results.jsonl."""
        mean = self.target.shown(self.row_scores(predictions).mean())
        return {f"val_average_{self.target.figure}": float(mean)}

    def figures(self, predictions: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
        kinds = {"denoised": _by_group.DENOISED_GROUPS, "oracle": _by_group.TRUE_GROUPS}
        kind = (kinds | {"inferred": "found by XRM"}).get(self.rule, _by_group.OBSERVED_GROUPS)
        correct = self.row_scores(predictions)
        return _by_group.split_figures(
            correct, self.memberships, self.train_counts, names, kind, self.labeled, self.target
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
    def _judged_groups(self) -> np.ndarray:
        if self._rule_in_force == "average":
            return np.ones((len(self.y), 1))
        by_class = self._rule_in_force == "worst_class"
        groups = one_hot(self.y, self.y.max() + 1) if by_class else self.memberships
        mass = groups.sum(0)
        large = mass >= _LEAST_MASS
        # Small groups count after all where leaving them out would leave a class unjudged.
        classes = self.y if self.target.figure == "accuracy" else np.zeros(len(self.y))
        judged_rows = groups[:, large].sum(1) >= 0.5
        for label in np.setdiff1d(classes, classes[judged_rows]):
            large |= groups[classes == label].sum(0) >= 0.5
        return groups[:, large if large.any() else mass > 0]
