"""The steps of `wgdro retrain`: a table with the slice's attribute, questions, and a run."""

import hashlib
import io
import json
import shlex
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import atomic_write, check_format, parsing, write_json
from wgdro_plugin._settings import SEED, Config, typed
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.cli import _train
from wgdro_plugin.cli._evaluated_table import EvaluatedTable
from wgdro_plugin.cli._found_slices import FORMAT
from wgdro_plugin.cli._slice_comparison import compare
from wgdro_plugin.cli._slice_table import SliceTable
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data.loaders._answers import AnswerSheet
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.discovery._slice_rules import Rule
from wgdro_plugin.discovery._slices import Finding
from wgdro_plugin.labelling._choice import slice_questions
from wgdro_plugin.labelling._questions import Questions
from wgdro_plugin.labelling._row_views import RAW_ROWS, RowViews
from wgdro_plugin.tables import NA_WORDS, label_key, name_key
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._prediction import predict_table

_N_QUESTIONS = 100
_VALUES = ("like the slice", "unlike the slice")
_KEPT = ("backbone", "image_size", "as_feature", "decimal", "date_order", "missing_codes", "seed")
# These would change the rows or the attribute that the comparison relies on.
_FIXED = {"data", "dataset", "target", "attribute", "split_column", "hold_out", "time_column"}


