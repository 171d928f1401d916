import numpy as np
import pytest

from wgdro_plugin._errors import InputError
from wgdro_plugin.hosts.domainbed import _hparams


@pytest.mark.parametrize(
    ("algorithm", "dataset", "hparams", "message"),
    [
        ("ERM", "Debug28", {"group_nosie": "uniform:0.3"}, "Did you mean 'group_noise'"),
        ("ERM", "Debug28", {"labelled_fraction": 0.1}, "Did you mean 'labeled_fraction'"),
        ("ERM", "Debug28", {"group_noise": "uniform:1.5"}, r"rate in \[0, 1\)"),
        ("ERM", "Debug28", {"group_noise": 0.3}, "must be text"),
        ("ERM", "Debug28", {"hide_val_labels": True}, "only with labeled_fraction below 1"),
        ("ERM", "GroupedFile", {"noise": "uniform:0.3"}, "unknown hyperparameter 'noise'"),
        ("ERM", "GroupedFile", {"noise_rate": 0.3}, "no effect on ERM"),
        ("IRM", "GroupedFile", {"environments": "attributes"}, "Did you mean 'attribute'"),
        ("WGDRO_EM", "Debug28", {"stepsize": 0.1}, "Did you mean 'step_size'"),
        ("WGDRO_EM", "Debug28", {"wgdro_eta": 0.1}, "unknown hyperparameter"),
        ("WGDRO_EM", "Debug28", {"smoothing": 0.1}, "no effect on WGDRO_EM"),
        ("WGDRO_EM", "Debug28", {"hard_max": True, "step_size": 0.1}, "only without hard_max"),
        ("WGDRO_EM", "Debug28", {"class_balanced": True}, "draws its own batches"),
        ("WGDRO_EM", "Waterbirds", {"image_size": 64}, "only with backbone"),
        ("WGDRO-EM", "GroupedFile", {}, "Did you mean 'WGDRO_EM'"),
        ("ERM", "waterbirds", {}, "Did you mean 'Waterbirds'"),
    ],
)
def test_mistakes_are_named_before_training(train, tmp_path, algorithm, dataset, hparams, message):
    with pytest.raises(InputError, match=message):
        train(algorithm, dataset, **hparams)
    assert not list(tmp_path.glob("runs/*/results.jsonl"))


def test_no_hyperparameter_of_the_host_is_taken_for_a_misspelling(host, train):
    names = {
        name: value
        for algorithm in host.algorithms.ALGORITHMS
        for name, value in host.hparams_registry.default_hparams(algorithm, "PACS").items()
    }
    assert train("WGDRO_EM", **names).records


def test_a_stock_run_may_have_the_users_own_hyperparameters(train):
    assert train("ERM", "Debug28", steps=1, batch_size=4, step_size=3, label_noise=0.1).records


def test_random_search_covers_our_settings_with_plain_values(host):
    draws = [host.hparams_registry.random_hparams("JTT", "GroupedFile", seed) for seed in (1, 1, 2)]
    assert draws[0] == draws[1]
    assert all(draws[0][name] != draws[2][name] for name in ("jtt_upweight", "lr"))
    assert draws[2]["group_noise"] == "none"
    assert {type(value) for value in draws[0].values()} <= {bool, int, float, str, type(None)}


def test_the_invariance_methods_are_the_hosts(host):
    assert set(host.algorithms.ALGORITHMS) > _hparams._INVARIANCE_METHODS


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--test_envs 1", "Use --test_envs 0"),
        ("--holdout_fraction 0.1", "Leave out --holdout_fraction"),
        ("--task domain_adaptation --uda_holdout_fraction 0.2", "Leave out --task"),
        ("--data_dir .", "give the features file"),
        ("--data_dir absent.npz", "absent.npz"),
        ("--data_dir ''", "needs the features file"),
    ],
)
def test_flags_that_do_not_fit_official_splits_are_refused(train, flags, message):
    with pytest.raises(InputError, match=message):
        train("ERM", flags=flags)


@pytest.mark.parametrize("dataset", ["Waterbirds", "CelebA", "PACS"])
def test_a_missing_dataset_is_named(train, tmp_path, dataset):
    with pytest.raises(InputError, match=f"(?i){dataset}.*data_dir"):
        train("WGDRO_EM", dataset, data=tmp_path)


def test_a_test_split_without_attributes_is_refused(train, arrays, tmp_path):
    attribute = np.where(arrays["split"] == "test", np.nan, arrays["attribute"])
    np.savez(tmp_path / "bare.npz", **arrays | {"attribute": attribute})
    with pytest.raises(InputError, match="no test row"):
        train("ERM", data=tmp_path / "bare.npz")


def test_a_sweep_is_told_to_use_single_test_envs(script, tmp_path):
    flags = f"--datasets GroupedFile --data_dir f.npz --output_dir {tmp_path}"
    with pytest.raises(InputError, match="Add --single_test_envs"):
        script("sweep", f"launch {flags} --command_launcher dummy")


def test_train_autolr_is_refused(script, features_file, tmp_path):
    flags = f"--dataset GroupedFile --data_dir {features_file} --output_dir {tmp_path}"
    with pytest.raises(InputError, match=r"Use domainbed\.scripts\.train"):
        script("train_autolr", flags)
