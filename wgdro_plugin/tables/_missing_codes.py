"""Numbers that stand for a missing value, such as −999 among ages.

A column's "usual range" is the plain list [lowest value, highest value, *codes]. A model stores
it, so that a new row is read in the same way whichever rows come with it.

With distances in widths of the range of the column's other values, the codes are:
- ±999, ±9999, ±999.9 and so on, ±32767, ±32768, 65535 and −99: over 2 widths away, or negative
  where no other value is. 99 and 99.9: over 10 widths away.
- 97, 98, 77, 88, 997, 888 and so on: over 2 widths away beside such nines, or over 10 in 3 rows.
- Any of the nines in 3 rows: over 2 widths away, or half a width from values without a long tail.
- 9 in 3 rows: after the answers of a scale that ends at 5 or less.
- A whole negative in 3 rows: where no other value is negative and it does not continue their
  series, or over 10 widths away.
New rows are read by training's codes, and by the first rule against training's range.
"""

from collections.abc import Sequence

import numpy as np

_FRACTIONS = np.array([10**whole - 10**-part for whole in (2, 3, 4, 5) for part in (1, 2)]).round(2)
_NINES = np.concatenate(
    [10 ** np.arange(2, 13) - 1, _FRACTIONS, _FRACTIONS.astype(np.float32), [32767, 32768, 65535]]
)
# Surveys put "refused" and "not asked" beside their nines: 97, 998, 777, 88.
_SURVEY_CODES = [n for k in 10 ** np.arange(2, 9) for n in (k - 3, k - 2, k // 9 * 7, k // 9 * 8)]
_FEWEST_REPEATS, _MOST_NEGATIVE_CODES = 3, 5


def usual_ranges(x: np.ndarray) -> list[list[float]]:
    """For each column of `x`. It is empty for a column without a finite range."""
    ends = np.column_stack([np.fmin.reduce(x), np.fmax.reduce(x)]).astype(float)
    ranges: list[list[float]] = [pair.tolist() if np.isfinite(pair).all() else [] for pair in ends]
    for column in np.flatnonzero(_may_be_code(ends).any(1) & np.isfinite(ends).all(1)):
        ranges[column] = _usual_range(x[:, column].astype(float))
    return ranges


def is_missing_code(numbers: np.ndarray, usual: Sequence[float]) -> np.ndarray:
    if not usual:
        return np.zeros(len(numbers), bool)
    low, high, *codes = usual
    found = (numbers < low) | (numbers > high)
    if found.any():
        found[found] = np.isin(numbers[found], codes) | _is_plain_code(numbers[found], low, high)
    return found


def missing_codes(usual: Sequence[float]) -> list[float]:
    """Every number that `is_missing_code` finds."""
    candidates = np.unique([*usual[2:], *_NINES, *-_NINES])
    return candidates[is_missing_code(candidates, usual)].tolist()


def without_codes(x: np.ndarray, ranges: Sequence[Sequence[float]]) -> np.ndarray:
    """`x`, or a copy with NaN for its codes."""
    sizes, blanked = np.fmax(-np.fmin.reduce(x), np.fmax.reduce(x)), x
    for column, usual in enumerate(ranges):
        may_hold_one = len(usual) > 2 or sizes[column] >= _NINES.min()
        if may_hold_one and (found := is_missing_code(x[:, column], usual)).any():
            blanked = x.copy() if blanked is x else blanked
            blanked[found, column] = np.nan
    return blanked


def described_codes(cells: np.ndarray) -> str:
    codes = " and ".join(f"{code:.12g}" for code in np.unique(cells))
    return f"{codes}, in {len(cells):,} row(s) and apart from all other values, is taken to mean"


def _may_be_code(values: np.ndarray) -> np.ndarray:
    is_whole_and_negative = (values < 0) & (values == np.round(values))
    return is_whole_and_negative | np.isin(abs(values), np.r_[9, _NINES, _SURVEY_CODES])


def _usual_range(numbers: np.ndarray) -> list[float]:
    """The range grows from the inside out, by each value that turns out to be no code."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    is_usual, codes = ~_may_be_code(values), []
    if is_usual.sum() < 2 or (values < 0).sum() > _MOST_NEGATIVE_CODES:
        is_usual = ~np.isin(abs(values), _NINES)
    if is_usual.sum() < 2:
        return [values[0].item(), values[-1].item()]
    low, high = values[is_usual][[0, -1]]
    has_nines = np.isin(values[[0, -1]], [*_NINES, *-_NINES]).any()
    for i in [*np.flatnonzero(values < low)[::-1], *np.flatnonzero(values > high)]:
        value, inside = values[i], (low <= values) & (values <= high)
        is_far = _distance(value, low, high) > 2 and abs(value) > 2 * max(-low, high)
        if (
            _is_plain_code(value, low, high)
            or (is_far and has_nines and abs(value) in _SURVEY_CODES)
            or (counts[i] >= _FEWEST_REPEATS and _is_spike(value, values[inside], counts[inside]))
        ):
            codes.append(value.item())
        else:
            low, high = min(low, value), max(high, value)
    return [float(low), float(high), *(code for code in codes if not low <= code <= high)]


def _distance(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """From the range, in widths of it."""
    return np.maximum(low - values, values - high) / (high - low or np.inf)


def _is_plain_code(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Whether even one such cell is a code: nines far from the rest, or of the wrong sign."""
    is_far = _distance(values, low, high) > np.where((values > 0) & (values < 100), 10, 2)
    return np.isin(abs(values), _NINES) & (is_far | ((values < 0) & (low >= 0)))


def _is_spike(value: float, others: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a value that repeats outside the range of the `others` is a code."""
    low, high = others[[0, -1]]
    distance = _distance(np.array(value), low, high)
    if value == 9:  # after the answers of a scale
        return bool(low in (0, 1) and high <= 5 and {*others} == {*np.arange(low, high + 1)})
    if value < 0 <= low:
        stands_apart = low >= 3 or (others % 1 > 0).mean() > 0.5
        return bool(value == -9 or (len(others) >= 10 and (value <= -7 or stands_apart)))
    if abs(value) not in _NINES:
        return bool(distance > 10 and len(others) > 2)
    first, third = others[np.searchsorted(counts.cumsum(), counts.sum() * np.array([0.25, 0.75]))]
    has_short_tails = len(others) >= 10 and high - low <= 10 * (third - first)
    return bool(distance > (0.5 if has_short_tails else 2))
