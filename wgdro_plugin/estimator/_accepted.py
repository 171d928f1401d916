"""The form of X that a user's model accepts, from its tags and parameters."""

import re
from collections.abc import Iterator
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from wgdro_plugin.data._matrix import MatrixEncoding
from wgdro_plugin.estimator._arguments import Array

# No tag tells of either. The parameters are those of scikit-learn, XGBoost and CatBoost.
_CATEGORY_PARAMETERS = ("categorical_features", "enable_categorical", "cat_features")
_REFUSED_IN_NAMES = {"lightgbm": r'[][{}":,]', "xgboost": r"[][<]"}


def parts_of(estimator: Any) -> Iterator[Any]:
    """It, and every estimator inside it."""
    parts = (estimator, *estimator.get_params().values())
    return (part for part in parts if hasattr(part, "fit") and not isinstance(part, type))


def needs_encoding(estimator: Any, X: Array, encoding: MatrixEncoding) -> bool:
    """Whether X holds text, categories or missing values, or is sparse, and it takes no such X."""
    parts = list(parts_of(estimator))
    if encoding.basis is not None or any(map(_reads_columns, parts)):
        return False
    dtypes = X.dtypes if isinstance(X, pd.DataFrame) else ()
    others = [dtype for dtype in dtypes if dtype.kind not in "biuf"]
    if others or encoding.encoder:
        are_categories = others and all(isinstance(d, pd.CategoricalDtype) for d in others)
        return not (are_categories and _takes_categories(estimator))
    if sparse.issparse(X) and not get_tags(estimator).input_tags.sparse:
        return True
    return encoding.has_missing_codes or (
        bool(encoding.rules["gap_columns"]) and not _allows_nan(estimator)
    )


def as_given(estimator: Any, X: Array) -> Array:
    """In a form whose rows can be taken, and with no column name that its library refuses."""
    if sparse.issparse(X):
        return X.tocsr()
    if hasattr(X, "columns"):
        names = accepted_names(estimator, list(X.columns))
        if names != list(X.columns):
            frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X))
            return frame.set_axis(names, axis=1)
    return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)


def accepted_names(estimator: Any, names: list[Any]) -> list[Any]:
    """A refused character is written as in a URL, so that distinct names stay distinct."""
    parts = list(parts_of(estimator))
    refused = [_REFUSED_IN_NAMES[own] for own in map(_library, parts) if own in _REFUSED_IN_NAMES]
    if not refused or any(map(_reads_columns, parts)):
        return names
    pattern = re.compile("|".join(refused))
    return [
        pattern.sub(lambda found: f"%{ord(found[0]):02X}", name) if isinstance(name, str) else name
        for name in names
    ]


def _library(part: Any) -> str:
    """That of its class, or of the booster that its class derives from."""
    libraries = [kind.__module__.partition(".")[0] for kind in type(part).__mro__]
    return next((name for name in libraries if name in _REFUSED_IN_NAMES), libraries[0])


def _reads_columns(part: Any) -> bool:
    """Whether the user has said how the columns are prepared. We then leave X alone."""
    if isinstance(part, ColumnTransformer) or not hasattr(part, "__sklearn_tags__"):
        return True
    if not hasattr(part, "predict") and _library(part) != "sklearn":
        return True  # a user's own transformer seldom sets tags
    tags, named = get_tags(part), (getattr(part, name, False) for name in _CATEGORY_PARAMETERS)
    takes_text = tags.no_validation or tags.input_tags.string or tags.input_tags.categorical
    return takes_text or any(np.ndim(columns) > 0 for columns in named)


def _takes_categories(part: Any) -> bool:
    while isinstance(part, Pipeline | BaseSearchCV):
        part = _steps(part)[0] if isinstance(part, Pipeline) else part.estimator
    is_on = any(getattr(part, name, None) for name in _CATEGORY_PARAMETERS)
    return is_on or "categorical_feature" in signature(part.fit).parameters  # LightGBM's


def _allows_nan(estimator: Any) -> bool:
    """Pipelines and searches do not pass this tag on."""
    if isinstance(estimator, Pipeline):
        for step in _steps(estimator):
            if not _allows_nan(step):
                return False
            if hasattr(step, "missing_values"):  # an imputer
                break
        return True
    inner = getattr(estimator, "estimator", None)
    return get_tags(estimator).input_tags.allow_nan or (inner is not None and _allows_nan(inner))


def _steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]
