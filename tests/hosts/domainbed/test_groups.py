"""Plugins, your own memberships, and denoised groups for the host's algorithms."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.synthetic import SWAPS
from wgdro_plugin._errors import InputError
from wgdro_plugin.hosts.domainbed._algorithms import offer_algorithms
from wgdro_plugin.hosts.domainbed._run import run_of

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_method.py"
ON_EM = """
@register
class Mine(Algorithm):
    estimator = classmethod(lambda cls, config: "em")
    def loss(self, batch):
        return (batch.losses @ batch.memberships / self.group_sizes).mean()
"""


@pytest.fixture
def offer(host, plugins, monkeypatch):
    """The host is imported once in this process, so it is told of each test's plugin."""
    before = set(vars(host.algorithms))
    monkeypatch.setattr(host.algorithms, "get_algorithm_class", host.algorithms.get_algorithm_class)
    yield lambda source: (plugins(source), offer_algorithms(host.algorithms))
    for name in set(vars(host.algorithms)) - before:
        delattr(host.algorithms, name)


def assert_same_network(one, other):
    states = (run.algorithm.network.state_dict() for run in (one, other))
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_the_example_runs_as_written(python, features_file, tmp_path, monkeypatch):
    monkeypatch.setenv("WGDRO_PLUGINS", str(EXAMPLE))
    flags = f"--algorithm Focal --dataset GroupedFile --data_dir {features_file} --steps 40"
    code = "import runpy; runpy.run_module('domainbed.scripts.train', run_name='__main__')"
    done = python(code, *flags.split(), "--hparams", '{"focal_gamma": 1, "lr": 0.01}')
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "train_output" / "summary.json").read_text())
    assert summary["config"]["focal_gamma"] == 1
    assert summary["train"]["average_accuracy"] > 0.9


def test_a_plugin_on_the_em_runs_in_the_script_and_in_a_plain_loop(host, train, offer):
    offer(ON_EM)
    run = train("Mine", group_noise="attribute:0.2")
    assert run.summary["estimated_noise_rate"] == pytest.approx(0.2, abs=0.04)
    assert run.algorithm.method.group_sizes.sum() == pytest.approx(1200)
    plain = host.algorithms.Mine(run.dataset.input_shape, 2, 4, dict(run.hparams))
    assert np.isfinite(plain.update(run.minibatches_device)["loss"])


def test_a_plugin_may_not_take_a_name_of_the_hosts(train, offer):
    offer(ON_EM.replace("Mine", "IRM"))
    with pytest.raises(InputError, match=r"plugin_0\.py takes a name of DomainBed's"):
        train("IRM")


@pytest.mark.parametrize("name", ["GroupDRO", "IRM", "CORAL", "DANN"])
def test_the_hosts_algorithms_get_the_ems_environments(train, arrays, name):
    run = train(name, group_noise="uniform:0.3", labeled_fraction=0.8, group_estimator="em")
    truth = arrays["attribute"] + 2 * arrays["y"] * (name == "GroupDRO")
    environments = run.dataset.datasets[1:]
    right = np.concatenate([truth[env.rows] == i for i, env in enumerate(environments)])
    assert (len(environments), len(right)) == (truth.max() + 1, 1200)
    assert right.mean() > 0.99
    assert run.summary["selection"]["rule"] == "denoised"
    assert run.summary["estimated_noise_rate"] == pytest.approx(0.3, abs=0.04)


def test_a_plugins_estimator_undoes_its_noise(train, plugins):
    plugins(SWAPS)
    noise = {"group_noise": "swap:0.5", "group_estimator": "unswap", "unswap_class": 1}
    assert_same_network(train("GroupDRO", **noise), train("GroupDRO"))


def test_your_own_memberships_take_the_labels_place(train, arrays, tmp_path):
    np.save(tmp_path / "true.npy", np.eye(4)[2 * arrays["y"] + arrays["attribute"]])
    own = {"memberships": str(tmp_path / "true.npy"), "group_noise": "uniform:0.5"}
    assert_same_network(train("WeightedGroupDRO", **own), train("WeightedGroupDRO", smoothing=0))


def test_an_unknown_rate_is_stored_as_zero_but_not_logged(train):
    run = train("WGDRO_EM", "Debug28", steps=1, batch_size=4)
    assert (run.summary["estimated_noise_rate"], run.summary["identifiable"]) == (None, False)
    assert "unknown" in run.printed
    assert "0.0%" not in run.printed
    assert "noise_rate" not in run.records[0]


def test_photographs_are_read_without_augmentation(host, train, tmp_path, monkeypatch):
    """Which side is bright shows the domain, until a random flip hides it."""
    rng = np.random.default_rng(0)
    for domain, bright in enumerate([slice(0), slice(4), slice(4, 8)]):
        for i in range(20):
            pixels = rng.integers(80, size=(8, 8, 3), dtype=np.uint8)
            pixels[:, bright] += 150
            (folder := tmp_path / "PACS" / str(domain) / str(i % 2)).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(pixels).save(folder / f"{i}.png")

    def untrained(*_):
        network = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 224), torch.nn.Flatten())
        network.n_outputs = 1
        return network

    monkeypatch.setattr("domainbed.networks.Featurizer", untrained)
    run = train("WGDRO_EM", "PACS", data=tmp_path, steps=1, group_noise="uniform:0.2")
    assert "reading the pixels of 8 val examples" in run.printed
    pixels = run_of(run.hparams).train.features.reshape(32, 3, 32, 32)
    right_is_bright = pixels[..., 16:].mean((1, 2, 3)) > pixels[..., :16].mean((1, 2, 3))
    assert (right_is_bright == np.load(run.folder / "memberships.npz")["rows"] // 20).all()


def test_validation_labels_alone_and_no_labels(train):
    run = train("WGDRO_EM", labeled_fraction=0)
    assert run.summary["group_estimation"]["smallest_group"]["recall"] > 0.95
    run = train("XRM", labeled_fraction=0, hide_val_labels=True)
    assert run.summary["selection"]["rule"] == "inferred"
    assert run.summary["val"]["groups"][1]["name"] == "y=0, minority"
    with pytest.raises(InputError, match="groups of its own"):
        train("IRM", group_estimator="xrm")
