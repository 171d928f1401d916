"""Noise and hiding on the domain labels of the host's own datasets."""

import inspect
from argparse import Namespace
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, TensorDataset

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._noise import is_simulated, observe
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.hosts.domainbed._host import host_module, wrap
from wgdro_plugin.hosts.domainbed._hparams import is_our_algorithm, run_config
from wgdro_plugin.hosts.domainbed._rows import Rows, usable_workers
from wgdro_plugin.hosts.domainbed._run import Draws, Run, begin, tell, training_arguments


def patch_stock_datasets(datasets: Any) -> None:
    """Also those that the user adds, in the host's module or later."""
    base = datasets.MultipleDomainDataset
    for stock in {c for c in vars(datasets).values() if inspect.isclass(c) and issubclass(c, base)}:
        _patch(stock)
    base.__init_subclass__ = classmethod(_patch)


def _patch(stock: Any) -> None:
    signature = inspect.signature(stock)
    names = list(signature.parameters)
    # The host's base classes take more than (root, test_envs, hparams).
    is_dataset = len(names) == 3 or names[1:3] == ["test_envs", "hparams"]
    if not is_dataset or hasattr(stock, "_wgdro_name"):
        return

    @wrap(stock, "__init__")
    def construct(original: Any, self: Any, *arguments: Any, **keywords: Any) -> None:
        if hasattr(self, "_wgdro_entered"):  # a subclass's constructor has called us
            return original(self, *arguments, **keywords)
        self._wgdro_entered = True
        given = signature.bind(*arguments, **keywords).arguments
        test_envs, hparams = given.get(names[1]) or [], given.get(names[2]) or {}
        args = training_arguments()
        config = run_config(type(self).__name__, hparams, args)
        involves_us = is_simulated(config) or is_our_algorithm(config["algorithm"])
        try:
            original(self, *arguments, **keywords)
        except FileNotFoundError as error:
            if not involves_us:
                raise
            raise InputError(
                f"cannot read {type(self).__name__}: {error}. Check --data_dir, or fetch the "
                "data with domainbed.scripts.download"
            ) from error
        if involves_us or not args:
            _join(self, test_envs, hparams, config, args, regroup=involves_us)


def _join(
    dataset: Any,
    test_envs: list[int],
    hparams: Config,
    config: Config,
    args: Namespace | None,
    regroup: bool,
) -> None:
    domains = [i for i in range(len(dataset)) if i not in test_envs]
    run = Run(
        hparams=hparams,
        config=config,
        n_steps=(args and args.steps) or dataset.N_STEPS,
        n_workers=dataset.N_WORKERS,
        sizes=[len(dataset[i]) for i in domains],
        labeled=[True] * len(domains),
    )
    if regroup:
        if not domains:
            raise InputError("every environment is a test environment. Leave one out of test_envs")
        in_memory = all(isinstance(environment, TensorDataset) for environment in dataset)
        run.n_workers = dataset.N_WORKERS = 0 if in_memory else usable_workers(dataset.N_WORKERS)
        _regroup(dataset, domains, run, args)
    begin(run, args)


def _regroup(dataset: Any, domains: list[int], run: Run, args: Namespace | None) -> None:
    """Put each row of the training domains in the environment of its observed label."""
    environments = [dataset[i] for i in domains]
    source: Any = ConcatDataset(environments)
    y = np.concatenate([_classes(environment) for environment in environments])
    true_domain = np.repeat(np.arange(len(domains)), run.sizes)
    space = GroupSpace(dataset.num_classes, len(domains), by_class=False)
    is_held_out = np.concatenate([_held_out(len(dataset[i]), i, args) for i in domains])
    train, val = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    seen, seen_val = (
        observe(Observed(y[rows], true_domain[rows], space), split, run.config)
        for split, rows in (("train", train), ("val", val))
    )
    run.draws = Draws(train)
    run.splits["train"] = Split(np.empty((len(train), 0)), seen)  # features come on demand
    run.examples["train"] = Rows(source, train)
    run.sizes, run.labeled, dataset.datasets = [], [], list(dataset.datasets)
    places = dict(enumerate(domains))
    if not seen.labeled.all():
        places[MISSING] = len(dataset.datasets)
        dataset.datasets.append(None)
        tell(f"env{places[MISSING]} holds the unlabelled rows")
    for label, place in places.items():
        own, own_val = train[seen.group == label], val[seen_val.group == label]
        run.sizes.append(len(own))
        run.labeled.append(label != MISSING and len(own) > 0)
        if not len(own):
            tell(f"no training row is labelled env{place}, so it draws from all of them")
        held_in = Rows(source, own if len(own) else train, run.draws)
        dataset.datasets[place] = held_in.validated_on(
            Rows(source, own_val if len(own_val) else val)
        )


def _held_out(n_rows: int, env: int, args: Namespace | None) -> np.ndarray:
    """The rows that a clean run validates on, so that noise moves no row between the splits."""
    misc = host_module("lib.misc")
    fraction, trial_seed = (args.holdout_fraction, args.trial_seed) if args else (0.2, 0)
    out, _ = misc.split_dataset(
        range(n_rows), int(n_rows * fraction), misc.seed_hash(trial_seed, env)
    )
    return np.isin(np.arange(n_rows), list(out))


def _classes(environment: Any) -> np.ndarray:
    """Without decoding an image, for each kind of environment that the host has."""
    if isinstance(environment, TensorDataset):
        return environment.tensors[1].numpy()
    if isinstance(environment, ConcatDataset):
        return np.concatenate([_classes(part) for part in environment.datasets])
    kind = type(environment).__name__
    if kind == "ImageFolder":
        return np.array(environment.targets, int)
    if kind == "CustomImageFolder":
        return np.full(len(environment), environment.class_index)
    if kind == "WILDSEnvironment":
        return environment.dataset.y_array[environment.indices].numpy()
    return np.array([int(environment[row][1]) for row in range(len(environment))], int)
