"""Rows for a person to label: answers.csv, and the page that fills it in."""

import base64
import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_text
from wgdro_plugin._settings import Config
from wgdro_plugin.data._answers import AnswerSheet, heading, row_checks
from wgdro_plugin.data._arrays import read_arrays
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._raw import Images, Texts
from wgdro_plugin.data._row_checks import RowChecks
from wgdro_plugin.data.images._files import open_image
from wgdro_plugin.tables import GAPS, label_key, write_csv

_MOST_COLUMNS = 40
_LONGEST_CELL = 5000  # characters; a spreadsheet holds 32,767
_IMAGE_SIDE = 448


@dataclass(frozen=True)
class Questions:
    dataset: Dataset
    config: Config
    folder: Path
    values: Sequence[str] = ()  # possible answers, beside those that the data has

    @property
    def sheet_file(self) -> Path:
        return self.folder / "answers.csv"

    @property
    def page_file(self) -> Path:
        return self.folder / "label.html"

    @cached_property
    def items(self) -> Images | Texts | None:
        """The rows' images or texts. A features file may know where its images are."""
        if not isinstance(self.dataset.inputs, np.ndarray):
            return self.dataset.inputs
        if self._checks.table is not None:
            return None
        paths = read_arrays(self.config["data"], optional=["path"]).get("path", np.array([]))
        is_usable = paths.shape == self.dataset.y.shape and Path(str(paths[0])).is_file()
        return Images(paths.tolist()) if is_usable else None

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
        shown = self._shown(rows)
        lines = {} if self.dataset.lines is None else {"line": self.dataset.lines[rows]}
        checks = self._checks.codes(rows, self._columns)
        columns = {"row": rows, **asked.to_dict("list"), **shown, **lines, "check": checks}
        sheet = pd.DataFrame(columns)
        page = self._page(sheet, list(shown))
        write_csv(sheet, self.sheet_file)
        write_text(self.page_file, page)

    @cached_property
    def _checks(self) -> RowChecks:
        return row_checks(self.dataset, self.config)

    @cached_property
    def _earlier(self) -> pd.DataFrame:
        """The answers of --labels, by row."""
        if not self.config.get("labels"):
            return pd.DataFrame({"answer": []}, dtype=object)
        sheet = AnswerSheet.read(self.config["labels"])
        answers = pd.DataFrame({"answer": sheet.person, "model_answer": sheet.model})
        return answers.groupby(sheet.rows.to_numpy(), sort=False).first().fillna("")

    @cached_property
    def _columns(self) -> list[str]:
        """The table's columns that a person sees, and that the check covers. The target is last."""
        table, made = self._checks.table, self.dataset.preprocessing
        if table is None:
            return []
        wanted = {role: self.config.get(role) or [] for role in ("attribute", "drop")}
        wanted["target"] = [self.config["target"]]
        roles = table.roles(wanted)
        raw = made.get("image_column") or made.get("text_column")
        split = label_key(self.config.get("split_column") or "split")
        features = [name for name in roles["features"] if label_key(name) != split]
        return [*([raw] if raw else features[:_MOST_COLUMNS]), *roles["target"]]

    def _shown(self, rows: np.ndarray) -> dict[str, list[str]]:
        if (table := self._checks.table) is not None:
            cells = {heading(name): table.typed(name).iloc[rows] for name in self._columns}
        else:
            assert self._checks.targets is not None
            cells = {"class": pd.Series(self._checks.targets[rows])}
            if self.items is not None:
                name = "path" if isinstance(self.items, Images) else "text"
                cells = {name: pd.Series(self.items.items[rows])} | cells
        return {
            name: ["" if pd.isna(cell) else str(cell)[:_LONGEST_CELL] for cell in column]
            for name, column in cells.items()
        }

    def _page(self, sheet: pd.DataFrame, shown: list[str]) -> str:
        known = [*self.values, *self.dataset.attribute_values]
        values = {label_key(value): value for value in reversed(known)}
        cells = sheet.astype(str).to_numpy().tolist()
        content: dict[str, Any] = {
            "columns": list(sheet),
            "cells": cells,
            "shown": shown,
            "values": list(dict.fromkeys(values[label_key(value)] for value in known)),
            "gaps": sorted(GAPS),
            "isText": isinstance(self.items, Texts),
            "store": hashlib.sha256(json.dumps([cells, known]).encode()).hexdigest()[:24],
        }
        if isinstance(self.items, Images):
            paths = self.items.items[sheet["row"]]
            content["images"] = [thumbnail(path, _IMAGE_SIDE) for path in paths]
        return render("label.html.j2", name=self.dataset.name, content=content)


def render(template: str, **content: Any) -> str:
    text = resources.files(__package__).joinpath(template).read_text("utf-8")
    return jinja2.Environment(autoescape=True).from_string(text).render(content)


def thumbnail(path: str, side: int) -> str:
    """A JPEG, in base 64."""
    image, buffer = open_image(path), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "JPEG")
    return base64.b64encode(buffer.getvalue()).decode()
