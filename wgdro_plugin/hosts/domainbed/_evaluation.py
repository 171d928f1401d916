"""The figures of a checkpoint on our datasets, and summary.json."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_json
from wgdro_plugin.data._dataset import SPLITS, Dataset
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.hosts.domainbed._rows import Rows, outputs
from wgdro_plugin.hosts.domainbed._run import Run, tell
from wgdro_plugin.training._scoring import Scorer
from wgdro_plugin.training._selection import Validation
from wgdro_plugin.training._summary import estimate_figures, group_table, summary_header


@dataclass(frozen=True)
class _Checkpoint:
    step: int
    score: float
    predictions: dict[str, np.ndarray]


class Evaluation:
    """Its three scores stand in for the host's accuracy."""

    def __init__(self, dataset: Dataset, test: Rows, run: Run, args: Namespace | None) -> None:
        self.dataset, self.run, self.args = dataset, run, args
        self.train, self.val = run.splits["train"], run.splits["val"]
        self.test = self.train.held_out(dataset.inputs[test.rows], dataset.given(test.rows))
        self.examples = run.examples | {"test": test}
        self.scorer = Scorer.of(dataset, self.train, run.config)
        if self.scorer.denoised is None and not self.test.observed.labeled.any():
            raise InputError(
                f"no test row of {dataset.name} has an attribute, so it has no worst group. "
                "Label some of them"
            )
        self.latest: _Checkpoint | None = None
        self.best: _Checkpoint | None = None
        self.select_by("observed")

    def select_by(
        self, rule: str, fitted: tuple[GroupEstimate, Denoiser | None] | None = None
    ) -> None:
        """`fitted` is what the algorithm made of the group labels, if anything."""
        self.has_estimate = fitted is not None
        fitted = fitted or (GroupEstimate(memberships=self.train.observed.one_hot()), None)
        config = self.run.config | {"selection": rule}
        self.estimate = fitted[0]
        self.validation = Validation.of(self.train, self.val, config, fitted)

    def training_accuracy(self, positions: np.ndarray, algorithm: Any, device: Any) -> float:
        correct = self._predictions("train", algorithm, device) == self.train.observed.y
        return float(correct[positions].mean())

    def validation_score(self, algorithm: Any, device: Any) -> float:
        return self.validation.score(self._predictions("val", algorithm, device))[0]

    def worst_test_group(self, algorithm: Any, device: Any) -> float:
        predictions = self._predictions("test", algorithm, device)
        return self.scorer.figures("test", predictions, self.test)["worst_group_accuracy"]

    def _predictions(self, split: str, algorithm: Any, device: Any) -> np.ndarray:
        draws = self.run.draws
        if not (self.args and draws and draws.n_batches):  # another loop, whose steps we miss
            return self._predict(split, algorithm, device)
        if self.latest is None or self.latest.step != draws.step:
            predictions = {name: self._predict(name, algorithm, device) for name in SPLITS}
            score = self.validation.score(predictions["val"])[0]
            self.latest = _Checkpoint(draws.step, score, predictions)
            # The first of equals wins, as in the host's tables.
            if self.best is None or score > self.best.score:
                self.best = self.latest
            if draws.step == self.run.n_steps - 1:
                self._write_summary(self.best, self.args)
        return self.latest.predictions[split]

    def _predict(self, split: str, algorithm: Any, device: Any) -> np.ndarray:
        algorithm.eval()
        logits = outputs(algorithm.predict, self.examples[split], device, self.run.n_workers)
        algorithm.train()
        return logits.argmax(1)

    def _write_summary(self, best: _Checkpoint, args: Namespace) -> None:
        dataset, scorer, predictions = self.dataset, self.scorer, best.predictions
        memberships = self.estimate.memberships if self.has_estimate else None
        summary = {
            **summary_header(self.run.config),
            "domainbed": {"args": vars(args), "hparams": self.run.hparams},
            "dataset": dataset.name,
            "classes": dataset.classes,
            "attribute_values": dataset.attribute_values,
            "selection": self.validation.describe() | {"score": best.score, "step": best.step},
            "fits_on_validation": False,
            **estimate_figures(self.estimate),
            **scorer.label_figures(self.train, memberships),
            "train": scorer.figures("train", predictions["train"], self.train),
            "val": self.validation.figures(predictions["val"], dataset.group_names),
            "test": scorer.figures("test", predictions["test"], self.test),
        }
        if dataset.official_metrics is not None:
            summary["official"] = {
                name: dataset.official_metrics(dataset.rows(name), predictions[name])
                for name in ("val", "test")
            }
        write_json(Path(args.output_dir) / "summary.json", summary)
        tell(f"step {best.step} has the best {summary['selection']['description']}")
        print(group_table(summary))
