"""Labels never merge, vanish or multiply in silence, in files or in Python."""

import numpy as np
import pandas as pd
import pytest

import trees
import trees._cli
from tests.synthetic import shortcut
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups
from wgdro_plugin._errors import InputError
from wgdro_plugin.data import _labels
from wgdro_plugin.data._label_encoding import LabelEncoding
from wgdro_plugin.tables import ReadOptions, Table, TableEncoder

Y = np.array([0, 0, 1, 1])


def from_file(tmp_path, cells):
    (tmp_path / "t.csv").write_text("n;site\n" + "".join(f"1;{cell}\n" for cell in cells))
    return Table(tmp_path / "t.csv", ReadOptions()).labels("site")


@pytest.mark.parametrize(
    ("cells", "labels", "warning"),
    [
        (["NA", "F", "M"], ["", "F", "M"], "'NA' is read as missing"),
        (["1", "-999", "2"], ["1", "", "2"], "is read as missing"),
        (["3.1", "3.10", "4"], ["3.1", "3.1", "4"], "'3.10' is read as '3.1'"),
        (["3,1", "3,10", "4"], ["3.1", "3.1", "4"], "'3,10' is read as '3.1'"),
        (["7", "007", "none", "8"], ["7", "7", "", "8"], "'007' is read as '7'"),
        (["North", "north", "?", "North"], ["North", "North", "", "North"], "'north' is read as"),
        (["1", "2", "3", "other"], ["1", "2", "3", "other"], None),
        (["1.0", "2.0", ""], ["1", "2", ""], None),
    ],
)
def test_a_file_names_each_change(tmp_path, caplog, cells, labels, warning):
    assert from_file(tmp_path, cells).fillna("").tolist() == labels
    assert warning in caplog.text if warning else not caplog.text


def test_two_versions_do_not_merge(tmp_path):
    with pytest.raises(InputError, match="one number or two versions"):
        from_file(tmp_path, ["3.1", "3.9", "3.10"])


def test_a_region_called_na_does_not_vanish(tmp_path):
    with pytest.raises(InputError, match="beside 'APAC', 'NA' can be a region"):
        from_file(tmp_path, ["NA", "EMEA", "APAC"])
    encoder = TableEncoder.fit(frame := pd.DataFrame({"region": ["NA", "EU"]}))
    assert encoder.transform(frame).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("attributes", "values", "codes", "warning"),
    [
        (["North", "north", "NA", "South"], ["North", "South"], [0, 0, -1, 1], "is read as"),
        ([1, "1", 1.0, 2], [1, 2], [0, 0, 0, 1], "'1' is read as 1"),
        ([b"a", "a", "a", "b"], ["a", "b"], [0, 0, 0, 1], "b'a' is read as 'a'"),
        (np.array(["a", np.nan, "b", "b"]), ["a", "b"], [0, -1, 1, 1], "'nan' is read as missing"),
    ],
)
def test_python_follows_the_rule_for_files(attributes, values, codes, warning):
    with pytest.warns(UserWarning, match=warning):
        label_encoding = LabelEncoding.fit(Y, attributes)
    assert label_encoding.values == values
    assert label_encoding.observed(Y, attributes).attribute.tolist() == codes


@pytest.mark.filterwarnings("error")
def test_blanks_are_unlabelled_and_types_are_kept():
    label_encoding = LabelEncoding.fit(Y, ["a", "", " ", "b"], ["A", None, "c", "c"])
    assert label_encoding.values == ["a", "b", "c"]
    assert label_encoding.observed(Y, ["A", "", pd.NA, "b"]).attribute.tolist() == [0, -1, -1, 1]
    bands = pd.Series(pd.cut([15, 5, 15, 5], [2, 10, 20]))
    assert LabelEncoding.fit(Y, bands).values == [pd.Interval(2, 10), pd.Interval(10, 20)]


def test_values_that_a_stored_classifier_kept_apart_stay_apart():
    stored = LabelEncoding(np.array([0, 1]), ["A", "NA", "a"])
    assert stored.observed(Y, ["a", "A", "NA", None]).attribute.tolist() == [2, 0, 1, -1]


