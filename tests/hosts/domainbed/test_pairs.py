"""Each algorithm and group estimator takes a step on each kind of input, or says why it cannot."""

import copy

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from tests import wilds_folders
from tests.domain_data import waves_file
from tests.hosts.pairs import NEVER, finds_its_own_groups, pairs
from wgdro_plugin._errors import InputError

CHEAP = ("features", "windows", "stored images", "digits")
CASES = [(kind, *pair) for kind in CHEAP for pair in pairs("GroupDRO")]
CASES += [("photographs", *pair) for pair in pairs("GroupDRO", crossed=False)]
CASES += [("Waterbirds", "WGDRO_EM", "em")]  # where the last layer starts at the frozen head


@pytest.fixture(scope="module")
def untrained_resnet():
    return timm.create_model("resnet50.ram_in1k")


@pytest.fixture
def data(kind, estimator, host, features_file, untrained_resnet, tmp_path, monkeypatch):
    """The dataset, its place, and the name of the network that it must get."""
    if kind == "features":
        return "GroupedFile", features_file, "MLP"
    if kind in ("windows", "stored images"):
        arrays = dict(np.load(path := waves_file(tmp_path, side=4 * (kind == "stored images"))))
        np.savez(path, **arrays, split=np.repeat(["train", "train", "val", "test"], 60))
        return "GroupedFile", path, "SmallFeaturizer"
    monkeypatch.setattr(host.misc, "accuracy", lambda *_: 0.0)  # it takes longer than the step
    if kind == "digits":
        return "Debug28", tmp_path, "MNIST_CNN"
    # The host builds torchvision's ResNet-50, and then swaps in timm's.
    monkeypatch.setattr(torchvision.models, "resnet50", lambda pretrained: None)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: copy.deepcopy(untrained_resnet))
    if kind == "Waterbirds":
        return "Waterbirds", wilds_folders.make_waterbirds(tmp_path, 16).parent, "ResNet"
    rng = np.random.default_rng(0)
    for style in "ACP":
        for i in range(12 if estimator == "periods" else 5):
            (folder := tmp_path / "PACS" / style / str(i % 2)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype="u1")).save(folder / f"{i}.png")
    return "PACS", tmp_path, "ResNet"


def reason_to_refuse(kind, algorithm, estimator):
    if algorithm == "GroupDRO" and finds_its_own_groups(estimator):
        return "groups of its own"
    if algorithm in ("AlignReg", "DIFEX", "WR") and kind == "features":
        return "gets features"
    return NEVER.get(algorithm)


@pytest.mark.parametrize(("kind", "algorithm", "estimator"), CASES)
def test_it_takes_a_step_or_says_why_not(train, data, kind, algorithm, estimator):
    dataset, place, network = data
    hparams = {"batch_size": 1 if network == "ResNet" else 4}
    hparams |= {"group_estimator": estimator} if estimator else {}
    hparams |= {"periods": 5} if estimator == "periods" else {}  # no dataset here has 5 groups
    if (kind, algorithm) == ("windows", "AlignReg"):  # it refuses its default, a rotation
        hparams["alignreg_transform"] = "contrast"
    steps = 2 if algorithm in ("DIFEX", "JTT") else 1  # these first train another network

    def step():
        return train(algorithm, dataset, "--skip_model_save", place, steps, **hparams)

    if reason := reason_to_refuse(kind, algorithm, estimator):
        with pytest.raises(InputError, match=reason):
            step()
        return
    run = step()
    assert np.isfinite(run.records[0]["loss"])
    assert network in {type(module).__name__ for module in run.algorithm.featurizer.modules()}
    gradient = next(run.algorithm.featurizer.parameters()).grad
    assert torch.isfinite(gradient).all()
