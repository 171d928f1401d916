"""Noise by a transition matrix in a file."""

import warnings
from pathlib import Path

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._options import absolute_path
from wgdro_plugin.data.noise._base import GroupNoise


@register
class Matrix(GroupNoise):
    """Row i holds P(observed | true = i), over the attribute values or over the groups."""

    def corrupt(self, labels: Observed, rng: np.random.Generator) -> np.ndarray:
        matrix, space = read_matrix(self._argument), labels.space
        if len(matrix) not in (space.n_attributes, space.n_groups):
            raise InputError(
                f"the matrix in {self._argument} has {len(matrix)} rows. Give one for each of the "
                f"{space.n_attributes} attribute values, or of the {space.n_groups} groups"
            )
        of_groups = len(matrix) == space.n_groups
        bounds = matrix.cumsum(1)[labels.group if of_groups else labels.attribute]
        new = (bounds / bounds[:, -1:] > rng.random((len(labels), 1))).argmax(1)
        return new if of_groups else space.group_of(labels.y, new)

    @classmethod
    def _spelled(cls, argument: str) -> str:
        if not argument:
            raise InputError("group_noise matrix needs a file, such as matrix:flips.csv")
        return f"matrix:{absolute_path(argument)}"


def read_matrix(path: str) -> np.ndarray:
    if not Path(path).is_file():
        raise InputError(f"there is no matrix file {path}. Check the path")
    try:
        if path.casefold().endswith(".npy"):
            matrix = np.load(path, allow_pickle=False).astype(np.float64)
        else:
            text = Path(path).read_text("utf-8-sig").translate(str.maketrans(',;"', "   "))
            with warnings.catch_warnings(action="ignore"):  # of an empty file, refused below
                matrix = np.loadtxt(text.splitlines(), ndmin=2)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is no matrix. Write it with numpy.save, or as lines of numbers in UTF-8, "
            "without a header"
        ) from error
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(
            f"the matrix in {path} has shape {matrix.shape}. Make it square, with decimal points"
        )
    valid = (matrix >= 0).all(1) & (np.abs(matrix.sum(1) - 1) < 0.011)
    if not valid.all():
        raise InputError(
            f"row {np.argmin(valid) + 1} of the matrix in {path} is no distribution. A row is a "
            "true value: make it non-negative, with sum 1"
        )
    return matrix
