"""Totals, codes for missing values and lost columns never pass for data."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

import trees._cli
from tests.synthetic import train, wgdro
from tests.tables.reading import read_table
from wgdro_plugin import _limits
from wgdro_plugin._arrays import read_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.tables import ReadOptions, Table, TableEncoder, _formats
from wgdro_plugin.training._config import resolve_config

N = 200
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.normal(55, 10, N).round(1),
        "visits": RNG.poisson(3, N),
        "dose": RNG.normal(0, 2, N).round(3),
        "cost": RNG.normal(900, 80, N).round(2),
        "site": RNG.choice(["north", "south"], N),
    }
)
SUMS, MEANS = (PEOPLE.iloc[:, :4].agg([how]).round(2) for how in ("sum", "mean"))


def saved(tmp_path, *frames, name="t.csv", **options):
    pd.concat(frames).to_csv(tmp_path / name, index=False, **options)
    return tmp_path / name


def loaded(path, **flags):
    return load_dataset(resolve_config({"data": str(path), "target": "cost"} | flags))


def with_cells(column, cells, frame=PEOPLE):
    return frame.assign(**{column: [*cells, *frame[column][len(cells) :]]})


@pytest.mark.parametrize(
    "parts",
    [
        (PEOPLE, SUMS),
        (PEOPLE, MEANS),
        (PEOPLE, SUMS, MEANS),
        (PEOPLE, MEANS, SUMS),
        (SUMS, PEOPLE),
        (PEOPLE[:70], SUMS, PEOPLE[70:]),
        (PEOPLE[:70], MEANS, PEOPLE[70:]),
        (PEOPLE, SUMS[["cost"]]),
        (PEOPLE, SUMS.assign(age=MEANS["age"].item(), site="all")),
    ],
)
@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}])
def test_a_row_of_sums_or_means_is_skipped(tmp_path, caplog, parts, dialect):
    table = read_table(saved(tmp_path, *parts, **dialect)).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, PEOPLE, check_dtype=False)
    assert "skipped line" in caplog.text


def test_totals_among_other_summaries_are_refused(tmp_path):
    spread = PEOPLE.iloc[:, :4].agg(["std"])
    with pytest.raises(InputError, match="line 202 holds the totals or means"):
        read_table(saved(tmp_path, PEOPLE, MEANS, spread))
    blocks = [(rows, rows.iloc[:, :4].agg(["sum"])) for _, rows in PEOPLE.groupby("site")]
    with pytest.raises(InputError, match="line 204 holds the totals or means"):
        read_table(saved(tmp_path, *blocks[0], *blocks[1], SUMS))


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(101),
        np.arange(1900, 2000),
        np.sort(RNG.lognormal(0, 3, N)).round(2),
        [*RNG.poisson(4, N), 1500],
        [*RNG.normal(50, 5, N).round(1), 812.5, -640.0],
        RNG.integers(90, 100, N),
        RNG.integers(-12, 30, N),
        RNG.integers(-1, 2, N),
        RNG.choice([0, 3, 6, 9], N),
        RNG.choice([199, 499, 799, 999], N),
        [*[0] * N, *RNG.integers(41310, size=20), 41310, *[99999] * 5],  # as capital gains in Adult
    ],
)
def test_counts_years_sorted_values_and_outliers_pass(tmp_path, caplog, numbers):
    frame = pd.DataFrame({"x": numbers, "twice": np.multiply(numbers, 2)})
    assert read_table(saved(tmp_path, frame)).to_numpy().tolist() == frame.to_numpy().tolist()
    assert not caplog.text


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        *(("age", [code] * 9) for code in (-999, 999, 9999, -99, -9, -1, -200, 999.9, -9999.9)),
        ("age", [-999]),
        ("age", [997, 998, 999, -999]),
        ("visits", [99] * 4 + [77]),
        ("dose", [-99]),
        ("cost", [-999, 99999]),
    ],
)
def test_a_code_is_read_as_a_blank_is(tmp_path, caplog, column, codes):
    control = read_table(saved(tmp_path, with_cells(column, [np.nan] * len(codes))))
    path = saved(tmp_path, with_cells(column, codes))
    pd.testing.assert_frame_equal(read_table(path), control)
    assert "--missing_codes none" in caplog.text
    assert read_table(path, missing_codes="none")[column].tolist()[: len(codes)] == codes


def test_a_code_is_no_target_and_falls_in_no_bin(tmp_path):
    path = saved(tmp_path, with_cells("age", [-999] * 9))
    with pytest.raises(InputError, match=r"'age', line 2.*--missing_codes none"):
        loaded(path, target="age")
    assert loaded(path, target="age", missing_codes="none").numbers.min() == -999
    attribute = loaded(path, attribute="age", bins="age").attribute
    assert (attribute < 0).tolist() == [True] * 9 + [False] * (N - 9)


def rereader(path):
    table = Table(path, ReadOptions())
    encoder = TableEncoder.fit(table.values(["age", "site"]))
    reading = json.loads(json.dumps(table.reading(), allow_nan=False))
    return lambda new, **flags: Table(new, ReadOptions(**flags), reading).encoded(encoder)


def test_new_rows_are_read_by_the_codes_and_the_range_of_training(tmp_path):
    reread = rereader(saved(tmp_path, with_cells("age", [-1] * 9)))
    ages = reread(saved(tmp_path, with_cells("age", [-1, 999, -999, 99, 250], PEOPLE[:5])))[:, 0]
    np.testing.assert_array_equal(ages, [np.nan, np.nan, np.nan, 99, 250])
    assert len(reread(saved(tmp_path, PEOPLE, SUMS))) == N + 1  # each line gets its prediction


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"age": "#N/A"}, "'age' is missing in all 4 rows"),
        ({"age": -999}, "'age' is missing in all 4 rows"),
        ({"site": ""}, "'site' is missing in all 4 rows"),
        ({"site": [*"NSSN"]}, "'site' has none of the categories of training"),
    ],
)
def test_a_feature_that_new_rows_have_lost_is_refused(tmp_path, cells, message):
    reread = rereader(saved(tmp_path, PEOPLE))
    new = saved(tmp_path, PEOPLE[:4].assign(**cells))
    with pytest.raises(InputError, match=f"{message}.*--allow_unknown"):
        reread(new)
    assert len(reread(new, allow_unknown=list(cells))) == 4
    assert len(reread(saved(tmp_path, PEOPLE[:4].assign(**cells)[:1]))) == 1


def test_a_feature_that_is_mostly_blank_may_be_blank(tmp_path):
    reread = rereader(saved(tmp_path, with_cells("age", [np.nan] * 180)))
    assert np.isnan(reread(saved(tmp_path, PEOPLE[:20].assign(age="")))[:, 0]).all()


@pytest.mark.parametrize("program", ["wgdro", "trees"])
def test_the_commands_give_what_the_clean_file_gives(tmp_path, capsys, program):
    model, output = tmp_path / "model", tmp_path / "out.csv"

    def predict(data, **flags):
        if program == "wgdro":
            return wgdro("predict", run_dir=model, data=data, output=output, **flags)
        more = [f"--{name}={value}" for name, value in (flags | {"output": output}).items()]
        return trees._cli.main(["predict", str(model), str(data), *more])

    found = []
    for name, code, totals in [("clean", np.nan, []), ("stray", -999, [SUMS])]:
        people, model = with_cells("age", [code] * 9), tmp_path / name
        path = saved(tmp_path, people, *totals)
        if program == "wgdro":
            train(model, data=path, target="cost", attribute="site", algorithm="ERM", steps=20)
        else:
            flags = ["--target=cost", "--regret_weight=0", "--model=tree", f"--output={model}"]
            assert trees._cli.main(["fit", str(path), *flags]) == 0
        assert predict(saved(tmp_path, people)) == 0
        found.append(pd.read_csv(output)["prediction"].tolist())
    assert found[0] == found[1]
    assert predict(new := saved(tmp_path, PEOPLE.assign(age="#N/A"))) == 2
    assert "--allow_unknown age" in capsys.readouterr().err
    assert predict(new, allow_unknown="age") == 0


SAME = pd.DataFrame({"x": [1.5] * 5000, "y": "a" * 30})
PACKERS = {
    **{f"t.csv.{suffix}": SAME.to_csv for suffix in ("gz", "bz2", "xz", "zip")},
    "t.xlsx": SAME.to_excel,
    "t.parquet": SAME.to_parquet,
    "categories.parquet": SAME.astype("category").to_parquet,
    "t.feather": lambda path, index: SAME.to_feather(path, compression="zstd"),
}


@pytest.mark.parametrize("name", PACKERS)
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    PACKERS[name](tmp_path / name, index=False)
    monkeypatch.setattr(_formats, "_SAMPLE_BYTES", 10_000)
    monkeypatch.setattr(_limits, "MAX_UNPACKED_RATIO", 2)
    monkeypatch.setattr(_limits, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match=r"unpacks to about .* the limit is"):
        Table(tmp_path / name, ReadOptions())


def test_the_size_is_told_from_the_first_part_of_a_file(tmp_path):
    """The file is damaged after its first fifth, and the reader never gets there."""
    member = gzip.compress(b"1.5,a\n" * 2_000_000, 1)
    (tmp_path / "t.csv.gz").write_bytes(member * 50 + bytes(range(1, 256)) * len(member))
    with pytest.raises(InputError, match="the limit is 1 GB or 20 times"):
        Table(tmp_path / "t.csv.gz", ReadOptions())


def test_an_archive_of_arrays_has_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "MAX_UNPACKED_BYTES", 100_000)
    np.savez(path := tmp_path / "a.npz", x=np.zeros(50_000))
    assert len(read_arrays(path, "x")["x"]) == 50_000
    np.savez_compressed(path, x=np.zeros(50_000))
    for read in (lambda: read_arrays(path, "x"), lambda: trees.load(path)):
        with pytest.raises(InputError, match="unpacks to about"):
            read()
