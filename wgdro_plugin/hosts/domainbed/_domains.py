"""Noise, hiding and denoising on the labels of the host's own datasets."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, TensorDataset

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import seeded
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms import ALGORITHM
from wgdro_plugin.backbones._inputs import THUMBNAIL_SIDE
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.noise._realistic import Reference
from wgdro_plugin.data.noise._simulation import is_simulated, observe
from wgdro_plugin.groups._by_group import class_figures, label_figures
from wgdro_plugin.groups._pipeline import Groups
from wgdro_plugin.hosts._groups import flat_pixels
from wgdro_plugin.hosts._patching import wrap
from wgdro_plugin.hosts.domainbed._host import host_module
from wgdro_plugin.hosts.domainbed._hparams import (
    denoises_for_the_host,
    is_our_algorithm,
    run_config,
)
from wgdro_plugin.hosts.domainbed._images import suit_backbone
from wgdro_plugin.hosts.domainbed._rows import Draws, Relabeled, Subset, outputs, usable_workers
from wgdro_plugin.hosts.domainbed._run import Environments, Run, tell, training_arguments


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
        is_ours = is_our_algorithm(ALGORITHM.of(config))
        involves_us = is_ours or is_simulated(config) or denoises_for_the_host(config)
        try:
            original(self, *arguments, **keywords)
        except FileNotFoundError as error:
            if not involves_us:
                raise
            raise InputError(
                f"cannot read {type(self).__name__}: {error}. Check --data_dir, or fetch the "
                "data with domainbed.scripts.download"
            ) from error
        if shape := suit_backbone(self, hparams):
            self.input_shape = shape
        if args and not involves_us:
            return
        domains = [i for i in range(len(self)) if i not in test_envs]
        n_steps = (args and args.steps) or self.N_STEPS
        known = Environments(args=args, hparams=hparams, config=config, n_steps=n_steps)
        if involves_us:
            plain = given | {names[2]: {**hparams, "data_augmentation": False}}
            _regroup(self, domains, known, partial(_another, type(self), plain, hparams))
        else:
            known.sizes, known.labeled = [len(self[i]) for i in domains], [True] * len(domains)
            known.begin()


def _another(kind: Any, arguments: dict[str, Any], hparams: Config) -> Any:
    """A dataset that we do not regroup."""
    dataset = kind.__new__(kind)
    dataset._wgdro_entered = True
    with seeded(0):
        dataset.__init__(**arguments)
    suit_backbone(dataset, hparams)
    return dataset


def _regroup(
    dataset: Any, domains: list[int], known: Environments, unaugmented: Callable[[], Any]
) -> None:
    """Put each row of the training domains in the environment of its observed or denoised label."""
    if not domains:
        raise InputError("every environment is a test environment. Leave one out of test_envs")
    environments = [dataset[i] for i in domains]
    source: Any = ConcatDataset(environments)
    in_memory = all(isinstance(environment, TensorDataset) for environment in dataset)
    dataset.N_WORKERS = 0 if in_memory else usable_workers(dataset.N_WORKERS)
    domain = np.repeat(np.arange(len(domains)), list(map(len, environments)))
    names = [f"env{i}" for i in domains]
    space = GroupSpace(dataset.num_classes, len(domains), False, tuple(names))
    y = _classes(source)
    is_held_out = np.concatenate([_held_out(len(dataset[i]), i, known.args) for i in domains])
    train, val = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)

    @cache
    def examples() -> dict[str, Subset]:
        plain = source
        if not in_memory and known.hparams.get("data_augmentation"):
            other = unaugmented()
            plain = ConcatDataset([other[i] for i in domains])
            if not np.array_equal(_classes(plain), y):
                tell("this dataset's order is random, so it is read with its augmentation")
                plain = source
        return {"train": Subset(plain, train), "val": Subset(plain, val)}

    @seeded(0)
    def thumbnails(split: str) -> np.ndarray:
        pixels = partial(flat_pixels, max_side=THUMBNAIL_SIDE)
        return outputs(pixels, examples()[split], dataset.N_WORKERS)

    truth, seen_y = Observed(y, domain, space), y.copy()
    reference = Reference(truth.take(train), thumbnails)
    seen = observe(reference.train, "train", known.config, reference)
    seen_val = observe(truth.take(val), "val", known.config, reference)
    seen_y[train], seen_y[val] = seen.y, seen_val.y
    relabeled = Relabeled(source, seen_y)
    train_split = Split(np.empty((len(train), 0)), seen)  # features come on demand
    run = Run(
        **vars(known),
        n_workers=dataset.N_WORKERS,
        draws=Draws(train),
        train=train_split,
        val=train_split.held_out(np.empty((len(val), 0)), seen_val),
        examples=examples,
    )
    run.report = partial(_report, run, truth.take(train), names)
    run.begin()
    labels, places = run.environment_labels().group, dict(enumerate(domains))
    dataset.datasets = list(dataset.datasets)
    if MISSING in labels:
        places[MISSING] = len(dataset.datasets)
        dataset.datasets.append(None)
        tell(f"env{places[MISSING]} holds the unlabelled rows")
    for label, place in places.items():
        own, own_val = train[labels == label], val[seen_val.group == label]
        run.sizes.append(len(own))
        run.labeled.append(label != MISSING and len(own) > 0)
        if not len(own):
            tell(f"no training row is labelled env{place}, so it draws from all of them")
        held_in = Subset(relabeled, own if len(own) else train, run.draws)
        dataset.datasets[place] = held_in.validated_on(
            Subset(relabeled, own_val if len(own_val) else val)
        )


def _report(run: Run, truth: Observed, names: list[str], groups: Groups, is_estimate: bool) -> None:
    """Accuracies and the choice of a checkpoint stay the host's, so this needs no training."""
    if run.args:
        memberships = groups.estimate.memberships if is_estimate else None
        seen = run.train.observed
        figures = label_figures(seen, truth, memberships, names) | class_figures(seen, truth)
        run.save(groups, {"dataset": run.args.dataset, "attribute_values": names, **figures})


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
