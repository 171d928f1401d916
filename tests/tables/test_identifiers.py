"""Which columns look like identifiers, and which are codes."""

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import refusal, train
from wgdro_plugin import WeightedGroupDROClassifier
from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._identifiers import identifiers

N = 600
RNG = np.random.default_rng(0)
PERSON = RNG.permutation(np.arange(N) // 10)
Y = RNG.integers(2, size=N)[PERSON]
SORTED_Y = np.arange(N) // (N // 2)


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("PatientID", 100_000 + np.arange(N), SORTED_Y),
        ("record", np.cumsum(RNG.integers(1, 400, N)), SORTED_Y),
        ("tag", 2_000_000 + np.cumsum(RNG.integers(1, 200, N)), SORTED_Y),
        ("tag", np.maximum(np.arange(N), 3), SORTED_Y),
        ("tag", 5 + np.cumsum(RNG.integers(1, 4, N)), SORTED_Y),
        ("tag", np.where(np.arange(N) == 7, np.nan, np.arange(N)), SORTED_Y),
        ("tag", RNG.integers(10**8, 10**9, N), Y),
        ("tag", [f"r{i}" for i in range(N)], Y),
        ("tag", RNG.permutation(9000)[PERSON], Y),
        ("tag", np.arange(N) // 3, Y),
        ("tag", [f"r{i}" for i in PERSON], Y),
        ("subject", np.arange(N) % 8, Y),
        ("store_id", np.arange(N) % 20, Y),
    ],
)
def test_identifiers(name, values, y):
    assert [each.name for each in identifiers(pd.DataFrame({name: values}), y)] == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", RNG.poisson(40, N)),
        ("x", np.sort(RNG.integers(18, 90, N))),
        ("x", np.sort(RNG.normal(3400, 500, N).round())),
        ("x", np.sort(RNG.lognormal(13, 1, N).round())),
        ("x", np.sort(RNG.normal(size=N))),
        ("x", 1500 + np.arange(N)),
        ("x", 1950 + np.arange(N) // 10),
        ("day", np.arange(N)),
        ("x", pd.date_range("2020", periods=N).astype(str)),
        ("x", RNG.choice([f"trade {i}" for i in range(30)], N)),
        ("lipid", RNG.integers(100, 300, N)),
        ("patient_age", RNG.integers(18, 90, N)),
        ("site_id", np.arange(N) % 5),
        ("student", np.arange(N) % 2),
    ],
)
def test_measurements_and_categories_pass(name, values):
    for y in (Y, SORTED_Y):
        assert not identifiers(pd.DataFrame({name: values}), y)


def table(**columns):
    rng = np.random.default_rng(1)
    return pd.DataFrame({"x": rng.normal(size=N), "site": rng.choice(["a", "b"], N)} | columns)


def test_a_number_is_refused_as_a_text_identifier_is(tmp_path, capsys):
    table(record=100_000 + np.arange(N), outcome=SORTED_Y).to_csv(tmp_path / "t.csv", index=False)
    flags = {"data": tmp_path / "t.csv", "target": "outcome", "attribute": "site"}
    assert "--drop record" in refusal(capsys, "train", output_dir=tmp_path / "run", **flags)
    assert train(tmp_path / "run", drop="record", **flags)["test"]["average_accuracy"] < 0.6


def test_codes_with_leading_zeros_are_categories(tmp_path):
    code = np.arange(N) % 12
    frame = table(area=[f"{1500 * i:05}" for i in code], outcome=code % 2)
    frame.to_csv(tmp_path / "t.csv", index=False)
    summary = train(tmp_path / "run", data=tmp_path / "t.csv", target="outcome", attribute="site")
    assert summary["test"]["worst_group_accuracy"] == 1
    for X in (frame[["x", "area"]], frame[["x"]].assign(zip=1500 * code)):
        model = WeightedGroupDROClassifier("given", random_state=0).fit(X, code % 2, frame["site"])
        assert model.score(X, code % 2) == 1


def test_python_asks_too_and_an_argument_settles_it():
    X, model = table(tag=7 * PERSON).drop(columns="site"), WeightedGroupDROClassifier("given")
    with pytest.raises(InputError, match="as_feature='tag'"):
        model.fit(X, Y)
    assert model.fit(X, Y, as_feature="tag").score(X, Y) > 0.95
    with pytest.raises(InputError, match="no column of X"):
        model.fit(X, Y, as_feature="other")
