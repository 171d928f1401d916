"""What a report can show, and how a sweep file or a flag asks for it. Imports nothing heavy."""

from typing import Any

from sweeps._sweep_file import check_keys
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, Setting, resolve
from wgdro_plugin.data.wilds._catalog import BENCHMARKS

WORST, AVERAGE = "worst_group_accuracy", "average_accuracy"
NOISE_RATE = "estimated_noise_rate"
# Name: its heading, and where summary.json has it.
METRICS = {
    WORST: ("worst-group accuracy", ("test", WORST)),
    AVERAGE: ("average accuracy", ("test", AVERAGE)),
    "train_weighted_accuracy": ("train-weighted accuracy", ("test", "train_weighted_accuracy")),
    "training_worst_group_accuracy": ("worst-group training accuracy", ("train", WORST)),
    "training_average_accuracy": ("average training accuracy", ("train", AVERAGE)),
    NOISE_RATE: ("estimated noise rate", (NOISE_RATE,)),
    "precision": (
        "smallest group's precision",
        ("group_estimation", "smallest_group", "precision"),
    ),
    "recall": ("smallest group's recall", ("group_estimation", "smallest_group", "recall")),
}
# A WILDS dataset's own figures, under its names for them.
OFFICIAL = tuple(dict.fromkeys(name for known in BENCHMARKS.values() for name in known.metrics))
METRICS |= {name: (f"WILDS's {name}", ("official", "test", name)) for name in OFFICIAL}


def _known_metrics(names: list[str]) -> list[str]:
    check_keys("metric", names, METRICS)
    return list(dict.fromkeys(names))


FORMAT = Setting(
    "format", str, "terminal", "what is printed", choices=("terminal", "markdown", "latex", "csv")
)
REPORT_FLAGS = (
    Setting("metrics", list, [WORST, AVERAGE], ", ".join(METRICS), normalize=_known_metrics),
    Setting("baseline", str, None, "the row to compare with (default: GroupDRO, else ERM)"),
    Setting("by", list, [], "hyperparameters that get a row per value, and are not chosen"),
    Setting("examples", str, None, "the row whose memberships are shown, with example images"),
    Setting("title", str, "Sweep report", "of the page"),
)


def report_options(given: dict[str, Any]) -> Config:
    check_keys("key of [report]", given, (setting.name for setting in REPORT_FLAGS))
    return resolve(REPORT_FLAGS, given)


def check_published(published: dict[str, Any]) -> None:
    """Besides `source`, it holds DATASET.METRIC.ROW.COLUMN = percent."""
    datasets = {name: table for name, table in published.items() if name != "source"}
    if published and not (isinstance(published.get("source"), str) and _is_nested(datasets, 4)):
        raise InputError(
            '[published] needs source = "...", and tables such as [published.Waterbirds.'
            f'{WORST}] with lines such as ERM = {{ "uniform:0.3" = 67.1 }}'
        )
    for metrics in datasets.values():
        check_keys("metric", metrics, METRICS)


def _is_nested(value: Any, depth: int) -> bool:
    if not depth:
        return type(value) in (int, float) and 0 <= value <= 100
    return isinstance(value, dict) and all(_is_nested(v, depth - 1) for v in value.values())
