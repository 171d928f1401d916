"""In new interpreters, as users start them."""

import json

import torch

TRAIN = "import runpy; runpy.run_module('domainbed.scripts.train', run_name='__main__')"
WITHOUT_WORKERS = "from domainbed import datasets; datasets.Debug28.N_WORKERS = 0\n"


def test_a_stock_run_gives_the_same_numbers_with_and_without_us(python, tmp_path):
    flags = "--dataset Debug28 --algorithm GroupDRO --steps 3 --seed 4 --hparams_seed 2"
    records, models = [], []
    for hook in (True, False):
        small = ["--hparams", '{"batch_size": 4}']
        done = python(WITHOUT_WORKERS + TRAIN, *flags.split(), *small, hook=hook)
        assert done.returncode == 0, done.stderr
        folder = (tmp_path / "train_output").rename(tmp_path / str(hook))
        lines = (folder / "results.jsonl").read_text().splitlines()
        records.append([json.loads(line) | {"step_time": 0} for line in lines])
        models.append(torch.load(folder / "model.pkl", weights_only=False)["model_dict"])
    assert records[0] == records[1]
    torch.testing.assert_close(*models, rtol=0, atol=0)


def test_a_mistake_is_one_line_and_a_failure(python):
    done = python(TRAIN, "--dataset", "Debug28", "--hparams", '{"group_nois": "none"}')
    assert done.returncode != 0
    printed = done.stderr + done.stdout  # the host sends its errors to standard output
    assert printed.splitlines()[-1].startswith("wgdro: error: unknown hyperparameter")
    assert "Traceback" not in printed


def test_registering_by_hand_works_after_the_host_was_imported(python, features_file, tmp_path):
    before = """
from domainbed import algorithms, datasets, hparams_registry
from domainbed.lib.fast_data_loader import InfiniteDataLoader
assert not hasattr(algorithms, "WGDRO_EM")
import registry
registry.register()
registry.register()
assert all(hasattr(algorithms, name) for name in registry.offered()["algorithms"])
assert all(hasattr(datasets, name) for name in registry.offered()["datasets"])
"""
    flags = ["--dataset", "GroupedFile", "--data_dir", features_file, "--algorithm", "WGDRO_EM"]
    done = python(before + TRAIN, *flags, "--steps", 2, hook=False)
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "train_output" / "summary.json").read_text())
    assert summary["selection"]["rule"] == "denoised"
