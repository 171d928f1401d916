"""The user's own scikit-learn model, inside ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._matrix import MatrixEncoding
from wgdro_plugin.estimator._arguments import Array
from wgdro_plugin.models._quantile_binning import quantile_binned
from wgdro_plugin.tables import without_identifiers


def weight_parameter(estimator: Any, is_numeric: bool) -> str:
    """What its `fit` calls the sample weights. It refuses a model that we cannot drive."""
    prefix, kind = "", "regressor" if is_numeric else "classifier"
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(
            f"estimator must be a scikit-learn {kind}, such as Model(), not {estimator!r}"
        )
    while isinstance(estimator, Pipeline):
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
    name = type(estimator).__name__
    is_other = is_classifier if is_numeric else is_regressor
    if not hasattr(estimator, "predict") or (
        hasattr(estimator, "__sklearn_tags__") and is_other(estimator)
    ):
        raise InputError(f"{name} is no {kind}. Give one as the estimator")
    parameters = signature(estimator.fit).parameters
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    if "sample_weight" not in parameters and not takes_any:
        raise InputError(f"{name}.fit takes no sample_weight. Choose an estimator that does")
    return f"{prefix}sample_weight"


def reader_for(estimator: Any, X: Array, y: Array) -> tuple[Any, Array]:
    """For texts, which only the user's pipeline can read: its first steps, and their output."""
    if isinstance(estimator, Pipeline) and len(estimator) > 1:
        if isinstance(X, pd.DataFrame):
            is_readable = without_identifiers(X, lambda why: None).shape == X.shape
        else:
            is_readable = len(X.shape if hasattr(X, "shape") else np.shape(X[:1])) == 2
        if not is_readable:
            reader = clone(estimator[:-1])
            return reader, reader.fit_transform(X, y)
    return None, X


def as_given(X: Array) -> Array:
    """In a form whose rows can be taken."""
    if sparse.issparse(X):
        return X.tocsr()
    return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)


@dataclass
class Fitter:
    """Fits copies to some rows: of X as given, or of its encoding if the model refuses that."""

    estimator: Any
    X: Array
    y: np.ndarray
    weight_name: str
    seed: int
    encoding: MatrixEncoding
    encoded: np.ndarray
    more: Mapping[str, Any] = field(default_factory=dict)
    encodes: bool = False
    has_fitted: bool = False

    def inputs(self, rows: np.ndarray) -> Array:
        return self.encoded[rows] if self.encodes else _safe_indexing(self.X, rows)

    def fit(self, rows: np.ndarray, weights: np.ndarray) -> Any:
        try:
            model = self._fit(rows, weights)
        except (TypeError, ValueError) as error:
            if self.has_fitted or not self._encoding_may_help:
                raise
            self.encodes = True
            try:
                model = self._fit(rows, weights)
            except (TypeError, ValueError):
                raise error from None
        self.has_fitted = True  # all copies take one form
        return model

    @property
    def _encoding_may_help(self) -> bool:
        encoding = self.encoding
        has_names = isinstance(self.X, pd.DataFrame)  # some libraries refuse brackets in them
        return encoding.basis is None and bool(
            has_names or encoding.rules["gap_columns"] or sparse.issparse(self.X)
        )

    def _fit(self, rows: np.ndarray, weights: np.ndarray) -> Any:
        model = clone(self.estimator)
        unseeded = [k for k, v in model.get_params().items() if v is None]
        model.set_params(**{k: self.seed for k in unseeded if k.split("__")[-1] == "random_state"})
        more = {
            name: _safe_indexing(value, rows) if np.shape(value)[:1] == self.y.shape else value
            for name, value in self.more.items()
        }
        x = self.inputs(rows)
        if isinstance(model, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
            x = quantile_binned(x, model.max_bins)
        # With routing, every step of a pipeline would have to ask for the weights, or decline.
        with config_context(enable_metadata_routing=False):
            return model.fit(x, self.y[rows], **more, **{self.weight_name: weights})
