"""What we know of each WILDS dataset. `--help` may read this: import nothing heavy."""

from dataclasses import dataclass, field

from wgdro_plugin._errors import InputError, unknown_name


@dataclass(frozen=True)
class Benchmark:
    version: str
    index_file: str  # tells the dataset's folder from any other
    groupby_fields: tuple[str, ...]  # the default
    metrics: tuple[str, ...]  # the keys of its `eval` that a paper reports
    n_seeds: int | None = None  # of a submission; None without a leaderboard
    is_text: bool = False
    loader_options: dict[str, str] = field(default_factory=dict)  # as in run_expt.py


_GROUP_METRICS = ("acc_avg", "acc_wg")
BENCHMARKS = {
    # Amazon's own grouping, by user, has 3,920 values: more than a transition matrix can have.
    "amazon": Benchmark(
        "2.1", "reviews.csv", ("category",), ("10th_percentile_acc", "acc_avg"), 3, is_text=True
    ),
    "camelyon17": Benchmark("1.0", "metadata.csv", ("hospital",), ("acc_avg",), 10),
    "celebA": Benchmark("1.0", "list_attr_celeba.csv", ("male", "y"), _GROUP_METRICS),
    "civilcomments": Benchmark(
        "1.0", "all_data_with_identities.csv", ("black", "y"), _GROUP_METRICS, 5, is_text=True
    ),
    "domainnet": Benchmark(
        "1.0",
        "metadata.csv",
        ("y",),  # it trains on one domain
        ("acc_avg",),
        loader_options={"source_domain": "real", "target_domain": "sketch"},
    ),
    "fmow": Benchmark("1.1", "rgb_metadata.csv", ("region",), ("acc_avg", "acc_worst_region"), 3),
    "iwildcam": Benchmark("2.0", "metadata.csv", ("location",), ("acc_avg", "F1-macro_all"), 3),
    "rxrx1": Benchmark("1.0", "metadata.csv", ("experiment",), ("acc_avg",), 3),
    "waterbirds": Benchmark("1.0", "metadata.csv", ("background", "y"), ("adj_acc_avg", "acc_wg")),
    "yelp": Benchmark("1.0", "reviews.csv", ("year",), _GROUP_METRICS, is_text=True),
}
_OTHER_TASKS = {
    "bdd100k": "multi-label classification",
    "encode": "multi-label prediction on DNA sequences",
    "globalwheat": "object detection",
    "ogb-molpcba": "multi-label classification of graphs",
    "poverty": "regression",
    "py150": "code completion",
    "sqf": "classification of a table",
}


def benchmark(name: str) -> Benchmark:
    if name in _OTHER_TASKS:
        raise InputError(
            f"{name} is {_OTHER_TASKS[name]}, and wgdro takes WILDS datasets with one class per "
            f"image or text. Choose from: {', '.join(BENCHMARKS)}"
        )
    if name not in BENCHMARKS:
        raise unknown_name("dataset", name, BENCHMARKS)
    return BENCHMARKS[name]
