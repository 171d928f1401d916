"""Users' own algorithms, estimators and noise, through `wgdro_plugin.extend`."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import sweeps._cli
from tests.synthetic import SWAPS, benchmark_arrays, refusal, train, wgdro
from wgdro_plugin import estimate_groups, extend
from wgdro_plugin.algorithms import ALGORITHMS, MODULES

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "my_method.py"
MINE = "@register\nclass Mine(Algorithm):\n    "


def weight(folder):
    return torch.load(folder / "checkpoint.pt")["model"]["classifier.weight"]


def test_the_example_trains_and_without_its_exponent_is_erm(tmp_path, features_file, plugins):
    plugins(EXAMPLE)
    flags = {"data": features_file, "steps": 10, "weight_decay": 0.3}
    summary = train(tmp_path / "focal", algorithm="focal", **flags)
    assert (summary["config"]["algorithm"], summary["config"]["focal_gamma"]) == ("Focal", 2)
    assert summary["train"]["average_accuracy"] > 0.9
    train(tmp_path / "flat", algorithm="Focal", focal_gamma=0, **flags)
    train(tmp_path / "erm", algorithm="ERM", **flags)
    torch.testing.assert_close(
        weight(tmp_path / "flat"), weight(tmp_path / "erm"), atol=1e-5, rtol=0
    )
    assert not torch.allclose(weight(tmp_path / "focal"), weight(tmp_path / "erm"), atol=1e-3)


def test_plugins_reach_a_sweeps_worker_and_report(tmp_path, features_file, plugins, capsys):
    plugins(EXAMPLE, SWAPS)
    grid = "[grid]\nfocal_gamma = [1, 2]\nswap_class = [0, 1]"
    (tmp_path / "s.toml").write_text(f'algorithm = "Focal"\ngroup_noise = "swap:0.5"\n{grid}')
    words = ["launch", tmp_path / "s.toml", "--data", features_file, "--steps", 4, "--workers", 1]
    assert sweeps._cli.main([*map(str, words), "--output_dir", str(tmp_path / "sweep")]) == 0
    configs = [json.loads(p.read_text())["config"] for p in tmp_path.glob("*/runs/*/summary.json")]
    assert sorted(config["focal_gamma"] for config in configs) == [1, 1, 2, 2]
    printed = capsys.readouterr().out  # the noise's setting makes columns, and is never tuned
    assert "swap_class=0" in printed
    assert "swap_class=1" in printed


def test_an_estimator_undoes_a_noise_model(tmp_path, features_file, plugins):
    plugins(SWAPS)
    flags = {"data": features_file, "steps": 4, "selection": "average"}
    noise = {"group_noise": "Swap:0.5", "group_estimator": "unswap", "unswap_class": 1}
    summary = train(tmp_path / "mine", **noise, **flags)
    train(tmp_path / "clean", algorithm="GroupDRO", **flags)
    assert torch.equal(weight(tmp_path / "mine"), weight(tmp_path / "clean"))
    data = benchmark_arrays()
    assert summary["actual_noise_rate"] == data["y"][:900].mean()
    estimate = estimate_groups(data["x"], data["y"], data["attribute"], group_estimator="unswap")
    assert (estimate.memberships.argmax(1) % 2 == data["attribute"] ^ (data["y"] == 0)).all()


def test_an_algorithm_gets_its_estimators_settings_the_group_sizes_and_the_network(
    tmp_path, features_file, plugins
):
    plugins(f"""{MINE}estimator = classmethod(lambda cls, config: "em")
    def loss(self, batch):
        assert batch.classifier(batch.featurizer(batch.x)).equal(batch.logits)
        assert self.group_sizes.allclose(batch.memberships.sum(0))
        return (batch.losses @ batch.memberships / self.group_sizes).mean()""")
    summary = train(tmp_path / "run", data=features_file, algorithm="Mine", noise_rate=0.1, steps=4)
    assert (summary["estimated_noise_rate"], summary["selection"]["rule"]) == (0.1, "denoised")


def test_an_entry_point_is_loaded(tmp_path, plugins, monkeypatch, capsys):
    (tmp_path / "theirs.py").write_text(EXAMPLE.read_text())
    (about := tmp_path / "theirs-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[wgdro.plugins]\ntheirs = theirs\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins()
    with pytest.raises(SystemExit):
        wgdro("train", help=True)
    del sys.modules["theirs"]
    assert "--focal_gamma" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (Path("absent.py"), {}, "plugin absent.py: there is no such file"),
        ("import absent", {}, "plugin_0.py: ModuleNotFoundError: No module named 'absent'"),
        ("def", {}, "plugin_0.py: SyntaxError"),
        ("register(dict)", {}, "Derive it from Algorithm"),
        ("@register\nclass Erm(Algorithm): ...", {}, "plugin_0.py takes the name of ERM in wgdro"),
        ("@register\nclass EM(GroupEstimator): ...", {}, "takes the name of EM in wgdro"),
        (MINE + "settings = Setting('a', int, 1, '')", {}, "must be a tuple"),
        (MINE + "settings = (Setting('lr', float, 1, ''),)", {}, "lr of Mine has a name in use"),
        (MINE + "estimator = classmethod(lambda *_: 'emm')", {}, "Did you mean 'EM'"),
        (MINE + "loss = lambda self, batch: batch.losses", {"algorithm": "Mine"}, "Take a mean"),
        (SWAPS, {"swap_class": 0}, "only with group_noise swap"),
        (SWAPS, {"unswap_class": 0}, "only with group_estimator unswap"),
        (SWAPS.replace("np.eye", "2 * np.eye"), {"group_estimator": "unswap"}, "no distribution"),
        (SWAPS.replace("group ^", "group + 9 *"), {"group_noise": "swap:0.1"}, "from 0 to 3"),
    ],
)
def test_mistakes_are_named(source, flags, message, plugins, features_file, tmp_path, capsys):
    plugins(source)
    line = refusal(capsys, "train", data=features_file, output_dir=tmp_path / "run", **flags)
    assert message in line


def test_two_plugins_may_not_share_a_name_but_one_may_load_twice(plugins, capsys):
    plugins(EXAMPLE, EXAMPLE.parent / ".." / "examples" / EXAMPLE.name)
    assert "Focal" in ALGORITHMS
    plugins(EXAMPLE.read_text())
    assert f"takes the name of Focal in {EXAMPLE}" in refusal(capsys, "train")


def test_plain_help_knows_our_algorithms_and_the_docs_the_whole_surface():
    assert {
        name: kind.__module__.rpartition(".")[2] for name, kind in ALGORITHMS.items()
    } == MODULES
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    assert [name for name in extend.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", "\ufeff0.6,0.4\r\n0,1\r\n"),
        ("m.txt", "0.6 0.4\n0\t1"),
        ("m.npy", np.array([[0.6, 0.4], [0, 1]])),
        ("m.npy", np.kron(np.eye(2), [[0.6, 0.4], [0, 1]])),
    ],
)
def test_a_matrix_gives_each_true_values_chances(tmp_path, features_file, name, content):
    path = tmp_path / name
    path.write_text(content, "utf-8") if isinstance(content, str) else np.save(path, content)
    flags = {"algorithm": "GroupDRO", "group_noise": f"matrix:{path}", "steps": 1}
    train(tmp_path / "run", data=features_file, **flags)
    data, seen = benchmark_arrays(), np.load(tmp_path / "run/memberships.npz")["train"].argmax(1)
    truth = data["attribute"][:900]
    assert (seen // 2 == data["y"][:900]).all()
    assert (seen % 2)[truth == 0].mean() == pytest.approx(0.4, abs=0.05)
    assert (seen % 2)[truth == 1].all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.6,0\n0.4,1", "row 1 of the matrix"),
        ("0,6;0,4\n0,0;1,0", "with decimal points"),
        ("north,south\n1,0\n0,1", "without a header"),
        ("1,0,0\n0,1,0\n0,0,1", "2 attribute values, or of the 4 groups"),
        ("", "Make it square"),
    ],
)
def test_a_wrong_matrix_is_refused(tmp_path, features_file, capsys, text, message):
    (tmp_path / "m.csv").write_text(text)
    flags = {"group_noise": f"matrix:{tmp_path / 'm.csv'}", "output_dir": tmp_path / "run"}
    assert message in refusal(capsys, "train", data=features_file, **flags)


def test_runs_follow_a_matrixs_content(tmp_path, features_file, no_workers, capsys):
    (tmp_path / "s.toml").write_text('group_noise = "matrix:m.csv"\nalgorithm = "ERM"\nsteps = 1')
    words = ["launch", tmp_path / "s.toml", "--data", features_file, "--output_dir", tmp_path / "o"]
    flags = {"data": features_file, "group_noise": f"matrix:{tmp_path / 'm.csv'}", "steps": 1}
    (tmp_path / "m.csv").write_text("1,0\n0,1")
    train(tmp_path / "run", **flags)
    assert sweeps._cli.main(list(map(str, words))) == 0
    (tmp_path / "m.csv").write_text("0.9,0.1\n0,1")
    assert "data changed" in refusal(capsys, "train", output_dir=tmp_path / "run", **flags)
    assert sweeps._cli.main(list(map(str, words))) == 0
    assert len(list(tmp_path.glob("o/runs/ERM-matrix-seed0-*"))) == 2
