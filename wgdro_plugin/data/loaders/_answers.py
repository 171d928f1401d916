"""The file of answers that `--labels` names. docs/labelling.md describes its columns."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._labels import attribute_codes
from wgdro_plugin.data._observed import MISSING, Answers
from wgdro_plugin.data._options import is_table
from wgdro_plugin.data.loaders._row_checks import FORMAT, RowChecks
from wgdro_plugin.tables import Table, label_key, name_key, warn_once

OWN_COLUMNS = ("row", "answer", "model_answer", "given", "suggested", "line", "check")
_MOST_NAMED = 5
_SHOWN_AS = "data: "


def heading(column: str) -> str:
    """What the file calls a column of the data."""
    is_taken = name_key(column) in map(name_key, OWN_COLUMNS)
    return _SHOWN_AS + column if is_taken or not column[:1].isalnum() else column


def row_checks(dataset: Dataset, config: Config) -> RowChecks:
    table = Table(config["data"], config) if is_table(config) else None
    is_coded = table is not None and isinstance(dataset.inputs, np.ndarray)
    targets = np.array(dataset.classes)[dataset.y] if dataset.numbers is None else dataset.numbers
    return RowChecks(len(dataset.y), table, None if is_coded else dataset.inputs, targets)


def with_answers(dataset: Dataset, config: Config) -> Dataset:
    sheet = AnswerSheet.read(config["labels"])
    sheet.check_against(row_checks(dataset, config))
    attribute, values, answers = sheet.merged(dataset.attribute, dataset.attribute_values)
    can_be_scored = (answers.before[dataset.split == "test"] != MISSING).any()
    return replace(
        dataset,
        attribute=attribute,
        attribute_values=values,
        answers=answers,
        labels_are_true=bool(dataset.labels_are_true and can_be_scored),
    )


@dataclass(frozen=True)
class AnswerSheet:
    """Its series are indexed by the file's lines, and hold only the lines with an answer."""

    table: Table
    rows: pd.Series
    person: pd.Series  # NaN where only a model has answered
    model: pd.Series
    codes: pd.Series

    @classmethod
    def read(cls, path: str | Path) -> "AnswerSheet":
        if not Path(path).is_file():
            raise InputError(f"there is no file of answers {path}. `wgdro label` writes one")
        try:
            table = Table(path, {"header": "yes"})
        except InputError as error:
            cause = str(error).partition(". ")[0]  # the cures are flags that concern the data
            cure = "Save it as CSV UTF-8" if "utf-8" in cause else "Mend it, or save it anew"
            raise InputError(f"{cause}. {cure}") from error
        found = {name_key(name): name for name in table.cells}
        for name in ("row", "answer", "check"):
            if name not in found:
                raise InputError(
                    f"{path} has no column {name!r}. Fill in the answers.csv that `wgdro label` "
                    "or `wgdro audit` wrote, and keep its columns"
                )
        person = table.labels(found["answer"])
        guesses = found.get(name_key("model_answer"))
        model = table.labels(guesses) if guesses else person.where(np.zeros(len(person), bool))
        kept = person.notna() | model.notna()
        rows = _row_numbers(table.typed(found["row"])[kept], path)
        codes = table.typed(found["check"])[kept].fillna("").astype(str).str.strip().str.lower()
        return cls(table, rows, person[kept], model[kept], codes)

    def check_against(self, checks: RowChecks) -> None:
        path, own = self.table.path, [name_key(name) for name in OWN_COLUMNS]
        if self.rows.empty:
            raise InputError(
                f"{path} has no answer yet. Fill in its column 'answer', or give the answers.csv "
                "that the page saved, which is probably among your downloads"
            )
        if not (known := self.codes.str.startswith(f"{FORMAT}-")).all():
            raise InputError(
                f"{path}: the check at {self._place(known.idxmin())} is not one that this release "
                "writes. Restore it, or upgrade wgdro"
            )
        shown = [n.removeprefix(_SHOWN_AS) for n in self.table.cells if name_key(n) not in own]
        columns, lacking = [], []
        for name in shown if checks.table is not None else ():
            lacking.append(name)
            with suppress(InputError):  # it may be the labeller's own notes
                columns.append(checks.table.names.find(name, "data"))  # type: ignore[union-attr]
                lacking.pop()
        stale = self.rows[~checks.match(self.rows.to_numpy(), columns, self.codes.tolist())]
        if len(stale):
            named = [self._name(line, shown) for line in stale.index[:_MOST_NAMED]]
            more = f" and {len(stale) - _MOST_NAMED:,} more" * (len(stale) > _MOST_NAMED)
            gone = f" The data has no column {lacking[0]!r}." if lacking else ""
            raise InputError(
                f"{len(stale):,} of the {len(self.rows):,} answers in {path} no longer match their "
                f"rows: {'; '.join(named)}{more}.{gone} Give the data as it was when labelled, and "
                "keep all columns of the answers; or delete these lines"
            )

    def merged(
        self, attribute: np.ndarray, values: list[str]
    ) -> tuple[np.ndarray, list[str], Answers]:
        """The data's attribute and its values with these answers; a model's fill only its gaps."""
        before = attribute if values else np.full(len(attribute), MISSING)
        given, rows = self.person.fillna(self.model), self.rows.to_numpy()
        codes, names = attribute_codes([given.rename("answer")])
        position = {label_key(value): i for i, value in enumerate(values)}
        new = [name for name in names if label_key(name) not in position]
        position |= {label_key(name): len(values) + i for i, name in enumerate(new)}
        for name in new:
            if values or (codes == names.index(name)).sum() == 1:
                line = given.index[np.argmax(codes == names.index(name))]
                warn_once(
                    f"{self.table.path}: the answer {name!r} at {self._place(line)} is a new "
                    "value. Mend it if it is a slip"
                )
        codes = np.array([position[label_key(name)] for name in names])[codes]
        by_person = self.person.notna().to_numpy()
        after, asked, trusted = before.copy(), *np.zeros((2, len(before)), bool)
        for used in (~by_person & (before[rows] == MISSING), by_person):
            after[rows[used]], asked[rows[used]] = codes[used], True
        trusted[rows[by_person]] = True
        if (differs := by_person & (after[rows] != codes)).any():
            raise InputError(
                f"{self.table.path} has two different answers for row {rows[differs][0]}. Keep one"
            )
        return after, [*values, *new], Answers(asked, trusted, before)

    def _place(self, line: int) -> str:
        return f"{self.rows.index.name or 'row'} {line}"

    def _name(self, line: int, shown: list[str]) -> str:
        first = self.table.cells[heading(shown[0])][line] if shown else ""
        return f"row {self.rows[line]} ({str(first)[:60]!r}) at {self._place(line)}"


def _row_numbers(cells: pd.Series, path: str | Path) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce")
    if not (valid := (numbers >= 0) & (numbers % 1 == 0) & (numbers < 2**53)).all():
        line = valid.idxmin()
        raise InputError(
            f"{path}: the row at {cells.index.name or 'row'} {line} is {cells[line]!r}, not a row "
            "number. Restore it, or delete that line"
        )
    return numbers.astype(np.int64)
