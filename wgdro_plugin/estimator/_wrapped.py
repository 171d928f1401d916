"""The user's own scikit-learn model, inside ours."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from wgdro_plugin._errors import InputError
from wgdro_plugin.estimator._accepted import accepted_names, parts_of
from wgdro_plugin.estimator._arguments import Array
from wgdro_plugin.models._quantile_binning import quantile_binned
from wgdro_plugin.tables import is_encodable


def check_estimator(estimator: Any, is_numeric: bool) -> None:
    """Refuse a model that sample weights cannot drive."""
    kind = "regressor" if is_numeric else "classifier"
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(
            f"estimator must be a scikit-learn {kind}, such as Model(), not {estimator!r}"
        )
    if any(isinstance(part, BaseSearchCV) and not part.refit for part in parts_of(estimator)):
        raise InputError("a search with refit=False cannot predict. Leave refit on")
    estimator = _final(estimator)
    name = type(estimator).__name__
    is_other = is_classifier if is_numeric else is_regressor
    if not hasattr(estimator, "predict") or (
        hasattr(estimator, "__sklearn_tags__") and is_other(estimator)
    ):
        raise InputError(f"{name} is no {kind}. Give one as the estimator")
    if not _takes_weights(estimator):
        raise InputError(f"{name}.fit takes no sample_weight. Choose an estimator that does")


def _final(estimator: Any) -> Any:
    """The model inside any pipelines and searches."""
    while isinstance(estimator, Pipeline | BaseSearchCV):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
    return estimator


def _takes_weights(model: Any) -> bool:
    parameters = signature(model.fit).parameters
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    return "sample_weight" in parameters or takes_any


def reader_for(estimator: Any, X: Array, y: Array) -> tuple[Any, Array]:
    """For texts, which only the user's pipeline can read: its first steps, and their output."""
    while isinstance(estimator, BaseSearchCV):
        estimator = estimator.estimator
    if isinstance(estimator, Pipeline) and len(estimator) > 1:
        if isinstance(X, pd.DataFrame):
            is_readable = is_encodable(X)
        else:
            is_readable = len(X.shape if hasattr(X, "shape") else np.shape(X[:1])) == 2
        if not is_readable:
            reader = clone(estimator[:-1])
            return reader, reader.fit_transform(X, y)
    return None, X


def with_validation_data(
    params: Mapping[str, Any],
    estimator: Any,
    X: Array,
    as_input: Callable[[Array], Array],
    as_targets: Callable[[Array], Array],
) -> dict[str, Any]:
    """`params`, with the rows for early stopping in the form that the training rows get."""

    def converted(name: str, value: Any) -> Any:
        step, _, name = name.rpartition("__")

        def inputs(x: Array) -> Array:
            # A pipeline's step may be given rows that the user has transformed already.
            is_raw = hasattr(x, "columns") and list(x.columns) == list(getattr(X, "columns", ()))
            return as_input(x) if is_raw or not step else x

        if name == "sample_weight":
            raise InputError("fit_params holds sample_weight. Give it as fit(sample_weight=...)")
        if name == "categorical_feature" and isinstance(value, list):
            return accepted_names(estimator, value)
        if name == "eval_set":
            pairs = [value] if isinstance(value, tuple) else value
            return [(inputs(x), as_targets(y)) for x, y in pairs]
        if name in ("X_val", "eval_X", "y_val", "eval_y"):
            convert = inputs if "X" in name else as_targets
            is_several = name.startswith("eval") and isinstance(value, tuple)
            return tuple(map(convert, value)) if is_several else convert(value)
        return value

    return {name: converted(name, value) for name, value in params.items() if value is not None}


@dataclass(frozen=True)
class Fitter:
    """Fits copies of the estimator to some of the rows."""

    estimator: Any
    X: Array
    y: np.ndarray
    seed: int
    params: Mapping[str, Any]

    def inputs(self, rows: np.ndarray) -> Array:
        return _safe_indexing(self.X, rows)

    def fit(self, rows: np.ndarray, weights: np.ndarray) -> Any:
        model, x = clone(self.estimator), self.inputs(rows)
        unseeded = [k for k, v in model.get_params().items() if v is None]
        model.set_params(**{k: self.seed for k in unseeded if k.split("__")[-1] == "random_state"})
        params = {
            name: _safe_indexing(value, rows) if self._is_by_row(name, value) else value
            for name, value in self.params.items()
        }
        if isinstance(model, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
            x = quantile_binned(x, model.max_bins)
        pipelines = [p for p in parts_of(model) if type(p) is Pipeline and hasattr(p, "predict")]
        for pipeline in pipelines:
            if _takes_weights(_final(pipeline)):
                pipeline.__class__ = _WeightedPipeline
        # With routing, every step of a pipeline would have to ask for the weights, or decline.
        with config_context(enable_metadata_routing=False):
            model.fit(x, self.y[rows], **params, **{_weight_name(model): weights})
        for pipeline in pipelines:
            pipeline.__class__ = Pipeline
        return model

    def _is_by_row(self, name: str, value: Any) -> bool:
        name = name.rpartition("__")[2]
        is_of_validation = name.endswith("_val") or "eval_" in name
        is_list = isinstance(value, Sized) and not isinstance(value, str | Mapping)
        return is_list and not is_of_validation and len(value) == len(self.y)


class _WeightedPipeline(Pipeline):
    """Searches, ensembles and calibrators use weights only if `fit` names them `sample_weight`.

    Fitted, it is a plain pipeline again, so that the user's model holds no class of ours.
    """

    def fit(self, X: Array, y: Array = None, sample_weight: Array = None, **params: Any) -> Self:
        self.__class__ = Pipeline
        return self.fit(X, y, **params, **{_weight_name(self): sample_weight})


def _weight_name(model: Any) -> str:
    if isinstance(model, Pipeline) and not isinstance(model, _WeightedPipeline):
        return f"{model.steps[-1][0]}__{_weight_name(model[-1])}"
    if isinstance(model, BaseSearchCV):
        return _weight_name(model.estimator)
    return "sample_weight"
