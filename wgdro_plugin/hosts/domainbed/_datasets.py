"""GroupedFile, Waterbirds and CelebA: the test split, then the training environments."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import TensorDataset

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._inputs import Images, Inputs
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data._options import absolute_path
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.hosts._groups import HostOptions
from wgdro_plugin.hosts._patching import wrap
from wgdro_plugin.hosts.domainbed._domains import patch_stock_datasets
from wgdro_plugin.hosts.domainbed._evaluation import Evaluation
from wgdro_plugin.hosts.domainbed._host import offer, script_arguments
from wgdro_plugin.hosts.domainbed._hparams import is_our_dataset, run_config
from wgdro_plugin.hosts.domainbed._images import ImageFiles, hosts_transform, suit_backbone
from wgdro_plugin.hosts.domainbed._rows import Draws, Subset, usable_workers
from wgdro_plugin.hosts.domainbed._run import Run, tell, training_arguments

_HOST_DEFAULTS = {
    "holdout_fraction": 0.2,
    "task": "domain_generalization",
    "uda_holdout_fraction": 0,
}


class _OfficialSplits:
    ENVIRONMENTS: ClassVar[list[str]] = ["worst test group"]
    N_STEPS: int
    N_WORKERS: int
    _wgdro_name: str

    def __init__(self, root: str | None, test_envs: list[int], hparams: Config) -> None:
        args, name = training_arguments(), self._wgdro_name
        _check_arguments(name, root, test_envs, args)
        config = run_config(name, hparams, args) | self._location(absolute_path(str(root)))
        dataset = _load(config)
        train, val, test = (dataset.rows(split) for split in ("train", "val", "test"))
        observed, observed_val = (dataset.observed(split, config) for split in ("train", "val"))
        y = dataset.y.copy()
        y[train], y[val] = observed.y, observed_val.y
        plain, augmented = _sources(dataset.inputs, y, hparams)
        self.input_shape = tuple(plain[0][0].shape)
        self.num_classes, self.N_WORKERS = len(dataset.classes), usable_workers(self.N_WORKERS)
        options = typed(HostOptions, config)
        train_split = Split(dataset.inputs[train], observed, n_components=options.n_components)
        run = Run(
            args=args,
            hparams=hparams,
            config=config,
            n_steps=(args and args.steps) or self.N_STEPS,
            n_workers=self.N_WORKERS,
            draws=Draws(train),
            train=train_split,
            val=train_split.held_out(dataset.inputs[val], observed_val),
            examples=partial(dict, train=Subset(plain, train), val=Subset(plain, val)),
        )
        evaluation = Evaluation(dataset, Subset(plain, test), run)
        run.report = evaluation.select_by
        run.begin()
        members = _members(run.environment_labels(), options.environments)
        run.sizes = [len(positions) for positions in members.values()]
        run.labeled = [label != MISSING for label in members]
        # The host selects by the `out` parts, so each is the whole observed validation split.
        validation = Subset(plain, val, score=evaluation.validation_score)
        parts = [Subset(plain, test, score=evaluation.test_score)] + [
            Subset(augmented, train[own], run.draws, partial(evaluation.training_accuracy, own))
            for own in members.values()
        ]
        self.datasets = [part.validated_on(validation) for part in parts]
        if args:
            tell(_legend(dataset, options.environments, members))

    def _location(self, root: str) -> Config:
        return {
            "dataset": self._wgdro_name.casefold().replace("celeba", "celebA"),
            "root_dir": root,
        }


class GroupedFile(_OfficialSplits):
    N_STEPS = 3001
    CHECKPOINT_FREQ = 25
    N_WORKERS = 0

    def _location(self, root: str) -> Config:
        if Path(root).is_dir():
            raise InputError(
                f"{root} is a folder. For GroupedFile, give the features file (.npz) as --data_dir"
            )
        return {"data": root}


class Waterbirds(_OfficialSplits):
    CHECKPOINT_FREQ = 300


class CelebA(_OfficialSplits):
    CHECKPOINT_FREQ = 1000


def offer_datasets(datasets: Any) -> None:
    patch_stock_datasets(datasets)
    for ours in (GroupedFile, Waterbirds, CelebA):
        offer(datasets, ours.__name__, (ours, datasets.MultipleDomainDataset))

    @wrap(datasets, "num_environments")
    def num_environments(original: Any, dataset_name: str) -> int:
        sweep = script_arguments("single_test_envs", "command_launcher")
        if sweep and not sweep.single_test_envs and is_our_dataset(dataset_name):
            raise InputError(f"{dataset_name} has one test environment. Add --single_test_envs")
        return original(dataset_name)


def _check_arguments(
    name: str, root: str | None, test_envs: list[int], args: Namespace | None
) -> None:
    if not root:
        wanted = "the features file" if name == "GroupedFile" else "the folder that holds it"
        raise InputError(f"{name} needs {wanted}. Give it as --data_dir")
    if list(test_envs) != [0]:
        raise InputError(
            f"the test split of {name} is environment 0, and the others train. Use --test_envs 0"
        )
    for flag, default in _HOST_DEFAULTS.items():
        if args and getattr(args, flag) != default:
            raise InputError(f"{name} keeps its official splits. Leave out --{flag}")


def _load(config: Config) -> Dataset:
    try:
        dataset = load_dataset(config)
    except InputError as error:  # the host has another name for that flag
        raise InputError(str(error).replace("--root_dir", "--data_dir")) from error
    if dataset.numbers is not None:
        raise InputError(
            f"{dataset.name} has a numeric target, and DomainBed needs classes. Bin it"
        )
    return dataset


def _sources(inputs: Inputs, y: np.ndarray, hparams: Config) -> tuple[Any, Any]:
    """All rows as (x, y) pairs: for evaluation, and for training."""
    if not isinstance(inputs, Images):
        x = torch.as_tensor(inputs, dtype=torch.float32)
        source = TensorDataset(x, torch.tensor(y, dtype=torch.long))
        return source, source
    plain, augmented = (
        ImageFiles(inputs.items, y, hosts_transform(augment))
        for augment in (False, hparams["data_augmentation"])
    )
    suit_backbone([plain, augmented], hparams)
    return plain, augmented


def _members(observed: Observed, kind: str) -> dict[int, np.ndarray]:
    """The positions of each label's rows. Unlabelled rows come last."""
    label = observed.group
    if kind == "attribute":
        label = np.where(observed.labeled, label % observed.space.n_attributes, MISSING)
    elif kind == "pooled":
        label = np.full_like(label, MISSING)
    present = sorted(np.unique(label).tolist(), key=lambda value: value == MISSING)
    return {value: np.flatnonzero(label == value) for value in present}


def _legend(dataset: Dataset, kind: str, members: dict[int, np.ndarray]) -> str:
    names = [*(dataset.group_names if kind == "group" else dataset.attribute_values)]
    names.append("all" if kind == "pooled" else "unlabelled")  # at MISSING
    return "env0 is the test split; " + "; ".join(
        f"env{i} is {names[label]} ({len(own):,} rows)"
        for i, (label, own) in enumerate(members.items(), 1)
    )
