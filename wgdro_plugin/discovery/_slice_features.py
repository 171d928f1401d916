"""What slices are made of: a table's columns, a text's words, or an embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wgdro_plugin.data._components import Components
from wgdro_plugin.discovery._slice_directions import Coordinates
from wgdro_plugin.discovery._slice_rules import BinnedColumn

_FEWEST_FOR_DIRECTIONS, _MOST_FOR_RULES = 10, 100  # columns of measurements
_MANY_VALUES = 12  # fewer are levels or codes
_MOST_WORDS, _FEWEST_TEXTS = 1000, 8
_N_TELLING, _N_EXAMPLES = 5, 3


@dataclass(frozen=True)
class SliceFeatures:
    columns: Sequence[BinnedColumn] = ()  # for rules
    matrix: Callable[[np.ndarray], np.ndarray] | None = None  # of some rows, for directions
    names: Sequence[str] = ()  # of the matrix's columns, where they mean something
    row_names: Sequence[str] = ()  # such as the files of images

    @classmethod
    def of_table(cls, frame: pd.DataFrame, is_named: bool = True) -> "SliceFeatures":
        is_number = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
        x = frame.loc[:, is_number].to_numpy(np.float64, na_value=np.nan)
        sample = np.sort(x[:: len(x) // 500 + 1], axis=0)
        is_measured = np.zeros(len(is_number), bool)
        is_measured[is_number] = (np.diff(sample, axis=0) > 0).sum(0) >= _MANY_VALUES
        if is_measured.sum() > _MOST_FOR_RULES:  # no three of them would say much
            is_measured |= is_number & (is_measured.mean() > 0.5) & (frame.dtypes.map(_is_float))
            columns = [BinnedColumn.of(column) for _, column in frame.loc[:, ~is_measured].items()]
        else:
            columns = [BinnedColumn.of(column) for _, column in frame.items()]
        if is_measured.sum() < _FEWEST_FOR_DIRECTIONS:
            return cls(columns)
        if (missing := np.isnan(x)).any():
            x = np.where(missing, np.nansum(x, 0) / np.maximum((~missing).sum(0), 1), x)
        names = list(map(str, frame.columns[is_number])) if is_named else []
        return cls(columns, x.__getitem__, names)

    @classmethod
    def of_texts(
        cls, texts: Sequence[str], embed: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> "SliceFeatures":
        from sklearn.feature_extraction.text import CountVectorizer

        counter = CountVectorizer(binary=True, max_features=_MOST_WORDS, dtype=np.int32)
        try:
            has = counter.fit_transform(texts).astype(np.uint8)
        except ValueError:  # no text has a word
            return cls((), embed)
        columns = [
            BinnedColumn(word, "word", codes, ())
            for word, codes in zip(counter.get_feature_names_out(), has.T.toarray(), strict=True)
            if np.count_nonzero(codes) >= _FEWEST_TEXTS
        ]
        return cls(columns, embed or (lambda rows: has[rows].toarray().astype(np.float32)))

    def coordinates(self, rows: np.ndarray) -> Coordinates | None:
        """In the principal components of `rows`, which are computed once."""
        if (matrix := self.matrix) is None:
            return None
        components = Components.fit(x := matrix(rows))
        z = components.transform(x)

        def of(wanted: np.ndarray) -> np.ndarray:
            if np.isin(wanted, rows).all():
                return z[np.searchsorted(rows, wanted)]
            return components.transform(matrix(wanted))

        return of

    def telling(self, inside: np.ndarray, rest: np.ndarray) -> list[str]:
        """The words, or else the named columns, that best tell `inside` from `rest`."""
        if words := [column for column in self.columns if column.kind == "word"]:
            has = (np.stack([word.codes[rows] for word in words], 1) for rows in (inside, rest))
            differences = _differences(*has)
            best = np.argsort(-differences)[:_N_TELLING]
            return [words[i].name for i in best if differences[i] > 0]
        if not self.names or self.matrix is None:
            return []
        differences = _differences(self.matrix(inside), self.matrix(rest))
        return [self.names[i] for i in np.argsort(-np.abs(differences))[:_N_EXAMPLES]]

    def describe(self, inside: np.ndarray, rest: np.ndarray) -> str:
        """A direction's slice in words. Its most typical rows come first in `inside`."""
        if not (telling := self.telling(inside, rest)):
            if self.row_names:
                return "like " + ", ".join(self.row_names[row] for row in inside[:2])
            return "like rows " + ", ".join(map(str, inside[:_N_EXAMPLES]))
        if not self.names or self.matrix is None:
            return "words such as " + ", ".join(f'"{word}"' for word in telling)
        is_higher = self.matrix(inside).mean(0) > self.matrix(rest).mean(0)
        sides = ("high" if is_higher[self.names.index(name)] else "low" for name in telling)
        return "mostly " + ", ".join(map(" ".join, zip(sides, telling, strict=True)))


def _is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f"


def _differences(inside: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Of each column's two means, in standard deviations."""
    return (inside.mean(0) - rest.mean(0)) / (np.vstack([inside, rest]).std(0) + 1e-12)
