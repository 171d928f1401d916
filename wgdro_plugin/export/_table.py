"""A table's encoding in ONNX: from an input for each column to the model's features."""

from typing import Any

import numpy as np

from wgdro_plugin.export._graph import DOUBLE, STRING, Graph
from wgdro_plugin.export._spellings import pattern_of
from wgdro_plugin.tables import (
    ALL_NA_WORDS,
    BOOLEANS,
    NEGATIVE_NINES,
    EncodedColumn,
    TableEncoder,
    label_key,
    missing_codes,
    name_key,
)

_DAY = r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
_ISO_TIME = rf"{_DAY}(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)?"
_DAYS_BEFORE_1970 = 719_469.0  # from the last day of February in the year 0


def columns_of(preprocessing: dict[str, Any]) -> dict[EncodedColumn, list[float]]:
    """Each with its numbers that mean missing."""
    reading = preprocessing.get("reading", {})
    ranges = {} if reading.get("missing_codes") == "none" else reading.get("ranges", {})
    columns = TableEncoder.from_json(preprocessing["encoder"]).columns
    return {column: missing_codes(ranges.get(name_key(column.name), ())) for column in columns}


def table_features(graph: Graph, preprocessing: dict[str, Any]) -> str:
    of_text = {"boolean": _boolean, "date": _days, "category": _one_hot}
    parts = []
    for column, codes in columns_of(preprocessing).items():
        if column.kind == "number":
            parts.append(_number(graph, graph.input(column.name, DOUBLE), codes))
        else:
            parts.append(of_text[column.kind](graph, graph.input(column.name, STRING), column))
    x = graph("Concat", *parts, axis=1)
    is_missing = graph("IsNaN", x)
    filled = graph("Where", is_missing, np.array(preprocessing["fill_values"], float), x)
    if not preprocessing["gap_columns"]:
        return filled
    marks = graph("Gather", is_missing, preprocessing["gap_columns"], axis=1)
    return graph("Concat", filled, graph("Cast", marks, to=DOUBLE), axis=1)


def _number(graph: Graph, cells: str, codes: list[float]) -> str:
    is_finite = graph("Not", graph("IsInf", cells))
    x = graph.column(graph.checked(cells, is_finite, f"column {cells} is infinite"))
    if not codes:
        return x
    found = graph("Cast", graph("Equal", x, codes), to=DOUBLE)
    return graph("Where", graph("Greater", graph("ReduceMax", found, [1]), 0.0), np.nan, x)


def _one_hot(graph: Graph, cells: str, column: EncodedColumn) -> str:
    """An unseen value is none of the categories."""
    spellings = [[category] for category in column.categories]
    if column.has_gap_column:
        taken = set(map(label_key, column.categories))
        spellings.append(sorted((ALL_NA_WORDS | NEGATIVE_NINES) - taken))
    cells = graph.column(cells)
    found = (graph("RegexFullMatch", cells, pattern=pattern_of(labels)) for labels in spellings)
    return graph("Cast", graph("Concat", *found, axis=1), to=DOUBLE)


def _boolean(graph: Graph, cells: str, column: EncodedColumn) -> str:
    is_false, is_true = (
        graph("RegexFullMatch", cells, pattern=pattern_of(w for w in BOOLEANS if BOOLEANS[w] == v))
        for v in (0, 1)
    )
    is_valid = graph("Or", is_false, is_true)
    x = graph("Cast", is_true, to=DOUBLE)
    return _or_missing(graph, cells, x, is_valid, f"column {column.name} is not true or false")


def _days(graph: Graph, cells: str, column: EncodedColumn) -> str:
    """Since 1970, from ISO 8601 without a time zone."""

    def pieces(text: str, delimiter: str, ending: str, n: int) -> list[str]:
        """The `ending` gives every row `n` pieces at least."""
        text = graph("StringConcat", text, graph.constant(ending))
        split = graph("StringSplit", text, delimiter=delimiter, n_outputs=2)
        return [graph("Gather", split, i, axis=1) for i in range(n)]

    def floor(x: str, divisor: float) -> str:
        return graph("Floor", graph("Div", x, divisor))

    is_valid = graph("RegexFullMatch", cells, pattern=_ISO_TIME)
    before, after = pieces(graph("Where", is_valid, cells, graph.constant("1-1-1")), "T", "T0", 2)
    day, time = pieces(graph("StringConcat", before, graph.constant(" ")), " ", "", 2)
    time = graph("Where", graph("Equal", time, graph.constant("")), after, time)
    fields = [*pieces(day, "-", "", 3), *pieces(time, ":", ":0:0", 3)]
    year, month, day, hour, minute, second = (graph("Cast", f, to=DOUBLE) for f in fields)
    # In years that begin in March, a leap day comes last, and five months have 153 days.
    is_early = graph("Cast", graph("Less", month, 3.0), to=DOUBLE)
    year = graph("Sub", year, is_early)
    month = graph("Add", graph("Sub", month, 3.0), graph("Mul", is_early, 12.0))
    in_year = graph("Add", floor(graph("Add", graph("Mul", month, 153.0), 2.0), 5.0), day)
    leap_days = graph("Sub", graph("Add", floor(year, 4.0), floor(year, 400.0)), floor(year, 100.0))
    days = graph("Sum", graph("Mul", year, 365.0), leap_days, in_year, -_DAYS_BEFORE_1970)
    hours = graph("Add", graph("Mul", days, 24.0), hour)
    seconds = graph("Sum", graph("Mul", hours, 3600.0), graph("Mul", minute, 60.0), second)
    problem = f"column {column.name} is not YYYY-MM-DD or YYYY-MM-DD HH:MM:SS"
    return _or_missing(graph, cells, graph("Div", seconds, 86_400.0), is_valid, problem)


def _or_missing(graph: Graph, cells: str, x: str, is_valid: str, problem: str) -> str:
    is_missing = graph("RegexFullMatch", cells, pattern=pattern_of(sorted(ALL_NA_WORDS)))
    x = graph.checked(x, graph("Or", is_valid, is_missing), problem)
    return graph.column(graph("Where", is_missing, np.nan, x))
