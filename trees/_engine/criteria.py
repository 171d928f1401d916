"""The five criteria: each gives one feature's cut and its regret. docs/trees.md has formulas."""

from typing import Any

import numpy as np

from trees._engine.compiled import inlined, routine
from trees._engine.state import (
    CONTRAST,
    MISSING,
    ORDINARY,
    ROUNDING,
    STRICT,
    THRESHOLD,
    THRESHOLD_POOLED,
    Rules,
    Sweep,
    Totals,
)
from trees._engine.sweeps import (
    best_pooled_cut,
    count_sweeps,
    deviation,
    first_missing,
    gain_of,
    is_cut,
    item_at,
    move_in_environment,
    move_pooled,
    rewind,
)


@routine
def score_feature(
    items: np.ndarray,
    records: np.ndarray,
    rules: Rules,
    totals: Totals,
    sweep: Sweep,
    to_beat: float,
    cut: Any,
) -> None:
    """Write the feature's best cut to `cut`, or a score of -inf if it cannot pass `to_beat`."""
    cut.score = -np.inf
    if len(items) == 0 or not items[0].value < items[len(items) - 1].value:
        return
    n_known = first_missing(items)
    gain, step = best_pooled_cut(items, records, n_known, rules.min_samples_leaf, totals, sweep)
    if step < 0 or gain <= to_beat:  # no penalty is negative
        return
    regret = 0.0
    if rules.criterion == ORDINARY or totals.progress[0].n_scored < 2:
        pass
    elif rules.criterion == CONTRAST:
        regret = _contrast_regret(items, records, n_known, step, totals, sweep)
    else:
        regret = _threshold_regret(items, records, n_known, rules, totals, sweep)
        if rules.criterion != THRESHOLD and rules.criterion != THRESHOLD_POOLED:
            gain, regret, step = _best_invariant_cut(items, records, n_known, rules, totals, sweep)
    if step >= 0:
        cut.score, cut.gain = gain - rules.regret_weight * regret, gain
        cut.missing_left, cut.saw_missing = step >= len(items), n_known < len(items)
        position = step - len(items) if cut.missing_left else step
        position += n_known if cut.missing_left else 0
        cut.low, cut.high = item_at(items, position - 1).value, item_at(items, position).value


@routine
def _threshold_regret(
    items: np.ndarray, records: np.ndarray, n_known: int, rules: Rules, totals: Totals, sweep: Sweep
) -> float:
    """Equations 4.4 and 4.5, or Algorithm 3. Leaves each environment's best gain in its track."""
    node, tracks = totals.progress[0], sweep.tracks
    scored, tie = totals.scored[: node.n_scored], ROUNDING * node.impurity
    fewest, most = rules.min_samples_leaf, node.count - rules.min_samples_leaf
    for e in scored:
        tracks[e].own_best, tracks[e].others_best, tracks[e].held_out = 0.0, -np.inf, 0.0
    for lap in range(count_sweeps(items, n_known)):
        rewind(totals, sweep)
        # No held-out cut can move until the summed gain passes `bar`.
        previous, count, summed, bar, last_cut = MISSING, 0, 0.0, -np.inf, -1
        for step in range(len(items)):
            item = item_at(items, step + lap * n_known)
            if is_cut(previous, item.value, count, fewest, most):
                last_cut = step
                if rules.criterion == THRESHOLD_POOLED:
                    _hold_out_from_pool(scored, tie, totals, sweep)
                elif rules.criterion == THRESHOLD and summed > bar:
                    bar = _hold_out_from_sum(scored, tie, summed, tracks)
            record = records[item.record]
            previous, count = item.value, count + record.count
            if totals.weights[record.environment] > 0:
                track = tracks[record.environment]
                _keep_own_best(track, last_cut)
                gain = move_in_environment(record, totals, sweep)
                summed += gain - track.gain
                track.gain, track.moved_at = gain, step + 1
                bar = min(bar, track.others_best + gain + tie)
        for e in scored:
            _keep_own_best(tracks[e], last_cut)
    regret = 0.0
    for e in scored:
        regret += tracks[e].own_best - tracks[e].held_out
    return regret if regret > tie else 0.0


@inlined
def _keep_own_best(track: Any, last_cut: int) -> None:
    """A gain counts only if a cut was possible while it held."""
    track.own_best = max(track.own_best, track.gain * (track.moved_at <= last_cut))


@inlined
def _hold_out_from_sum(scored: np.ndarray, tie: float, summed: float, tracks: np.ndarray) -> float:
    bar = np.inf
    for e in scored:
        track = tracks[e]
        others = summed - track.gain
        is_better = others > track.others_best + tie
        track.others_best = others if is_better else track.others_best
        track.held_out = track.gain if is_better else track.held_out
        bar = min(bar, track.others_best + track.gain + tie)
    return bar


