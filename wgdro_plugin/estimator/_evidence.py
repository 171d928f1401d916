"""Votes, a proxy and verified values as Python users pass them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._arguments import warn_of_indexes
from wgdro_plugin.data._evidence_columns import EvidenceColumns
from wgdro_plugin.data._label_encoding import as_frame


def evidence_columns(y: Any, votes: Any, proxy: Any, checked: Any, known: Any) -> EvidenceColumns:
    given = {"votes": votes, "proxy": proxy, "checked": checked, "known": known}
    in_dictionaries = {
        f"{name}[{key!r}]": column
        for name, own in given.items()
        if isinstance(own, Mapping)
        for key, column in own.items()
    }
    warn_of_indexes(y=y, **given, **in_dictionaries)
    found = {name: {} if own is None else _columns(own, name) for name, own in given.items()}
    verified = (next(iter(found[name].values()), None) for name in ("checked", "known"))
    return EvidenceColumns([*found["votes"].values()], found["proxy"], *verified)


def check_not_among_features(
    evidence: EvidenceColumns, X: pd.DataFrame, as_feature: Collection[str]
) -> None:
    """It would confirm itself, and new rows would have to bring it."""
    for column in evidence.columns:
        name = column.name
        is_unasked = name in X.columns and name not in as_feature
        if is_unasked and np.array_equal(pd.factorize(X[name])[0], pd.factorize(column)[0]):
            raise InputError(
                f"column {name!r} is both in X and evidence about the attribute. Drop it from X. "
                f"If the model is to read it, pass as_feature={name!r}"
            )


def _columns(given: Any, name: str) -> dict[Any, pd.Series]:
    if isinstance(given, Mapping):
        if not all(map(pd.api.types.is_list_like, given.values())):
            raise InputError(f"{name} needs an entry for every row, with None where it is blank")
        columns = {key: as_frame(own, name).iloc[:, 0] for key, own in given.items()}
    else:
        frame = as_frame(given, name)
        if frame.shape[1] == 1 and frame.iloc[:, 0].map(pd.api.types.is_list_like).any():
            rows = (row if pd.api.types.is_list_like(row) else [row] for row in frame.iloc[:, 0])
            frame = pd.DataFrame([r if isinstance(r, dict) else dict(enumerate(r)) for r in rows])
        if frame.columns.has_duplicates:
            raise InputError(f"{name} has two columns of one name. Rename one")
        if name == "proxy" and frame.columns.equals(pd.RangeIndex(1)):
            raise InputError(
                "proxy is one column, and does not say which value it is the probability of. "
                "Name the value, as in proxy={1: probabilities}"
            )
        columns = dict(frame.items())
    if len(columns) > 1 and name in ("checked", "known"):
        raise InputError(f"{name} has {len(columns)} columns. Give one value for each row")
    return {
        key: column.reset_index(drop=True).rename(
            key if isinstance(key, str) else f"{name} {key}" if len(columns) > 1 else name
        )
        for key, column in columns.items()
    }
