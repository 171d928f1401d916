"""What we rely on in DomainBed, and how we meet its scripts."""

import importlib
import inspect
from argparse import Namespace
from types import ModuleType
from typing import Any

from wgdro_plugin.hosts._patching import DOMAINBED, report_mistakes_in_one_line

# Module: the function of ours that patches it, and the names that we use.
PATCHES = {
    "domainbed.algorithms": (
        "_algorithms.offer_algorithms",
        "ALGORITHMS",
        "ERM(input_shape, num_classes, num_domains, hparams)",
        "get_algorithm_class(algorithm_name)",
    ),
    "domainbed.command_launchers": ("_host.offer_launcher", "REGISTRY"),
    "domainbed.datasets": (
        "_datasets.offer_datasets",
        *("DATASETS", "MultipleDomainDataset.N_STEPS", "num_environments(dataset_name)"),
    ),
    "domainbed.hparams_registry": (
        "_hparams.offer_hparams",
        *("_hparams(algorithm, dataset, random_seed)", "default_hparams(algorithm, dataset)"),
    ),
    "domainbed.lib.fast_data_loader": (
        "_loaders.patch_loaders",
        "InfiniteDataLoader(dataset, weights, batch_size, num_workers)",
        "FastDataLoader(dataset, batch_size, num_workers)",
    ),
    "domainbed.lib.misc": (
        "_loaders.patch_splits_and_accuracy",
        *("accuracy(network, loader, weights, device)", "print_row(row, colwidth, latex)"),
        *("seed_hash", "split_dataset(dataset, n, seed)"),
    ),
    "domainbed.lib.reporting": ("_tables.patch_records", "load_records(path)"),
    "domainbed.networks": ("_networks.patch_featurizer", "Featurizer(input_shape, hparams)"),
}


def patch(*modules: ModuleType) -> None:
    """Patch each module once. None is touched unless all have what we rely on."""
    report_mistakes_in_one_line()
    fresh = [module for module in modules if not hasattr(module, "_wgdro_patched")]
    for module in fresh:
        DOMAINBED.require(module.__name__, *PATCHES[module.__name__][1:])
    for module in fresh:
        home, function = PATCHES[module.__name__][0].split(".")
        getattr(importlib.import_module(f"{__package__}.{home}"), function)(module)
        vars(module)["_wgdro_patched"] = True


def host_module(name: str) -> Any:
    """A module of the user's checkout. Ours import these late, so they load without one."""
    try:
        return importlib.import_module(f"domainbed.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"domainbed.{name}":
            raise
        raise DOMAINBED.unsupported(f"it has no {error.name}") from error


def host_has_backbone() -> bool:
    """A fork of the host may have a hyperparameter of that name, which stays its own."""
    return "backbone" in host_module("hparams_registry").default_hparams("ERM", "PACS")


def offer(module: ModuleType, name: str, bases: tuple[type, ...]) -> None:
    """Add a class to a module of the host, where pickle finds it. A taken name stays the host's."""
    if not hasattr(module, name):
        setattr(
            module, name, type(name, bases, {"__module__": module.__name__, "_wgdro_name": name})
        )


def script_arguments(*flags: str) -> Namespace | None:
    """The parsed command line of the calling script, if it has these flags.

    The host's scripts hand neither seeds nor the output folder to datasets and algorithms.
    """
    frame = inspect.currentframe()
    while frame is not None:
        found = frame.f_locals.get("args")
        if isinstance(found, Namespace) and all(flag in found for flag in flags):
            return found
        frame = frame.f_back
    return None


def offer_launcher(launchers: Any) -> None:
    launchers.REGISTRY.setdefault("slurm", _launch_on_slurm)


def _launch_on_slurm(commands: list[str]) -> None:
    importlib.import_module("sweeps._domainbed_launcher").slurm_launcher(commands)
