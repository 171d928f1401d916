import re
from pathlib import Path


def test_the_snippets_of_the_trees_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "trees.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert (names["default"].regret_weight_, names["default"].unstable_features_) == (0, [1])
    assert names["model"].feature_importances_.argmax() == 0
    assert names["report"].by_feature().index[0] == "x1"
    assert names["pruned"].get_n_leaves() < names["plain"].get_n_leaves()
