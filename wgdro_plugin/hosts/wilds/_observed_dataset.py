"""The dataset that the host's loop gets: its training and validation labels are the observed."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from wilds.datasets.wilds_dataset import WILDSDataset, WILDSSubset

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.data._observed import GroupSpace, Observed
from wgdro_plugin.data.noise._simulation import observe
from wgdro_plugin.data.wilds._dataset import Grouping, split_names
from wgdro_plugin.groups._by_group import wrong_groups
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.hosts._groups import HostOptions

_GROUP_FREE_METRICS = ("acc_avg", "recall-macro_all", "F1-macro_all")


class ObservedDataset(WILDSDataset):
    """Groupers, samplers and metrics all read the metadata, so the noise reaches each of them.

    The metadata gains a last column, the row number, by which a batch finds its memberships.
    """

    validation: Validation | None = None  # where one of our rules chooses the epoch
    estimated_noise_rate: float | None = None

    def __init__(
        self,
        source: Any,
        groupby_fields: Sequence[str],
        config: Config,
        trains_on_labeled_only: bool,
    ) -> None:
        self.__dict__.update(vars(source))
        self._dataset_name, self._versions_dict = source.dataset_name, source.versions_dict
        self._source, self._trains_on_labeled_only = source, trains_on_labeled_only
        self._grouping = grouping = Grouping.of(source, groupby_fields)
        dataset = grouping.dataset()
        self._rows = {split: grouping.rows[dataset.rows(split)] for split in ("train", "val")}
        self._observed = {split: dataset.observed(split, config) for split in self._rows}
        self._labeled = np.ones(len(source), bool)
        _add_row_numbers(self)
        self._y_array = source.y_array.clone()
        for split, rows in self._rows.items():
            self._write_classes(rows, self._observed[split].y)
            _write_groups(self, rows, self._observed[split], grouping)
            self._labeled[rows] = self._observed[split].labeled
        seen, given = self._observed["train"], dataset.given(dataset.rows("train"))
        wrong = wrong_groups(seen, given)
        self.simulation = (
            f"{seen.labeled.sum():,} of {len(seen):,} training rows have a group label, and "
            f"{wrong.sum() / max(len(wrong), 1):.1%} of those were made wrong."
        )
        if typed(HostOptions, config).class_noise:
            self.simulation += f" {(seen.y != given.y).mean():.1%} of the classes were made wrong."
        if not self._labeled.all():
            self._mark_unlabeled(grouping.fields[0] if grouping.fields else "y")

    def get_input(self, idx: int) -> Any:
        return self._source.get_input(idx)

    def get_subset(self, split: str, frac: float = 1.0, transform: Any = None) -> WILDSSubset:
        subset = super().get_subset(split, frac, transform)
        if split == "train" and self._trains_on_labeled_only:
            subset.indices = subset.indices[self._labeled[subset.indices]]
        if not len(subset):
            raise InputError(f"no {split} row is left. Raise frac or labeled_fraction")
        return subset

    def observed(self, split: str, rows: np.ndarray) -> Observed:
        """The labels of these rows of "train" or "val"."""
        return self._observed[split].take(self.positions(split, rows))

    def positions(self, split: str, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._rows[split], rows)

    def choose_by(self, validation: Validation, rows: np.ndarray) -> None:
        scored = self._grouping.scored_groups()
        positions = np.searchsorted(self._grouping.rows, rows)
        self.validation = validation.over(scored, positions) if scored else validation

    def relabel(self, rows: np.ndarray, labels: Observed) -> None:
        known = labels.labeled
        _write_groups(self, rows[known], labels.take(known), self._grouping)
        self._labeled[rows[known]] = True

    def eval(self, y_pred: Tensor, y_true: Tensor, metadata: Tensor) -> tuple[dict[str, Any], str]:
        """The dataset's own figures. Those by group leave out the rows without one."""
        rows = metadata[:, -1].numpy()
        known = torch.as_tensor(self._labeled[rows])
        results, text = {}, ""
        if known.any():
            results, text = self._source.eval(y_pred[known], y_true[known], metadata[known])
        if not known.all():
            text = f"On the {int(known.sum()):,} rows that have a group label:\n{text}"
            any_group = torch.cat([self._source.metadata_array[rows[0]], metadata[0, -1:]])
            whole, _ = self._source.eval(y_pred, y_true, any_group.expand_as(metadata))
            results |= {key: whole[key] for key in _GROUP_FREE_METRICS if key in whole}
        if rows[0] in self._rows["val"]:
            if self.validation is not None:
                score, _ = self.validation.score(y_pred.numpy())
                results[f"selection_{self.validation.rule}"] = score
            if self.estimated_noise_rate is not None:
                results["estimated_noise_rate"] = self.estimated_noise_rate
        return results, text

    def _write_classes(self, rows: np.ndarray, y: np.ndarray) -> None:
        self._y_array[rows] = torch.as_tensor(y)
        if "y" in self._metadata_fields:
            self._metadata_array[rows, self._metadata_fields.index("y")] = torch.as_tensor(y)

    def _mark_unlabeled(self, field: str) -> None:
        """The host's grouper refuses −1, so its logs get one more value of `field`."""
        column = self._metadata_fields.index(field)
        n_values = int(self._source.metadata_array[:, column].max()) + 1
        self._metadata_array[torch.as_tensor(~self._labeled), column] = n_values
        names = self._source.metadata_map or {}
        known = list(names.get(field, range(n_values)))[:n_values]
        self._metadata_map = names | {field: [*known, "unlabelled"]}


