"""A run's predictions for its test rows, by which a sweep compares two runs row by row."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wgdro_plugin._arrays import read_arrays, write_arrays
from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import without_chosen_labels
from wgdro_plugin.migrations._steps import FORMAT

FILE = "test_predictions.npz"


def save_test_predictions(
    folder: Path, rows: np.ndarray, given: Observed, predictions: np.ndarray, has_own_groups: bool
) -> None:
    given = without_chosen_labels(given)
    # A benchmark's own groups may overlap, and are not stored.
    group = np.full(len(rows), MISSING) if has_own_groups else given.group
    subject = rows if given.subjects is None else given.subjects
    arrays = {"row": rows, "target": given.targets, "group": group, "subject": subject}
    write_arrays(folder / FILE, format=FORMAT, prediction=predictions, **arrays)


@dataclass(frozen=True)
class Predicted:
    row: np.ndarray
    target: np.ndarray  # class codes, or numbers
    group: np.ndarray  # as labelled, or MISSING
    subject: np.ndarray
    prediction: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> "Predicted | None":
        """None where the run kept none."""
        if not (folder / FILE).is_file():
            return None
        return cls(**read_arrays(folder / FILE, *cls.__annotations__))

    def has_rows_of(self, other: "Predicted") -> bool:
        return np.array_equal(self.row, other.row) and np.array_equal(self.target, other.target)
