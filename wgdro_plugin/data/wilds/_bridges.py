"""What the `wilds` package needs in order to run offline, on current pandas and torch."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

if TYPE_CHECKING:
    from torch import Tensor


def import_wilds() -> ModuleType:
    """The package, without the thread that asks PyPI for a newer version."""
    with _module_replaced("outdated", None):  # WILDS then takes it for not installed
        return import_module("wilds")


@contextmanager
def _module_replaced(name: str, stand_in: Any) -> Iterator[None]:
    before = sys.modules.get(name)
    sys.modules[name] = stand_in
    try:
        yield
    finally:
        del sys.modules[name]
        if before is not None:
            sys.modules[name] = before


def _scatter(src: "Tensor", index: "Tensor", dim_size: int, reduce: str) -> "Tensor":
    """The one call that WILDS makes to torch_scatter."""
    assert reduce == "mean"
    sums = src.new_zeros(dim_size).index_add(0, index, src)
    return sums / index.bincount(minlength=dim_size).clamp(min=1)


@contextmanager
def scatter_available() -> Iterator[None]:
    """Lend WILDS a torch_scatter if there is none. Other libraries must not find it afterwards."""
    stand_in = _scatter_stand_in()
    with _module_replaced("torch_scatter", stand_in) if stand_in else nullcontext():
        yield


@cache
def _scatter_stand_in() -> SimpleNamespace | None:
    try:
        import_module("torch_scatter")
    except (ImportError, OSError):  # OSError: it was built for another torch
        return SimpleNamespace(scatter=_scatter)
    return None


@contextmanager
def pandas_1_behaviour() -> Iterator[None]:
    """The loaders put numbers in text columns, write into `.values` and mix time precisions."""
    import pandas as pd

    with ExitStack() as stack:
        stack.enter_context(patch.object(pd, "read_csv", partial(_read_as_objects, pd.read_csv)))
        to_datetime = partial(pd.to_datetime, format="ISO8601")
        stack.enter_context(patch.object(pd, "to_datetime", to_datetime))
        for kind in (pd.Series, pd.DataFrame):
            stack.enter_context(patch.object(kind, "values", _writable(kind.values)))
        yield


def _read_as_objects(read_csv: Any, *arguments: Any, **options: Any) -> Any:
    table = read_csv(*arguments, **options)
    return table.astype({name: object for name in table if table[name].dtype.kind == "O"})


def _writable(values: Any) -> property:
    def read(table: Any) -> Any:
        array = values.fget(table)
        return array.copy() if hasattr(array, "flags") and not array.flags.writeable else array

    return property(read)
