"""The regret trees on the thesis's problems, and their speed. See docs/trees_benchmarks.md."""

import argparse
import importlib
import json
import sys
import time
from pathlib import Path

from wgdro_plugin._errors import run_command

FORMAT = 1
FOLDERS = {"heart": "heart/", "synthetic": None, "colored_mnist": "MNIST/", "speed": None}


def measure(name: str, as_json: bool, **settings: object) -> None:
    started, tables = time.perf_counter(), {}
    for title, table in importlib.import_module(f"regret_trees.{name}").run(**settings):
        tables[title] = json.loads(table.to_json(orient="index"))
        if not as_json:
            text = table.to_string(float_format="{:.3f}".format, na_rep="-")
            print(f"{title}\n{text}\n", flush=True)
    if as_json:
        print(json.dumps({"format": FORMAT, "benchmark": name, "tables": tables}, indent=2))
    else:
        print(f"Took {time.perf_counter() - started:.0f} s")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    benchmarks = parser.add_subparsers(dest="name", required=True)
    for name, folder in FOLDERS.items():
        flags = benchmarks.add_parser(name, argument_default=argparse.SUPPRESS)
        if folder:
            flags.add_argument("--data_dir", type=Path, required=True, help=f"it holds {folder}")
        flags.add_argument("--repeats", type=int, help="resamples, seeds or timings")
        flags.add_argument("--seed", type=int, help="of every random choice")
        flags.add_argument("--json", action="store_true", dest="as_json", default=False)
    given = vars(parser.parse_args(arguments))
    if given.get("repeats", 1) < 1 or given.get("seed", 0) < 0:
        parser.error("--repeats must be 1 or more, and --seed 0 or more")
    return run_command("trees_benchmark", lambda: measure(**given))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
