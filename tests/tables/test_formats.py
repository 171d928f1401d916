"""Files as the field distributes them."""

import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from sweeps._names import digest
from tests.tables.reading import read_table
from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import ReadOptions, Table

FRAME = pd.DataFrame(
    {
        "u": [1.234, None, 0.1],
        "seen": ["2024-01-31", "2024-02-01", "2024-02-03"],
        "y": [1, 0, 1],
        "site": ["a, b", "é", "é"],
    }
)
DATED = FRAME.astype({"seen": "datetime64[ns]"})


def zstandard(path):
    with pa.output_stream(path) as file:
        file.write(FRAME.to_csv().encode())


WRITERS = {
    **{f"t.csv.{suffix}": FRAME.to_csv for suffix in ("gz", "bz2", "xz", "zip")},
    "t.csv.zst": zstandard,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.feather": DATED.to_feather,
    "t.dta": lambda path: DATED.astype({"site": "category"}).to_stata(path),
    "t.XLSX": lambda path: DATED.to_excel(path, startrow=2, engine="openpyxl"),
    "t.parquet": lambda path: DATED.to_parquet(path, partition_cols=["site"], index=False),
    "parts": lambda path: DATED.to_parquet(path, partition_cols=["site"], index=False),
}


def written(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    return tmp_path / "t.txt"


def rows(frame):
    return frame.to_numpy().tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    table = read_table(tmp_path / name).sort_values("seen").reset_index(drop=True)
    pd.testing.assert_frame_equal(table, FRAME, check_dtype=False, check_exact=True)


def test_a_workbook_of_several_sheets_takes_the_flag(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        FRAME.head(1).to_excel(book, sheet_name="pilot")
        FRAME.to_excel(book, sheet_name="study")
    with pytest.raises(InputError, match=r"pilot, study.*--sheet"):
        read_table(path)
    assert read_table(path, sheet="study", decimal=",")["u"].tolist()[::2] == [1.234, 0.1]


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
        archive.writestr("b.csv", "x\n2\n")
    with pytest.raises(InputError, match="holds 2 files"):
        read_table(tmp_path / "t.zip")


def test_a_flag_without_effect_is_refused_unless_it_comes_from_training(tmp_path):
    FRAME.to_feather(path := tmp_path / "t.feather")
    with pytest.raises(InputError, match="--separator has no effect on a Feather"):
        Table(path, ReadOptions(separator="tab"))
    assert len(Table(path, ReadOptions(), {"separator": "tab", "encoding": "cp1252"}).cells) == 3


def test_celebas_attribute_list(tmp_path):
    path = written(tmp_path, "2\nBald Male \n01.jpg -1  1\n02.jpg  1 -1\n")
    with pytest.raises(InputError, match="--separator space"):
        Table(path, ReadOptions()).find("Bald", "target")
    assert read_table(path, separator="space").to_dict("list") == {"Bald": [-1, 1], "Male": [1, -1]}
    table = read_table(path, ["column_1"], separator="space")
    assert table["column_1"].tolist() == ["01.jpg", "02.jpg"]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("A1 6 1\nA2 48 2\nA1 12 1\n", {"separator": "space"}),
        ('  "A1"\t6  1 \n A2 48\t 2\nA1 12 1', {"separator": "space"}),
        ("|1x3 Cross validator\nA1, 6, 1\nA2, 48, 2\nA1, 12, 1\n\n", {}),
    ],
)
def test_ucis_files_without_a_header(tmp_path, text, flags):
    path = written(tmp_path, text)
    with pytest.raises(InputError, match="--header no"):
        Table(path, ReadOptions(**flags)).find("y", "target")
    table = read_table(path, header="no", **flags)
    assert list(table) == ["column_1", "column_2", "column_3"]
    assert rows(table) == [["A1", 6, 1], ["A2", 48, 2], ["A1", 12, 1]]


def test_equal_twins_are_one_column_and_others_can_be_dropped(tmp_path):
    assert rows(read_table(written(tmp_path, "u,y,u\n1,a,1\n2,b,2\n"))) == [[1, "a"], [2, "b"]]
    table = Table(written(tmp_path, "u,y,u\n1,a,1\n2,b,3\n"), ReadOptions())
    assert rows(table.values(table.roles({"drop": ["u"]})["features"])) == [["a"], ["b"]]


@pytest.mark.parametrize(
    "texts", [['"It began', "plain", 'and ended"', "more"], ['"Run," she said', "b"]]
)
def test_tabs_without_quoting(tmp_path, texts):
    path = written(tmp_path, "text\ty\n" + "".join(f"{text}\t1\n" for text in texts))
    with pytest.raises(InputError, match="--quoting none"):
        read_table(path)
    assert read_table(path, ["text"], quoting="none")["text"].tolist() == texts


def test_tabs_with_quoted_line_breaks_need_no_flag(tmp_path):
    assert rows(read_table(written(tmp_path, 'text\ty\n"a\nb"\t1\nc\t0\n'))) == [
        ["a\nb", 1],
        ["c", 0],
    ]


@pytest.mark.parametrize(("order", "day"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_the_order_of_dates_takes_a_flag(tmp_path, order, day):
    path = written(tmp_path, "d\n01/02/2024\n")
    with pytest.raises(InputError, match="--date_order"):
        read_table(path)
    assert rows(read_table(path, date_order=order)) == [[day]]


def test_a_sweep_knows_a_parquet_folder_by_its_content(tmp_path):
    WRITERS["parts"](folder := tmp_path / "parts")
    before = digest(str(folder))
    (folder / "_SUCCESS").touch()
    assert digest(str(folder)) == before
    next(folder.rglob("*.parquet")).unlink()
    assert digest(str(folder)) != before
