import json
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import torch

from tests import wilds_folders

SMALL = "--n_epochs 1 --batch_size 24 --loader_kwargs num_workers=0 pin_memory=False"
SMALL_IMAGES = "--model resnet18 --model_kwargs pretrained=False --target_resolution 32 32"


@dataclass
class Outcome:
    status: int
    folder: Path

    @property
    def out(self):
        return (self.folder / "stdout").read_text()

    @property
    def err(self):
        return (self.folder / "stderr").read_text()

    def table(self, name):
        return pd.read_csv(self.folder / "logs" / f"{name}.csv")

    def state(self, epoch="last"):
        (path,) = (self.folder / "logs").glob(f"*epoch:{epoch}_model.pth")
        return torch.load(path)["algorithm"]


@pytest.fixture(scope="session")
def fork_server(wilds_dir, tmp_path_factory):
    with (
        wilds_folders.offline(tmp_path_factory.mktemp("network")) as environment,
        subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("fork_server.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment | {"HF_HUB_OFFLINE": "1"},
        ) as server,
    ):
        yield server


@pytest.fixture
def run_program(fork_server, wilds_dir, tmp_path):
    """Each call has a folder of its own, unless it names one. `before` is code that runs first."""

    def run(program, flags, folder=None, before="", status=0):
        folder = folder or tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        folder.mkdir(exist_ok=True)
        command = [str(wilds_dir / "examples" / program), *shlex.split(flags)]
        job = {"command": command, "cwd": str(folder), "before": before}
        print(json.dumps(job), file=fork_server.stdin, flush=True)
        outcome = Outcome(int(fork_server.stdout.readline()), folder)
        assert outcome.status == status, outcome.err
        return outcome

    yield run
    for logs in tmp_path.glob("*/logs"):  # a checkpoint has 45 MB
        shutil.rmtree(logs)


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return wilds_folders.make_all(tmp_path_factory.mktemp("wilds"))


@pytest.fixture
def run_expt(run_program, root):
    def run(flags, dataset="waterbirds", root_dir=root, **options):
        model = "--max_token_length 8" if dataset in wilds_folders.TEXT else SMALL_IMAGES
        fixed = f"--dataset {dataset} --root_dir {root_dir} {SMALL} {model} --save_best False"
        return run_program("run_expt.py", f"{fixed} {flags}", **options)

    return run
