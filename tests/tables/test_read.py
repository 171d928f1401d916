import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables.reading import read_table
from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import ReadOptions, Table, _layout, warn_once, write_csv

CLEAN = """\
day,city,amount,n
2024-01-31,Zürich,1234.5,1
2024-02-01,"Washington, DC",-0.25,
2024-12-05,,3,12000
"""
VALUES = {
    "day": ["2024-01-31", "2024-02-01", "2024-12-05"],
    "city": ["Zürich", "Washington, DC", None],
    "amount": [1234.5, -0.25, 3],
    "n": [1, None, 12000],
}


def saved(separator=",", **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", **options)
    writer.writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


def values(table):
    return {name: [None if pd.isna(v) else v for v in column] for name, column in table.items()}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@pytest.fixture(scope="module")
def read(path):
    def read(text, **options):
        warn_once.cache_clear()
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return read


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": saved("\t"),
    "bars": saved("|"),
    "semicolons": saved(";"),
    "decimal commas": saved(";").replace(".", ","),
    "thousands points": saved(";")
    .replace(".", ",")
    .replace("1234", "1.234")
    .replace("2000", "2.000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands spaces": CLEAN.replace("1234", "1\u202f234").replace("-0.", "−0."),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "stated separator": "sep=:\n" + saved(":"),
    "byte-order mark": "\ufeff" + saved(quoting=csv.QUOTE_ALL),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n") + "  \n",
    "no last line end": CLEAN.rstrip(),
    "spaces": saved("|").replace("|", " | "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "title": "Visits\n" + CLEAN,
    "padded title": "Visits,,,\n,,,\n" + CLEAN,
    "title with a comma": "Visits, 2024\n\n" + saved(";"),
    "export details": "Exported,today\nSource,ward 3\n\n" + CLEAN,
    "comments": "# exported: today, by hand\n# source: ward 3\n" + CLEAN,
    "other words for missing": CLEAN.replace(",,", ",N/A,").replace(",\n", ",-\n"),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_ways_to_save_a_table(read, text):
    assert values(read(text)) == VALUES


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %B %Y", '"%b %d, %Y"', "%m/%d/%y"]
)
def test_ways_to_write_a_date(read, form):
    text = CLEAN
    for day in VALUES["day"]:
        text = text.replace(day, pd.Timestamp(day).strftime(form))
    assert values(read(text)) == VALUES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x\n1.234\n2\n", {"x": [1.234, 2]}),
        ("x\na, b\nc; d\ne; f\ng\n", {"x": ["a, b", "c; d", "e; f", "g"]}),
        ('t,y\n"a;b\nc;d\ne;f\ng;h",1\n', {"t": ["a;b\nc;d\ne;f\ng;h"], "y": [1]}),
        ('t,y\n"say ""hi""",1\n5" nail,2\n', {"t": ['say "hi"', '5" nail'], "y": [1, 2]}),
        ("t,y\na|b,1\nc|d,2\n", {"t": ["a|b", "c|d"], "y": [1, 2]}),
        ("p,y,a\n1.jpg,0,u\n2.jpg,1,v\n3.jpg,,\n", {"p": ["1.jpg", "2.jpg", "3.jpg"]}),
        ("x,r\n1,good\n2,bad\n3,average\n", {"r": ["good", "bad", "average"]}),
        ("400.5,401.5,402.5,y\n0.3,0.1,0.2,a\n", {"401.5": [0.1]}),
        ("y,2020,2010\na,5,6\n", {"2010": [6]}),
        ("x;y\n" + ";1\n" * 60 + "2,5;1\n", {"x": [None] * 60 + [2.5]}),
        ("0,1\n5,3\n", {"0": [5], "1": [3]}),
        ("7,3,y\n0.5,0.25,a\n", {"7": [0.5]}),
        ("x,y\n0x1F,1\n0x20,2\n", {"x": ["0x1F", "0x20"]}),
        ("x;y\n1.234e+03;1\n", {"x": [1234]}),
        ("x\n9007199254740993\n-1\n", {"x": [9007199254740993, -1]}),
        ("x\n" + "0\n1\n" * 30 + "3+\n", {"x": ["0", "1"] * 30 + ["3+"]}),
        ("x\n" + "36 months\n60 months\n" * 2, {"x": ["36 months", "60 months"] * 2}),
        ("x\n" + "1\n" * 60 + "2.5\n", {"x": [1] * 60 + [2.5]}),
        ("x\nEU\nNA\n", {"x": ["EU", None]}),
        ("x,y\n,1\nNA,2\n", {"x": [None, None]}),
        ("t\n1/31/2024 1:05 PM\n", {"t": ["2024-01-31 13:05:00"]}),
        (
            "t\n2024-01-31T12:00:00+02:00\n2024-01-31 12:00Z\n",
            {"t": ["2024-01-31 10:00:00", "2024-01-31 12:00:00"]},
        ),
    ],
)
def test_clean_tables_are_not_refused(read, text, expected):
    assert values(read(text)[list(expected)]) == expected


