"""Held-out domains, windows and backbones under DomainBed's scripts."""

import numpy as np
import pytest
from PIL import Image

from tests.domain_data import waves_file
from wgdro_plugin._errors import InputError
from wgdro_plugin.hosts.domainbed._tables import _protocol_words


@pytest.mark.parametrize("name", ["ERM", "CORAL", "SDMix", "DIFEX", "WR", "MixupGuided", "scDGN"])
def test_a_file_of_windows_holds_out_a_domain_and_scores_plain_accuracy(train, tmp_path, name):
    flags = {"hold_out": ["a", "b"], "groups": "domain", "batch_size": 8, "steps": 6}
    run = train(name, data=waves_file(tmp_path), **flags)
    assert [group["name"] for group in run.summary["test"]["groups"]] == ["a", "b"]
    assert run.summary["selection"]["rule"] == "average"
    (best,) = [r for r in run.records if r["step"] == run.summary["selection"]["step"]]
    assert best["env0_in_acc"] == run.summary["test"]["average_accuracy"]
    assert best["env1_out_acc"] == run.summary["val"]["average_accuracy"]
    assert "env3_in_acc" not in best


def test_a_held_out_domain_is_scored_by_its_worst_class_unless_groups_are_domains(train, tmp_path):
    run = train("ERM", data=waves_file(tmp_path), hold_out=["a"], batch_size=8, steps=6)
    (best,) = [r for r in run.records if r["step"] == run.summary["selection"]["step"]]
    assert best["env0_in_acc"] == run.summary["test"]["worst_group_accuracy"]
    assert run.summary["test"]["groups"][0]["name"] == "y=0, attribute=a"
    record = {"args": {"dataset": "GroupedFile"}, "hparams": best["hparams"]}
    assert _protocol_words(record) == ["hold_out=a"]
    stored = record | {"hparams": {"hold_out": ["a"]}}
    assert _protocol_words(stored) == ["groups=domain", "hold_out=a"]


def test_tables_keep_accuracy_apart_from_the_worst_group(train, script, tmp_path):
    train("ERM")
    train("scDGN")
    printed = script("collect_results", f"--input_dir {tmp_path / 'runs'}").printed
    assert "GroupedFile groups=domain" in printed
    assert "test accuracy" in printed and "worst test group" in printed


def test_coral_and_dann_stay_the_hosts(host):
    for name in ("CORAL", "DANN"):
        assert not hasattr(host.algorithms.get_algorithm_class(name), "_wgdro_name")


@pytest.mark.parametrize(
    ("name", "words"), [("DIVERSIFY", "bottleneck"), ("AdaRNN", "GRU"), ("WR", "gets features")]
)
def test_what_cannot_run_says_why(train, name, words):
    with pytest.raises(InputError, match=words):
        train(name)


@pytest.mark.parametrize("name", ["ERM", "AlignReg"])
def test_stock_photographs_take_a_backbone_and_a_size(train, tmp_path, tiny_backbone, name):
    for domain in "ACPS":
        for i in range(10):
            folder = tmp_path / "PACS" / domain / f"class{i % 2}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((40, 40, 3), 20 * i, np.uint8)).save(folder / f"{i}.png")
    hparams = {"backbone": str(tiny_backbone), "image_size": 32, "batch_size": 4}
    run = train(name, "PACS", data=tmp_path, steps=1, **hparams)
    assert {env[0][0].shape for env in run.dataset} == {run.dataset.input_shape} == {(3, 32, 32)}
    assert run.algorithm.featurizer.n_outputs < 512


def test_stock_tensors_take_a_backbone(train, tiny_backbone):
    run = train("ERM", "Debug28", steps=1, batch_size=4, backbone=str(tiny_backbone), image_size=32)
    assert run.algorithm.featurizer.size == 32
