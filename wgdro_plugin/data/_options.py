"""The settings that say where data comes from. `--help` reads them: import nothing heavy."""

import math
import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Condition, Config, Job, Setting, typed
from wgdro_plugin.data.wilds._catalog import BENCHMARKS
from wgdro_plugin.tables import READING_SETTINGS, ReadOptions, is_parquet_folder

FOLDER_PATH, FOLDER_CLASS = "file_name", "label"  # a folder of images as a table, in Hugging Face


@dataclass(frozen=True, kw_only=True)
class DataOptions(ReadOptions):
    """What the loaders read of DATA_SETTINGS, which describe each."""

    data: str = ""
    dataset: str = ""
    root_dir: str | None = None
    groupby_fields: Sequence[str] = ()
    target: str = ""
    task: str | None = None
    attribute: Sequence[str] = ()
    votes: Sequence[str] = ()
    proxy: Sequence[str] = ()
    checked: str = ""
    known: str = ""
    bins: Sequence[str] = ()
    groups: str = ""
    hold_out: Sequence[str] = ()
    subject: str = ""
    split_column: str = ""
    image_column: str = ""
    text_column: str = ""
    drop: Sequence[str] = ()
    as_feature: Sequence[str] = ()
    time_column: Sequence[str] = ()
    window: int = 24
    horizon: int = 1
    stride: int = 1
    split_at: Sequence[str] = ()
    labels: str = ""
    seed: int = 0
    keep: Sequence[str] = ()  # of `predict`

    @property
    def is_table(self) -> bool:
        return bool(self.data) and Path(self.data).suffix.lower() != ".npz"

    @property
    def has_domains(self) -> bool:
        return self.groups == "domain" or bool(self.hold_out)

    @property
    def takes_answers(self) -> bool:
        """Answers name one attribute of single rows, and cannot decide the split."""
        return len(self.attribute) < 2 and not self.hold_out and not self.time_column


def _only(words: str, holds: Callable[[DataOptions], object]) -> Condition:
    return Condition(words, lambda config: holds(typed(DataOptions, config)))


