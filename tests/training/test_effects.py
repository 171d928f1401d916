"""The feature effects that a run prints."""

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import train


@pytest.mark.parametrize(
    ("target", "sentences"),
    [
        ("outcome", ["higher dose makes outcome=1 more likely", "ward=red makes outcome=1 less"]),
        ("level", ["higher dose raises level", "ward=red lowers level"]),
    ],
)
def test_an_effect_is_said_in_the_tables_own_names(tmp_path, capsys, target, sentences):
    rng = np.random.default_rng(0)
    dose, ward = rng.normal(size=400), rng.choice(["red", "green", "blue"], 400)
    level = dose - 2 * (ward == "red") + rng.normal(size=400)
    columns = {"dose": dose, "ward": ward, target: level if target == "level" else 1 * (level > 0)}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    train(tmp_path / "run", data=tmp_path / "a.csv", target=target, algorithm="ERM", steps=20)
    printed = capsys.readouterr().out
    assert [sentence for sentence in sentences if sentence not in printed] == []
