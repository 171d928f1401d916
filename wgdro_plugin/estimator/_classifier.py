"""The classifier."""

import numpy as np
from sklearn.base import ClassifierMixin

from wgdro_plugin.estimator._arguments import Array
from wgdro_plugin.estimator._base import WeightedGroupDROBase
from wgdro_plugin.models._calibration import Calibration, fit_calibration, probabilities


class WeightedGroupDROClassifier(ClassifierMixin, WeightedGroupDROBase):
    """A classifier for the worst (class, attribute) group, from imperfect attributes.

    Parameters
    ----------
    group_estimator
        "em" (the model of the labels), "xrm" (needs no attributes), "em_published", "smoothing",
        "few_label" (the thesis's), "given" (true attributes: plain Group DRO), or a plugin's name.
    estimator
        Any scikit-learn classifier or pipeline that takes sample weights. None trains our linear
        one, to which alone weight_decay, steps and validation_fraction apply.
    noise_model
        "auto" finds the kind of mistakes. "constant" looks only for those that fall anywhere, and
        "instance" takes the input to show the attribute. For "em".
    noise_rate
        The share of wrong labels, if you know it. For "em" and "em_published".
    step_size
        How fast weight moves to the worst group.
    weight_decay
        None chooses it on the validation rows.
    n_components
        Principal components kept. None keeps all up to 512 features, else 256.
    steps
        Full-batch gradient steps. None takes 100 for two classes, else 300.
    validation_fraction
        The share of rows held out where `fit` gets no validation data.
    random_state
        Seeds the folds and the validation split.

    Attributes
    ----------
    memberships_
        (rows, groups), for every row of X.
    groups_
        The (class, attribute value) of each of its columns.
    attribute_values_, noise_rate_, noise_rate_interval_, transition_, identifiable_
        As in `GroupEstimate`, but `noise_rate_` is NaN also where the method estimates none.
    class_noise_rate_, class_noise_rate_interval_, class_reliability_
        As in `GroupEstimate`: how many classes are wrong, and each row's chance to be right.
    by_attribute_, by_source_, identified_by_
        As in `GroupEstimate`.
    validation_score_
        The worst-group validation accuracy that chose the model.
    classes_, coef_, intercept_
        As in `LogisticRegression`.
    estimators_, offsets_
        With an `estimator`, in place of `coef_`: its fitted copies, and what is added to the mean
        of their log-probabilities.
    coef_names_
        The names of the columns of `coef_`. A category or a missing value has one of its own.

    Notes
    -----
    `X` may have missing values, be a frame with text columns, or be sparse. A missing number
    becomes the training mean, with a column that marks it. A sparse matrix of over 50 million
    cells is reduced to `n_components` singular vectors.

    An `estimator` is fitted three times in each of one to four rounds, each time without a third
    of the rows; `step_size=0` takes one round. The rows left out choose the round and the decision
    rule unless there is validation data, so `validation_score_` then flatters the model, as a
    search's `best_score_` does. A search is repeated for each copy, with the rows' weights. A
    `random_state` that you left unset is set from ours.

    An `estimator` gets `X` as you gave it, unless its scikit-learn tags say that it cannot take
    the text, missing values or sparse matrix at hand; it then gets our encoding. A pipeline with
    an encoder or a transformer of your own always gets `X`, and for free text the groups are
    estimated from its first steps' output. A character that LightGBM or XGBoost refuses in a
    column's name is written as in a URL.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin import WeightedGroupDROClassifier
    >>> rng = np.random.default_rng(0)
    >>> y, site = rng.integers(2, size=(2, 1000))
    >>> X = rng.normal(size=(1000, 2)) + 6 * np.column_stack([y, site])
    >>> noted = np.where(rng.random(1000) < 0.2, 1 - site, site)  # a fifth is wrong
    >>> model = WeightedGroupDROClassifier(random_state=0).fit(X, y, attributes=noted)
    >>> print(f"{model.noise_rate_:.1f}")
    0.2
    >>> model.predict([[0, 6], [6, 0]])
    array([0, 1])
    """

    _is_numeric = False
    _calibration: Calibration | None

    def decision_function(self, X: Array) -> np.ndarray:
        """The scores that `predict` decides by."""
        scores = self._outputs(X)
        scores = np.diff(scores, axis=1) if scores.shape[1] == 2 else scores
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Array) -> np.ndarray:
        """The class by the rule that serves the worst group. It need not be the likeliest."""
        best = self._logits(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Array) -> np.ndarray:
        """Calibrated on the held-out rows, so they hold for that mix of groups.

        `predict` serves the worst group, and so need not name the likeliest class.
        """
        return probabilities(self._logits(X), self._calibration)

    def _logits(self, X: Array) -> np.ndarray:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _set_head(self, weight: np.ndarray, bias: np.ndarray) -> None:
        binary = len(bias) == 2
        self.coef_ = np.diff(weight, axis=0) if binary else weight
        self.intercept_ = np.diff(bias) if binary else bias

    def _use_held_out(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self.classes_ = self._label_encoding.classes
        self._calibration = fit_calibration(outputs, y, weights)
