"""A small model of each class, and where the stored one is."""

from pathlib import Path

import pytest
from sklearn.base import is_classifier

import trees

FIXTURES = Path(__file__).parents[1] / "fixtures" / "trees"
MODELS = [
    trees.RegretTreeClassifier(max_depth=6),
    trees.RegretTreeRegressor(max_depth=6),
    trees.RegretForestClassifier(5),
    trees.RegretForestRegressor(5),
    trees.RegretBoostingClassifier(8, learning_rate=0.4),
    trees.RegretBoostingRegressor(8, learning_rate=0.4),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)
