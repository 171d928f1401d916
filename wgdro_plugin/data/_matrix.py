"""Features as Python users pass them, as a dense matrix without missing values."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._arguments import native, warn_caller
from wgdro_plugin.tables import (
    TableEncoder,
    described_codes,
    has_leading_zeros,
    usual_ranges,
    without_codes,
)

_MOST_CELLS_MADE_DENSE = 50_000_000
_SPARSE_COMPONENTS = 256
_FEWEST_ROWS_OF_A_LOST_COLUMN = 3


def imputation_rules(train: np.ndarray) -> dict[str, Any]:
    """A missing value becomes the training mean, and is marked in a column of its own."""
    known = (~np.isnan(train)).sum(0)
    return {
        "fill_values": (np.nansum(train, 0) / np.maximum(known, 1)).tolist(),
        "gap_columns": np.flatnonzero(known < len(train)).tolist(),
    }


def encode(
    features: pd.DataFrame, trains: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, dict[str, Any]]:
    """A table's matrix, with NaN; and its encoding and imputation, from the rows that train."""
    encoder = TableEncoder.fit(features.iloc[trains], len(features))
    x = encoder.transform(features)
    return x, {"encoder": encoder.to_json(), **imputation_rules(x[trains])}


def imputed(x: np.ndarray, rules: dict[str, Any]) -> np.ndarray:
    missing = np.isnan(x)
    if not missing.any() and not rules["gap_columns"]:
        return x
    fill_values = np.array(rules["fill_values"], x.dtype)
    return np.hstack([np.where(missing, fill_values, x), missing[:, rules["gap_columns"]]])


def with_missing_indicators(
    names: list[str], rules: dict[str, Any], mark: str = "=(missing)"
) -> list[str]:
    return [*names, *(names[i] + mark for i in rules["gap_columns"])]


@dataclass(frozen=True)
class MatrixEncoding:
    columns: list[str]
    encoder: TableEncoder | None  # for a frame with text
    rules: dict[str, Any]
    basis: np.ndarray | None = None  # for a sparse matrix that is too large to make dense

    @classmethod
    def fit(
        cls, X: Any, n_components: int | None, select: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> tuple["MatrixEncoding", np.ndarray]:
        """It, and the matrix of `X`. `select` gives the features among a frame's columns."""
        X = _with_numbers(native(X), keeps_codes=True)
        X = select(X) if isinstance(X, pd.DataFrame) else X
        encoder, basis, columns = None, None, getattr(X, "columns", None)
        if _has_text(X):
            try:
                encoder = TableEncoder.fit(X.rename(columns=str))
            except InputError as error:
                raise InputError(str(error).partition(" with --drop")[0]) from None
        elif sparse.issparse(X):
            basis = _sparse_basis(_checked(X), n_components or _SPARSE_COMPONENTS)
        x = cls([], encoder, {}, basis)._unimputed(X)
        width = x.shape[1] if basis is None else len(basis)
        names = [f"x{i}" for i in range(width)] if columns is None else list(map(str, columns))
        ranges = [] if sparse.issparse(X) else usual_ranges(x)
        given, x = x, without_codes(x, ranges)
        rules = imputation_rules(x) | {"ranges": ranges}
        encoding = cls(names, encoder, rules, basis)
        for column in (i for i, usual in enumerate(ranges) if len(usual) > 2):
            codes = given[np.isnan(x[:, column]) & ~np.isnan(given[:, column]), column]
            warn_caller(f"column {encoding.names[column]!r}: {described_codes(codes)} missing")
        return encoding, imputed(x, rules)

    @property
    def names(self) -> list[str]:
        """Of the features that `weights` apply to."""
        encoded = self.encoder.feature_names if self.encoder else self.columns
        return with_missing_indicators(encoded, self.rules)

    @property
    def has_missing_codes(self) -> bool:
        """Such as −999, which a model that takes NaN would still read as a number."""
        return any(len(usual) > 2 for usual in self.rules.get("ranges", ()))

    def transform(self, X: Any) -> np.ndarray:
        x = without_codes(self._unimputed(native(X)), self.rules.get("ranges", ()))
        if len(x) >= _FEWEST_ROWS_OF_A_LOST_COLUMN:
            blank = np.flatnonzero(np.isnan(np.fmax.reduce(x)))
            for column in np.setdiff1d(blank, self.rules["gap_columns"])[:1]:
                raise InputError(
                    f"column {self.names[column]!r} is missing in all {len(x):,} rows, and in none "
                    "of training. Fill it in; its training mean will do if it was not measured"
                )
        return imputed(x, self.rules)

    def weights(self, of_matrix: np.ndarray) -> np.ndarray:
        """A linear model's (outputs, features), for the user's columns and not our components."""
        return of_matrix if self.basis is None else of_matrix @ self.basis.T

    def _unimputed(self, X: Any) -> np.ndarray:
        if self.encoder is not None:
            frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
            return self.encoder.transform(frame.set_axis(self.columns or _names(frame), axis=1))
        x = _checked(_with_numbers(X))
        if self.basis is not None:
            return x @ self.basis
        return x.toarray() if sparse.issparse(x) else x


def _names(frame: pd.DataFrame) -> list[str]:
    return list(map(str, frame.columns))


def _checked(X: Any) -> Any:
    from sklearn.utils import check_array  # a slow import, which `wgdro train` does not need

    floats = [np.float64, np.float32]
    return check_array(X, "csr", dtype=floats, ensure_all_finite="allow-nan", input_name="X")


def _with_numbers(X: Any, keeps_codes: bool = False) -> Any:
    """A column of numbers counts as that, even if it is stored as text or as categories."""
    if not _has_text(X):
        return X
    X = X.copy(deep=False)
    for position, (_, column) in enumerate(list(X.items())):
        if column.dtype.kind == "O" and not (keeps_codes and has_leading_zeros(column)):
            with suppress(TypeError, ValueError):
                X.isetitem(position, column.to_numpy(object, na_value=np.nan).astype(float))
    return X


def _has_text(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and any(dtype.kind not in "biufc" for dtype in X.dtypes)


def _sparse_basis(x: Any, n_components: int) -> np.ndarray | None:
    from sklearn.utils.extmath import randomized_svd

    if x.shape[0] * x.shape[1] <= _MOST_CELLS_MADE_DENSE or x.shape[1] <= n_components:
        return None
    if np.isnan(x.data).any():
        raise InputError("X is a large sparse matrix, and holds NaN. Fill in the missing values")
    largest = abs(x).max(axis=0).toarray().ravel()
    scale = np.divide(1, largest, out=np.zeros_like(largest), where=largest > 0)
    scaled = x @ sparse.diags_array(scale)
    return randomized_svd(scaled, n_components, n_iter=2, random_state=0)[2].T * scale[:, None]
