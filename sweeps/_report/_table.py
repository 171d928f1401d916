"""A table of plain text cells, as every format takes it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Column:
    name: str  # stands alone
    group: str = ""  # a heading over several columns, where a format has those
    short: str = ""  # under that heading


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    rows: list[list[str]]
    caption: str  # of this table
    notes: list[str]  # of all tables on the same runs
    best: set[tuple[int, int]] = field(default_factory=set)  # rows and columns
    n_labels: int = 2  # leading columns of words, not figures

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]
