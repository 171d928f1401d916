"""What happens when one of WILDS's programs imports `wilds`. None of it changes a stock figure.

These bridges, with those of `_trainer` and `data.wilds._bridges`, let it run on current libraries:
- A missing `transformers.AdamW` becomes torch's, with the old defaults. That adds ε after the bias
  correction, so figures differ slightly from those under old transformers.
- A checkpoint holds a float in place of a NumPy number, which torch would refuse to load.
- Where Python cannot fork, data loads in the main process, since workers would lack the bridges.
- Where file names cannot have colons they take "=", and checkpoints end in .pt. `--eval_only`
  finds those, and `--resume` finds the last one.
- A missing `torch_scatter` is replaced, metadata is read as pandas 1 allowed, and PyPI is not
  asked for a newer version.
"""

import multiprocessing
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from wgdro_plugin._errors import InputError
from wgdro_plugin.hosts._patching import WILDS, report_mistakes_in_one_line


@cache
def on_wilds(wilds: ModuleType) -> None:
    from wgdro_plugin.data.wilds._bridges import scatter_available

    report_mistakes_in_one_line()
    WILDS.require("wilds", "__version__", "get_dataset")
    if not wilds.__version__.startswith("2."):
        raise WILDS.unsupported(f"its version is {wilds.__version__}")
    metric, main = import_module("wilds.common.metrics.metric"), sys.modules["__main__"]
    WILDS.require(metric.__name__, "avg_over_groups")
    WILDS.require("__main__", "argparse")
    trains = str(main.__file__).endswith("run_expt.py")
    vars(metric)["avg_over_groups"] = scatter_available()(metric.avg_over_groups)
    vars(wilds)["get_dataset"] = partial(_get_dataset, wilds.get_dataset, trains)
    if hasattr(main, "get_dataset"):
        vars(main)["get_dataset"] = wilds.get_dataset
    if trains:
        _restore_adamw()
        _keep_forking()
        # The trainer builds its parser inside main(), so this is the only way to its flags.
        vars(main)["argparse"] = SimpleNamespace(
            **vars(main.argparse) | {"ArgumentParser": _trainer_parser}
        )


def _restore_adamw() -> None:
    from torch.optim import AdamW

    try:
        transformers = import_module("transformers")
    except ImportError as error:
        raise InputError("run_expt.py needs transformers. Run: pip install transformers") from error
    if not hasattr(transformers, "AdamW"):
        vars(transformers)["AdamW"] = partial(AdamW, eps=1e-6, weight_decay=0.0)  # its defaults


def _keep_forking() -> None:
    """Python 3.14 would start loader workers afresh, without these bridges."""
    if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
        multiprocessing.set_start_method("fork")


def _trainer_parser(*arguments: Any, **options: Any) -> Any:
    from wgdro_plugin.hosts.wilds._trainer import TrainerParser

    return TrainerParser(*arguments, **options)


def _get_dataset(
    stock: Callable[..., Any],
    trains: bool,
    dataset: str,
    version: str | None = None,
    **options: Any,
) -> Any:
    """A folder that the user has needs no RELEASE file, and a broken one is named."""
    from wgdro_plugin.data.wilds._bridges import pandas_1_behaviour
    from wgdro_plugin.data.wilds._catalog import BENCHMARKS
    from wgdro_plugin.data.wilds._folder import check_unpacked, open_folder

    known = BENCHMARKS.get(dataset)
    load = partial(stock, dataset, version, **options)
    if known is None or version not in (None, known.version) or options.get("unlabeled"):
        with pandas_1_behaviour():
            return load()

    def open_whole() -> Any:
        source = open_folder(dataset, options.get("root_dir", "data"), load)
        if trains:
            check_unpacked(source)
        return source

    if options.get("download"):
        with suppress(InputError):
            return open_whole()
        with suppress(Exception), pandas_1_behaviour():  # what a failure leaves is named below
            load()
    return open_whole()
