"""What a new answers.csv keeps: the file of --labels, and all that a user added to the old one."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data.loaders._answers import ANSWERS, OWN_COLUMNS, AnswerSheet, distinct
from wgdro_plugin.labelling._row_views import RowViews
from wgdro_plugin.tables import label_key

NO_ROW = -1


@dataclass(frozen=True)
class KeptLines:
    """The lines' index is (row of the data or NO_ROW, what tells such lines apart)."""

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
