"""`python -m trees benchmark`."""

import importlib
import json
import time
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config

FORMAT = 1


def run(config: Config) -> None:
    name, started = config["name"], time.perf_counter()
    settings = {key: config[key] for key in ("seed", "repeats") if config[key] is not None}
    if "data_dir" in config:
        if config["data_dir"] is None:
            raise InputError(
                f"{name} needs --data_dir. docs/trees_benchmarks.md says what it holds"
            )
        settings["data_dir"] = Path(config["data_dir"])
    tables = {}
    for title, table in importlib.import_module(f"trees._benchmarks.{name}").run(**settings):
        tables[title] = json.loads(table.to_json(orient="index"))
        if not config["json"]:
            text = table.to_string(float_format="{:.3f}".format, na_rep="-")
            print(f"{title}\n{text}\n", flush=True)
    if config["json"]:
        print(json.dumps({"format": FORMAT, "benchmark": name, "tables": tables}, indent=2))
    else:
        print(f"Took {time.perf_counter() - started:.0f} s")
