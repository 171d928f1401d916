"""Rows for a person to label: answers.csv, and the page that fills it in."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_text
from wgdro_plugin.backbones._inputs import Texts
from wgdro_plugin.data.loaders._answers import AnswerSheet
from wgdro_plugin.labelling._row_views import RowViews, render
from wgdro_plugin.tables import NA_WORDS, label_key, write_csv

_IMAGE_SIDE = 448


@dataclass(frozen=True)
class Questions(RowViews):
    folder: Path
    values: Sequence[str] = ()  # possible answers, beside those that the data has

    @property
    def sheet_file(self) -> Path:
        return self.folder / "answers.csv"

    @property
    def page_file(self) -> Path:
        return self.folder / "label.html"

    def would_lose_answers(self) -> bool:
        """Whether answers.csv holds a person's work that `write` would not carry over."""
        if not self.sheet_file.exists():
            return False
        try:
            sheet = AnswerSheet.read(self.sheet_file)
        except InputError:
            return True
        carried = self._earlier["answer"]
        answers = zip(sheet.rows, sheet.person, strict=True)
        return any(
            label_key(answer) != label_key(carried.get(row, ""))
            for row, answer in answers
            if pd.notna(answer)
        )

    def write(self, rows: np.ndarray, hints: Mapping[str, Sequence[str]]) -> None:
        """`hints` are columns for these rows. The answers of --labels come before them."""
        new = pd.DataFrame({"answer": "", **hints}, index=rows)
        asked = pd.concat([self._earlier, new[~new.index.isin(self._earlier.index)]]).fillna("")
        asked = asked.loc[:, (asked != "").any() | (asked.columns == "answer")]
        rows = asked.index.to_numpy(np.int64)
        shown, lines = self.cells(rows), self.lines(rows)
        checks = self.checks.codes(rows, self.columns)
        columns = {"row": rows, **asked.to_dict("list"), **shown, **lines, "check": checks}
        sheet = pd.DataFrame(columns)
        page = self._page(sheet, list(shown))
        write_csv(sheet, self.sheet_file)
        write_text(self.page_file, page)

    @cached_property
    def _earlier(self) -> pd.DataFrame:
        """The answers of --labels, by row."""
        if not self.config.get("labels"):
            return pd.DataFrame({"answer": []}, dtype=object)
        sheet = AnswerSheet.read(self.config["labels"])
        answers = pd.DataFrame({"answer": sheet.person, "model_answer": sheet.model})
        return answers.groupby(sheet.rows.to_numpy(), sort=False).first().fillna("")

    def _page(self, sheet: pd.DataFrame, shown: list[str]) -> str:
        known = [*self.values, *self.dataset.attribute_values]
        values = {label_key(value): value for value in reversed(known)}
        cells = sheet.astype(str).to_numpy().tolist()
        content: dict[str, Any] = {
            "columns": list(sheet),
            "cells": cells,
            "shown": shown,
            "values": list(dict.fromkeys(values[label_key(value)] for value in known)),
            "gaps": sorted(NA_WORDS),
            "images": self.thumbnails(sheet["row"].to_numpy(), _IMAGE_SIDE),
            "isText": isinstance(self.items, Texts),
            "store": hashlib.sha256(json.dumps([cells, known]).encode()).hexdigest()[:24],
        }
        return render("label.html.j2", name=self.dataset.name, content=content)
