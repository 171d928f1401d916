"""Rows for a person to label: answers.csv, and the page that fills it in."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._files import write_text, written_together
from wgdro_plugin.data.loaders._answers import (
    CHANCE,
    CLASS_ANSWER,
    CLASS_HINTS,
    HINTS,
    OWN_COLUMNS,
    POSSIBLE,
    distinct,
    heading,
    listed,
)
from wgdro_plugin.data.loaders._row_checks import FOR_CLASS
from wgdro_plugin.labelling._kept_lines import NO_ROW, KeptLines
from wgdro_plugin.labelling._row_views import RowViews
from wgdro_plugin.tables import NA_WORDS, write_csv

_IMAGE_SIDE = 448
_LONGEST_CELL = 32_000  # characters; a spreadsheet holds 32,767


@dataclass(frozen=True)
class Questions:
    views: RowViews
    folder: Path
    labels: str | None = None  # the file of earlier answers
    values: Sequence[str] = ()  # possible answers, beside those that it and the data have
    seed: int | None = None  # of the split, if the rows are chosen from its training rows

    @property
    def sheet_file(self) -> Path:
        return self.folder / "answers.csv"

    @property
    def page_file(self) -> Path:
        return self.folder / "label.html"

    def kept(self) -> KeptLines:
        """It raises an InputError if `write` would lose any of a person's work."""
        return KeptLines.of(self.views, self.labels, self.sheet_file)

    def write(self, rows: np.ndarray, hints: Mapping[str, Sequence[str]]) -> None:
        """`hints` are columns for these rows. The lines of earlier files come before them."""
        kept = self.kept()
        values = distinct([*self.values, *kept.values, *self.views.dataset.attribute_values])
        sheet = self._sheet(kept, rows, hints, values)
        page = self._page(sheet, values)
        with written_together():
            write_csv(sheet, self.sheet_file)
            write_text(self.page_file, page)

    def _sheet(
        self,
        kept: KeptLines,
        rows: np.ndarray,
        hints: Mapping[str, Sequence[str]],
        values: list[str],
    ) -> pd.DataFrame:
        """Text, indexed by the data's rows or NO_ROW."""
        new = pd.DataFrame(hints, pd.MultiIndex.from_product([rows, ["0"]]), dtype=object)
        order = kept.lines.index.append(new.index).unique()
        sheet = kept.lines.reindex(order).fillna(new)
        sheet.update(new.filter([CHANCE]))  # a second draw raises the chances of the first
        sheet = sheet.droplevel(1).reset_index(names="_row")
        index = sheet.pop("_row").to_numpy(np.int64)
        asked, is_asked = index[index != NO_ROW], index != NO_ROW

        shown = self.views.cells(asked).map(_for_a_spreadsheet).set_axis(sheet.index[is_asked])
        headings = {name: heading(name, kept.notes) for name in shown}
        earlier = {old: headings[name] for old, name in kept.data_names.items() if name in shown}
        sheet = sheet.rename(columns=earlier)
        hinted = [name for name in HINTS if sheet[name].notna().any()]
        if sheet[[CLASS_ANSWER, *CLASS_HINTS]].notna().any(axis=None):
            hinted += [CLASS_ANSWER, *CLASS_HINTS]
        places = self.views.places(asked)
        columns = ["row", "answer", POSSIBLE, *hinted, *headings.values(), *[*places][1:], "check"]
        sheet = sheet.loc[:, ~sheet.columns.duplicated()].reindex(columns=[*columns, *kept.notes])
        sheet = sheet.astype(object).fillna(shown.rename(columns=headings)).fillna("")

        codes = self.views.checks.codes(asked, self.views.columns)
        own_seed = [] if self.seed is None else [str(self.seed)]
        is_for_class = _has(sheet, *CLASS_HINTS) & ~_has(sheet, "given")
        checks = [
            "-".join([code, *(old.split("-")[3:] if old else [FOR_CLASS] * flag or own_seed)])
            for code, old, flag in zip(
                codes, sheet["check"][is_asked], is_for_class[is_asked], strict=True
            )
        ]
        for name, cells in {**places, POSSIBLE: listed(values), "check": checks}.items():
            sheet.loc[is_asked, name] = cells
        return sheet.astype(str).set_axis(index)

    def _page(self, sheet: pd.DataFrame, values: list[str]) -> str:
        views, dataset = self.views, self.views.dataset
        rows = sheet.index[sheet.index != NO_ROW].unique().to_numpy()
        cards = views.cards(rows, _IMAGE_SIDE)
        ends = np.array([0, len(dataset.y) - 1])
        content = {
            "columns": list(sheet),
            "lines": sheet.to_numpy().tolist(),
            "shown": [name for name in sheet.loc[:, :"check"] if name not in OWN_COLUMNS],
            "rowOfLine": sheet.index.tolist(),
            "cards": [card | {"row": row} for card, row in zip(cards, rows.tolist(), strict=True)],
            "questions": _questions(sheet[sheet.index != NO_ROW]),
            "values": values,
            "classes": dataset.classes,
            "attribute": views.attribute,
            "blanks": sorted(NA_WORDS),
            # The browser's answers outlive this page: a later one in this folder finds them.
            "store": _digest([str(self.folder.resolve()), dataset.name, views.attribute]),
            "data": _digest([views.columns, views.checks.codes(ends, views.columns)]),
            "batch": _digest(sheet.to_numpy().tolist()),
        }
        return views.render("label.html.j2", content=content)


def _has(sheet: pd.DataFrame, *columns: str) -> pd.Series:
    """Per line: whether any of these cells is filled."""
    return (sheet.filter(columns) != "").any(axis=1)


def _questions(sheet: pd.DataFrame) -> list[str]:
    """As the page names them: the attributes, and then the classes."""
    of_attribute = ~sheet["check"].str.endswith(FOR_CLASS) | _has(sheet, "answer", *HINTS)
    of_class = _has(sheet, CLASS_ANSWER, *CLASS_HINTS)
    return [
        *(str(row) for row in sheet.index[of_attribute].unique()),
        *(f"{row} class" for row in sheet.index[of_class].unique()),
    ]


def _for_a_spreadsheet(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_CELL else f"{cell[:_LONGEST_CELL]} [cut: see label.html]"


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
