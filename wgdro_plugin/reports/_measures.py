"""A model's figures for each group and each attribute value, under one belief about the rows."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import is_present
from wgdro_plugin.reports import _intervals
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._intervals import Errors, Shares, ratio

_ERROR_QUANTILES = (0.5, 0.75, 0.9, 0.97)  # the largest errors make up most of a mean square


@dataclass(frozen=True)
class Outputs:
    predictions: np.ndarray  # class codes, or numbers
    scores: np.ndarray | None = None  # (rows, classes); higher means likelier
    positive: int = 1  # of two classes


@dataclass(frozen=True)
class Measures:
    groups: Shares | Errors
    by_value: dict[str, Shares | Errors]
    recalls: Shares | None  # (classes, values)
    posterior: np.ndarray  # (rows, values)

    @classmethod
    def of(cls, observed: Observed, outputs: Outputs, belief: Belief) -> "Measures":
        if observed.space.regression:
            return _of_numbers(observed, outputs, belief)
        return _of_classes(observed, outputs, belief)

    def with_rate_error(self, error: float, labeled: "Measures") -> "Measures":
        """The noise rate is uncertain, and so is a share `error` of the move from `labeled`."""
        by_value = {
            name: figures.widened(error * (figures.value - labeled.by_value[name].value))
            for name, figures in self.by_value.items()
        }
        groups = self.groups.widened(error * (self.groups.value - labeled.groups.value))
        recalls = self.recalls
        if recalls is not None and labeled.recalls is not None:
            recalls = recalls.widened(error * (recalls.value - labeled.recalls.value))
        return replace(self, groups=groups, by_value=by_value, recalls=recalls)


def _of_classes(observed: Observed, outputs: Outputs, belief: Belief) -> Measures:
    y, n_classes = observed.y, observed.space.n_classes
    found = belief.given(y, n_classes * (outputs.predictions == y) + y, 2 * n_classes)
    counts, variance = (a.reshape(2, n_classes, -1) for a in (found.counts, found.variance))
    recalls, accuracy = Shares.of(counts, variance), Shares.of(counts.sum(1), variance.sum(1))
    by_value: dict[str, Shares | Errors] = {"accuracy": accuracy}
    if n_classes == 2:
        yes, no = [outputs.positive], [1 - outputs.positive]
        by_value["recall"] = _mean(Shares.of(counts[:, yes], variance[:, yes]))
        by_value["false_positive_rate"] = _mean(Shares.of(counts[::-1, no], variance[::-1, no]))
    else:
        by_value["recall"] = _mean(recalls)
        by_value["false_positive_rate"] = _false_positives(y, outputs, found.posterior, recalls)
    if outputs.scores is not None:
        classes = [outputs.positive] if n_classes == 2 else list(range(n_classes))
        auc = [
            _intervals.areas_under_curve(outputs.scores[:, c], y == c, found.posterior)
            for c in classes
        ]
        sizes = np.nan_to_num(recalls.effective_rows)
        by_value["auc"] = _mean(
            _intervals.with_auc_interval(
                np.array(auc), sizes[classes], sizes.sum(0) - sizes[classes]
            )
        )
    flat = Shares.of(counts.reshape(2, -1), variance.reshape(2, -1))
    groups = flat if observed.space.by_class else accuracy
    return Measures(groups, by_value, recalls, found.posterior)


def _false_positives(
    y: np.ndarray, outputs: Outputs, posterior: np.ndarray, recalls: Shares
) -> Shares:
    """The mean over classes of one against the rest."""
    wrong = (outputs.predictions != y) & (outputs.predictions >= 0)
    alarms = np.zeros_like(recalls.rows)
    np.add.at(alarms, outputs.predictions[wrong], posterior[wrong])
    sizes = np.nan_to_num(recalls.effective_rows)
    others, effective = recalls.rows.sum(0) - recalls.rows, sizes.sum(0) - sizes
    return _mean(Shares(ratio(alarms, others).clip(0, 1), others, effective))


def _mean(shares: Shares) -> Shares:
    """Over the classes (axis 0) that have half a row."""
    counted = ~np.isnan(shares.value) & (is_present(shares.rows))
    n = counted.sum(0)
    value = ratio(np.where(counted, shares.value, 0).sum(0), n)
    imprecision = np.where(counted, ratio(np.ones(1), shares.effective_rows), 0).sum(0)
    return Shares(value, shares.rows.sum(0), ratio(n**2, imprecision, 0))


def _of_numbers(observed: Observed, outputs: Outputs, belief: Belief) -> Measures:
    squares = (outputs.predictions - observed.targets) ** 2
    outcome = np.digitize(squares, np.quantile(squares, _ERROR_QUANTILES))
    n_outcomes = len(_ERROR_QUANTILES) + 1
    found = belief.given(observed.y, outcome, n_outcomes)
    rows = found.counts.sum(0)
    mean = ratio(squares @ found.posterior, rows)
    deviations = (found.posterior * (squares[:, None] - mean) ** 2).sum(0)
    sizes = np.bincount(outcome, minlength=n_outcomes).clip(min=1)
    typical = np.bincount(outcome, squares, n_outcomes) / sizes
    deviations += (found.variance * (typical[:, None] - mean) ** 2).sum(0)
    # Two imagined rows of normal errors keep a few rows from looking precise.
    relative = np.sqrt(np.nan_to_num(ratio(deviations, mean**2, 0)) + 4) / rows.clip(min=1e-6) / 2
    errors = Errors(np.sqrt(mean), rows, relative)
    return Measures(errors, {"error": errors}, None, found.posterior)
