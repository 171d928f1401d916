"""A dataset's rows as a person sees them: images, texts or cells."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._arrays import read_arrays
from wgdro_plugin._render import render_page
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._image_files import fit_deep_scale, open_image
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._preprocessing import DeepScale
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data.loaders._answers import row_checks
from wgdro_plugin.data.loaders._columns import Columns
from wgdro_plugin.data.loaders._row_checks import RowChecks

RAW_ROWS = "These files hold raw rows of your data. Share them only as you would share the data."
_MOST_FEATURES = 40


@dataclass(frozen=True)
class RowViews:
    dataset: Dataset
    checks: RowChecks
    items: Images | Texts | None
    columns: list[str]  # those of the table that are shown: the inputs, then the target
    n_hidden: int  # features beyond those
    attribute: str  # its name, where it has one

    @classmethod
    def of(cls, dataset: Dataset, config: Config) -> "RowViews":
        options = typed(DataOptions, config)
        checks = row_checks(dataset, options)
        items = None if isinstance(dataset.inputs, np.ndarray) else dataset.inputs
        if checks.table is None:
            return cls(dataset, checks, items or _images_of(options.data, checks.n_rows), [], 0, "")
        return cls.of_table(dataset, checks, Columns.of(checks.table, options).roles, items)

    @classmethod
    def of_table(
        cls,
        dataset: Dataset,
        checks: RowChecks,
        roles: dict[str, list[str]],
        items: Images | Texts | None,
    ) -> "RowViews":
        inputs = roles["image"] or roles["text"] or roles["features"]
        columns = [*inputs[:_MOST_FEATURES], *roles["target"]]
        n_hidden = len(inputs[_MOST_FEATURES:])
        return cls(dataset, checks, items, columns, n_hidden, ", ".join(roles["attribute"]))

    @property
    def item_kind(self) -> str:
        return "path" if isinstance(self.items, Images) else "text"

    def cells(self, rows: np.ndarray) -> pd.DataFrame:
        """As text. The path or the text comes first, if there is one, and the target last."""
        if (table := self.checks.table) is not None:
            lines = self.dataset.lines
            assert lines is not None  # a forecast's row is shown by the line of its target
            cells = {name: table.typed(name)[lines[rows]].to_numpy() for name in self.columns}
        else:
            assert self.checks.targets is not None
            cells = {} if self.items is None else {self.item_kind: self.items.items[rows]}
            cells["class"] = self.checks.targets[rows]
        return pd.DataFrame(cells, dtype=object).map(lambda c: "" if pd.isna(c) else str(c))

    def places(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns by which every page and file names these rows."""
        lines = self.dataset.lines
        return {"row": rows} | ({} if lines is None else {"line": lines[rows]})

    def cards(self, rows: np.ndarray, side: int) -> list[dict[str, Any]]:
        """What a page shows of each row: its place, its cells, and any image or text."""
        cells, places = self.cells(rows), pd.DataFrame(self.places(rows))
        texts = cells.pop(cells.columns[0]) if isinstance(self.items, Texts) else None
        paths = self.items.items[rows] if isinstance(self.items, Images) else None
        scale = None if paths is None else fit_deep_scale(paths)  # so that brightness compares
        return [
            {
                "place": [(name, str(number)) for name, number in places.iloc[i].items()],
                "cells": list(cells.iloc[i].items()),
                "text": None if texts is None else texts[i],
                "image": None if paths is None else _thumbnail(paths[i], side, scale),
            }
            for i in range(len(rows))
        ]

    def render(self, template: str, **content: Any) -> str:
        about = {"name": self.dataset.name, "attribute": self.attribute, "n_hidden": self.n_hidden}
        return render_page(__package__, f"pages/{template}", **about | content)


def _images_of(features_file: str, n_rows: int) -> Images | None:
    """A features file may know where its images are."""
    paths = read_arrays(features_file, optional=["path"]).get("path", np.array([]))
    is_usable = paths.shape == (n_rows,) and Path(str(paths[0])).is_file()
    return Images(paths.tolist()) if is_usable else None


def _thumbnail(path: str, side: int, scale: DeepScale) -> str:
    """A JPEG, as a data URL."""
    image, buffer = open_image(path, scale), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