@pytest.mark.parametrize(
    "text",
    [
        ",x,y\n0,1.5,a\n1,,b\n",
        ",Unnamed: 0,x,y\n0,7,1.5,a\n1,8,,b\n",
        '"","x","y"\n"1",1.5,"a"\n"2",NA,"b"\n',
        '"";"x";"y"\n"1";1,5;"a"\n"2";NA;"b"\n',
        '"x"\t"y"\n"1"\t1.5\t"a"\n"2"\tNA\t"b"\n',
    ],
)
def test_row_numbers_of_pandas_and_r_are_no_feature(read, text, caplog):
    assert values(read(text)) == {"x": [1.5, None], "y": ["a", "b"]}
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("a,b\n\n", "no rows"),
        ("a,b\n1,2\n3\n", "line 3.*1 cell"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3.*3 cell.*double quotes"),
        ("a,b,\n1,2,\n3,4,5\n", "line 3.*3 cell"),
        ('a,b\n1,"x\n2,y\n', "line 2 has a quoted cell"),
        ('a,b\n"x\ny",1\n"p"q,2\n', "line 4 has a quoted cell"),
        ("a,b\n" + "1,x\n" * 300 + '2,"y\n3,z\n', "line 302 has a quoted cell"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,,c\n1,2,3\n", "column 2.*no column name"),
        ("5.1,3.5,?,setosa\n4.9,3.0,1.4,setosa\n", "looks like data"),
        (",a,b\n0,1,2\n\ufeff,a,b\n0,3,4\n", "line 3 repeats the header"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4.*totals"),
        ("a,b\nx,1\ny,2\nSource: ward 3,\n", "line 4.*note"),
        ("a;b\n1.234;1\n2;2\n", "'1.234'.*--decimal"),
        ('a,b\n"1,234",1\n2,2\n', "'1,234'.*--decimal"),
        ('a,b\n1.234,"1,5"\n', "'1.234'.*--decimal"),
        ("a;b\n1,5;1\n2,5;1\n2.5;2\n", "line 4: '2.5'.*one mark"),
        ("a\n" + "1,5\n" * 60 + "2.5\n", "line 62: '2.5'.*one mark"),
        ("a,b\n1,1\n\n2,2\nabout 3,3\n", "column 'a', line 5: 'about 3'"),
        ("a\n" + "1\n" * 60 + "0x10\n", "line 62: '0x10'"),
        ("a,b\n３９,1\n40,1\n41,1\n", "'３９' is not a plain number"),
        ("a,b,c\n,,kg\n1,x,2\n", "line 2 is a rule or a row of units"),
        ("a,b,c\n-,,-\n1,x,2\n", "line 2 is a rule or a row of units"),
        ("t\n2024-01-31 12:00+02\n2024-01-31 12:00\n", "line 3.*no time zone"),
        ("x;y\n" + ";1\n" * 60 + "1.234;1\n", "line 62.*--decimal"),
        ("a\n12%\n13%\n", "'12%'.*without a unit"),
        ("a\n(12.5)\n(3)\n4\n", r"'\(12.5\)' is not a plain number"),
        ("a\n" + "unknown\n" * 40 + "\n".join(map(str, range(30))), "'unknown' is not a plain"),
        ("d\n01/02/2024\n03/04/2024\n", "no clear order.*YYYY-MM-DD"),
        ("d\n31/01/2024\n01/31/2024\n", "line 3.*spelling of the rest"),
        ("d\n1/31/75\n1/31/55\n", "line 3.*either century"),
        ("d\n2024-01-31\n2024-02-01\n45324\n", "line 4.*serial date"),
        ("d\n2024-01-31\n2024-02-30\n", "line 3.*no real day"),
        ("d\n2024-01-31\n2024-02-01\nsoon\n", "'soon' is not a date"),
    ],
)
def test_ambiguity_is_an_error_that_names_its_cause(read, text, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "column", "warning"),
    [
        ("Visits\nx,y\n1,2\n", [1], "header is on line 2"),
        (",x\nMazda,1\nFiat,2\n", [1, 2], "'Mazda' is skipped as a row label"),
        ('x,y\n"1,2",0.5\n', [1.2], "'x' is read with decimal commas"),
        ("x\n" + "1\n2\n?!\n" * 2, ["1", "2", "?!"] * 2, "one of categories"),
        (
            "x\n" + "7\n" * 6 + "V1\nV2\nV3\nV4\nV5\n",
            ["7"] * 6 + [f"V{i}" for i in "12345"],
            "'V1'",
        ),
    ],
)
def test_a_choice_is_reported(read, caplog, text, column, warning):
    assert values(read(text))["x"] == column
    assert warning in caplog.text


@pytest.mark.parametrize(("decimal", "expected"), [(".", 1.234), (",", 1234)])
def test_decimal_flag(read, decimal, expected):
    assert values(read("a;b\n1.234;x\n", decimal=decimal))["a"] == [expected]


