"""Killed processes, full disks, damaged files and diverging losses."""

import errno
import itertools
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.synthetic import arguments, image_table, refusal, train, wgdro
from wgdro_plugin.training import _loop
from wgdro_plugin.training._folder import RunFolder

# Each job runs in a fork, which dies just before its n-th finished file would appear.
KILLER = """
import json, os, signal, sys
import timm, torch._dynamo
import wgdro_plugin.training._run, wgdro_plugin.data.loaders._table_dataset
from wgdro_plugin import cli
from wgdro_plugin.backbones import _feature_cache
_feature_cache.ITEMS_PER_SHARD = 32
for line in sys.stdin:
    words, cache, files_left = json.loads(line)
    if os.fork() == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.environ["WGDRO_CACHE_DIR"] = cache
        def fsync(descriptor):
            global files_left
            files_left -= 1
            if files_left == -1:
                os.kill(os.getpid(), signal.SIGKILL)
        os.fsync = fsync
        os._exit(cli.main(words))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def killed_after():
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLER], env=environment, **pipes) as server:

        def run(n_files, words, cache):
            print(json.dumps([words, str(cache), n_files]), file=server.stdin, flush=True)
            return int(server.stdout.readline())

        yield run


@pytest.fixture(scope="module")
def images(tmp_path_factory, tiny_backbone):
    table = image_table(tmp_path_factory.mktemp("images"))
    columns = {"target": "kind", "attribute": "light", "image_column": "file"}
    return {"data": table, **columns, "backbone": tiny_backbone, "image_size": 32}


def contents(folder):
    model = torch.load(folder / "checkpoint.pt", weights_only=True)["model"]
    files = [(folder / name).read_text() for name in ("summary.json", "results.jsonl")]
    return files, {name: value.tolist() for name, value in model.items()}


@pytest.mark.parametrize(
    ("algorithm", "recipe"),
    [
        ("WGDRO_EM", "anchored"),
        pytest.param("JTT", "anchored", marks=pytest.mark.slow),
        ("JTT", "thesis"),
    ],
)
def test_fine_tuning_killed_at_every_file_ends_as_if_undisturbed(
    tmp_path, images, killed_after, algorithm, recipe
):
    flags = images | {"algorithm": algorithm, "group_noise": "uniform:0.1", "finetune": True}
    flags |= {"epochs": 2, "batch_size": 16, "recipe": recipe}

    def run(n_files, name):
        words = arguments("train", **flags, output_dir=tmp_path / name)
        return killed_after(n_files, words, tmp_path / f"cache of {name}")

    assert run(99, "calm") == 0
    budgets = itertools.chain([0, 1, 1, 1], itertools.count(1))
    statuses = list(itertools.takewhile(bool, (run(n, "killed") for n in budgets)))
    assert len(statuses) >= 5
    assert set(statuses) == {-signal.SIGKILL}
    assert contents(tmp_path / "killed") == contents(tmp_path / "calm")
    assert not list(tmp_path.rglob("*.partial"))


def test_a_killed_embed_keeps_its_work_and_ends_as_if_undisturbed(tmp_path, images, killed_after):
    calm, killed = (arguments("embed", **images, output=tmp_path / f"{n}.npz") for n in "ab")
    assert killed_after(99, calm, tmp_path / "calm") == 0
    # Two shards and the output: one file an attempt is enough only if none is written twice.
    assert [killed_after(1, killed, tmp_path / "killed") for _ in range(3)] == [-9, -9, 0]
    assert np.array_equal(np.load(tmp_path / "a.npz")["x"], np.load(tmp_path / "b.npz")["x"])


@pytest.mark.parametrize("algorithm", ["WGDRO_EM", "LfF"])
def test_a_full_disk_spoils_nothing_and_the_head_resumes(
    tmp_path, features_file, capsys, monkeypatch, algorithm
):
    flags = {"data": features_file, "algorithm": algorithm, "steps": 12}
    train(tmp_path / "calm", **flags)
    writes = itertools.count()

    def fsync(descriptor):
        if next(writes) > 7:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(_loop, "_SECONDS_BETWEEN_CHECKPOINTS", -1)
        patch.setattr(os, "fsync", fsync)
        assert "Free some space" in refusal(capsys, "train", **flags, output_dir=tmp_path / "full")
    assert RunFolder(tmp_path / "full").load_checkpoint()[0].rounds_done == 3
    train(tmp_path / "full", **flags)
    assert contents(tmp_path / "full") == contents(tmp_path / "calm")


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("damage", ["cut", "empty", "flipped", "pickled", "newer"])
def test_a_bad_checkpoint_is_named_and_runs_no_code(tmp_path, features_file, capsys, damage):
    train(tmp_path, data=features_file, steps=2)
    (tmp_path / "summary.json").unlink()
    path = tmp_path / "checkpoint.pt"
    whole = path.read_bytes()
    if damage == "pickled":
        torch.save({"format": 1, "model": Payload(str(tmp_path / "ran"))}, path)
    elif damage == "newer":
        torch.save(torch.load(path) | {"format": 3}, path)
    else:
        weights = torch.load(path)["model"]["classifier.bias"].numpy().tobytes()
        flipped = whole.replace(weights, weights[::-1])
        path.write_bytes({"cut": whole[:-200], "empty": b"", "flipped": flipped}[damage])
    line = refusal(capsys, "train", data=features_file, steps=2, output_dir=tmp_path)
    assert str(path) in line
    assert ("Upgrade wgdro" if damage == "newer" else "train again") in line
    assert not (tmp_path / "ran").exists()


def test_a_truncated_cache_is_named(tmp_path, images, capsys, monkeypatch):
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(tmp_path / "cache"))
    assert wgdro("embed", **images, output=tmp_path / "a.npz") == 0
    (shard,) = (tmp_path / "cache").rglob("*.npz")
    shard.write_bytes(shard.read_bytes()[:-50])
    assert f"{shard} is damaged. Delete it" in refusal(
        capsys, "embed", **images, output=tmp_path / "a.npz"
    )
    assert len(np.load(tmp_path / "a.npz")["x"]) == 60


def test_a_loss_that_turns_nan_stops_the_run(tmp_path, images, capsys):
    flags = images | {"finetune": True, "lr": 1e30, "batch_size": 8, "output_dir": tmp_path}
    flags |= {"weight_decay": 0}
    assert "the training loss became nan at epoch 1" in refusal(capsys, "train", **flags)
    assert not (tmp_path / "summary.json").exists()


def test_two_processes_do_not_share_a_folder(tmp_path, features_file, capsys):
    train(tmp_path / "model", data=features_file, steps=2)
    stored = json.loads((tmp_path / "model" / "config.json").read_text())
    with RunFolder(tmp_path / "run").claimed(stored["config"], [], stored["fingerprint"]):
        line = refusal(capsys, "train", data=features_file, steps=2, output_dir=tmp_path / "run")
    assert "another process is training" in line
