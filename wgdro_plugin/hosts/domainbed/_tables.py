"""Keeps runs that differ in noise, labels or data out of one cell of the host's tables."""

import json
import os
from collections import defaultdict
from typing import Any

from wgdro_plugin._settings import Config, resolve
from wgdro_plugin.data._options import HOLD_OUT, by_domain
from wgdro_plugin.hosts._patching import wrap
from wgdro_plugin.hosts.domainbed._host import host_module, script_arguments
from wgdro_plugin.hosts.domainbed._hparams import is_our_algorithm, is_our_dataset, label_settings
from wgdro_plugin.migrations._domainbed import with_groups

_BY_DOMAIN = "groups=domain"
_LATEX = str.maketrans(
    {special: f"\\{special}" for special in "#$&_{}"}
    | {"%": r"\char37{}"}  # the host would escape a \% again
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


def patch_records(reporting: Any) -> None:
    @wrap(reporting, "load_records")
    def load_records(original: Any, path: str) -> Any:
        records = original(path)
        if any(_involves_us(record) for record in records):
            _keep_apart(list(records))
        return records


def _involves_us(record: Config) -> bool:
    args = record["args"]
    ours = is_our_dataset(args["dataset"]) or is_our_algorithm(args["algorithm"])
    return ours or bool(_label_words(record) or record.get("hparams", {}).get("group_estimator"))


def _keep_apart(records: list[Config]) -> None:
    """Each condition becomes a dataset of its own, and each variant an algorithm of its own."""
    listing, tabling = (
        script_arguments("input_dir", "test_env"),
        script_arguments("input_dir", "latex"),
    )
    conditions = _conditions(records)
    variants = _variants(records, conditions)
    columns = {}
    for record, condition, variant in zip(records, conditions, variants, strict=True):
        args = record["args"]
        _drop_unlabeled_environment(record)
        if listing:  # list_top_hparams looks up the plain names, and prints each trial's seed
            args["trial_seed"] = f"{args['trial_seed']} {condition} {variant}".strip()
            continue
        name = f"{args['dataset']} {condition}".strip()
        args["algorithm"] = f"{args['algorithm']} {variant}".strip()
        if tabling and tabling.latex and condition:
            name = name.translate(_LATEX)
        columns[name], args["dataset"] = args["dataset"], name
    if tabling:
        _list_columns(columns)
        _patch_print_row(columns, {record["args"]["algorithm"] for record in records})


def _label_words(record: Config) -> list[str]:
    settings = {setting.name: setting for setting in label_settings()}
    config = resolve(settings.values(), record.get("hparams", {}), drop_unused=True)
    return [
        value if name == "group_noise" else f"{name}={value}"
        for name, value in config.items()
        if value != settings[name].default
    ]


def _conditions(records: list[Config]) -> list[str]:
    """What sets a record's data apart: noise, labels, protocol and, among several, its file."""
    files = [
        os.path.normpath(r["args"]["data_dir"]) if r["args"]["dataset"] == "GroupedFile" else ""
        for r in records
    ]
    distinct = sorted(set(files) - {""})
    names = {file: os.path.basename(file) if len(distinct) > 1 else "" for file in distinct}
    if len(set(names.values())) < len(distinct):
        names = {file: file for file in distinct}
    return [
        " ".join([names.get(file, ""), *_label_words(record), *_protocol_words(record)]).strip()
        for file, record in zip(files, records, strict=True)
    ]


def _protocol_words(record: Config) -> list[str]:
    if not is_our_dataset(record["args"]["dataset"]):
        return []
    hparams = with_groups(record.get("hparams", {}))
    unseen = HOLD_OUT.of(hparams)
    held_out = [f"hold_out={'+'.join(HOLD_OUT.parse(unseen))}"] if unseen else []
    return [_BY_DOMAIN] * by_domain(hparams) + held_out


def _variants(records: list[Config], conditions: list[str]) -> list[str]:
    """The other --hparams in which the runs of one algorithm and condition differ."""
    rows: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for i, (record, condition) in enumerate(zip(records, conditions, strict=True)):
        if _involves_us(record):
            rows[record["args"]["dataset"], condition, record["args"]["algorithm"]].append(i)
    given = [json.loads(record["args"].get("hparams") or "{}") for record in records]
    for record, named in zip(records, given, strict=True):  # its default follows other settings
        named.setdefault("environments", record.get("hparams", {}).get("environments"))
    variants, labels = [""] * len(records), {setting.name for setting in label_settings()}
    for members in rows.values():
        names = sorted(
            {name for i in members for name in given[i]} - labels - {"groups", "hold_out"}
        )
        differing = [n for n in names if len({repr(given[i].get(n)) for i in members}) > 1]
        for i in members:
            variants[i] = " ".join(f"{n}={given[i][n]}" for n in differing if n in given[i])
    return variants


def _drop_unlabeled_environment(record: Config) -> None:
    """On a stock dataset it is no domain, and leave-one-out selection would wait for its run."""
    dataset = record["args"]["dataset"]
    if _label_words(record) and not is_our_dataset(dataset):
        unlabeled = host_module("datasets").num_environments(dataset)
        for part in ("in", "out"):
            record.pop(f"env{unlabeled}_{part}_acc", None)


def _list_columns(columns: dict[str, str]) -> None:
    """`columns` maps a column's name to its dataset. collect_results drops unlisted ones."""
    datasets = host_module("datasets")
    for name, dataset in sorted(columns.items(), key=lambda column: column[::-1]):
        if name not in datasets.DATASETS and (name != dataset or is_our_dataset(dataset)):
            kind = datasets.get_dataset_class(dataset)
            if _BY_DOMAIN in name.split():
                kind = type(kind.__name__, (kind,), {"ENVIRONMENTS": ["test accuracy"]})
            setattr(datasets, name, kind)
            datasets.DATASETS.append(name)


def _patch_print_row(columns: dict[str, str], algorithms: set[str]) -> None:
    """The host cuts cells to a fixed width, even within a LaTeX command, and escapes no name."""
    mixes_conditions = len(set(columns.values())) < len(columns)
    header: list[str] = []

    @wrap(host_module("lib.misc"), "print_row")
    def print_row(original: Any, row: list[str], colwidth: int = 10, latex: bool = False) -> None:
        names = [name.translate(_LATEX) if latex else name for name in (row[0], *algorithms)]
        if row[0] not in algorithms:
            header[:] = row
        else:
            row = [names[0], *row[1:]]
            lists_datasets = header[1].removeprefix(r"\textbf{").startswith(tuple(columns.values()))
            if mixes_conditions and lists_datasets:
                row[-1] = "X"  # the mean over all columns
        original(row, max(colwidth, *map(len, [*header, *names[1:]])), latex)
