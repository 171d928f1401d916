"""Run the frozen presets, and put their tables and plots into docs/results.md.

    python benchmarks/sweeps_results.py --data waterbirds_resnet50.npz --output_dir out

Presets share the runs that they have in common, so use a new output_dir after a change to the code.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).parents[1] / "docs"
# Preset: which tables of its report the page shows, and which figure.
FROZEN = {
    "waterbirds_frozen": ((0, 2, 3), "noise"),
    "table_3_1": ((0,), None),
    "table_3_3": ((0,), None),
    "table_3_5": ((0,), None),
    "figure_3_2": ((), "examples"),
    "ablation": ((0,), None),
    "labeled_share": ((0,), "labeled"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="Waterbirds as a features file")
    parser.add_argument("--output_dir", type=Path, required=True)
    arguments = parser.parse_args()
    out = arguments.output_dir
    for preset, (shown, figure) in FROZEN.items():
        fill(preset, launch(preset, ["--data", arguments.data], out, shown))
        if figure:
            shutil.copy(out / "figures" / f"{figure}.png", DOCS / "images" / f"sweeps_{figure}.png")
        if preset == "waterbirds_frozen":
            fill("losses", losses(out / "report.csv"))


def launch(preset: str, flags: list[str], out: Path, shown: tuple[int, ...]) -> str:
    """The `shown` tables as Markdown. The page states the notes that they share once."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "sweeps", "launch", preset, *flags, "--output_dir", str(out)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"{preset}: {time.perf_counter() - started:.0f} s", flush=True)
    tables = (out / "report.md").read_text().split("### ")[1:]
    parts = [tables[index].partition(" Seeds: ")[0].split("\n", 1) for index in shown]
    return "\n\n".join(f"**{title}**\n{body}" for title, body in parts)


def losses(sheet: Path) -> str:
    """Every row whose mean is above that of WGDRO_EM."""
    cells = pd.read_csv(sheet).query("metric == 'worst_group_accuracy'")
    lines = ["| noise | ahead of WGDRO_EM, in points |", "| :-- | :-- |"]
    for setting, rows in cells.groupby("setting", sort=False):
        means = 100 * rows.set_index("method")["mean"]
        leads = (means - means["WGDRO_EM"]).round(1).sort_values(ascending=False)
        ahead = ", ".join(f"{method} {lead:+.1f}" for method, lead in leads[leads > 0].items())
        lines.append(f"| {setting} | {ahead or 'no method'} |")
    return "\n".join(lines)


def fill(name: str, text: str) -> None:
    page = DOCS / "results.md"
    between = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    page.write_text(re.sub(between, lambda _: f"\n{text}\n\n", page.read_text(), count=1))


if __name__ == "__main__":
    main()
