"""Check the runs of a WILDS submission, score them, and gather their prediction files."""

import json
from typing import Any

from wgdro_plugin._flags import Parser
from wgdro_plugin._render import text_table
from wgdro_plugin.data._options import absolute_path


def main(arguments: list[str]) -> None:
    parser = Parser("leaderboard", __doc__)
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="FOLDER",
        help="searched in depth for runs of `wgdro train` or run_expt.py; or a submission",
    )
    parser.add_argument("--root_dir", required=True, help="the folder that holds the datasets")
    parser.add_argument(
        "--output_dir", help="the submission folder (default: only check and score)"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as one JSON object")
    given = parser.given(arguments)

    from wgdro_plugin.hosts.wilds._submission import find_entries, write_submission

    entries = find_entries(given["runs"], given.get("output_dir"))
    scores = {entry.dataset: entry.scores(absolute_path(given["root_dir"])) for entry in entries}
    if "output_dir" in given:
        submission = write_submission(entries, given["output_dir"])
    if given["json"]:
        print(json.dumps(scores, indent=2))
        return
    for entry in entries:
        print(entry.title(), _table(scores[entry.dataset]), *entry.notes(), "", sep="\n")
    if "output_dir" in given:
        print(f"The prediction files are in {submission}")


def _table(scores: dict[str, dict[str, Any]]) -> str:
    metrics = [name for name in scores["test"] if not name.endswith("_std")]
    rows = [["split", *metrics]]
    for split, figures in scores.items():
        rows.append([split, *(_cell(figures[m], figures[f"{m}_std"]) for m in metrics)])
    return text_table(rows)


def _cell(mean: float, deviation: float | None) -> str:
    return f"{100 * mean:.1f}" + ("" if deviation is None else f" ({100 * deviation:.1f})")
