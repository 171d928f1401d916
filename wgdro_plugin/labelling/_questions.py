"""Rows for a person to label: answers.csv, and the page that fills it in."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_text, written_together
from wgdro_plugin.data.loaders._answers import (
    ANSWERS,
    CHANCE,
    CLASS_ANSWER,
    CLASS_HINTS,
    HINTS,
    OWN_COLUMNS,
    POSSIBLE,
    AnswerSheet,
    distinct,
    heading,
    listed,
)
from wgdro_plugin.data.loaders._row_checks import FOR_CLASS
from wgdro_plugin.labelling._row_views import RowViews
from wgdro_plugin.tables import NA_WORDS, label_key, write_csv

NO_ROW = -1
_IMAGE_SIDE = 448
_LONGEST_CELL = 32_000  # characters; a spreadsheet holds 32,767


@dataclass(frozen=True)
class KeptLines:
    """What a new answers.csv keeps: the file of --labels, and all that a user added to the old one.

    The lines' index is (row of the data or NO_ROW, what tells such lines apart).
    """

    lines: pd.DataFrame  # NaN where blank
    data_names: dict[str, str]  # the data's name of each column that shows it
    notes: list[str]  # the user's own columns
    values: list[str]  # the possible answers so far, in the order of their keys
    asked: list[int]  # the rows that the file of --labels lists

    @classmethod
    def of(cls, views: RowViews, labels: str | None, replaced: Path) -> "KeptLines":
        """Of the file of --labels and the file to be `replaced`. It refuses to lose any work."""
        index = pd.MultiIndex.from_arrays([pd.Index([], dtype=int), pd.Index([], dtype=object)])
        kept = cls(pd.DataFrame(index=index, columns=OWN_COLUMNS, dtype=object), {}, [], [], [])
        if labels:
            kept = cls._read(AnswerSheet.read(labels), views, is_given=True)
        if not replaced.exists():
            return kept
        try:
            sheet = AnswerSheet.read(replaced)
        except InputError as error:
            raise InputError(f"{error}; or choose another --output_dir") from error
        if sheet.cells.index[0] > 3:  # a header, and perhaps a line that names the separator
            raise InputError(
                f"{replaced} has lines above its header, which a new file would not keep. Move "
                "them into a column of notes, or choose another --output_dir"
            )
        return kept._joined(cls._read(sheet, views, is_given=False), labels, replaced)

    @classmethod
    def _read(cls, sheet: AnswerSheet, views: RowViews, *, is_given: bool) -> "KeptLines":
        cells, checks = sheet.cells, views.checks
        rows, data_names = sheet.rows_within(checks.n_rows), sheet.data_columns(checks)
        if checks.table is None:
            data_names = {name: name for name in ("path", "text", "class") if name in cells}
        codes = cells["check"][rows.index]
        matches = checks.match(rows.to_numpy(), [*data_names.values()], codes.tolist())
        notes = [name for name in cells if name not in OWN_COLUMNS and name not in data_names]
        if not matches.any():  # the file is of other data, whose columns stand before the check
            notes = [name for name in cells.loc[:, "check":] if name in notes]
            rows = rows[:0]
        else:
            rows = rows[matches | (codes == "")]
        is_kept = (cells[[*ANSWERS, *notes]] != "").any(axis=1)
        is_kept |= ~cells["check"].str.match(r"w\d+-")  # a line that the user added
        is_kept |= cells.index.isin(rows.index) & is_given
        lines, row = cells[is_kept], rows.reindex(cells.index[is_kept], fill_value=NO_ROW)
        key = pd.Series(["\t".join(filter(None, line)) for line in lines.to_numpy()], lines.index)
        key = key.astype(object).where(row == NO_ROW, "")
        key += key.groupby([row, key]).cumcount().astype(str)
        values = distinct([*sheet.possible_answers, *sheet.person.fillna(sheet.model).dropna()])
        lines = (
            lines.where(lines != "")
            .astype(object)
            .set_axis(pd.MultiIndex.from_arrays([row.to_numpy(), key.to_numpy()]))
        )
        return cls(lines, data_names, notes, values, rows.tolist())

    def _joined(self, other: "KeptLines", labels: str | None, replaced: Path) -> "KeptLines":
        ours = self.lines.reindex(index=other.lines.index, columns=other.lines.columns)
        for column in [*ANSWERS, *other.notes]:
            for place, cell in other.lines[column].dropna().items():
                mine = ours[column][place]
                if pd.isna(mine) and column not in ANSWERS:
                    continue
                if pd.isna(mine) or label_key(mine) != label_key(cell):
                    row = other.lines["row"][place]
                    raise InputError(
                        f"{replaced} holds answers that would be lost: the {column} of row {row} "
                        f"is {cell!r} there, and not in {labels}. Copy the file that is right "
                        "over the other, or choose another --output_dir"
                        if labels
                        else f"{replaced} holds answers. Add --labels {replaced} to keep them and "
                        "ask about more rows, or choose another --output_dir"
                    )
        order = self.lines.index.append(other.lines.index).unique()
        columns = self.lines.columns.union(other.lines.columns, sort=False)
        return KeptLines(
            self.lines.reindex(index=order, columns=columns).astype(object).fillna(other.lines),
            other.data_names | self.data_names,
            list(dict.fromkeys([*self.notes, *other.notes])),
            self.values,
            self.asked,
        )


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
