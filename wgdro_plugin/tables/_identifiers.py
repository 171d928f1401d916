"""Columns that name a row or a subject. A model would memorise them, so the user must decide.

A column of text or whole numbers is one if it has
- 6 values or more, and a name such as `patient`, `user` or `author`;
- 20 or more, and a name such as `id`, `store_id` or `case_no`;
- 20 or more, over 90% distinct, and is text, is named like `record`, or `_numbers_rows`;
- 20 or more with at most 25 rows each, and `_names_subjects` or `_numbers_subjects`.
Dates and years pass, and so do numbers named as a time, age, count, score or rank.
"""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._labels import Warn
from wgdro_plugin.tables._leaks import copies_of_target
from wgdro_plugin.tables._table import Table

_MANY_VALUES = 20
_VERY_MANY_VALUES = 100  # ages, years and most categories have fewer
_FEW_ROWS = 25
_FEWEST_SUBJECTS = 6
_MOST_NAMED = 10
_SUBJECT = (
    "patient|subject|subj|participant|person|individual|respondent|volunteer|donor|user|customer"
    "|client|student|pupil|employee|speaker|author|player|animal|mouse|rat"
)
_UNIT = f"{_SUBJECT}|household|hh|family|child|member|account|case|record|sample|study|row|obs"
_ID = "id|uid|uuid|guid|identifier"
_NUMBER = f"{_ID}|no|nr|nbr|num|number|code|key"
_SUBJECT_NAME = re.compile(rf"({_ID})? ?({_SUBJECT}) ?({_NUMBER}|name)?")
_ID_NAME = re.compile(
    rf"(.* )?({_ID})( \d+| no| number| code)?|id .*|({_UNIT}) ?({_NUMBER})"
    r"|[a-z]id|id(no|num|code)|u?subjid|ptid|patid|mrn|seqn|ssn|serial( no| number)?"
)
_ROW_NAME = re.compile(
    rf"{_NUMBER}|(.* )?(no|nr|code|key)|record|case|account|ref|accession|barcode|row|rownames|obs"
)
_PLACE_CODE_NAME = re.compile(r"(.* )?(zip|zip ?code|post(al)? ?code|fips)")
_MEASURED_NAME = re.compile(
    r"\b(year|yr|month|week|day|date|hour|minute|second|time|timestamp|period|age|count|score"
    r"|rank|t|ts)s?\b"
)
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}.*"


@dataclass(frozen=True)
class Identifier:
    name: str
    n_values: int
    n_rows: int

    @property
    def repeats(self) -> bool:
        return self.n_values <= 0.9 * self.n_rows

    def __str__(self) -> str:
        counts = f"{self.n_values:,} values in {self.n_rows:,} rows"
        return f"column {self.name!r} looks like an identifier: {counts}"


def identifiers(frame: pd.DataFrame, y: np.ndarray | None) -> list[Identifier]:
    """The columns that look like one, with those that repeat first.

    `y` is the target. Pass None where the subjects are known: a measurement that is taken once
    for each of them would pass for a code that fixes it.
    """
    found = [_identifier(str(name), column, y) for name, column in _possible_codes(frame).items()]
    return sorted(filter(None, found), key=lambda identifier: not identifier.repeats)


def check_no_subject_divided(table: Table, names: list[str], split: np.ndarray) -> None:
    """For the columns beside images or texts, which are no features: only their names tell."""
    for name in (name for name in names if _SUBJECT_NAME.fullmatch(_words(name))):
        column = table.typed(name)
        n_splits = pd.Series(split, column.index).groupby(column).nunique()
        if len(n_splits) >= _FEWEST_SUBJECTS and n_splits.max() > 1:
            flag = shlex.quote(name)
            raise InputError(
                f"{Identifier(name, len(n_splits), column.count())}, and "
                f"{(n_splits > 1).sum():,} of them would be in several splits. To keep the rows of "
                f"each in one, add --subject {flag}. If that does not matter, add --drop {flag}"
            )