@routine
def _hold_out_from_pool(scored: np.ndarray, tie: float, totals: Totals, sweep: Sweep) -> None:
    """The pool of all environments but one is the pool of all, less that one."""
    left = total = 0.0
    for e in scored:
        left, total = left + sweep.tracks[e].left, total + totals.weights[e]
        sweep.tracks[e].square = 0.0
    for column in range(len(totals.pooled_mean)):
        left_sum = whole_sum = 0.0
        for e in scored:
            shift = totals.means[e, column] - totals.pooled_mean[column]
            left_sum += sweep.excess[e, column] + sweep.tracks[e].left * shift
            whole_sum += totals.weights[e] * shift
        for e in scored:
            track, shift = sweep.tracks[e], totals.means[e, column] - totals.pooled_mean[column]
            mean = (whole_sum - totals.weights[e] * shift) / (total - totals.weights[e])
            others_sum = left_sum - sweep.excess[e, column] - track.left * shift
            track.square += (others_sum - (left - track.left) * mean) ** 2
    for e in scored:
        track = sweep.tracks[e]
        others = gain_of(track.square, left - track.left, total - totals.weights[e])
        if others > track.others_best + tie:
            track.others_best, track.held_out = others, track.gain


@routine
def _best_invariant_cut(
    items: np.ndarray, records: np.ndarray, n_known: int, rules: Rules, totals: Totals, sweep: Sweep
) -> tuple[float, float, int]:
    """Equation 4.3, or 4.2 if strict: gain, regret and step, given each environment's best gain."""
    node, tracks = totals.progress[0], sweep.tracks
    tie = ROUNDING * node.impurity
    fewest, most = rules.min_samples_leaf, node.count - rules.min_samples_leaf
    allowed = rules.strict_tolerance + tie if rules.criterion == STRICT else np.inf
    best_score, best = -np.inf, (0.0, 0.0, -1)
    for lap in range(count_sweeps(items, n_known)):
        rewind(totals, sweep)
        previous, count, left, square, regret, objectors = MISSING, 0, 0.0, 0.0, 0.0, 0
        for e in totals.scored[: node.n_scored]:
            regret += tracks[e].own_best
            objectors += tracks[e].own_best > allowed
        for step in range(len(items)):
            item = item_at(items, step + lap * n_known)
            if objectors == 0 and is_cut(previous, item.value, count, fewest, most):
                gain = gain_of(square, left, node.weight)
                charged = regret if regret > tie and rules.criterion != STRICT else 0.0
                if gain - rules.regret_weight * charged > best_score + tie:
                    best_score = gain - rules.regret_weight * charged
                    best = (gain, charged, step + lap * len(items))
            record = records[item.record]
            previous, count, left = item.value, count + record.count, left + record.weight
            square = move_pooled(record, totals.pooled_mean, sweep.pooled_excess, 0)
            if totals.weights[record.environment] > 0:
                track = tracks[record.environment]
                gain = move_in_environment(record, totals, sweep)
                objectors += track.own_best - gain > allowed
                objectors -= track.own_best - track.gain > allowed
                regret -= gain - track.gain
                track.gain = gain
    return best


@routine
def _contrast_regret(
    items: np.ndarray, records: np.ndarray, n_known: int, step: int, totals: Totals, sweep: Sweep
) -> float:
    rewind(totals, sweep)
    start, stop = (0, step) if step < len(items) else (n_known, n_known + step - len(items))
    for position in range(start, stop):
        record = records[item_at(items, position).record]
        e = record.environment
        sweep.tracks[e].left += record.weight
        sweep.tracks[e].count += record.count
        for column in range(sweep.excess.shape[1]):
            sweep.excess[e, column] += deviation(record, column, totals.means[e, column])
    return disagreement(totals, sweep)


@routine
def disagreement(totals: Totals, sweep: Sweep) -> float:
    """How far the effects δ of the sweep's cut differ, beyond sampling. An excess is h·δ."""
    node = totals.progress[0]
    scored, all_h = totals.scored[: node.n_scored], 0.0
    for e in scored:
        all_h += _effective_size(e, totals, sweep)
        for column in range(sweep.excess.shape[1]):
            sweep.pooled_excess[column] += sweep.excess[e, column]
    regret = 0.0
    for e in scored:
        h = _effective_size(e, totals, sweep)
        if 0 < h < all_h:
            for column in range(sweep.excess.shape[1]):
                own = sweep.excess[e, column]
                regret += h * (own / h - (sweep.pooled_excess[column] - own) / (all_h - h)) ** 2
            regret -= 2 * node.impurity * (1 + h / (all_h - h))
    return max(0.0, regret / node.weight)


@inlined
def _effective_size(e: int, totals: Totals, sweep: Sweep) -> float:
    track = sweep.tracks[e]
    if track.count == totals.counts[e]:
        return 0.0
    return max(0.0, track.left * (1 - track.left / totals.weights[e]))