def absolute_path(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def is_table(config: Config) -> bool:
    return typed(DataOptions, config).is_table


def is_image_folder(path: str) -> bool:
    return os.path.isdir(path) and not is_parquet_folder(path)


def _in_a_folder(column: str) -> Callable[[Config], str | None]:
    """A default that only a folder of images has."""
    return lambda config: column if is_image_folder(typed(DataOptions, config).data) else None


def matrix_file(noise: str) -> str | None:
    """The file that a value of group_noise names."""
    kind, _, argument = noise.partition(":")
    return argument.strip() if kind.strip().casefold() == "matrix" else None


def has_images(config: Config) -> bool:
    """A WILDS dataset may turn out to hold text; its loader refuses image settings then."""
    options = typed(DataOptions, config)
    return bool(options.dataset or options.image_column)


def input_axes(config: Config) -> int:
    """Of a features file's x, from its header. Whatever is wrong with it is said on loading."""
    options = typed(DataOptions, config)
    if not options.data or options.is_table:
        return 2
    from numpy.lib import format as npy

    try:
        with zipfile.ZipFile(options.data) as archive, archive.open("x.npy") as file:
            is_first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            return len(read_header(file)[0])
    except Exception:  # zipfile, zlib and NumPy each have several kinds
        return 2


def folder_or_name(name: str) -> str:
    return absolute_path(name) if os.path.isdir(name) else name


def by_domain(config: Config) -> bool:
    return typed(DataOptions, config).groups == "domain"


def splits_by_seed(config: Config) -> bool:
    """Whether the seed may decide which rows train."""
    return is_table(config) or typed(DataOptions, config).has_domains or input_axes(config) > 2


def has_text(config: Config) -> bool:
    options = typed(DataOptions, config)
    known = BENCHMARKS.get(options.dataset)
    return bool(options.text_column or (known and known.is_text))


def parse_bins(text: str) -> tuple[str, list[float]]:
    """The column and its edges, if any, in "age=30,50"."""
    name, equals, listed = text.partition("=")
    try:
        edges = sorted({float(edge) for edge in listed.split(",")}) if equals else []
    except ValueError:
        edges = [math.nan]
    if not all(map(math.isfinite, edges)) or name.strip().isdigit():
        raise InputError(f"bins takes a column and any edges, such as age=30,50, not {text!r}")
    return name.strip(), edges


def _checked_bins(texts: list[str]) -> list[str]:
    if len({parse_bins(text)[0] for text in texts}) < len(texts):
        raise InputError("bins names a column twice. Give its edges together, as in age=30,50")
    return texts


def takes_answers(config: Config) -> bool:
    return typed(DataOptions, config).takes_answers


def _dataset_name(name: str) -> str:
    return "celebA" if name.casefold() == "celeba" else name.casefold()


_TABLE = Condition("to a table given as data", is_table)
_FEATURE_COLUMNS = _only(
    "to a table without image_column or text_column",
    lambda o: o.is_table and not o.image_column and not o.text_column,
)
_WILDS = _only("with dataset", lambda o: o.dataset)
GROUPS = Setting(
    "groups",
    str,
    None,
    "domain: a group is an attribute value alone, and plain accuracy selects, as in DomainBed",
    choices=("class_attribute", "domain"),
)
HOLD_OUT = Setting(
    "hold_out",
    list,
    None,
    "attribute values that are the test set, and never train",
    common=Job.SPLITS,
)
TASK: Setting[str | None] = Setting(
    "task",
    str,
    None,
    "(default: regression for a target of 20 or more numbers that are not class codes)",
    choices=("classification", "regression"),
    only=_only("with data", lambda o: o.data),
    common=Job.DATA,
)
_FORECAST = _only("with time_column", lambda o: o.time_column)
FORECAST_SETTINGS = (
    Setting(
        "time_column",
        list,
        None,
        "forecast the target: a column of times, or those of year, month, day, hour",
        only=_FEATURE_COLUMNS,
        common=Job.INPUTS,
    ),
    Setting(
        "window",
        int,
        DataOptions.window,
        "rows that a forecast sees",
        within="[1, 10000]",
        only=_FORECAST,
    ),
    Setting("horizon", int, 1, "rows ahead of the window", within="[1, 1e6]", only=_FORECAST),
    Setting("stride", int, 1, "train on every nth window", within="[1, 1e6]", only=_FORECAST),
    Setting(
        "split_at",
        list,
        None,
        "the times at which validation and the test start (default: at 70% and 85%)",
        only=_only(
            "with time_column, and without split_column",
            lambda o: o.time_column and not o.split_column,
        ),
    ),
)
_EVIDENCE = _only(
    "to a table with at most one attribute, and without hold_out or time_column",
    lambda o: o.is_table and o.takes_answers,
)
EVIDENCE_SETTINGS = tuple(
    Setting(name, kind, None, words, only=_EVIDENCE, common=Job.GROUPS if name != "known" else None)
    for name, kind, words in (
        ("votes", list, "a column for each annotator or labelling rule"),
        ("proxy", list, "a column of probabilities for each value: black=p_black white=p_white"),
        ("checked", str, "the column of verified values, for rows that were drawn at random"),
        ("known", str, "the column of verified values, for rows that were chosen otherwise"),
    )
)
LABELS = Setting(
    "labels",
    str,
    None,
    "the answers.csv of `wgdro label` or `wgdro audit`, filled in",
    only=Condition("to one attribute, without hold_out or time_column", takes_answers),
    normalize=absolute_path,
    common=Job.GROUPS,
)
DATA_SETTINGS = (
    Setting(
        "data",
        str,
        None,
        "a table (CSV, Parquet, .xlsx and others), a folder of images with a subfolder for each "
        "class, or a features file (.npz)",
        normalize=absolute_path,
        common=Job.DATA,
    ),
    Setting(
        "dataset",
        str,
        None,
        "a WILDS dataset, such as waterbirds or celebA",
        only=_only("without data", lambda o: not o.data),
        normalize=_dataset_name,
    ),
    Setting(
        "root_dir", str, None, "the folder that holds it", only=_WILDS, normalize=absolute_path
    ),
    Setting("groupby_fields", list, None, "its metadata fields that form groups", only=_WILDS),
    Setting(
        "target",
        str,
        _in_a_folder(FOLDER_CLASS),
        "the table's column of classes or numbers",
        only=_TABLE,
        common=Job.DATA,
    ),
    TASK,
    Setting(
        "attribute",
        list,
        None,
        "the columns that the model must not lean on",
        only=_TABLE,
        common=Job.GROUPS,
    ),
    Setting(
        "bins",
        list,
        None,
        "cut a numeric attribute at its quartiles (age), or where you say (age=30,50)",
        only=_only("to a table with an attribute", lambda o: o.attribute),
        normalize=_checked_bins,
        common=Job.GROUPS,
    ),
    GROUPS,
    HOLD_OUT,
    Setting(
        "split_column",
        str,
        None,
        "the column of train, val and test (default: one named split, else split by seed)",
        only=_TABLE,
        common=Job.SPLITS,
    ),
    Setting(
        "image_column",
        str,
        _in_a_folder(FOLDER_PATH),
        "learn from this column of image paths",
        only=_TABLE,
        common=Job.INPUTS,
    ),
    Setting(
        "text_column",
        str,
        None,
        "learn from this column of text",
        only=_only("to a table without image_column", lambda o: o.is_table and not o.image_column),
        common=Job.INPUTS,
    ),
    Setting(
        "drop",
        list,
        None,
        "columns not to learn from",
        only=_TABLE,
        common=Job.DATA,
    ),
    Setting(
        "as_feature",
        list,
        None,
        "columns to learn from, though they look like identifiers or copy the target",
        only=_FEATURE_COLUMNS,
    ),
    *FORECAST_SETTINGS,
    Setting(
        "subject",
        str,
        None,
        "the column that names each row's person: their rows stay in one split and one fold",
        only=_only("to a table without time_column", lambda o: o.is_table and not o.time_column),
        common=Job.SPLITS,
    ),
    *EVIDENCE_SETTINGS,
    LABELS,
    *(replace(setting, only=_TABLE) for setting in READING_SETTINGS),
    Setting(
        "backbone",
        str,
        None,
        "a timm model for images, such as resnet50.a1_in1k, or a Hugging Face encoder for text",
        only=_only("to images or text", lambda o: o.dataset or o.image_column or o.text_column),
        normalize=folder_or_name,
        common=Job.INPUTS,
    ),
    Setting(
        "image_size",
        int,
        None,
        "side in pixels (default: the backbone's own)",
        within="[16, 2048]",
        only=Condition("to images", has_images),
    ),
    Setting(
        "crop",
        str,
        None,
        "what is seen of an image: all of it, the backbone's published crop, a central square, or "
        "87.5% of each side (default: whole, and backbone for a WILDS dataset)",
        choices=("whole", "backbone", "center", "squash"),
        only=Condition("to images", has_images),
    ),
    Setting(
        "pixel_scale",
        str,
        "image",
        "standardise by each image's own channels, as WILDS does, or as the backbone was trained",
        choices=("image", "backbone"),
        only=_only("to rxrx1", lambda o: o.dataset == "rxrx1"),
    ),
)