@dataclass(frozen=True)
class FeatureRule:
    """What the user has settled about the columns."""

    as_feature: Collection[str] = ()
    has_subjects: bool = False
    in_python: bool = False

    @classmethod
    def of_table(
        cls, table: Table, roles: Mapping[str, list[str]], as_feature: Collection[str]
    ) -> "FeatureRule":
        names = [table.find(name, "--as_feature") for name in as_feature]
        if taken := [name for name in names if name not in roles["features"]]:
            raise InputError(
                f"--as_feature names {taken[0]!r}, which has another role. Give it one"
            )
        return cls(names, has_subjects=bool(roles.get("subject") or roles.get("time")))

    @classmethod
    def of_frame(cls, X: Any, as_feature: Any, *, has_subjects: bool) -> "FeatureRule":
        names = [] if as_feature is None else list(map(str, np.atleast_1d(as_feature)))
        columns = list(map(str, getattr(X, "columns", ())))
        if unknown := [name for name in names if name not in columns]:
            raise InputError(f"as_feature names {unknown[0]!r}, which is no column of X")
        return cls(names, has_subjects, in_python=True)

    def for_model(self, frame: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
        """The features, with codes as text. An identifier or a copy of the target is refused."""
        found = identifiers(frame, None if self.has_subjects else y)
        if unasked := [each for each in found if each.name not in self.as_feature]:
            raise self._question(*unasked)
        for name in copies_of_target(frame, y):
            if str(name) not in self.as_feature:
                _, drop, keep = self._cures(str(name))
                raise InputError(
                    f"column {name!r} copies the target, so a model would read it off. To leave it "
                    f"out, {drop}. If it is known before the target is, {keep}"
                )
        return _with_categories(frame, found)

    def for_groups(self, frame: pd.DataFrame, y: np.ndarray | None, warn: Warn) -> pd.DataFrame:
        """Without identifiers, for an estimate of groups or a forecast, which can spare them."""
        found = identifiers(frame, None if self.has_subjects else y)
        unasked = [each for each in found if each.name not in self.as_feature]
        for identifier in unasked:
            if identifier.repeats and not self.has_subjects:
                raise self._question(identifier)
            warn(f"{identifier}, so it is left out. To use it, {self._cures(identifier.name)[2]}")
        left_out = frame.columns.map(str).isin([each.name for each in unasked])
        return _with_categories(frame.loc[:, ~left_out] if unasked else frame, found)

    def check_names(self, frame: pd.DataFrame) -> None:
        """Beside free text, which may repeat as codes do, only a name tells of a subject."""
        for each in identifiers(frame, None):
            is_named = any(name.fullmatch(_words(each.name)) for name in (_SUBJECT_NAME, _ID_NAME))
            if is_named and each.repeats and each.name not in self.as_feature:
                raise self._question(each)

    def _question(self, first: Identifier, *others: Identifier) -> InputError:
        subject, drop, keep = self._cures(first.name)
        if not first.repeats:
            cure = f"To leave it out, {drop}. If it is a measurement, {keep}"
        elif self.has_subjects:
            cure = f"To leave it out, {drop}. If new rows will have these same values, {keep}"
        else:
            cure = (
                f"If new rows will come from other people or things, {subject}, which keeps the "
                f"rows of each in one split. If they will have these same values, {keep}. If its "
                f"rows are unrelated, {drop}"
            )
        names = ", ".join(repr(other.name) for other in others[:_MOST_NAMED])
        return InputError(f"{first}. {cure}" + f". The same goes for {names}" * bool(others))

    def _cures(self, name: str) -> tuple[str, str, str]:
        if self.in_python:
            return f"pass subjects=X.pop({name!r})", "drop it from X", f"pass as_feature={name!r}"
        name = shlex.quote(name)
        return f"add --subject {name}", f"add --drop {name}", f"add --as_feature {name}"


def _with_categories(frame: pd.DataFrame, found: list[Identifier]) -> pd.DataFrame:
    """Numbers that are repeated codes become text, which is encoded as categories."""
    codes = {identifier.name for identifier in found if identifier.repeats}
    names = [name for name in frame.columns if str(name) in codes or _is_place_code(name)]
    frame = frame.copy(deep=False)
    for name in _possible_codes(frame[names]).select_dtypes("number"):
        frame[name] = frame[name].map("{:.0f}".format, na_action="ignore")
    return frame


def _possible_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """Text and whole numbers. The top rows rule out an embedding's thousands of columns at once."""
    kinds = np.array([dtype.kind for dtype in frame.dtypes], str)
    kept, floats = np.isin(kinds, [*"Oiu"]), np.flatnonzero(kinds == "f")
    top = frame.iloc[:50, floats].to_numpy(float, na_value=np.nan)
    for i in floats[~(np.modf(top)[0] > 0).any(0)]:
        kept[i] = (frame.iloc[:, i].dropna() % 1 == 0).all()
    return frame.loc[:, kept]


def _identifier(name: str, column: pd.Series, y: np.ndarray | None) -> Identifier | None:
    known = column.notna().to_numpy()
    is_text, words = column.dtype.kind == "O" or _is_place_code(name), _words(name)
    codes, values = pd.factorize(column[known].astype(str) if is_text else column[known], sort=True)
    found = Identifier(name, len(values), len(codes))
    if _SUBJECT_NAME.fullmatch(words) and len(values) >= _FEWEST_SUBJECTS:
        return found
    if len(values) < _MANY_VALUES or (is_text and values.str.fullmatch(_DATE).mean() > 0.5):
        return None
    if _ID_NAME.fullmatch(words) or (is_text and not found.repeats):
        return found
    if _MEASURED_NAME.search(words) or np.median(np.bincount(codes)[codes]) > _FEW_ROWS:
        return None
    outcomes = None if y is None else np.asarray(y)[known]
    if is_text:
        return found if _names_subjects(codes, outcomes) else None
    numbers = values.to_numpy(float)
    if numbers[0] < 0 or 1500 <= numbers[0] <= numbers[-1] <= 2100:  # signed, or years
        return None
    if not found.repeats:
        return found if _ROW_NAME.fullmatch(words) or _numbers_rows(numbers, codes) else None
    return found if _numbers_subjects(numbers, codes, outcomes) else None


def _numbers_rows(numbers: np.ndarray, codes: np.ndarray) -> bool:
    """Whether nearly distinct numbers lie too close for a measurement, or are long serial ones."""
    (first, last), n_ties = numbers[[0, -1]], len(codes) - len(numbers)
    low, high = np.quantile(numbers, [0.25, 0.75])
    ties_by_chance = (len(numbers) / 2) ** 2 / (2 * (high - low))  # in the middle half alone
    is_consecutive = last - first < len(numbers)
    counts_up = first >= 1e4 and last < 1.1 * first and (np.diff(codes) > 0).all()
    has_one_width = first >= 1e7 and len(f"{first:.0f}") == len(f"{last:.0f}") and not n_ties
    return bool(ties_by_chance > 10 * (1 + n_ties) or is_consecutive or counts_up or has_one_width)


def _names_subjects(codes: np.ndarray, y: np.ndarray | None) -> bool:
    """Whether words with few rows each are laid out as a panel, or go far to fix the outcome."""
    sizes = np.bincount(codes)
    if len(sizes) >= _VERY_MANY_VALUES or np.ptp(sizes) == 0 or _in_blocks(codes):
        return True
    return y is not None and _differences(codes, y)[0] < 0.7 * _differences(0 * codes, y)[0]


def _numbers_subjects(numbers: np.ndarray, codes: np.ndarray, y: np.ndarray | None) -> bool:
    """Whether repeated numbers count off a panel's rows, or each has an outcome of its own.

    A measurement's outcomes differ about as much within one value as between neighbouring values.
    """
    if len(codes) < 2 * len(numbers):
        return False
    is_consecutive = numbers[-1] - numbers[0] < len(numbers)
    is_panel = np.ptp(np.bincount(codes)) == 0 or (is_consecutive and _in_blocks(codes))
    if is_panel and len(numbers) >= _VERY_MANY_VALUES:
        return True
    if y is None:
        return False
    within, between = _differences(codes, y)
    return within < between / 10 and between > _differences(0 * codes, y)[0] / 2


def _in_blocks(codes: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.diff(codes)) == codes.max())


def _differences(codes: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """How far outcomes differ between rows of one value, and between those of adjacent values."""
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
    y, is_within = y[order], np.diff(codes[order]) == 0
    steps = np.abs(np.diff(y)) if y.dtype.kind == "f" else y[1:] != y[:-1]
    return float(steps[is_within].mean()), float(steps[~is_within].sum() / max(codes.max(), 1))


def _is_place_code(name: object) -> bool:
    return bool(_PLACE_CODE_NAME.fullmatch(_words(str(name))))


def _words(name: str) -> str:
    """PatientID and patient_id are both "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()
