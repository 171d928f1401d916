"""A dataset's rows as a person sees them: images, texts or cells."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from wgdro_plugin._arrays import read_arrays
from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data.loaders._answers import heading, row_checks
from wgdro_plugin.data.loaders._row_checks import RowChecks
from wgdro_plugin.data.loaders._table_dataset import column_roles

_MOST_COLUMNS = 40
_LONGEST_CELL = 5000  # characters; a spreadsheet holds 32,767


@dataclass(frozen=True)
class RowViews:
    dataset: Dataset
    config: Config

    @cached_property
    def checks(self) -> RowChecks:
        return row_checks(self.dataset, self.config)

    @cached_property
    def items(self) -> Images | Texts | None:
        """A features file may know where its images are."""
        if not isinstance(self.dataset.inputs, np.ndarray):
            return self.dataset.inputs
        if self.checks.table is not None:
            return None
        paths = read_arrays(self.config["data"], optional=["path"]).get("path", np.array([]))
        is_usable = paths.shape == self.dataset.y.shape and Path(str(paths[0])).is_file()
        return Images(paths.tolist()) if is_usable else None

    @property
    def item_kind(self) -> str:
        return "path" if isinstance(self.items, Images) else "text"

    @cached_property
    def columns(self) -> list[str]:
        """The table's columns that are shown. The target is last."""
        if self.checks.table is None:
            return []
        roles = column_roles(self.checks.table, self.config)
        inputs = roles["image"] or roles["text"] or roles["features"][:_MOST_COLUMNS]
        return [*inputs, *roles["target"]]

    def cells(self, rows: np.ndarray) -> dict[str, list[str]]:
        if (table := self.checks.table) is not None:
            cells = {heading(name): table.typed(name).iloc[rows] for name in self.columns}
        else:
            assert self.checks.targets is not None
            cells = {"class": pd.Series(self.checks.targets[rows])}
            if self.items is not None:
                cells = {self.item_kind: pd.Series(self.items.items[rows])} | cells
        return {
            name: ["" if pd.isna(cell) else str(cell)[:_LONGEST_CELL] for cell in column]
            for name, column in cells.items()
        }

    def lines(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """A column of the rows' lines in their table, if there is one."""
        return {} if self.dataset.lines is None else {"line": self.dataset.lines[rows]}

    def thumbnails(self, rows: np.ndarray, side: int) -> list[str] | None:
        if not isinstance(self.items, Images):
            return None
        return [thumbnail(path, side) for path in self.items.items[rows]]


def thumbnail(path: str, side: int) -> str:
    """A JPEG, in base 64."""
    image, buffer = open_image(path), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "JPEG")
    return base64.b64encode(buffer.getvalue()).decode()


def render(template: str, **content: Any) -> str:
    text = resources.files(__package__).joinpath(template).read_text("utf-8")
    return jinja2.Environment(autoescape=True).from_string(text).render(content)