def check_group_batches(train: Observed, host: Namespace) -> None:
    """The host's group loader needs a whole batch, from enough groups."""
    n_rows, n_groups = train.labeled.sum(), len(np.unique(train.group[train.labeled]))
    too_few_groups = host.distinct_groups and n_groups < host.n_groups_per_batch
    if n_rows < host.batch_size or too_few_groups:
        raise InputError(
            f"{n_rows:,} training rows have a group, in {n_groups} groups: too few for a batch "
            f"of {host.batch_size} from {host.n_groups_per_batch} groups. Lower batch_size "
            "or n_groups_per_batch, or raise labeled_fraction"
        )


def corrupt_unlabeled_split(source: Any, host: Namespace, config: Config) -> None:
    """WILDS's rows without a class also train, so their groups get the same noise."""
    grouping = Grouping.of(source, host.groupby_fields)
    in_split = split_names(source)[grouping.rows] == host.unlabeled_split
    rows = grouping.rows[in_split]
    y = source.metadata_array[rows, source.metadata_fields.index("y")].numpy().clip(min=0)
    space = GroupSpace(y.max(initial=0) + 1, len(grouping.combinations), grouping.by_class)
    given = Observed.of(y, grouping.attribute[in_split], space)
    _add_row_numbers(source)  # the host's grouper wants the same fields in both datasets
    _write_groups(source, rows, observe(given, "train", config | {"class_noise": 0}), grouping)


def _add_row_numbers(dataset: Any) -> None:
    row_numbers = torch.arange(len(dataset))[:, None]
    dataset._metadata_fields = [*dataset.metadata_fields, "row"]
    dataset._metadata_array = torch.cat([dataset.metadata_array, row_numbers], 1)


def _write_groups(dataset: Any, rows: np.ndarray, observed: Observed, grouping: Grouping) -> None:
    label, attribute = np.divmod(observed.group.clip(min=0), observed.space.n_attributes)
    columns = dict(zip(grouping.fields, grouping.combinations[attribute].T, strict=True))
    if grouping.by_class:
        columns["y"] = np.where(observed.labeled, label, observed.y)
    for field, values in columns.items():
        dataset.metadata_array[rows, dataset.metadata_fields.index(field)] = torch.as_tensor(values)
