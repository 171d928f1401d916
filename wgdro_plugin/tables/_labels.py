"""Labels and targets, in files and in Python: which are one, which are missing, which are numbers.

`NA` beside `EU`, `EMEA` and the like is refused in a target or an attribute, since it may be a
region. So are 3.1, 3.9 and 3.10 together, since they may be versions.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import MAX_CLASSES, check_limit
from wgdro_plugin.tables._cells import (
    FORMULA_START,
    MAYBE_NA_WORDS,
    NA_WORDS,
    PLAIN_NUMBER,
    place,
    warn_once,
)

Warn = Callable[[str], None]
NEGATIVE_NINES = frozenset("-" + "9" * n for n in range(2, 10))  # these name no class or group
_MOST_NAMED = 5
_REGIONS = {"eu", "emea", "apac", "apj", "latam"}  # beside these, NA may be North America
MANY_VALUES = 20


def label_key(value: object) -> str:
    """The same string for all spellings of a label."""
    text = unicodedata.normalize("NFKC", _spelling(value))
    return re.sub(r"\s+|(?<=\w)\.$", "", text).casefold()


def as_labels(series: pd.Series) -> pd.Series:
    """Strings with NaN where missing, each label in its commonest spelling."""
    codes, labels = unified(series, f"column {series.name!r}", warn_once, _spelling)
    return pd.Series(np.array([*labels, np.nan], object)[codes], series.index, object, series.name)


def categories_of(feature: pd.Series) -> tuple[list[str], int]:
    """Its sorted labels, and how many rows have one."""
    codes, labels = _unified(feature, f"column {feature.name!r}", warn_once, _spelling)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    return sorted_labels(pd.Series(labels, dtype=object)), int(counts[pd.notna(labels)].sum())


def unified(
    series: pd.Series, name: str, warn: Warn, shown: Callable[[Any], Any] = lambda value: value
) -> tuple[np.ndarray, list[Any]]:
    """As `pd.factorize`, but a value becomes the commonest spelling of its label, or NaN."""
    codes, labels = _unified(series, name, warn, shown)
    # A feature needs no such check: its "(missing)" category serves as well.
    if (regions := _REGIONS & {*map(label_key, labels)}) and series.isin(["NA"]).any():
        raise InputError(
            f"{name}: beside {min(regions).upper()!r}, 'NA' can be a region or a missing value. "
            "Write North America, or leave those cells blank"
        )
    return codes, labels


def _unified(
    series: pd.Series, name: str, warn: Warn, shown: Callable[[Any], Any]
) -> tuple[np.ndarray, list[Any]]:
    codes, values = pd.factorize(series)
    spellings, keys = [shown(value) for value in values], [label_key(value) for value in values]
    totals: Counter[Any] = Counter()
    for spelling, count in zip(spellings, np.bincount(codes[codes >= 0]), strict=True):
        totals[spelling] += count
    chosen: dict[str, Any] = {}
    for key, spelling in sorted(
        zip(keys, spellings, strict=True), key=lambda p: (-totals[p[1]], str(p[1]))
    ):
        if key not in NA_WORDS and key not in NEGATIVE_NINES:
            chosen.setdefault(key, spelling)
    others = chosen.keys() - MAYBE_NA_WORDS
    for key in sorted(MAYBE_NA_WORDS & chosen.keys()):
        if len(others) > 1 and all(map(PLAIN_NUMBER.fullmatch, others)):
            del chosen[key]  # among numbers, 'none' and its like mean missing
        else:
            warn(f"{name}: {chosen[key]!r} is a category. Blank it if it means missing")
    labels = [chosen.get(key, np.nan) for key in keys]
    warn_of_changes(name, values, labels, warn)
    return codes, labels


def warn_of_changes(name: str, values: Iterable[Any], labels: Iterable[Any], warn: Warn) -> None:
    """Name those of the distinct `values` that became NaN, or share their label with another."""
    spellings: dict[Any, list[Any]] = {}
    for value, label in zip(values, labels, strict=True):
        if label_key(value):
            spellings.setdefault(None if pd.isna(label) is True else label, []).append(value)
    if missing := spellings.pop(None, []):
        listed = ", ".join(map(repr, missing[:_MOST_NAMED]))
        warn(
            f"{name}: {listed} is read as missing. If it is a real value, spell it out or rename it"
        )
    written = {str(value) for found in spellings.values() for value in found}
    for whole in (text[:-3] for text in written if text.endswith(".10")):
        if f"{whole}.1" in written and written & {f"{whole}.9", f"{whole}.11"}:
            raise InputError(
                f"{name}: '{whole}.1' and '{whole}.10' can be one number or two versions. Spell "
                f"them alike, or put a letter before every value, as in v{whole}.10"
            )
    merged = [
        f"{value!r} is read as {label!r}"
        for label, found in spellings.items()
        for value in found
        if len(found) > 1 and value != label
    ]
    if merged:
        more = f", and {len(merged) - _MOST_NAMED} more" * (len(merged) > _MOST_NAMED)
        warn(f"{name}: {'; '.join(merged[:_MOST_NAMED])}{more}. If they differ, rename one")


def sorted_labels(labels: pd.Series) -> list[str]:
    """The distinct labels: numbers in order, then text whatever its letter case."""

    def rank(label: str) -> tuple[float, str]:
        return float(label) if PLAIN_NUMBER.fullmatch(label) else np.inf, label_key(label)

    return sorted(as_labels(labels).dropna().unique(), key=rank)


def warn_of_lone_class(labels: pd.Series, name: str, warn: Warn) -> None:
    if len(lone := labels[~labels.duplicated(keep=False)]):
        warn(
            f"{name} is {lone.tolist()[0]!r} only at {place(lone)}. That makes it a class of one "
            "row; mend it if it is a slip"
        )


def _spelling(value: object) -> str:
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if re.match(f"'{FORMULA_START}", text):
        text = text[1:].lstrip()  # write_csv put the apostrophe there
    if not PLAIN_NUMBER.fullmatch(text):
        return text
    number = Decimal(text)
    if abs(number.adjusted()) > 20:  # more likely a code, such as 12e345
        return text
    return str(int(number)) if number == int(number) else f"{number.normalize():f}"


def is_quantity(target: pd.Series) -> bool:
    """Whether a target is measured. Class codes are few, or whole and repeated, or consecutive.

    A few typos among the numbers do not make them classes.
    """
    numbers = pd.to_numeric(target, errors="coerce").to_numpy(float, na_value=np.nan)
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) < MANY_VALUES or counts.sum() < 0.9 * target.count():
        return False
    if (values % 1).any() or len(values) > counts.sum() / 2:
        return True
    return bool(counts.min() == 1 and values[-1] - values[0] >= len(values))


def numeric_target(target: pd.Series) -> np.ndarray:
    numbers = as_numbers(target, "regression needs numbers")
    check_complete(target, "the target")
    if numbers.min() == numbers.max():
        raise InputError(f"the target {target.name!r} is constant. Choose another column")
    return numbers


def check_classes(target: pd.Series) -> None:
    """`target` is from `as_labels`."""
    check_complete(target, "the target")
    name, n_classes = f"the target {target.name!r}", target.nunique()
    if n_classes < 2:
        raise InputError(f"{name} has a single class, {target.iloc[0]!r}. Choose another column")
    cure = "Choose another column, or --task regression for numbers"
    if n_classes >= MANY_VALUES and n_classes > len(target) / 2:
        raise InputError(
            f"{name} has {n_classes:,} values in {len(target):,} rows, so it holds no classes: "
            f"they need two rows each on average. {cure}"
        )
    check_limit(f"classes in {target.name!r}", n_classes, MAX_CLASSES, cure)
    warn_of_lone_class(target, name, warn_once)


def check_complete(column: pd.Series, role: str) -> None:
    if len(blank := column[column.isna()]):
        raise InputError(
            f"{role} {column.name!r} is blank at {place(blank)}. Fill it in, or remove such rows"
        )


def as_numbers(column: pd.Series, why: str) -> np.ndarray:
    """NaN for missing values."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(numbers) & column.notna().to_numpy()).any():
        raise InputError(
            f"{why}, and {column.name!r} holds {column[bad].tolist()[0]!r} at "
            f"{place(column, bad)}. Write a finite number"
        )
    return numbers
