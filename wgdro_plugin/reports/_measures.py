"""A model's figures for each group and each attribute value."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import FEWEST_ROWS, is_present
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups._shares import Ends, ratio
from wgdro_plugin.reports._intervals import Figure, areas_under_curve, auc_rows
from wgdro_plugin.reports._tally import Tally


@dataclass(frozen=True)
class Outputs:
    predictions: np.ndarray  # class codes, or numbers
    scores: np.ndarray | None = None  # (rows, classes); higher means likelier
    positive: int = 1  # of two classes
    probabilities: np.ndarray | None = None  # (rows, classes)
    baseline: np.ndarray | None = None  # another model's predictions
    baseline_name: str = "the baseline"


@dataclass(frozen=True)
class Measures:
    groups: Figure
    by_value: dict[str, Figure]
    recalls: Figure | None  # by class and value

    @classmethod
    def of(cls, observed: Observed, outputs: Outputs, tally: Tally) -> "Measures":
        groups = group_figure(observed, outputs.predictions, tally)
        if observed.space.regression:
            return cls(groups, {"error": groups}, None)
        y, hit = observed.y, outputs.predictions == observed.y
        rates = _of_two_classes if observed.space.n_classes == 2 else _of_many_classes
        by_value = {"accuracy": tally.mean(hit).share(), **rates(y, outputs, tally)}
        if outputs.scores is not None:
            by_value["auc"] = _auc(y, outputs.scores, outputs.positive, tally)
        if (chances := outputs.probabilities) is not None:
            named = outputs.positive if chances.shape[1] == 2 else chances.argmax(1)
            excess = chances[np.arange(len(y)), named] - (y == named)
            by_value["calibration"] = tally.mean(excess).normal(0.5, (-1, 1))
        recalls = groups if observed.space.by_class else tally.mean(hit, by_class=True).share()
        return cls(groups, by_value, recalls)

    def without_intervals(self) -> "Measures":
        by_value = {name: figure.without_interval() for name, figure in self.by_value.items()}
        recalls = self.recalls and self.recalls.without_interval()
        return Measures(self.groups.without_interval(), by_value, recalls)


def as_one_group(observed: Observed, tally: Tally) -> tuple[Observed, Tally]:
    whole = replace(observed, space=replace(observed.space, by_class=False))
    return whole, Tally(np.ones((len(observed), 1)), tally.outcomes, tally.subjects)


def group_figure(observed: Observed, predictions: np.ndarray, tally: Tally) -> Figure:
    """Each group's accuracy, or its root mean squared error."""
    if observed.space.regression is None:
        return tally.mean(predictions == observed.y, by_class=observed.space.by_class).share()
    mean = tally.mean((predictions - observed.targets) ** 2)
    square = mean.value.clip(min=0)
    # Two imagined rows of normal errors keep a few rows from looking precise.
    n, spread = mean.rows / mean.design_effect, ratio(mean.squares, square**2, 0)
    relative = np.sqrt(np.nan_to_num(spread) / mean.design_effect + 4) / n.clip(min=1e-6) / 2

    def sampling(z: float) -> Ends:
        factor = np.exp(np.minimum(z * relative, 10))
        return np.sqrt(square) / factor, np.sqrt(square) * factor

    draws = None if mean.draws is None else np.sqrt(mean.draws.clip(min=0))
    return Figure(np.sqrt(square), mean.rows, sampling, draws, (0, np.inf))


def _of_two_classes(y: np.ndarray, outputs: Outputs, tally: Tally) -> dict[str, Figure]:
    is_hit, of_class = np.divmod(np.arange(len(tally.outcomes)), 2)
    is_positive, is_selected = of_class == outputs.positive, outputs.predictions == outputs.positive
    selection = tally.mean(is_selected).share()
    return {
        "recall": tally.mean(is_selected, is_positive).share(),
        "false_positive_rate": tally.mean(outputs.predictions != y, ~is_positive).share(),
        "precision": tally.mean(y == outputs.positive, is_positive == is_hit).share(),
        "selection_rate": selection,
        "impact_ratio": _impact_ratio(selection),
    }


