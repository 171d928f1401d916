"""The figures of a checkpoint on our datasets, and summary.json."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._dataset import SPLITS, Dataset
from wgdro_plugin.data._options import by_domain
from wgdro_plugin.groups._pipeline import Groups
from wgdro_plugin.hosts.domainbed._rows import Subset, outputs
from wgdro_plugin.hosts.domainbed._run import Run, tell
from wgdro_plugin.training._scoring import Scorer, scores_on_given_groups
from wgdro_plugin.training._summary import group_table


@dataclass(frozen=True)
class _Checkpoint:
    step: int
    score: float
    predictions: dict[str, np.ndarray]


class Evaluation:
    """Its three scores stand in for the host's accuracy."""

    def __init__(self, dataset: Dataset, test: Subset, run: Run) -> None:
        self.dataset, self.run = dataset, run
        self.train = run.train
        self.test = self.train.held_out(dataset.inputs[test.rows], dataset.given(test.rows))
        self.examples = run.examples() | {"test": test}
        self.has_truth = scores_on_given_groups(dataset, run.config)
        if self.has_truth and not self.test.observed.labeled.any():
            raise InputError(
                f"no test row of {dataset.name} has an attribute, so it has no worst group. "
                "Label some of them"
            )
        self.latest: _Checkpoint | None = None
        self.best: _Checkpoint | None = None

    def select_by(self, groups: Groups, is_estimate: bool) -> None:
        self.groups, self.validation, self.is_estimate = groups, groups.validation, is_estimate

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.dataset, None if self.has_truth else self.groups.denoised)

    def training_accuracy(self, positions: np.ndarray, algorithm: Any, device: Any) -> float:
        correct = self._predictions("train", algorithm, device) == self.train.observed.y
        return float(correct[positions].mean())

    def validation_score(self, algorithm: Any, device: Any) -> float:
        return self.validation.score(self._predictions("val", algorithm, device))[0]

    def test_score(self, algorithm: Any, device: Any) -> float:
        predictions = self._predictions("test", algorithm, device)
        figure = "average_accuracy" if by_domain(self.run.config) else "worst_group_accuracy"
        return self.scorer.figures("test", predictions, self.test)[figure]

    def _predictions(self, split: str, algorithm: Any, device: Any) -> np.ndarray:
        draws = self.run.draws
        if not (self.run.args and draws.n_batches):  # another loop, whose steps we miss
            return self._predict(split, algorithm, device)
        if self.latest is None or self.latest.step != draws.step:
            predictions = {name: self._predict(name, algorithm, device) for name in SPLITS}
            score = self.validation.score(predictions["val"])[0]
            self.latest = _Checkpoint(draws.step, score, predictions)
            # The first of equals wins, as in the host's tables.
            if self.best is None or score > self.best.score:
                self.best = self.latest
            if draws.step == self.run.n_steps - 1:
                self._write_summary(self.best)
        return self.latest.predictions[split]

    @torch.no_grad()
    def _predict(self, split: str, algorithm: Any, device: Any) -> np.ndarray:
        algorithm.eval()
        logits = outputs(
            lambda x: algorithm.predict(x.to(device)).numpy(force=True),
            self.examples[split],
            self.run.n_workers,
        )
        algorithm.train()
        return self.validation.target.predictions(logits)

    def _write_summary(self, best: _Checkpoint) -> None:
        dataset = self.dataset
        memberships = self.groups.estimate.memberships if self.is_estimate else None
        splits = {"train": self.train, "test": self.test}
        summary = {
            "dataset": dataset.name,
            "classes": dataset.classes,
            "attribute_values": dataset.attribute_values,
            "selection": self.validation.describe() | {"score": best.score, "step": best.step},
            "fits_on_validation": False,
            **self.scorer.by_split(splits, best.predictions, self.validation, memberships),
        }
        self.run.save(self.groups, summary)
        tell(f"step {best.step} has the best {summary['selection']['description']}")
        print(group_table(summary))
