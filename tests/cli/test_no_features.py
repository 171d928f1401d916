import json

import pytest

from tests.synthetic import people, wgdro


@pytest.mark.parametrize(("flags", "basis"), [({}, "unknown"), ({"test_groups": "given"}, "given")])
def test_labels_count_as_true_only_if_the_user_says_so(flags, basis, tmp_path, capsys):
    table = people()[["outcome", "site"]]
    table.assign(prediction=table["outcome"].iloc[::-1].to_numpy()).to_csv(
        tmp_path / "a.csv", index=False
    )
    columns = {"data": tmp_path / "a.csv", "target": "outcome", "attribute": "site"}
    assert wgdro("evaluate", output_dir=tmp_path / "out", **columns, **flags) == 0
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["basis"] == basis
    assert (report["by_group"][0]["accuracy_low"] is None) == (basis == "unknown")
    assert ("The labels may be wrong" in capsys.readouterr().out) == (basis == "unknown")
