"""Where any model fails, without an attribute."""

import numpy as np
import pandas as pd
from scipy import sparse

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._arguments import native, warn_caller, warn_of_indexes
from wgdro_plugin.data._matrix import MatrixEncoding
from wgdro_plugin.data._units import checked_subjects, originals, units_of
from wgdro_plugin.discovery._slice_features import SliceFeatures
from wgdro_plugin.discovery._slices import Failures, Slice, search_slices
from wgdro_plugin.estimator._arguments import Array, Names, Seed, checked_target, given_settings
from wgdro_plugin.estimator._report import checked_predictions
from wgdro_plugin.reports import _outputs
from wgdro_plugin.tables import FeatureRule

_WORDS_OF_A_TEXT = 3  # on average; shorter strings are categories


def find_slices(
    y: Array,
    y_pred: Array,
    X: Array,
    *,
    subjects: Array = None,
    as_feature: Names = None,
    task: str | None = None,
    random_state: Seed = 0,
) -> list[Slice]:
    """The coherent sets of rows on which any model does worse than on the rest of their class.

    They are found on half of the rows and measured on the others, and listed worst first. The
    list is empty where none is beyond chance.

    Parameters
    ----------
    y, y_pred
        The true and the predicted classes or numbers, of rows that the model has not seen.
    X
        A table, a matrix such as an embedding of images, or a list of texts. It need not be what
        the model reads.
    subjects, as_feature
        As in `WeightedGroupDROClassifier.fit`. A subject's rows stay in one half, and count once.
    task
        "classification" or "regression". By default it is read from `y` and `y_pred`.
    random_state
        It draws the halves.

    Notes
    -----
    Each class is halved, and the first half proposes up to three slices of 8 rows or more.

    Rules have up to three conditions. They come from a beam search over quantiles, categories,
    missing values or the 1,000 commonest words. A rule's worth is its log-likelihood ratio, less
    the logarithm of the number of possible conditions for each that it has, times its excess of
    misses.

    Directions are tried from 10 numeric columns on, and replace rules over them past 100. Each is
    a ridge from principal components to the misses (Jain et al. 2022), cut at 15% of the class or
    less, and separate clusters of misses get one each. A row is scored by a fold that has not seen
    it, so its own miss never puts it in a slice.

    The second half measures. Fisher's one-sided test against the rest of the class must pass at
    2.5%, divided by the number of proposals. The intervals are Clopper and Pearson's at that
    level, and a subject counts once, by Kish's effective size. A numeric target is one class, with
    absolute errors and Welch's test.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from wgdro_plugin import find_slices
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.integers(20, 80, 2000), "site": rng.choice([*"abc"], 2000)})
    >>> y = rng.integers(0, 2, 2000)
    >>> y_pred = np.where((X["age"] > 60) & (X["site"] == "b"), 0, y)
    >>> for found in find_slices(y, y_pred, X):
    ...     print(found.description, found.accuracy)
    y=1, age > 60 and site = b 0.0
    """
    warn_of_indexes(y=y, y_pred=y_pred, X=X, subjects=subjects)
    X = _as_rows(X)
    predictions, is_numeric = checked_predictions(y, y_pred, task, X=X)
    targets = checked_target(y, is_numeric)
    classes, codes = None, np.zeros(len(targets), int)
    if not is_numeric:
        labels, codes = np.unique(targets, return_inverse=True)
        classes, targets = labels.tolist(), codes
    loss = _outputs.losses(predictions, targets, classes, warn_caller)
    rule = FeatureRule.of_frame(X, as_feature, has_subjects=subjects is not None)
    features, contents = _features(X, rule, targets)
    subjects = None if subjects is None else checked_subjects(subjects, len(targets))
    units = units_of(originals(contents, codes), subjects)
    name = own if isinstance(own := getattr(y, "name", None), str) and own else "y"
    failures = Failures(np.arange(len(targets)), codes, loss, units, classes, name)
    seed = given_settings("auto", random_state)["seed"]
    return [finding.slice for finding in search_slices(failures, features, seed)]


def _as_rows(X: Array) -> Array:
    """A frame, a sparse matrix or an array with two axes."""
    if isinstance(X := native(X), pd.Series):
        return X.to_frame(X.name or "x0")
    if isinstance(X, pd.DataFrame) or sparse.issparse(X):
        return X
    array = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if not array.ndim or not array.size:
        raise InputError("X is empty. Give a table, a matrix or a list of texts")
    return array.reshape(len(array), -1)


def _features(X: Array, rule: FeatureRule, y: np.ndarray) -> tuple[SliceFeatures, Array]:
    """Also what tells the copies of a row."""
    if sparse.issparse(X):
        x = MatrixEncoding.fit(X, None, lambda frame: frame)[1]
        return SliceFeatures(matrix=x.__getitem__), x
    frame = pd.DataFrame(X).infer_objects()
    is_named = not isinstance(frame.columns, pd.RangeIndex)
    frame = frame if is_named else frame.add_prefix("x")
    if frame.shape[1] == 1 and frame.dtypes.iloc[0].kind == "O":
        texts = frame.iloc[:, 0].astype(object).fillna("").astype(str)
        if texts.str.count(r"\S+").mean() >= _WORDS_OF_A_TEXT:
            return SliceFeatures.of_texts(texts.tolist()), texts.tolist()
    if frame.columns.has_duplicates:
        raise InputError("X has two columns of one name. Rename one")
    if isinstance(X, pd.DataFrame):
        frame = rule.for_groups(frame, y, warn_caller)
    if not frame.shape[1]:
        raise InputError("X has no column that could define a slice. Give features, or texts")
    if np.isinf(frame.select_dtypes("floating").to_numpy(float, na_value=0)).any():
        raise InputError("X holds an infinite number. Replace it, with NaN if it is unknown")
    return SliceFeatures.of_table(frame, is_named), frame