def _impact_ratio(rates: Figure) -> Figure:
    """Each selection rate over the highest. Its interval allows for another being the highest."""
    rivals = np.flatnonzero(rates.rows >= min(FEWEST_ROWS, rates.rows.max()))

    def over_highest(values: np.ndarray) -> np.ndarray:
        highest = np.nan_to_num(values[..., rivals]).max(-1, keepdims=True)
        return ratio(values, np.fmax(highest, values), 0)

    def sampling(z: float) -> Ends:
        """Distances add in squares on the log scale (Zou and Donner 2008)."""
        low, high = np.log(np.maximum(rates.sampling(z), 1e-12))
        log = np.log(np.maximum(rates.value, 1e-12))
        pairs, is_self = log[:, None] - log[rivals], np.arange(len(log))[:, None] == rivals
        below = np.hypot((log - low)[:, None], (high - log)[rivals])
        above = np.hypot((high - log)[:, None], (log - low)[rivals])
        least, most = (np.where(is_self, 0, e).min(1) for e in (pairs - below, pairs + above))
        return np.minimum(np.exp(least), value), np.maximum(np.exp(most), value)

    value = over_highest(rates.value)
    draws = None if rates.draws is None else over_highest(rates.draws)
    return replace(rates, value=value, sampling=sampling, draws=draws)


def _of_many_classes(y: np.ndarray, outputs: Outputs, tally: Tally) -> dict[str, Figure]:
    """Means over the classes, each against the rest. A prediction of no class is the last one."""
    n, hit = tally.outcomes.n_classes, (outputs.predictions == y)[:, None]
    predicted, is_class = outputs.predictions % (n + 1), (np.arange(n + 1) < n)[:, None]
    true, named = (indicator(codes, n + 1) @ tally.posterior for codes in (y, predicted))
    hits, others = indicator(y, n + 1) @ (tally.posterior * hit), (true.sum(0) - true) * is_class

    def averaged(top: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each class's rate, the weight of one of its rows in the mean, and that mean."""
        counted = is_present(rows)
        weight = np.nan_to_num(ratio(counted * 1.0, rows * counted.sum(0)))
        mean = np.where(counted.any(0), (top * weight).sum(0), np.nan)
        return np.nan_to_num(ratio(top, rows)), weight, mean

    figures = {}
    for name, codes, rows in (("recall", y, true), ("precision", predicted, named * is_class)):
        rate, weight, mean = averaged(hits, rows)
        slopes = (hit - rate[codes]) * weight[codes]
        figures[name] = _smooth(
            tally, mean, slopes, ratio(np.ones(1), (rows * weight**2).sum(0), 0)
        )
    rate, weight, mean = averaged(named - hits, others)
    slopes = ~hit * weight[predicted] + (rate * weight)[y] - (rate * weight).sum(0)
    alarms = _smooth(tally, mean, slopes, ratio(np.ones(1), (others * weight**2).sum(0), 0))
    return {"recall": figures["recall"], "false_positive_rate": alarms} | figures


def _auc(y: np.ndarray, scores: np.ndarray, positive: int, tally: Tally) -> Figure:
    """Of more than two classes, the mean of each against the rest."""
    classes = [positive] if scores.shape[1] == 2 else range(scores.shape[1])
    n, total, imprecision = np.zeros((3, tally.posterior.shape[1]))
    slopes, rows = np.zeros(tally.posterior.shape), tally.counts.sum(0)
    for c in classes:
        auc, own = areas_under_curve(scores[:, c], y == c, tally.posterior)
        positives = (y == c) @ tally.posterior
        counted = ~np.isnan(auc) & is_present(np.minimum(positives, rows - positives))
        n, total, slopes = n + counted, total + np.where(counted, auc, 0), slopes + own * counted
        imprecision += np.where(counted, 1 / auc_rows(auc, positives, rows - positives), 0)
    return _smooth(tally, ratio(total, n), slopes / n.clip(min=1), ratio(n**2, imprecision, 0))


def _smooth(tally: Tally, value: np.ndarray, slopes: np.ndarray, rows: np.ndarray) -> Figure:
    """A figure that is no mean of rows, from its derivative by each row's membership."""
    mean = tally.mean(np.nan_to_num(value) + slopes * tally.counts.sum(0))
    return replace(mean, value=np.where(np.isnan(value), np.nan, mean.value)).share(rows)
