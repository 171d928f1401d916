"""Joins run_expt.py. Its `main` finds each step among its globals, so they are wrapped there."""

import argparse
import difflib
import multiprocessing
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from wgdro_plugin._errors import unknown_name
from wgdro_plugin._runtime import seeded
from wgdro_plugin._settings import Setting
from wgdro_plugin.algorithms import ALGORITHMS
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data.noise._simulation import is_simulated
from wgdro_plugin.data.wilds._file_names import without_colons, write_named
from wgdro_plugin.hosts._groups import (
    FrozenFeatures,
    check_algorithm,
    hosted_algorithms,
    start_at_frozen_head,
    tell_noise_rate,
)
from wgdro_plugin.hosts._patching import WILDS, wrap
from wgdro_plugin.hosts.wilds._groups import draw_by_memberships, groups_of, regroup
from wgdro_plugin.hosts.wilds._networks import pretrained_parts
from wgdro_plugin.hosts.wilds._observed_dataset import (
    ObservedDataset,
    check_group_batches,
    corrupt_unlabeled_split,
)
from wgdro_plugin.hosts.wilds._options import Plan, complete, offered_settings, plan_for

_REQUIRED = {
    "__main__": ("populate_defaults", "log_config", "initialize_algorithm", "wilds", "load"),
    "train": ("save_model", "save_pred"),
    "utils": ("parse_bool",),
    "configs.supported": ("algorithms", "algo_log_metrics"),
    "configs.algorithm": ("algorithm_defaults",),
    "algorithms.single_model_algorithm": ("SingleModelAlgorithm",),
    "models.initializer": ("initialize_model",),
    "losses": ("initialize_loss",),
}


