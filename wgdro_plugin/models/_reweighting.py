"""Any scikit-learn model, driven toward the worst group by sample weights. It loads no torch.

A round fits three copies, each without a third of the rows, and their mean is the model. The
outputs for the rows left out set the decision rule, and the next round's group weights. On held-out
rows, the mean mostly beat a fourth fit on all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from wgdro_plugin.data._observed import Observed, one_hot
from wgdro_plugin.groups._by_group import FEWEST_ROWS, is_present
from wgdro_plugin.groups._options import FULL_BATCH_STEP_SIZE

MAX_ROUNDS = 4
_N_FOLDS = 3
# The worst group's loss over the groups' mean, below which further rounds gained nothing. It is
# higher where the offsets have evened out the classes' groups already.
_EVEN_ENOUGH = {True: 1.25, False: 1.05}
_MIN_PROBABILITY = 1e-6
_LOSS_FLOOR = 0.01  # keeps weight on a group without mistakes
_SOFTNESS = 0.01  # accuracies this near to the worst share the blame
_PENALTY = 1e-4  # toward the starting offsets, where the groups are indifferent


@dataclass(frozen=True)
class Ensemble:
    members: list[Any]  # fitted to class codes, or to numbers
    offsets: np.ndarray  # one for each output

    def outputs(self, X: Any) -> np.ndarray:
        """(rows, classes) logits, or (rows, 1) predicted numbers."""
        found = [outputs_of(member, X, len(self.offsets)) for member in self.members]
        return np.mean(found, axis=0) + self.offsets


def outputs_of(model: Any, X: Any, n_outputs: int) -> np.ndarray:
    if n_outputs == 1:
        return np.asarray(model.predict(X), float).reshape(-1, 1)
    if hasattr(model, "predict_proba"):
        return np.log(np.asarray(model.predict_proba(X), float).clip(min=_MIN_PROBABILITY))
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), float)
        return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    return (np.asarray(model.predict(X))[:, None] == model.classes_) * 1.0


@dataclass(frozen=True)
class Round:
    ensemble: Ensemble
    out_of_fold: np.ndarray  # its outputs for the training rows
    losses: np.ndarray  # each scored group's error rate, or mean squared error


class Reweighting:
    """`fit(rows, sample_weight)` gives a fitted model, and `inputs(rows)` what it predicts from.

    `units` are as in `Split`, and stay in one fold. A `step_size` of None leaves the groups'
    weights equal and the decision rule alone.
    """

    def __init__(
        self,
        fit: Callable[[np.ndarray, np.ndarray], Any],
        inputs: Callable[[np.ndarray], Any],
        observed: Observed,
        memberships: np.ndarray,
        units: np.ndarray,
        step_size: float | None,
        seed: int,
    ) -> None:
        self.fit, self.inputs, self.observed, self.step_size = fit, inputs, observed, step_size
        self.memberships = memberships[:, is_present(memberships.sum(0))]
        self.scored, self.scored_as = _scored_groups(self.memberships, observed)
        self.fold = _folds(observed, self.memberships, units, np.random.default_rng(seed))
        self.state: dict[str, Any] = {
            "weights": [1.0] * self.memberships.shape[1],
            "worst": np.inf,
            "is_done": False,
        }

    def next_round(self) -> Round | None:
        """None once the groups are even, or the last round did not help the worst."""
        if self.state["is_done"]:
            return None
        observed, target = self.observed, self.observed.space.target
        group_weights = np.array(self.state["weights"]) / sum(self.state["weights"])
        # The few rows of a tiny group must not outweigh everything around them.
        weights = self.memberships @ (group_weights / self.memberships.sum(0).clip(FEWEST_ROWS))
        members, outputs = self._cross_fit(weights, target.n_outputs)
        offsets = np.zeros(target.n_outputs)
        if observed.space.regression:
            misses = (outputs[:, 0] - observed.targets) ** 2
        else:
            # A class that always trains has no out-of-fold outputs to set the rule by.
            is_held_out = (self.fold >= 0) @ self.scored > 0
            if self.step_size is not None and is_held_out.any():
                offsets = worst_group_offsets(outputs, observed.y, self.scored[:, is_held_out])
            misses = (outputs + offsets).argmax(1) != observed.y
        losses = misses @ self.scored / self.scored.sum(0)
        floored = losses + _LOSS_FLOOR * ((losses.mean() or 1) if observed.space.regression else 1)
        ratios = floored / floored.mean()
        pace = (self.step_size or 0) / FULL_BATCH_STEP_SIZE
        moved = group_weights * np.exp((pace * np.log(ratios)).clip(-5, 5))[self.scored_as]
        is_even = ratios.max() < _EVEN_ENOUGH[observed.space.by_class]
        is_done = not pace or is_even or losses.max() >= self.state["worst"]
        self.state = {
            "weights": moved.tolist(),
            "worst": float(losses.max()),
            "is_done": bool(is_done),
        }
        return Round(Ensemble(members, offsets), outputs + offsets, losses)

    def _cross_fit(self, weights: np.ndarray, n_outputs: int) -> tuple[list[Any], np.ndarray]:
        members, outputs = [], np.zeros((len(weights), n_outputs))
        for fold in range(max(self.fold.max(), 0) + 1):
            rows = np.flatnonzero(self.fold != fold)
            members.append(self.fit(rows, weights[rows] / weights[rows].mean()))
            rest = np.flatnonzero((self.fold == fold) | ((self.fold < 0) & (fold == 0)))
            outputs[rest] = outputs_of(members[-1], self.inputs(rest), n_outputs)
        return members, outputs


def _scored_groups(memberships: np.ndarray, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
    """The memberships of what is scored, and which of them each group follows.

    A group that is too small to score follows its whole class, or for numbers all rows.
    """
    y = observed.y * (observed.numbers is None)
    classes = one_hot(y, y.max() + 1)
    n_groups, is_large = memberships.shape[1], memberships.sum(0) >= FEWEST_ROWS
    wanted = np.where(is_large, np.arange(n_groups), n_groups + (classes.T @ memberships).argmax(0))
    columns, scored_as = np.unique(wanted, return_inverse=True)
    return np.hstack([memberships, classes * memberships.sum(1)[:, None]])[:, columns], scored_as


def _folds(
    observed: Observed, memberships: np.ndarray, units: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each group is spread evenly, and a unit stays together. A class of under 3 always trains."""
    y = observed.y * (observed.numbers is None)
    weighs = memberships.sum(1) > 0
    firsts, position = np.unique(units, return_inverse=True)
    keys = rng.random(len(y)), observed.y, memberships.argmax(1), weighs, y
    fold = np.empty(len(firsts), int)
    fold[np.lexsort([key[firsts] for key in keys])] = np.arange(len(firsts)) % _N_FOLDS
    counts = np.bincount(y[firsts], weighs[firsts], y.max() + 1)
    return np.where(counts[y] < _N_FOLDS, -1, fold[position])


