"""Votes, a proxy's probabilities and verified values as users have them, matched by spelling."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin import _limits
from wgdro_plugin._errors import InputError
from wgdro_plugin.data._evidence import COLUMN, MISSING, MODEL, PROXY, Evidence
from wgdro_plugin.data._label_encoding import column_codes
from wgdro_plugin.data._labels import check_attribute
from wgdro_plugin.tables import as_numbers, label_key, place

_AFFIX = re.compile(r"(?i)^(p|pr|prob|proba|probability)[_ .](?=.)|(?<=.)[_ .]prob(a|ability)?$")
_ROUNDING = 0.006  # of each probability, as two decimals leave it
_EXPECTED = 5  # labels of a value, which a source that spelled it alike would have by then


@dataclass(frozen=True)
class EvidenceColumns:
    """Each series has the name that messages give it."""

    votes: Sequence[pd.Series] = ()
    proxy: Mapping[Any, pd.Series] = field(default_factory=dict)  # by attribute value
    checked: pd.Series | None = None
    known: pd.Series | None = None

    def __bool__(self) -> bool:
        return bool(self.columns)

    @property
    def columns(self) -> list[pd.Series]:
        return [*self.votes, *self._verified, *self.proxy.values()]

    @property
    def _verified(self) -> list[pd.Series]:
        return [column for column in (self.checked, self.known) if column is not None]

    def coded(
        self,
        attribute: np.ndarray,
        values: Sequence[Any],
        warn: Callable[[str], None],
        validation: pd.Series | None = None,  # other rows' labels, which are among the `values`
    ) -> tuple[Evidence, list[Any]]:
        """With the `attribute` column's codes. Values that it lacks come after its own."""
        self._check_no_marks(values)
        _check_no_counts(self.votes)
        named = [_value_named(key, values) for key in self.proxy]
        labelled = self.columns[: len(self.columns) - len(named)]
        parts = [*labelled, pd.Series(named, dtype=object, name=PROXY)]
        cells = pd.concat([part.astype(object) for part in parts], ignore_index=True)
        codes, found = column_codes(cells, "the evidence", values, warn)
        values = list(dict.fromkeys([*values, *found]))
        codes = np.array([*map(values.index, found), MISSING])[codes]
        *labels, positions = np.split(codes, np.cumsum([len(part) for part in labelled]))
        for column, own in zip(labelled, labels, strict=True):
            if (own != MISSING).any():
                check_attribute(repr(column.name), len(set(own) - {MISSING}), (own >= 0).sum())
        _limits.check_limit(
            "attribute values", len(values), _limits.MAX_ATTRIBUTE_VALUES, "Merge rare values"
        )
        proxy = self._probabilities(positions, len(values)) if named else None
        counts = {
            repr(c.name): _counts(own, values) for c, own in zip(labelled, labels, strict=True)
        }
        counts["the attribute"] = _counts(attribute, values)
        if proxy is not None:
            names = ", ".join(repr(column.name) for column in self.proxy.values())
            counts[f"the proxy ({names})"] = proxy.sum(0)
        if validation is not None:
            codes, found = column_codes(validation, "", values, lambda said_already: None)
            codes = np.array([*map(values.index, found), MISSING])[codes]
            counts[str(validation.name)] = _counts(codes, values)
        _check_spelling(counts, values, [repr(column.name) for column in self._verified])
        votes = dict(zip(_distinct_names(self.votes), labels, strict=False))
        blank = np.full(len(attribute), MISSING)
        checked = blank if self.checked is None else labels[len(votes)]
        known = blank if self.known is None else labels[-1]
        if (differs := (checked != known) & (np.minimum(checked, known) != MISSING)).any():
            assert self.checked is not None and self.known is not None
            raise InputError(
                f"{self.checked.name!r} and {self.known.name!r} are both verified, and differ at "
                f"{place(self.known, differs)}. Mend one"
            )
        evidence = Evidence(attribute, np.maximum(checked, known), checked != MISSING, votes, proxy)
        if (evidence.best_label() == MISSING).all():
            raise InputError(f"{self.columns[0].name!r} has no label at all. Label some rows")
        for column, own in zip(self._verified, labels[len(votes) :], strict=True):
            if (own == MISSING).all():  # as in a fold of a cross-validation
                warn(f"{column.name!r} has no label in these rows, so it verifies nothing")
        return evidence, values

    def _check_no_marks(self, values: Sequence[Any]) -> None:
        """-1 for "no label", or True for "was checked", would pass for a value."""
        stated = {label_key(value) for value in (*values, *self.proxy)}
        for column in (*self.votes, *self._verified):
            keys = {label_key(value) for value in column.dropna().unique()}
            if "-1" in keys - stated and (stated or "0" in keys) and "-2" not in keys:
                raise InputError(
                    f"{column.name!r} holds -1, which may mean that there is no label. If so, "
                    "leave those cells blank. If it is a value, give the values names"
                )
        for column in self._verified:
            is_mask = len(column.dropna()) == len(column) and _is_boolean(column)
            if is_mask and len(values) and not _is_boolean(values):
                raise InputError(
                    f"{column.name!r} is True or False in every row. Give the verified values "
                    "themselves, and leave the other rows blank"
                )

    def _probabilities(self, positions: np.ndarray, n_values: int) -> np.ndarray:
        columns = list(self.proxy.values())
        names = ", ".join(repr(column.name) for column in columns)
        if len(set(positions) - {MISSING}) < len(positions):
            raise InputError(
                f"the proxy's columns {names} must each name another value. Rename one"
            )
        given = np.column_stack([as_numbers(c, "a proxy holds probabilities") for c in columns])
        is_blank = np.isnan(given).all(1) | ((len(columns) > 1) & ~np.nan_to_num(given).any(1))
        proxy = np.zeros((len(given), n_values))
        proxy[:, positions] = np.nan_to_num(given)
        if is_blank.all():
            raise InputError(f"the proxy's columns {names} are blank. Fill in some rows")
        if np.nanmax(given) > 1.5 and np.median(proxy.sum(1)[~is_blank]) > 1.5:  # percentages
            proxy /= 100
        if len(columns) == 1 and n_values == 2:
            proxy[:, 1 - positions[0]] = 1 - proxy[:, positions[0]]
        totals = proxy.sum(1)
        is_off = (np.abs(totals - 1) > 0.005 + _ROUNDING * len(columns)) | (proxy < 0).any(1)
        if (is_off := is_off & ~is_blank).any():
            raise InputError(
                f"the proxy's probabilities in {names} must lie from 0 to 1 and sum to 1, and at "
                f"{place(columns[0], is_off)} they are {given[is_off][0].tolist()}. Give a column "
                "for every value, with one for all others if need be"
            )
        return np.where(is_blank[:, None], 0, proxy / np.where(is_blank, 1, totals)[:, None])


