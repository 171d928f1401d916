import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import (
    ReadOptions,
    Table,
    TableEncoder,
    _encoder,
    as_labels,
    label_key,
    sorted_labels,
    write_csv,
)

NAN = np.nan
TRAINING = pd.DataFrame(
    {
        "age": [30, NAN, 50],
        "smokes": ["Yes", "no", None],
        "seen": ["1970-01-02", "1970-01-03 12:00:00", None],
        "ward": ["b", "A", None],
    }
)
MATRIX = [[30, 1, 1, 0, 1, 0], [NAN, 0, 2.5, 1, 0, 0], [50, NAN, NAN, 0, 0, 1]]
STORED_FORMAT_1 = """{"format": 1, "columns": [
  {"name": "age", "kind": "number", "categories": [], "has_gap_column": false},
  {"name": "smokes", "kind": "boolean", "categories": [], "has_gap_column": false},
  {"name": "seen", "kind": "date", "categories": [], "has_gap_column": false},
  {"name": "ward", "kind": "category", "categories": ["A", "b"], "has_gap_column": true}]}"""


@pytest.mark.parametrize(
    "spellings",
    [
        ["Land bird", " land\xa0 BIRD ", "landbird"],
        [1, 1.0, "1", "01", "1.0", "+1", np.float32(1)],
        [True, "TRUE"],
        [">50K", ">50K.", "＞５０Ｋ"],
        ["é", "e\u0301"],
        ["+", "'+"],
    ],
)
def test_spellings_of_one_label(spellings):
    assert len({label_key(spelling) for spelling in spellings}) == 1


def test_different_labels_stay_apart():
    labels = ["<=50K", ">50K", "a-b", "a_b", 1, 10, 0.1, -1, 2**63, 2**63 + 1, "1e400", "1e401"]
    assert len({label_key(label) for label in labels}) == len(labels)


@pytest.mark.parametrize(
    ("cells", "labels", "warning"),
    [
        (["male", "Male ", "Male", "N/A", None], ["Male"] * 3 + ["", ""], "'male' is read as"),
        ([1.0, NAN, 2.5], ["1", "", "2.5"], None),
        (["0", "1", "-", "None"], ["0", "1", "", ""], "'-', 'None' is read as missing"),
        (["mild", "None"], ["mild", "None"], "'None' is a category"),
        ([None, None], ["", ""], None),
    ],
)
def test_as_labels(cells, labels, warning, caplog):
    assert as_labels(pd.Series(cells)).fillna("").tolist() == labels
    assert warning in caplog.text if warning else not caplog.text


def test_sorted_labels():
    assert sorted_labels(pd.Series(["b", "10", "C", "9", "a", "?"])) == ["9", "10", "a", "b", "C"]


def test_encoding():
    encoder = TableEncoder.fit(TRAINING)
    np.testing.assert_array_equal(encoder.transform(TRAINING), MATRIX)
    assert encoder.feature_names == ["age", "smokes", "seen", "ward=A", "ward=b", "ward=(missing)"]
    assert encoder.source_columns == ["age", "smokes", "seen", "ward", "ward", "ward"]
    assert [column.kind for column in encoder.columns] == ["number", "boolean", "date", "category"]
    assert encoder.columns[-1].categories == ("A", "b")


def test_types_of_a_frame_in_memory():
    frame = TRAINING.astype({"age": object, "ward": "category"})
    frame["smokes"] = pd.array([True, False, None], "boolean")
    frame["seen"] = pd.to_datetime(frame["seen"], format="ISO8601")
    np.testing.assert_array_equal(TableEncoder.fit(frame).transform(frame), MATRIX)


def test_a_new_table_in_other_spellings(caplog):
    new = pd.DataFrame(
        {
            "Ward": [" B", "c", "n/a"],
            "extra": 0,
            "SEEN": "31 Jan 1970",
            "smokes": [1, 0, 1],
            "Age": ["4", "?", "1e1"],
        }
    )
    expected = [[4, 1, 30, 0, 1, 0], [NAN, 0, 30, 0, 0, 0], [10, 1, 30, 0, 0, 1]]
    np.testing.assert_array_equal(TableEncoder.fit(TRAINING).transform(new), expected)
    assert "'c' was not seen in training" in caplog.text


def test_categories_that_look_like_numbers_in_a_new_file(tmp_path):
    encoder = TableEncoder.fit(pd.DataFrame({"doors": ["2", "4", "5+", "none"]}))
    (tmp_path / "new.csv").write_text("doors\n4.0\n2\nNone\n")
    assert Table(tmp_path / "new.csv", ReadOptions()).encoded(encoder).tolist() == [
        [0, 1, 0, 0],
        [1, 0, 0, 0],
        [0, 0, 0, 1],
    ]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("age", "old", "'old' is text"),
        ("age", np.inf, "infinite"),
        ("smokes", "maybe", "not a truth value"),
        ("seen", 44931, "not a date"),
    ],
)
def test_a_cell_of_another_kind(column, cell, message):
    with pytest.raises(InputError, match=f"column '{column}', row 0.*{message}"):
        TableEncoder.fit(TRAINING).transform(TRAINING.assign(**{column: cell}))


def test_an_absent_column():
    with pytest.raises(InputError, match="feature column 'age'"):
        TableEncoder.fit(TRAINING).transform(TRAINING.drop(columns="age"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no column left"),
        ({"user id": [f"u{i}" for i in range(30)]}, "identifier.*--drop 'user id'"),
        ({"town": [f"t{i}" for i in range(1001)] * 2}, "1,001 categories"),
    ],
)
def test_columns_that_cannot_be_learnt_from(columns, message):
    with pytest.raises(InputError, match=message):
        TableEncoder.fit(pd.DataFrame(columns))


@pytest.mark.parametrize(("limit", "size"), [("MAX_FEATURES", 6), ("MAX_MATRIX_CELLS", 18)])
def test_size_limits(monkeypatch, limit, size):
    monkeypatch.setattr(_encoder, limit, size)
    assert TableEncoder.fit(TRAINING).transform(TRAINING).shape == (3, 6)
    monkeypatch.setattr(_encoder, limit, size - 1)
    with pytest.raises(InputError, match="the widest is 'ward'"):
        TableEncoder.fit(TRAINING)


def test_stored_format():
    stored = json.loads(STORED_FORMAT_1)
    assert TableEncoder.fit(TRAINING).to_json() == stored
    np.testing.assert_array_equal(TableEncoder.from_json(stored).transform(TRAINING), MATRIX)
    with pytest.raises(InputError, match="Upgrade"):
        TableEncoder.from_json(stored | {"format": 2})


@given(
    st.lists(
        st.tuples(st.integers(-999, 999), st.sampled_from(["a", "B c", "=x", "-", "d,e", None])),
        min_size=1,
        max_size=10,
    )
)
def test_a_written_table_encodes_as_before(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["n", "kind"])
    encoder = TableEncoder.fit(frame)
    path = tmp_path_factory.getbasetemp() / "encoded.csv"
    write_csv(frame, path)
    restored = TableEncoder.from_json(json.loads(json.dumps(encoder.to_json())))
    again = Table(path, ReadOptions()).encoded(restored)
    np.testing.assert_array_equal(again, encoder.transform(frame))