def worst_group_offsets(logits: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The decision rule: offsets to the logits that suit the worst group.

    `groups` are the memberships (rows, groups) of rows that the model was not trained on.
    Hits are smoothed, first widely so that the search sees far, then as a kernel estimate would.
    """
    n, k = logits.shape
    shares, rows = groups / groups.sum(0), np.arange(n)
    centred = logits - logits.mean(1, keepdims=True)
    spread = (
        float(np.median(np.abs(centred - np.median(centred, 0)))) or float(centred.std()) or 1.0
    )
    scores, offsets = centred / spread, np.zeros(k)

    def loss(offsets: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        others = (scores + offsets) / width
        own, others[rows, y] = others[rows, y], -np.inf
        hits = expit(own - logsumexp(others, axis=1))
        misses = -(hits @ shares) / _SOFTNESS
        slope = (shares @ softmax(misses)) * hits * (1 - hits) / width
        gradient = slope @ softmax(others, axis=1) - np.bincount(y, slope, k)
        value = _SOFTNESS * logsumexp(misses) + _PENALTY * offsets @ offsets / 2
        return value, gradient + _PENALTY * offsets

    for width in (0.5, min(0.5, 0.5 * float(groups.sum(0).min()) ** -0.3)):
        options = {"maxiter": 40, "gtol": 1e-4}
        offsets = minimize(loss, offsets, (width,), "L-BFGS-B", True, options=options).x
    return offsets * spread