@dataclass(frozen=True)
class Retraining:
    table: SliceTable
    config: Config  # of the evaluation
    findings: list[Finding]
    number: int  # of the slice, from 1
    folder: Path
    for_train: list[str]

    @classmethod
    def of(cls, file: Path, number: int, folder: Path, for_train: list[str]) -> "Retraining":
        """The search is repeated, because a slice's definition is not stored."""
        if fixed := _FIXED & {word.partition("=")[0][2:] for word in for_train if word[:2] == "--"}:
            raise InputError(f"--{min(fixed)} comes from the evaluation. Leave it out")
        with parsing(file, "Run `wgdro evaluate` again"):
            stored = json.loads(file.read_bytes())
            check_format(file, stored.get("format"), FORMAT)
            config, rows = stored["config"], [found["rows"] for found in stored["slices"]]
        if not 1 <= number <= len(rows):
            cure = f"Choose one from 1 to {len(rows)}" if rows else "None was beyond chance"
            raise InputError(f"{file} has no slice {number}. {cure}")
        table = SliceTable.of(EvaluatedTable.read(config))
        findings = table.findings() if table else []
        if table is None or [each.slice.rows.tolist() for each in findings] != rows:
            data = typed(DataOptions, config).data
            raise InputError(
                f"{data} no longer gives the slices of {file}. Run `wgdro evaluate` again"
            )
        return cls(table, config, findings, number, folder, for_train)

    @property
    def finding(self) -> Finding:
        return self.findings[self.number - 1]

    def run(self, values: Sequence[str] | None, labels: str | None, command: list[str]) -> None:
        is_rule = isinstance(self.finding.definition, Rule)
        if is_rule and (values or labels):
            raise InputError(
                f"slice {self.number} is a rule, which needs no answers. Leave out --values and "
                "--labels"
            )
        values = self._claim_folder(values)
        settings = self._write_data(is_rule)
        print(f"Slice {self.number}: {self.finding.slice.description}")
        if not is_rule:
            labels = settings["labels"] = labels or str(self._ask(settings, values))
        run = self._train(settings)
        predicted = predict_table(str(run), {"data": settings["data"]})["prediction"]
        print(compare(self.table, self.findings, self.number, predicted, run))
        print(f"The new model is in {run}, for `wgdro predict --run_dir`.")
        if labels and (sheet := AnswerSheet.read(labels)).person.isna().any():
            again = shlex.join(["wgdro", "retrain", *command, "--labels", "DOWNLOADED.csv"])
            print(
                f"\nIt rests on {sheet.person.count():,} confirmed answers and "
                f"{sheet.person.isna().sum():,} guesses, and confirmed ones do better. Say in "
                f"{self.folder / 'label.html'} which rows share what the slice's rows have in "
                f"common, whatever their class. Save the answers, and run:\n  {again}\n{RAW_ROWS}"
            )

    def _claim_folder(self, values: Sequence[str] | None) -> list[str]:
        """The attribute's values. Answers about one slice must not be taken for another's."""
        file, rows = self.folder / "slice.json", self.finding.slice.rows
        data = typed(DataOptions, self.config).data
        own = hashlib.sha256(repr([data, rows.tolist()]).encode()).hexdigest()
        if self.folder.is_file() or (self.folder.is_dir() and any(self.folder.iterdir())):
            try:
                stored = json.loads(file.read_bytes())
                if stored["slice"] == own and list(values or stored["values"]) == stored["values"]:
                    return list(stored["values"])
            except (OSError, ValueError, KeyError, TypeError):
                pass
            raise InputError(
                f"{self.folder} holds other files than those of this slice and these values. "
                "Choose another --output_dir, or move it away"
            )
        values = list(values or _VALUES)
        if len({*map(label_key, values)} - NA_WORDS) < 2:
            raise InputError("--values needs two names, and neither may read as a missing value")
        write_json(file, {"format": FORMAT, "slice": own, "values": values})
        return values

    def _write_data(self, is_rule: bool) -> dict[str, Any]:
        """Every row in its place, with the reserved ones in the test split. Returns its flags."""
        table, roles, file = self.table, self.table.columns.roles, self.folder / "data.parquet"
        inputs = [*table.inputs] if isinstance(table.inputs, pd.DataFrame) else []
        names = [*inputs, *roles["image"], *roles["text"], *roles["subject"], *roles["target"]]
        added: dict[str, np.ndarray] = {}
        settings: dict[str, Any] = {"data": str(file), "target": roles["target"][0]}
        settings["task"] = "regression" if table.failures.classes is None else "classification"
        settings |= table.columns.raw_input
        if roles["subject"]:
            settings["subject"] = roles["subject"][0]
        settings |= {name: self.config[name] for name in _KEPT if self.config.get(name)}
        if isinstance(table.inputs, Images):
            added[roles["image"][0]] = table.inputs.items
        split = table.dataset.split if "train" in table.dataset.split else "train"
        settings["split_column"] = _unused("split", names)
        added[settings["split_column"]] = np.where(table.reserved, "test", split)
        if is_rule:
            inside = self.finding.definition.scores(np.arange(len(table.reserved))) > 0
            settings["attribute"] = [_unused("slice", names)]
            added[settings["attribute"][0]] = np.where(inside, "inside", "outside")
        with atomic_write(file) as stream:
            table.columns.table.cells[names].assign(**added).to_parquet(stream, index=False)
        return settings

    def _ask(self, settings: dict[str, Any], values: list[str]) -> Path:
        """The file of answers. One that is there already may hold a person's, and stays."""
        if (file := self.folder / "answers.csv").exists():
            return file
        config = resolve_config(settings)
        dataset, label = load_dataset(config), self.finding.slice.label
        rows = dataset.rows("train")
        y, own = (0 * rows, 0) if label is None else (dataset.y[rows], dataset.classes.index(label))
        scores = self.finding.definition.scores(rows)
        chosen, guesses = slice_questions(scores, y, own, _N_QUESTIONS, SEED.of(config))
        views = replace(RowViews.of(dataset, config), attribute=f"what slice {self.number} shares")
        hints = {"model_answer": np.array([*values, ""])[guesses].tolist()}
        Questions(views, self.folder, None, values, SEED.of(config)).write(rows[chosen], hints)
        return file

    def _train(self, settings: dict[str, Any]) -> Path:
        """The run's folder, which is named by all that it depends on: no run replaces another."""
        if "attribute" in settings:  # exact labels; and a linear model cannot follow a rule
            is_table = isinstance(self.table.inputs, pd.DataFrame)
            usual = {"algorithm": "GroupDRO"} | ({"model": "boosted"} if is_table else {})
            is_chosen = any(word.startswith(("--algorithm", "--model")) for word in self.for_train)
            settings = settings | ({"algorithm": "GroupDRO"} if is_chosen else usual)
        words: list[str] = []
        for name, value in settings.items():
            words += [f"--{name}", *value] if isinstance(value, list) else [f"--{name}={value}"]
        words += self.for_train
        digest = hashlib.sha256(repr(words).encode())
        for name in ("data", "labels"):
            if name in settings and Path(settings[name]).is_file():
                digest.update(Path(settings[name]).read_bytes())
        run = self.folder / f"run_{digest.hexdigest()[:6]}"
        with redirect_stdout(io.StringIO()):  # its test rows include those that the search saw
            _train.main([*words, f"--output_dir={run}"])
        return run


def _unused(name: str, taken: Sequence[str]) -> str:
    keys = {*map(name_key, taken)}
    return next(
        own
        for own in (name, *(f"{name}_{i + 2}" for i in range(len(keys))))
        if name_key(own) not in keys
    )
