"""Model files: NumPy archives of plain arrays, with a JSON header. `save` states the format."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from trees._base import RegretModel
from trees._boosting import RegretBoosting, RegretBoostingClassifier, RegretBoostingRegressor
from trees._engine.oblique import NO_DIRECTIONS
from trees._engine.state import LEAF
from trees._engine.tree import NODE_FIELDS, Tree
from trees._forest import RegretForestClassifier, RegretForestRegressor
from trees._single import RegretTreeClassifier, RegretTreeRegressor
from wgdro_plugin._errors import InputError
from wgdro_plugin._files import atomic_write, check_format
from wgdro_plugin._limits import check_archive

FORMAT = 1
_MODELS = {
    model.__name__: model
    for model in (
        RegretTreeClassifier,
        RegretTreeRegressor,
        RegretForestClassifier,
        RegretForestRegressor,
        RegretBoostingClassifier,
        RegretBoostingRegressor,
    )
}
_LABELS = ("classes_", "environments_", "feature_names_in_")
_INDICES = ("children_left", "children_right", "feature", "n_node_samples")
_TYPES = dict.fromkeys(_INDICES, np.int64) | {"missing_go_to_left": np.bool_}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError)


def save(model: Any, path: str | Path) -> None:
    """Write a fitted regret model to `path`, such as "model.npz".

    The file is a NumPy archive of these arrays (format 1):

    - ``header``: JSON bytes with `format`, `model`, `parameters`, `n_features`, `regret_weight`,
      `cv_losses` (null for a dropped weight), `unstable_features` (optional), `labels`, `sizes`
      (each tree's nodes and directions) and `table` (how the commands read and encode columns).
    - ``children_left``, ``children_right``, ``feature``, ``threshold``, ``missing_go_to_left``,
      ``gain``, ``n_node_samples``, ``weighted_n_node_samples`` and ``value``: the nodes of all
      trees, each tree in preorder. A leaf's children are -1.
    - ``directions``: oblique cuts, as terms of `feature`, `centre` and `coefficient`. With F
      features, feature F + d is the tree's direction d.

    Examples
    --------
    >>> from trees import RegretTreeClassifier, save
    >>> model = RegretTreeClassifier(regret_weight=0).fit([[0], [1]] * 30, ["no", "yes"] * 30)
    >>> save(model, "model.npz")
    """
    write_model(model, path, table=None)


def load(path: str | Path) -> Any:
    """The model that `save` or `python -m trees fit` wrote. No code from the file is run.

    A model from the command expects the encoded columns in `feature_names_in_`, so give raw tables
    to `python -m trees predict`.

    Examples
    --------
    >>> from trees import RegretTreeClassifier, load, save
    >>> model = RegretTreeClassifier(regret_weight=0).fit([[0], [1]] * 30, ["no", "yes"] * 30)
    >>> save(model, "model.npz")
    >>> load("model.npz").predict([[1]]).tolist()
    ['yes']
    """
    return read_model(path)[0]


def write_model(model: Any, path: str | Path, table: dict[str, Any] | None) -> None:
    """`table` says how the commands turn a table into this model's features."""
    if type(model) not in _MODELS.values():
        raise InputError(f"a {type(model).__name__} is not a regret model. Save it with joblib")
    check_is_fitted(model)
    parameters = model.get_params()
    if isinstance(model.random_state, np.random.RandomState):
        parameters["random_state"] = None
    header = {
        "format": FORMAT,
        "model": type(model).__name__,
        "parameters": parameters,
        "n_features": model.n_features_in_,
        "regret_weight": model.regret_weight_,
        "cv_losses": [
            [w, None if np.isinf(loss) else loss] for w, loss in model.cv_losses_.items()
        ],
        "unstable_features": model.unstable_features_,
        "labels": {name: _stored(getattr(model, name)) for name in _LABELS if hasattr(model, name)},
        "sizes": [[tree.node_count, len(tree.directions)] for tree in model._trees],
        "table": table,
    }
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(tree, name) for tree in model._trees])
        for name in (*NODE_FIELDS, "directions")
    }
    text = json.dumps(header, default=_plain).encode()
    with atomic_write(path) as file:
        np.savez_compressed(file, header=np.frombuffer(text, np.uint8), **arrays)


def _stored(labels: np.ndarray) -> dict[str, Any]:
    is_time = labels.dtype.kind == "M"
    return {
        "dtype": labels.dtype.str,
        "values": (labels.astype(str) if is_time else labels).tolist(),
    }


def _plain(value: object) -> object:
    """A label of a type that JSON lacks, such as a date, is kept as its text."""
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def read_model(path: str | Path) -> tuple[Any, dict[str, Any] | None]:
    try:
        check_archive(path, path)
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            check_format(path, header["format"], FORMAT)
            return _restored(header, archive), header["table"]
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a model of the trees package. "
            "Check the path, or fit and save the model again"
        ) from error


def _restored(header: dict[str, Any], archive: Any) -> RegretModel:
    model = _MODELS[header["model"]](**header["parameters"])
    model._validate_params()
    model.n_features_in_ = int(header["n_features"])
    model.regret_weight_ = header["regret_weight"]
    model.cv_losses_ = {w: np.inf if loss is None else loss for w, loss in header["cv_losses"]}
    model.unstable_features_ = header.get("unstable_features")
    for name in set(_LABELS) & set(header["labels"]):
        setattr(
            model, name, np.array(header["labels"][name]["values"], header["labels"][name]["dtype"])
        )
    node_stops, direction_stops = np.cumsum(header["sizes"], axis=0)[:-1].T
    arrays = [np.split(archive[f].astype(_TYPES.get(f, float)), node_stops) for f in NODE_FIELDS]
    arrays.append(np.split(archive["directions"].astype(NO_DIRECTIONS.dtype), direction_stops))
    model._trees = [Tree(*parts) for parts in zip(*arrays, strict=True)]
    has_shares = is_classifier(model) and not isinstance(model, RegretBoosting)
    n_outputs = len(header["labels"]["classes_"]["values"]) if has_shares else 1
    if not all(_is_sound(tree, model.n_features_in_, n_outputs) for tree in model._trees):
        raise ValueError("a tree points outside itself")
    return model


def _is_sound(tree: Tree, n_features: int, n_outputs: int) -> bool:
    """The kernels check no bounds, so every index in a file is checked here."""
    count, terms = tree.node_count, tree.directions["feature"]
    shapes = {getattr(tree, name).shape for name in NODE_FIELDS if name != "value"}
    if shapes != {(count,)} or tree.value.shape != (count, n_outputs) or terms.ndim != 2:
        return False
    inner = np.flatnonzero(tree.children_right != LEAF)
    children, feature = np.append(inner + 1, tree.children_right[inner]), tree.feature[inner]
    return bool(
        count > 0
        and np.array_equal(np.sort(children), np.arange(1, count))
        and np.array_equal(
            tree.children_left, np.where(tree.children_right == LEAF, LEAF, np.arange(count) + 1)
        )
        and (tree.children_right[inner] > inner).all()
        and ((feature >= 0) & (feature < n_features + len(terms))).all()
        and ((terms >= 0) & (terms < n_features)).all()
    )
