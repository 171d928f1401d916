"""Two methods compared over the same seeds and the same test rows."""

import math
from pathlib import Path
from statistics import fmean

import numpy as np

from sweeps._report import _statistics
from sweeps._report._comparison import Cell
from sweeps._report._metrics import AVERAGE, AVERAGE_ERROR, WORST, WORST_ERROR
from sweeps._report._results import Result
from sweeps._report._statistics import Interval
from wgdro_plugin._limits import MAX_ATTRIBUTE_VALUES
from wgdro_plugin.data._observed import GroupSpace, Observed, one_hot
from wgdro_plugin.groups._by_group import DENOISED_GROUPS, counted_groups
from wgdro_plugin.reports._baseline import differences
from wgdro_plugin.reports._tally import Outcomes, Tally
from wgdro_plugin.tasks import Regression
from wgdro_plugin.training._test_predictions import Predicted


def paired_interval(ours: Cell, theirs: Cell, metric: str) -> Interval | None:
    """The 95% interval of the mean difference. None unless every pair of runs kept the same rows.

    Seeds may share their rows, so the rows' part is averaged over them, and does not shrink.
    It adds in squares to the t interval over seeds. A denoised worst group has none.
    """
    found = _statistics.paired_difference(ours.values(metric), theirs.values(metric))
    if found is None or metric not in (WORST, AVERAGE, WORST_ERROR, AVERAGE_ERROR):
        return None
    seeds = ours.values(metric).keys() & theirs.values(metric).keys()
    reaches = [_reach(ours.chosen[seed], theirs.chosen[seed], metric) for seed in seeds]
    if None in reaches:
        return None
    mean, half, _ = found
    below, above = (math.hypot(half or 0, fmean(end)) for end in zip(*reaches, strict=True))
    return mean - below, mean + above


def _reach(ours: Result, theirs: Result, metric: str) -> Interval | None:
    """From one seed's difference to the ends of its interval. Held-out domains are independent."""
    if metric in (WORST, WORST_ERROR) and DENOISED_GROUPS in (ours.groups_are, theirs.groups_are):
        return None
    pairs = zip(ours.parts or [ours.path], theirs.parts or [theirs.path], strict=True)
    parts = [_on_rows(*pair, metric) for pair in pairs]
    if None in parts:
        return None
    return _statistics.mean_interval([(0, part) for part in parts if part])


def _on_rows(our_run: Path, their_run: Path, metric: str) -> Interval | None:
    ours, theirs = Predicted.read(our_run), Predicted.read(their_run)
    if ours is None or theirs is None or not ours.has_rows_of(theirs):
        return None
    is_worst, zeros = metric in (WORST, WORST_ERROR), np.zeros(len(ours.row), int)
    group = ours.group if is_worst else zeros
    found = np.unique(group[group >= 0])
    if not 0 < len(found) <= MAX_ATTRIBUTE_VALUES:
        return None
    group = np.where(group >= 0, np.searchsorted(found, group), group)
    if metric in (WORST_ERROR, AVERAGE_ERROR):
        space = GroupSpace(1, len(found), False, regression=Regression())
        observed = Observed(zeros, group, space, numbers=ours.target)
        pair = ours.prediction, theirs.prediction
    else:  # as one class, which a miss does not predict
        observed = Observed(zeros, group, GroupSpace(1, len(found), False))
        pair = 1 * (ours.prediction != ours.target), 1 * (theirs.prediction != ours.target)
    tally = Tally(one_hot(group, len(found)), Outcomes.of(observed, pair[0]), ours.subject)
    counted = counted_groups(tally.posterior, ours.target, observed.space.target)
    table = differences(observed, *pair, tally, counted, list(map(str, found)))
    value, low, high = table.iloc[-2 if is_worst else -1]
    return low - value, high - value