def _check_no_counts(votes: Sequence[pd.Series]) -> None:
    """Annotators' labels do not have the same sum in every row."""
    if len(votes) < 2:
        return
    top = np.array([pd.to_numeric(v.iloc[:500], errors="coerce").astype(float) for v in votes])
    if top.shape[1] >= 30 and np.ptp(top.sum(0)) < 0.02 and np.ptp(top[0]) > 0:
        raise InputError(
            f"the votes {votes[0].name!r}, {votes[1].name!r} and any others have the same sum in "
            "every row, as counts of each value do. Give a column for each annotator, or give "
            "each value's share as a proxy"
        )


def _is_boolean(labels: Any) -> bool:
    return {str(label).casefold() for label in pd.Series(labels).unique()} <= {"true", "false"}


def _value_named(key: Any, values: Sequence[Any]) -> Any:
    """p_black names black, unless p_black is a value."""
    return _AFFIX.sub("", key) if isinstance(key, str) and key not in values else key


def _distinct_names(votes: Sequence[pd.Series]) -> list[str]:
    names = [str(column.name) for column in votes]
    is_taken = [name in (COLUMN, PROXY, MODEL) or names.count(name) > 1 for name in names]
    return [f"{name} ({i + 1})" if is_taken[i] else name for i, name in enumerate(names)]


def _counts(labels: np.ndarray, values: Sequence[Any]) -> np.ndarray:
    return np.bincount(labels[labels != MISSING], minlength=len(values))


def _check_spelling(
    counts: dict[str, np.ndarray], values: Sequence[Any], verified: Sequence[str]
) -> None:
    """A source with a value of its own, and without one that the others often give, is suspect.

    A labelling rule may well give one value alone.
    """
    full = {name: own for name, own in counts.items() if np.count_nonzero(own) > 1}
    for name, own in (full | {name: counts[name] for name in verified}).items():
        others = sum((count for other, count in full.items() if other != name), 0 * own)
        new = (own > 0) & (others == 0)
        expected = others / max(others.sum(), 1) * own.sum()
        lacked = (own == 0) & (others > 0) & ((expected >= _EXPECTED) | ~(own * others).any())
        if new.any() and lacked.any():
            ours, theirs = (
                ", ".join(repr(values[i]) for i in np.flatnonzero(m)[:10]) for m in (new, lacked)
            )
            raise InputError(
                f"{name} has {ours}, where the other sources have {theirs}. Spell the values alike "
                "in all of them; a proxy's columns are named by the values"
            )
