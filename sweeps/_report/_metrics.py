"""The figures that a report can show, and where summary.json has them. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Any

from wgdro_plugin.data.wilds._catalog import BENCHMARKS

WORST, AVERAGE = "worst_group_accuracy", "average_accuracy"
WEIGHTED = "train_weighted_accuracy"
WORST_ERROR, AVERAGE_ERROR = "worst_group_error", "average_error"
NOISE_RATE, CLASS_NOISE_RATE = "estimated_noise_rate", "class_noise_rate"
RATES = (NOISE_RATE, CLASS_NOISE_RATE)
# A WILDS dataset's own figures, under its names for them.
OFFICIAL = tuple(dict.fromkeys(name for known in BENCHMARKS.values() for name in known.metrics))


@dataclass(frozen=True)
class Metric:
    heading: str
    keys: tuple[str, ...]
    better: int = 1  # -1 where less is better, and 0 where neither is
    is_share: bool = True  # shown in percent; else in the target's units

    @property
    def split(self) -> str:
        """Whose groups go with it."""
        return "train" if self.keys[0] in ("train", "group_estimation") else "test"

    @property
    def figure(self) -> str:
        """What each of those groups has."""
        return "accuracy" if self.is_share else "error"

    @property
    def scale(self) -> int:
        return 100 if self.is_share else 1

    def text(self, value: float, sign: str = "") -> str:
        return f"{100 * value:{sign}.1f}" if self.is_share else f"{value:{sign}#.4g}".rstrip(".")


METRICS = {
    WORST: Metric("worst-group accuracy", ("test", WORST)),
    AVERAGE: Metric("average accuracy", ("test", AVERAGE)),
    WEIGHTED: Metric("train-weighted accuracy", ("test", WEIGHTED)),
    f"training_{WORST}": Metric("worst-group training accuracy", ("train", WORST)),
    f"training_{AVERAGE}": Metric("average training accuracy", ("train", AVERAGE)),
    NOISE_RATE: Metric("estimated noise rate", (NOISE_RATE,), better=0),
    CLASS_NOISE_RATE: Metric("estimated class noise rate", (CLASS_NOISE_RATE,), better=0),
    **{
        name: Metric(f"smallest group's {name}", ("group_estimation", "smallest_group", name))
        for name in ("precision", "recall")
    },
    WORST_ERROR: Metric("worst-group RMSE", ("test", WORST_ERROR), -1, is_share=False),
    AVERAGE_ERROR: Metric("RMSE", ("test", AVERAGE_ERROR), -1, is_share=False),
    **{name: Metric(f"WILDS's {name}", ("official", "test", name)) for name in OFFICIAL},
}


def entry(summary: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        summary = (summary or {}).get(key)
    return summary