def test_decimal_flag_that_contradicts_the_file(read):
    with pytest.raises(InputError, match=r"'1\.5'.*--decimal"):
        read("a;b\n1.5;x\n", decimal=",")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_take_the_flag(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert values(read(CLEAN.encode(encoding), encoding=encoding)) == VALUES


def test_unknown_encoding(read):
    with pytest.raises(InputError, match="'ansi1' is not a known encoding"):
        read(CLEAN, encoding="ansi1")


def test_verbatim_columns_stay_as_typed(read):
    table = read("Img Path,n\n007,1\nNA,2\n,3\n1 kg,4\n", verbatim=["img_path"])
    assert values(table) == {"Img Path": ["007", "NA", None, "1 kg"], "n": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.ods", "Save the table as"),
        ("a.xlsx", "not a whole Excel"),
        ("a.csv.gz", "not a whole compressed"),
        ("a.parquet", "not a whole Parquet"),
        ("a.dta", "not a whole Stata"),
        ("a.jsonl", "not a whole JSON Lines"),
    ],
)
def test_files_of_another_kind(tmp_path, name, message):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / name)
    (tmp_path / name).write_bytes(b"PK")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


def test_parquet_gives_what_csv_gives(tmp_path):
    frame = pd.DataFrame(VALUES, index=[5, 3, 9])
    frame = frame.astype({"day": "datetime64[ns]", "city": "category", "n": "Int64"})
    frame.to_parquet(tmp_path / "a.parquet")
    assert values(read_table(tmp_path / "a.parquet")) == VALUES


def test_parquet_lists_are_refused_unless_left_alone(tmp_path):
    pd.DataFrame({"x": [1], "box": [[1, 2]]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'box' holds list"):
        read_table(tmp_path / "a.parquet")
    assert values(Table(tmp_path / "a.parquet", ReadOptions()).values(["x"]))["x"] == [1]


def test_find_column(path):
    path.write_text("Hours per Week,a,A\n1,2,3\n")
    table = Table(path, ReadOptions())
    assert table.find("hours_per_week", "target") == "Hours per Week"
    assert table.find("A", "target") == "A"
    with pytest.raises(InputError, match="any of the columns"):
        table.find("a_", "target")
    with pytest.raises(InputError, match="Did you mean 'Hours per Week'"):
        table.find("hour per week", "target")
    path.write_text("x y\n1 2\n")
    with pytest.raises(InputError, match="--separator space"):
        Table(path, ReadOptions()).find("y", "target")


def test_written_cells_are_no_formulas(path):
    cells = ["=1+1", " @A1", "-x", "a\r=b", Path("=c.jpg"), "-1.5", 7, None]
    frame = pd.DataFrame({"+t": cells, "n": -1, "c": pd.Categorical(["=c"] * 8)})
    write_csv(frame, path)
    header, *rows = csv.reader(io.StringIO(path.read_bytes().decode()))
    assert header == ["'+t", "n", "c"]
    expected = ["'=1+1", "' @A1", "'-x", "a\n=b", "'=c.jpg", "-1.5", "7", ""]
    assert rows == [[cell, "-1", "'=c"] for cell in expected]
    assert frame["+t"].tolist() == cells


@given(
    st.lists(st.floats(allow_nan=False) | st.just(np.nan), min_size=1, max_size=8),
    st.sampled_from([(",", "."), ("\t", "."), (";", ","), (";", ".")]),
)
def test_numbers_survive_exactly(read, numbers, dialect):
    frame = pd.DataFrame({"x": numbers, "half": 0.5})
    assert values(read(frame.to_csv(sep=dialect[0], decimal=dialect[1]))) == values(frame)


@given(st.lists(st.text('ab1é ,;|\t"\n#', max_size=8), min_size=1, max_size=8))
def test_text_survives(path, texts):
    frame = pd.DataFrame({"y": 1, "text": [f"a{text}b" for text in texts]})
    write_csv(frame, path)
    assert values(read_table(path, verbatim=["text"])) == values(frame)


@given(st.lists(st.lists(st.sampled_from(["", " ", "a ", '"b,""c"', ' "d"', '"e\nf"', 'g"']))))
def test_arrow_and_the_csv_module_agree(rows):
    text = "x,y\n1,2\n" + "\n".join(",".join([*row, ""][:2]) for row in rows)

    def cells():
        table, _ = _layout.cells_of_text(io.StringIO(text), ReadOptions())
        return table.index.tolist(), values(table)

    fast = cells()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_layout, "_SEPARATORS", "")
        patch.setattr(_layout, "_BATCH_CELLS", 2)
        patch.setattr(_layout, "_separator", lambda *_: ",")
        assert cells() == fast


@pytest.mark.parametrize(
    "name",
    [
        "tabular/adult.csv",
        "tabular/bike_sharing.csv",
        "tabular/wine_quality.csv",
        "waterbirds_metadata.csv",
    ],
)
def test_real_tables_agree_with_pandas(data_dir, name):
    table = read_table(data_dir / name).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, pd.read_csv(data_dir / name, na_values="?"))


def test_torch_stays_unloaded():
    code = "import sys, wgdro_plugin.tables._table; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
