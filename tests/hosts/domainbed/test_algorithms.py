import copy
import pickle

import numpy as np
import pytest
import torch

from wgdro_plugin._errors import InputError
from wgdro_plugin.groups._published import GroupLearner
from wgdro_plugin.hosts._groups import hosted_algorithms

ON_IMAGES = ("AlignReg", "DIFEX", "WR")  # in test_unseen.py
OURS = [name for name in hosted_algorithms() if name not in ("ERM", "GroupDRO", *ON_IMAGES)]
THESIS = ["WeightedGroupDRO", "WGDRO_EM", "WGDRO_FewLabel"]
FLAT = {"mlp_width": 8, "mlp_depth": 2, "mlp_dropout": 0.0}


def built(host, name, n_domains=3, **given):
    hparams = host.hparams_registry.default_hparams(name, "Debug28") | FLAT | given
    torch.manual_seed(0)
    return host.algorithms.get_algorithm_class(name)((5,), 2, n_domains, hparams)


def minibatches(n_domains=3, scale=1.0):
    generator = torch.Generator().manual_seed(1)
    return [
        (scale * torch.randn(8, 5, generator=generator), torch.arange(8) % 2)
        for _ in range(n_domains)
    ]


def reloaded(host, folder):
    saved = torch.load(folder / "model.pkl", weights_only=True)
    shapes = (saved[f"model_{key}"] for key in ("input_shape", "num_classes", "num_domains"))
    kind = host.algorithms.get_algorithm_class(saved["args"]["algorithm"])
    algorithm = kind(*shapes, saved["model_hparams"])
    algorithm.load_state_dict(saved["model_dict"])
    # JTT and LfF mark a row that they have not yet seen with NaN.
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(algorithm.state_dict(), saved["model_dict"], **exactly)
    return algorithm.eval()


def test_the_hosts_names_and_lists_stay_its_own(host):
    assert not hasattr(host.algorithms.GroupDRO, "_wgdro_name")
    assert not hasattr(host.algorithms, "DFR")
    assert not set(OURS) & set(host.algorithms.ALGORITHMS)
    assert "GroupedFile" not in host.datasets.DATASETS


@pytest.mark.parametrize("name", THESIS)
def test_defaults_finish_on_environments_smaller_than_the_batch(train, name):
    run = train(name, "Debug28", steps=2)
    assert (run.folder / "done").exists()
    assert np.isfinite(run.records[-1]["loss"])


@pytest.mark.parametrize("name", [name for name in OURS if name != "XRM"])
def test_plain_minibatches_train_every_algorithm(host, name):
    algorithm = built(host, name)
    algorithm.n_steps = 4
    before = copy.deepcopy(algorithm.network.state_dict())
    assert np.isfinite([algorithm.update(minibatches())["loss"] for _ in range(4)]).all()
    assert not any(torch.equal(before[k], v) for k, v in algorithm.network.state_dict().items())
    x = minibatches()[0][0]
    assert torch.equal(pickle.loads(pickle.dumps(algorithm)).predict(x), algorithm.predict(x))


def test_without_smoothing_it_takes_the_steps_of_the_hosts_group_dro(host):
    ours = built(host, "WeightedGroupDRO", smoothing=0, step_size=0.5)
    theirs = built(host, "GroupDRO", groupdro_eta=0.5)
    for _ in range(5):
        assert ours.update(minibatches()) == pytest.approx(theirs.update(minibatches()), rel=1e-5)
    torch.testing.assert_close(ours.method.objective.group_weights, theirs.q)


def test_huge_losses_leave_it_finite_where_the_hosts_overflows(host):
    losses = {}
    for name in ("GroupDRO", "WeightedGroupDRO"):
        losses[name] = built(host, name).update(minibatches(scale=1e7))["loss"]
    assert np.isnan(losses["GroupDRO"])
    assert np.isfinite(losses["WeightedGroupDRO"])


def test_online_em_weighs_environments_by_their_size(host, features_file, monkeypatch, capsys):
    hparams = host.hparams_registry.default_hparams("WGDRO_EM", "GroupedFile")
    dataset = host.datasets.GroupedFile(features_file, [0], hparams)
    algorithm = host.algorithms.WGDRO_EM(dataset.input_shape, 2, len(dataset) - 1, hparams)
    seen, update = [], GroupLearner.update
    monkeypatch.setattr(GroupLearner, "update", lambda *a: seen.append(a[3:]) or update(*a))
    environments = [dataset[i] for i in range(1, len(dataset))]
    algorithm.update([env.source[torch.tensor(env.rows[:10])] for env in environments])
    ((label, weights),) = seen
    shares = np.bincount(label, weights)
    assert shares == pytest.approx([len(env) / 1200 for env in environments], rel=1e-5)
    assert "em_published runs in place of em" in capsys.readouterr().out


def test_a_wrong_number_of_minibatches_is_refused(host):
    with pytest.raises(InputError, match="2 minibatches for 3 environments"):
        built(host, "WeightedGroupDRO").update(minibatches(2))


def test_minibatches_that_the_loaders_did_not_just_give_are_refused(train):
    run = train("WGDRO_EM")
    with pytest.raises(InputError, match="not the loaders' latest"):
        run.algorithm.update([(x, 1 - y) for x, y in run.minibatches_device])


@pytest.mark.parametrize(
    ("name", "minority_share"),
    [("ARL", 0.1), ("JTT", 0.1), ("ClassBalancedERM", 0.1), ("ERM", 0.1), ("GroupDRO", 0.5)],
)
def test_group_free_algorithms_draw_from_the_pool(train, name, minority_share):
    run = train(name, batch_size=500)
    x, y = (torch.cat(parts) for parts in zip(*run.minibatches_device, strict=True))
    disagrees = (x[:, 4:].mean(1) > 1.5) != y
    assert disagrees.float().mean() == pytest.approx(minority_share, abs=0.04)


@pytest.mark.parametrize(
    ("name", "hparams"),
    [
        *((name, {}) for name in OURS),
        ("ERM", {}),
        ("DANN", {}),
        ("WGDRO_EM", {"group_estimator": "em_published", "hard_assignments": True}),
        ("WGDRO_FewLabel", {"group_estimator": "few_label"}),
    ],
)
def test_a_saved_model_loads_and_takes_plain_features(host, train, arrays, name, hparams):
    run = train(name, flags="--hparams_seed 1" * (name != "DANN"), labeled_fraction=0.5, **hparams)
    x, algorithm = torch.tensor(arrays["x"]), reloaded(host, run.folder)
    assert torch.equal(algorithm.predict(x), run.algorithm.eval().predict(x))
    if name == "XRM":
        with pytest.raises(InputError, match="hides its training set"):
            algorithm.update(run.minibatches_device)
    else:
        assert np.isfinite([*algorithm.train().update(run.minibatches_device).values()]).all()


def test_a_saved_group_network_for_images_loads(host, train):
    run = train("WGDRO_EM", "Debug28", steps=1, batch_size=4, group_estimator="em_published")
    assert reloaded(host, run.folder).source.learner is not None
