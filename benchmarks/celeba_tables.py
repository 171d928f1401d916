"""Put the thesis's CelebA tables, from a finished sweep, into docs/results.md.

python -m sweeps launch celeba --data celeba_resnet50.npz --output_dir out
python benchmarks/celeba_tables.py out
"""

import argparse
import tomllib
from pathlib import Path

import pandas as pd
from sweeps_results import fill

PRESETS = Path(__file__).parents[1] / "sweeps" / "presets"
WORST, AVERAGE = "worst_group_accuracy", "average_accuracy"
NOISES = ["none", "uniform:0.1", "variable:0.1", "uniform:0.3"]
HEADINGS = {
    WORST: "worst-group",
    AVERAGE: "average",
    f"training_{WORST}": "worst-group, training",
    f"training_{AVERAGE}": "average, training",
    "precision": "precision",
    "recall": "recall",
}
# The preset that quotes the thesis's figures: the table's metrics, settings, and rows of ours.
TABLES = {
    "table_3_1": ([WORST, AVERAGE], NOISES[:2], []),
    "table_3_2": ([WORST], NOISES, ["WGDRO_EM"]),
    "table_3_4": (
        ["precision", "recall", WORST],
        NOISES[1:3],
        [
            "as published, group_epochs=5",
            "as published, group_epochs=20",
            "WGDRO_EM, as published",
            "WGDRO_EM",
        ],
    ),
    "table_3_5": (
        [WORST, AVERAGE, f"training_{WORST}", f"training_{AVERAGE}"],
        ["labeled_fraction=0.1 minority_doubled"],
        ["WGDRO_FewLabel"],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="the output_dir of the preset celeba")
    report = pd.read_csv(parser.parse_args().sweep / "report.csv")
    if report[["runs_missing", "runs_failed"]].any(axis=None):
        parser.error("some runs are missing or failed. Launch the sweep again")
    cells = report.set_index(["method", "metric", "setting"])
    ours = {
        key: f"{100 * c['mean']:.1f} ± {100 * c.standard_deviation:.1f}"
        for key, c in cells.iterrows()
    }
    for preset, layout in TABLES.items():
        published = tomllib.loads((PRESETS / f"{preset}.toml").read_text())["published"]["CelebA"]
        fill(f"celeba_{preset}", table(ours, published, *layout))


def table(
    ours: dict, published: dict, metrics: list[str], settings: list[str], more_rows: list[str]
) -> str:
    def heading(metric: str, setting: str) -> str:
        return ", ".join([HEADINGS[metric]] * (len(metrics) > 1) + [setting] * (len(settings) > 1))

    def cell(method: str, metric: str, setting: str) -> str:
        theirs = published[metric].get(method, {}).get(setting)
        measured = "" if method.startswith("thesis") else ours[method, metric, setting]
        return measured if theirs is None else f"{measured} [{theirs:.1f}]".strip()

    columns = [(metric, setting) for setting in settings for metric in metrics]
    rows = [["method", *(heading(*column) for column in columns)], [":--", *["--:"] * len(columns)]]
    for method in [*published[metrics[0]], *more_rows]:
        rows.append([method, *(cell(method, *column) for column in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    main()
