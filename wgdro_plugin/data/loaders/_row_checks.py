"""A short code for each row, by which an answer knows that its row is still the same."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.tables import ALL_NA_WORDS, Table, label_key

FORMAT = "w1"  # it also keeps a spreadsheet from reading a code as a number
FOR_CLASS = "class"  # ends the code of a row that was first asked for its class


def seed_in(code: str) -> str:
    """The seed of the split from which `wgdro label` chose the row, or ""."""
    parts = code.split("-")
    return parts[3] if len(parts) == 4 and parts[3].isdecimal() else ""


@dataclass(frozen=True)
class RowChecks:
    """A code has a part for a table's cells, and one for an image, a text or a row of features.

    The second survives a moved folder, and the first serves commands that read no image.
    """

    n_rows: int
    table: Table | None
    inputs: Inputs | None = None  # but not a table's features, whose encoding depends on the split
    targets: np.ndarray | None = None  # with `inputs`: each row's class name, or its number

    def codes(self, rows: np.ndarray, columns: Sequence[str]) -> list[str]:
        """`columns` are the table's. A seed may follow, as a further part."""
        parts = zip(_of_cells(self._cells(rows, columns)), self._of_inputs(rows), strict=True)
        return [f"{FORMAT}-{cells}-{inputs}" for cells, inputs in parts]

    def match(self, rows: np.ndarray, columns: Sequence[str], codes: Sequence[str]) -> np.ndarray:
        matches = np.zeros(len(rows), bool)
        exists = np.flatnonzero(rows < self.n_rows)
        for i, code in zip(exists.tolist(), self.codes(rows[exists], columns), strict=True):
            parts = zip(code.split("-")[1:], codes[i].split("-")[1:], strict=False)
            shared = [ours == theirs for ours, theirs in parts if ours and theirs]
            matches[i] = bool(shared) and shared[-1]
        return matches

    def columns_behind(
        self, rows: np.ndarray, codes: Iterable[str], candidates: Sequence[list[str]]
    ) -> list[str]:
        """The list of columns from which these rows' codes were made; if none, the first."""
        cells = self._cells(rows, sorted({name for names in candidates for name in names}))
        digests = {code.split("-")[1] for code in codes}
        fitting = (names for names in candidates if digests & {*_of_cells(cells[names])})
        return next(fitting, candidates[0])

    def _cells(self, rows: np.ndarray, columns: Sequence[str]) -> pd.DataFrame:
        if self.table is None:
            return pd.DataFrame(index=range(len(rows)))
        cells = {name: list(map(_plain, self.table.typed(name).iloc[rows])) for name in columns}
        return pd.DataFrame(cells, index=range(len(rows)))

    def _of_inputs(self, rows: np.ndarray) -> list[str]:
        if self.inputs is None or self.targets is None:
            return [""] * len(rows)
        inputs = self.inputs[rows]
        if isinstance(inputs, np.ndarray):
            contents = [hashlib.sha256(x.astype("<f4").tobytes()).hexdigest() for x in inputs]
        else:
            contents = inputs.digests()
        return [_digest([c, _plain(y)]) for c, y in zip(contents, self.targets[rows], strict=True)]


def _of_cells(cells: pd.DataFrame) -> list[str]:
    return [_digest(sorted(row)) if row else "" for row in cells.to_numpy().tolist()]


def _plain(cell: object) -> str:
    """The same for a cell that a spreadsheet or pandas has saved again."""
    key = label_key(cell)
    if key in ALL_NA_WORDS:
        return ""
    try:
        number = float(key.replace(",", "."))
    except ValueError:
        return key
    return f"{number:.15g}" if number.is_integer() else f"{number:.6g}"


def _digest(words: list[str]) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:10]
