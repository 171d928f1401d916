"""The cost of a training step on the host's ResNet-18, as a ratio to the host's GroupDRO.

python benchmarks/domainbed_step.py DOMAINBED_DIR [--rounds 10] [--batch_size 32]

Debug224 has two training environments. The weights are random, so nothing is downloaded.
"""

import argparse
import contextlib
import io
import json
import runpy
import sys
import tempfile
import time
from statistics import median
from unittest.mock import patch

import torchvision

from wgdro_plugin.data.wilds._bridges import import_wilds

ALGORITHMS = ("GroupDRO", "WeightedGroupDRO", "WGDRO_EM")


def started(algorithm, batch_size):
    """The variables of the host's trainer after its first step."""
    hparams = {"resnet18": True, "resnet50_augmix": False, "batch_size": batch_size}
    resnet18 = torchvision.models.resnet18
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(sys.stderr),
        patch("torchvision.models.resnet18", lambda pretrained: resnet18()),
        patch("domainbed.datasets.Debug224.N_WORKERS", 0),
    ):
        sys.argv[1:] = ["--dataset", "Debug224", "--algorithm", algorithm, "--steps", "1"]
        sys.argv += ["--hparams", json.dumps(hparams), "--output_dir", folder, "--skip_model_save"]
        return runpy.run_module("domainbed.scripts.train", run_name="__main__")


def step(trainer):
    """Wall and processor seconds of what the host counts as a step: a draw and an update."""
    began, device = (time.perf_counter(), time.process_time()), trainer["device"]
    drawn = next(trainer["train_minibatches_iterator"])
    trainer["algorithm"].update([(x.to(device), y.to(device)) for x, y in drawn])
    return time.perf_counter() - began[0], time.process_time() - began[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--batch_size", type=int, default=32)
    args = parser.parse_args()
    sys.path.insert(0, args.checkout)
    sys.dont_write_bytecode = True
    import_wilds()
    trainers = [started(algorithm, args.batch_size) for algorithm in ALGORITHMS]
    rounds = [[step(trainer) for trainer in trainers] for _ in range(args.rounds)]
    for i, algorithm in enumerate(ALGORITHMS):
        wall, cpu = (median(r[i][clock] / r[0][clock] for r in rounds) for clock in (0, 1))
        seconds = median(r[i][0] for r in rounds)
        print(f"{algorithm:17} {seconds:.2f} s a step, ratio {wall:.3f} (processor time {cpu:.3f})")


if __name__ == "__main__":
    main()
