"""The regressor."""

import numpy as np
from sklearn.base import RegressorMixin

from wgdro_plugin.estimator._arguments import Array
from wgdro_plugin.estimator._base import WeightedGroupDROBase


class WeightedGroupDRORegressor(RegressorMixin, WeightedGroupDROBase):
    """A regressor for the attribute value with the worst squared error, from imperfect attributes.

    Its parameters and attributes are those of `WeightedGroupDROClassifier`, but for `classes_`.
    `groups_` holds (None, attribute value), and `validation_score_` is minus the worst group's root
    mean squared error. In the estimate of groups and in splits, up to five quantile bands of the
    target take the classes' place.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin import WeightedGroupDRORegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2))
    >>> price, market = 10 + 3 * X[:, 0] + rng.normal(size=600), X[:, 1] > 0.5
    >>> model = WeightedGroupDRORegressor(random_state=0).fit(X, price, attributes=market)
    >>> model.predict([[0, 0], [1, 1]]).round()
    array([10., 13.])
    """

    _is_numeric = True

    def predict(self, X: Array) -> np.ndarray:
        """The predicted value."""
        return self._outputs(X).ravel()

    def _set_head(self, weight: np.ndarray, bias: np.ndarray) -> None:
        target = self._label_encoding.regression
        assert target is not None
        self.coef_, self.intercept_ = target.scale * weight[0], float(target.predictions(bias))