def test_validation_attributes_are_matched_by_name():
    attributes = pd.DataFrame({"site": [*"abab"], "shift": [*"xxyy"]})
    swapped = attributes[["shift", "site"]]
    label_encoding = LabelEncoding.fit(Y, attributes, swapped)
    assert len(label_encoding.values) == 4
    assert label_encoding.observed(Y, swapped).attribute.tolist() == [0, 2, 1, 3]
    with pytest.raises(InputError, match="attributes_val has the columns"):
        LabelEncoding.fit(Y, attributes, attributes.rename(columns={"site": "place"}))
    with pytest.raises(InputError, match="other columns"):
        LabelEncoding.fit(Y, attributes, attributes["site"])


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"y": ["ill", "Ill", "ill", "Ill"]}, "'ill' and 'Ill' as two values"),
        ({"y": [0, 0, 0, 1]}, "class of one row"),
        ({"environments": ["a", "", "a", ""]}, "holds '' as a value"),
        ({"environments": pd.Series([*"abab"], [7, 2, 1, 0])}, "indexes of X and environments"),
    ],
)
def test_the_trees_warn_in_python(changes, warning):
    given = {"X": pd.DataFrame({"u": range(4)}), "y": Y} | changes
    with pytest.warns(UserWarning, match=warning):
        trees.RegretTreeClassifier(regret_weight=0).fit(**given)


@pytest.mark.parametrize(
    "fit", [estimate_groups, WeightedGroupDROClassifier(steps=2, weight_decay=0.1).fit]
)
@pytest.mark.filterwarnings("ignore:The noise")
def test_the_classifier_refuses_a_shuffled_index_and_warns_of_a_copied_attribute(fit):
    x, y, site = shortcut(200)
    X = pd.DataFrame(x).add_prefix("x")
    with pytest.raises(InputError, match="indexes of X and attributes differ in their order"):
        fit(X[::-1], y[::-1], pd.Series(site))
    with pytest.warns(UserWarning, match="'ward' copies the attribute"):
        fit(X.assign(ward=site + 7), y, site)


def test_the_trees_command_names_a_class_of_one_row(tmp_path, caplog):
    (path := tmp_path / "t.csv").write_text("u,y\n1,ill\n2,ill\n3,ilk\n4,well\n5,well\n")
    flags = ["--target=y", "--regret_weight=0", "--model=tree", f"--output={tmp_path}/m.npz"]
    assert trees._cli.main(["fit", str(path), *flags]) == 0
    assert "'ilk' only at line 4" in caplog.text


@pytest.mark.parametrize("form", ["{} kg", "${}", "{}%"])
def test_a_target_with_units_is_not_taken_for_classes(tmp_path, form):
    rows = "".join(f"1;{form.format(i % 30 + 0.5)}\n" for i in range(300))
    (tmp_path / "t.csv").write_text("n;y\n" + rows)
    with pytest.raises(InputError, match="without a unit"):
        Table(tmp_path / "t.csv", ReadOptions()).target("y", None)


def test_a_target_takes_its_decimal_mark_from_the_other_columns(tmp_path):
    (tmp_path / "t.csv").write_text("n;y\n0,5;1.234\n1;2.500\n")
    assert Table(tmp_path / "t.csv", ReadOptions()).target("y", "regression")[0].tolist() == [
        1234,
        2500,
    ]


def test_split_numbers():
    assert _labels.split_names(pd.Series([0, 2, 0])).tolist() == ["train", "test", "train"]
    with pytest.raises(InputError, match="Write train, val or test"):
        _labels.split_names(pd.Series([0, 1]))


@pytest.mark.parametrize(
    ("values", "repeats", "message"),
    [(324, 1, "324 values in 324 rows.*two rows each"), (2049, 2, "2,049 classes.*limit is 2,048")],
)
def test_a_refused_target_is_told_the_rule_that_it_breaks(values, repeats, message):
    with pytest.raises(InputError, match=message):
        _labels.class_codes(pd.Series([*range(values)] * repeats, name="y"))