class TrainerParser(argparse.ArgumentParser):
    """The host's parser, with our algorithms and flags. A stock run gets a stock namespace."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        for module, names in _REQUIRED.items():
            WILDS.require(module, *names)
        stock = sys.modules["configs.supported"].algorithms  # also the flag's list of choices
        taken = {name.casefold() for name in stock}  # these stay the host's own
        stock.extend(name for name in ALGORITHMS if name.casefold() not in taken)
        algorithms = {k: v for k, v in hosted_algorithms().items() if k.casefold() not in taken}
        ours = self._add_flags(algorithms)
        host, unknown = self.parse_known_args(args, namespace)
        check_algorithm(host.algorithm, WILDS, host.algorithm.casefold() in taken)
        if unknown:
            self._refuse(unknown, ours)
        given = {name: vars(host).pop(name) for name in ours if name in host}
        plan = plan_for(host, given, algorithms)
        _bridge_files()
        if multiprocessing.get_start_method() != "fork":  # new processes would lack our bridges
            for options in (host.loader_kwargs, host.unlabeled_loader_kwargs):
                options.setdefault("num_workers", 0)
        if plan is not None:
            _Run(plan, sys.modules["__main__"])
        return host

    def _add_flags(self, algorithms: dict[str, type[Method]]) -> list[str]:
        section, names = self.add_argument_group("wgdro"), []
        for name, setting in offered_settings(algorithms).items():
            if f"--{name}" not in self._option_string_actions:  # else it reads the host's flag
                section.add_argument(f"--{name}", default=argparse.SUPPRESS, **_flag(setting))
                names.append(name)
        return names

    def _refuse(self, unknown: list[str], ours: list[str]) -> None:
        flag = unknown[0].partition("=")[0]
        nearest = difflib.get_close_matches(flag, self._option_string_actions, n=1)
        if nearest and nearest[0].removeprefix("--") in ours:
            raise unknown_name("flag", flag, [f"--{name}" for name in ours])
        self.error(f"unrecognized arguments: {' '.join(unknown)}")


class _Run:
    """Our part in each step of the host's `main`, in order."""

    def __init__(self, plan: Plan, main: Any) -> None:
        self.plan = plan
        wrap(main, "populate_defaults")(self.populate_defaults)
        wrap(main, "log_config")(self.log_config)
        wrap(main.wilds, "get_dataset")(self.get_dataset)
        wrap(main, "initialize_algorithm")(self.initialize_algorithm)

    def populate_defaults(self, stock: Callable[..., Any], host: argparse.Namespace) -> Any:
        if self.plan.algorithm:
            sys.modules["configs.algorithm"].algorithm_defaults[host.algorithm] = {
                "train_loader": "standard",
                "uniform_over_groups": self.plan.has_groups,
                "eval_loader": "standard",
                "randaugment_n": 2,
            }
        chose_val_metric = host.val_metric is not None
        self.host = stock(host)
        complete(self.plan, self.host, chose_val_metric)
        return self.host

    def log_config(self, stock: Callable[..., Any], host: argparse.Namespace, logger: Any) -> None:
        self.tell = lambda words: logger.write(f"{words}\n")
        stock(host, logger)

    def get_dataset(self, stock: Callable[..., Any], **options: Any) -> Any:
        host, source = self.host, stock(**options)
        if options.get("unlabeled"):
            corrupt_unlabeled_split(source, host, self.plan.config)
            return source
        samples_groups = host.uniform_over_groups or host.train_loader == "group"
        self.dataset = ObservedDataset(
            source,
            host.groupby_fields,
            self.plan.config,
            trains_on_labeled_only=samples_groups and not self.plan.has_groups,
        )
        if is_simulated(self.plan.config):
            self.tell(self.dataset.simulation)
        if host.train_loader == "group" and not self.plan.has_groups:
            check_group_batches(self.dataset._observed["train"], host)
        return self.dataset

    def initialize_algorithm(
        self, stock: Callable[..., Any], *, datasets: dict[str, Any], **options: Any
    ) -> Any:
        host, plan = self.host, self.plan
        read = FrozenFeatures(
            lambda: pretrained_parts(host, self.dataset.n_classes)[0], host.device
        )
        with seeded(host.seed):
            groups = groups_of(plan, host, datasets, read)
        if plan.rule:
            self.tell(f"The epoch is chosen by {groups.validation.describe()['description']}.")
        tell_noise_rate(groups, self.tell)
        if plan.algorithm is None:
            if plan.has_groups:
                regroup(groups, host, datasets["train"], options["train_grouper"])
            return stock(datasets=datasets, **options)
        balanced = plan.has_groups and bool(host.uniform_over_groups)
        sampling = draw_by_memberships(groups, balanced, host, datasets["train"])
        adapter = import_module("wgdro_plugin.hosts.wilds._algorithm").AlgorithmAdapter
        made = adapter(plan, host, datasets, options["train_grouper"], sampling)
        # DistilBERT's features pass through a random layer before they reach the last one.
        if not (plan.options.random_head or read.pretrained is None or "distilbert" in host.model):
            self.tell(start_at_frozen_head(made.model[1], plan.algorithm, groups, plan.config))
        return made


def _flag(setting: Setting) -> dict[str, Any]:
    options: dict[str, Any] = {"help": setting.help.replace("%", "%%")}
    if setting.kind is bool:  # as the host's own: alone, or with True or False
        return options | {"nargs": "?", "const": True, "type": sys.modules["utils"].parse_bool}
    if setting.kind is list:
        return options | {"nargs": "+"}
    return options | {"metavar": "|".join(setting.choices) or None}


def _bridge_files() -> None:
    """So that a run's files can be written, and read again, wherever it runs."""

    @wrap(sys.modules["train"], "save_model")
    def save_model(stock: Any, algorithm: Any, epoch: int, best: Any, path: str) -> None:
        # Current torch refuses to load a checkpoint that holds a numpy number, as Amazon's would.
        write_named(Path(path), lambda named: stock(algorithm, epoch, float(best), str(named)))

    @wrap(sys.modules["train"], "save_pred")
    def save_pred(stock: Any, predictions: Any, path: str) -> None:
        write_named(Path(path), lambda named: stock(predictions, str(named)))

    @wrap(sys.modules["__main__"], "load")
    def load(stock: Any, module: Any, path: str, **options: Any) -> Any:
        renamed = without_colons(Path(path))
        return stock(module, str(renamed) if renamed.exists() else path, **options)
