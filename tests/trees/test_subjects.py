"""No subject is both trained on and held out."""

import json

import numpy as np
import pandas as pd
import pytest

import trees._cli
from trees._boosting import split_for_validation
from trees._inputs import weighed_sample
from wgdro_plugin._errors import InputError


def visits():
    """A coin toss for each patient, whom x gives away. Each visits two of the four sites."""
    rng = np.random.default_rng(0)
    patient = np.arange(300).repeat(6)
    site = (patient + np.arange(len(patient)) % 2) % 4
    x, outcome = rng.normal(size=(2, 300))[:, patient]
    return pd.DataFrame({"patient": patient, "x": x, "site": site, "outcome": 1 * (outcome > 0)})


def test_evaluate_asks_and_then_scores_a_half(tmp_path, capsys):
    visits().to_csv(path := tmp_path / "t.csv", index=False)
    flags = ["evaluate", str(path), "--target=outcome", "--environment=site", "--models=tree"]
    flags += ["--max_depth=30", "--regret_weight=0", "--json"]
    assert trees._cli.main(flags) != 0
    assert "--subject patient" in capsys.readouterr().err

    def accuracy(flag):
        assert trees._cli.main([*flags, flag]) == 0
        return json.loads(capsys.readouterr().out)["scores"]["sklearn_tree"]["accuracy"]["mean"]

    assert accuracy("--drop=patient") > 0.9
    assert accuracy("--subject=patient") == pytest.approx(0.5, abs=0.08)


@pytest.mark.filterwarnings("ignore")
def test_the_weight_is_chosen_on_other_subjects():
    X = visits()
    y, site = X.pop("outcome"), X.pop("site")
    model = trees.RegretTreeClassifier(regret_weight="cv", max_depth=30, min_samples_leaf=1)
    with pytest.raises(InputError, match=r"subjects=X.pop\('patient'\)"):
        model.fit(X, y, environments=site)
    patient = X.pop("patient")
    assert model.fit(X, y, environments=site).cv_losses_[0] < 0.1
    assert model.fit(X, y, environments=site, subjects=patient).cv_losses_[0] > 0.5
    with pytest.raises(InputError, match="none is left to train on"):
        model.fit(X, y, environments=site, subjects=np.zeros(len(y)))


def test_early_stopping_holds_out_whole_subjects():
    table = visits()
    x, y = table[["x"]].to_numpy(), table["outcome"].to_numpy()
    sample, _ = weighed_sample(x, y, 2, table["site"], None, table["patient"])
    kept, held = split_for_validation(sample, 0.1, 0)
    assert not set(kept.subjects) & set(held.subjects)
    assert len(held.y) == pytest.approx(180, abs=18)
