"""Gradient-boosted trees on the features, with sample weights in the place of a loss."""

from typing import Any

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._settings import SEED, Config
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.algorithms._erm import ERM
from wgdro_plugin.algorithms._group_dro import GroupDRO
from wgdro_plugin.algorithms._weighted_erm import WeightedERM
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.groups._options import STEP_SIZE
from wgdro_plugin.models import _options
from wgdro_plugin.models._base import Candidate, Model
from wgdro_plugin.models._reweighting import MOST_ROUNDS, Committee, Reweighting
from wgdro_plugin.models._snapping import snapped
from wgdro_plugin.models._stored_trees import Arrays, as_arrays, tree_outputs
from wgdro_plugin.tables import originals

_CHECKED_ROWS = 50


@register
class Boosted(Model):
    seed, lr, weight_decay, steps = SEED, _options.LR, _options.WEIGHT_DECAY, _options.STEPS
    step_size = STEP_SIZE
    n_rounds = MOST_ROUNDS

    @staticmethod
    def check(train: Examples, config: Config) -> None:
        """Refuse what sample weights cannot express."""
        assert isinstance(train, Split)
        algorithm, observed = algorithm_class(config["algorithm"]), train.observed
        if len(np.unique(observed.y)) < observed.space.n_classes and observed.numbers is None:
            raise InputError("model boosted needs training rows of every class. Add some")
        is_weighing = algorithm.loss in (ERM.loss, WeightedERM.loss, GroupDRO.loss)
        if not is_weighing or algorithm.fits_on_validation:
            raise InputError(
                f"{algorithm.name} needs gradients, which model boosted has not. Choose ERM, "
                "ClassBalancedERM, WeightedERM, GroupDRO or one of the WGDRO algorithms"
            )
        for name in ("hard_max", "group_adjustment"):
            if config.get(name):
                raise InputError(f"{name} does not apply to model boosted. Leave it out")

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        x, observed = self.train.features, self.train.observed
        self.x, original = snapped(x), originals(x, observed.y)
        self.rounds = Reweighting(
            self._fit, x.__getitem__, observed, memberships, original, self.step_size, self.seed
        )

    def train_round(self, index: int) -> list[Candidate]:
        if (found := self.rounds.next_round()) is None:
            return []
        trees = self._stored(found.committee)
        predictions = self.target.predictions(tree_outputs(trees, self.val.features))
        weights = {f"trees.{name}": torch.tensor(array) for name, array in trees.items()}
        return [
            Candidate({"step": index + 1}, float(found.losses.max()), predictions, weights.copy)
        ]

    def state_dict(self) -> dict[str, Any]:
        return self.rounds.state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rounds.state = state

    def _fit(self, rows: np.ndarray, weights: np.ndarray) -> Any:
        observed = self.train.observed
        y, regression = observed.targets[rows], observed.space.regression
        # Its early stopping holds out a part of every class.
        may_stop = regression is not None or (np.bincount(y).min() > 1 and y.max() < len(y) / 20)
        model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
            learning_rate=self.lr,
            max_iter=self.steps or 100,
            l2_regularization=self.weight_decay or 0.0,
            early_stopping="auto" if may_stop and not self.steps else False,
            random_state=self.seed,
        )
        return model.fit(self.x[rows], y, sample_weight=weights)

    def _stored(self, committee: Committee) -> Arrays:
        members, x = committee.members, self.train.features[:_CHECKED_ROWS]
        trees = as_arrays(members, self.target.n_outputs)
        # The arrays come from private fields, which a later scikit-learn may change.
        raw = np.mean([getattr(m, "decision_function", m.predict)(x) for m in members], axis=0)
        raw = raw.reshape(len(x), -1)
        if not np.allclose(tree_outputs(trees, x)[:, -raw.shape[1] :], raw, atol=1e-6):
            raise InputError("this scikit-learn stores its trees in a new way. Upgrade wgdro")
        trees["bias"] += committee.offsets
        if regression := self.train.observed.space.regression:  # outputs are in standard units
            trees["bias"] = (trees["bias"] - regression.mean) / regression.scale
            trees["value"] /= regression.scale
        return trees
