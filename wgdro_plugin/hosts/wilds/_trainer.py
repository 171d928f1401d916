"""Joins run_expt.py. Its `main` finds each step among its globals, so they are wrapped there."""

import argparse
import difflib
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from wgdro_plugin._errors import unknown_name
from wgdro_plugin._settings import Setting
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data.noise._simulation import is_simulated
from wgdro_plugin.hosts.wilds._checks import reported, require
from wgdro_plugin.hosts.wilds._options import (
    Plan,
    complete,
    host_defaults,
    offered_algorithms,
    offered_settings,
    plan_for,
)

_SEAMS = {
    "__main__": ("populate_defaults", "log_config", "initialize_algorithm", "wilds", "supported"),
    "train": ("save_model",),
    "utils": ("parse_bool",),
    "configs.supported": ("algorithms", "algo_log_metrics"),
    "configs.algorithm": ("algorithm_defaults",),
    "algorithms.single_model_algorithm": ("SingleModelAlgorithm",),
    "models.initializer": ("initialize_model",),
    "losses": ("initialize_loss",),
}


class TrainerParser(argparse.ArgumentParser):
    """The host's parser, with our algorithms and flags. A stock run gets a stock namespace."""

    @reported()
    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        for module, names in _SEAMS.items():
            require(sys.modules.get(module) or _absent(module), *names)
        stock = sys.modules["configs.supported"].algorithms  # also the flag's list of choices
        algorithms = offered_algorithms(stock)
        stock.extend(algorithms)
        ours = self._add_flags(algorithms)
        host, unknown = self.parse_known_args(args, namespace)
        if unknown:
            self._refuse(unknown, ours)
        given = {name: vars(host).pop(name) for name in ours if name in host}
        plan = plan_for(host, given, algorithms)
        _wrap(sys.modules["train"], "save_model", _save_model)
        if plan is not None:
            _Run(plan).join(sys.modules["__main__"])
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

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def join(self, main: ModuleType) -> None:
        for step in (self.populate_defaults, self.log_config, self.initialize_algorithm):
            _wrap(main, step.__name__, step)
        _wrap(main.wilds, "get_dataset", self.get_dataset)

    def populate_defaults(self, stock: Callable[..., Any], host: argparse.Namespace) -> Any:
        if self.plan.algorithm:
            defaults = sys.modules["configs.algorithm"].algorithm_defaults
            defaults[host.algorithm] = host_defaults(self.plan)
        chose_val_metric = host.val_metric is not None
        self.host = stock(host)
        complete(self.plan, self.host, chose_val_metric)
        return self.host

    def log_config(self, stock: Callable[..., Any], host: argparse.Namespace, logger: Any) -> None:
        self.logger = logger
        stock(host, logger)

    def get_dataset(self, stock: Callable[..., Any], **options: Any) -> Any:
        from wgdro_plugin.hosts.wilds._observed_dataset import (
            ObservedDataset,
            check_group_batches,
            corrupt_unlabeled_split,
        )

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
            self.logger.write(self.dataset.simulation)
        if host.train_loader == "group" and not self.plan.has_groups:
            check_group_batches(self.dataset._observed["train"], host)
        return self.dataset

    def initialize_algorithm(
        self, stock: Callable[..., Any], *, datasets: dict[str, Any], **options: Any
    ) -> Any:
        from wgdro_plugin.hosts._head_start import start_at_frozen_head
        from wgdro_plugin.hosts.wilds._groups import draw_by_memberships, prepare_groups, regroup
        from wgdro_plugin.hosts.wilds._networks import (
            feeds_its_last_layer,
            pretrained_parts,
            trained_parts,
        )

        host, plan = self.host, self.plan
        pretrained = partial(pretrained_parts, host, self.dataset.n_classes)
        groups = prepare_groups(plan, host, datasets, pretrained, self.logger.write)
        if plan.algorithm is None:
            if plan.has_groups:
                regroup(groups, host, datasets["train"], options["train_grouper"])
            return stock(datasets=datasets, **options)
        balanced = plan.has_groups and bool(host.uniform_over_groups)
        sampling = draw_by_memberships(groups, balanced, host, datasets["train"])
        adapter = import_module("wgdro_plugin.hosts.wilds._algorithm").AlgorithmAdapter
        new_parts = partial(trained_parts, host, self.dataset.n_classes)
        made = adapter(plan, host, datasets, options["train_grouper"], sampling, new_parts)
        if plan.config.get("random_head") is False and feeds_its_last_layer(host):
            words = start_at_frozen_head(made.model[1], plan.algorithm, groups, plan.config)
            self.logger.write(f"{words}\n")
        return made


def _wrap(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
    setattr(module, name, reported()(partial(wrapper, getattr(module, name))))


def _absent(name: str) -> ModuleType:
    module = ModuleType(name)
    module.__file__ = f"its {name.replace('.', '/')}.py"
    return module


def _flag(setting: Setting) -> dict[str, Any]:
    options: dict[str, Any] = {"help": setting.help.replace("%", "%%")}
    if setting.kind is bool:  # as the host's own: alone, or with True or False
        return options | {"nargs": "?", "const": True, "type": sys.modules["utils"].parse_bool}
    if setting.kind is list:
        return options | {"nargs": "+"}
    return options | {"metavar": "|".join(setting.choices) or None}


def _save_model(
    stock: Callable[..., Any], algorithm: Any, epoch: int, best: Any, path: str
) -> None:
    """Current torch refuses to load a checkpoint that holds a numpy number, as Amazon's would."""
    stock(algorithm, epoch, float(best), path)
