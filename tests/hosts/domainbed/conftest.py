import contextlib
import importlib
import io
import json
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from wgdro_plugin.data.wilds._bridges import import_wilds
from wgdro_plugin.hosts import _hook

MODULES = "algorithms command_launchers datasets hparams_registry lib.fast_data_loader lib.misc"
# DomainBed imports WILDS, which would ask the network for a newer version.
OFFLINE = "import sys; sys.modules['outdated'] = None\n"


@pytest.fixture(scope="session")
def host(domainbed_dir):
    """The checkout's modules, in this process: a new one spends seconds on imports."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(domainbed_dir)
        patch.setattr(sys, "dont_write_bytecode", True)
        _hook.install()
        import_wilds()
        modules = {
            name.removeprefix("lib."): importlib.import_module(f"domainbed.{name}")
            for name in MODULES.split()
        }
        patch.setattr(modules["datasets"].MultipleDomainDataset, "N_WORKERS", 0)
        yield SimpleNamespace(**modules)


@pytest.fixture
def script(host, monkeypatch):
    """Runs one of the host's scripts, and gives its variables and what it printed."""

    def run(name, flags):
        printed = io.StringIO()
        with (
            monkeypatch.context() as patch,
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            patch.setattr(sys, "argv", [name, *shlex.split(flags)])
            patch.setattr(host.datasets, "DATASETS", [*host.datasets.DATASETS])
            patch.setattr(host.misc, "print_row", host.misc.print_row)
            try:
                variables = runpy.run_module(f"domainbed.scripts.{name}", run_name="__main__")
            finally:
                for stream in (sys.stdout, sys.stderr):
                    if isinstance(stream, host.misc.Tee):
                        stream.file.close()
        return SimpleNamespace(**variables, printed=printed.getvalue())

    return run


@pytest.fixture
def train(script, features_file, tmp_path):
    """Each run has a folder of its own under tmp_path / "runs". Keywords are --hparams."""

    def run(algorithm, dataset="GroupedFile", flags="", data=features_file, steps=3, **hparams):
        folder = tmp_path / "runs" / str(len(list(tmp_path.glob("runs/*"))))
        words = ["--algorithm", algorithm, "--dataset", dataset, "--data_dir", data]
        words += ["--steps", steps, "--output_dir", folder, "--hparams", json.dumps(hparams)]
        outcome = script("train", f"{shlex.join(map(str, words))} {flags}")
        lines = (folder / "results.jsonl").read_text().splitlines()
        outcome.folder, outcome.records = folder, [json.loads(line) for line in lines]
        if (folder / "summary.json").exists():
            outcome.summary = json.loads((folder / "summary.json").read_text())
        return outcome

    return run


@pytest.fixture
def python(domainbed_dir, tmp_path):
    """Runs code in a new interpreter that finds the checkout."""

    def run(code, *arguments, hook=True):
        path = os.pathsep.join([str(domainbed_dir), str(Path(__file__).parents[3])])
        variables = {"PYTHONPATH": path, "WGDRO_NO_AUTOREGISTER": str(int(not hook))}
        command = [sys.executable, "-B", "-c", OFFLINE + code, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="session")
def arrays():
    """In training the attribute agrees with the class 9 times in 10, and is the easier to read."""
    rng = np.random.default_rng(0)
    split = np.repeat(["train", "val", "test"], [1200, 400, 400])
    y = rng.integers(2, size=len(split))
    attribute = np.where(rng.random(len(y)) < np.where(split == "train", 0.9, 0.5), y, 1 - y)
    x = rng.normal(size=(len(y), 12)) + np.repeat(np.c_[1.2 * y, 3 * attribute], [4, 8], axis=1)
    return {"x": x.astype(np.float32), "y": y, "attribute": attribute, "split": split}


@pytest.fixture(scope="session")
def features_file(arrays, tmp_path_factory):
    path = Path(tmp_path_factory.mktemp("features")) / "toy.npz"
    np.savez(path, **arrays)
    return path
