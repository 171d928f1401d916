"""A table of plain cells, as text for a terminal and as Markdown. Users' words stay words."""

import re
import textwrap
from dataclasses import dataclass, field

from wgdro_plugin._render import text_table

_LINE_WIDTH = 100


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


def as_terminal(tables: list[Table]) -> str:
    """Notes that several tables in a row share are printed once, after the last."""
    blocks = []
    for table, following in zip(tables, [*tables[1:], None], strict=True):
        body = text_table([table.header, *table.rows], table.n_labels)
        lines = [table.title, body, textwrap.fill(table.caption, _LINE_WIDTH)]
        if following is None or following.notes != table.notes:
            lines += ["", *(_wrapped(note) for note in table.notes)]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def as_markdown(tables: list[Table]) -> str:
    blocks = []
    for table in tables:
        rule = [":--"] * table.n_labels + ["--:"] * (len(table.header) - table.n_labels)
        header, *rows = ([*map(_markdown, row)] for row in (table.header, *table.rows))
        lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        notes = _markdown(" ".join([table.caption, *table.notes]))
        blocks.append(f"### {_markdown(table.title)}\n\n{lines}\n\n{notes}\n")
    return "\n".join(blocks)


def _wrapped(note: str) -> str:
    return textwrap.fill(note, _LINE_WIDTH, break_on_hyphens=False, subsequent_indent="  ")


def _markdown(text: str) -> str:
    """An underscore inside a word, and brackets that no link can follow, are safe as they are."""
    return re.sub(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]", r"\\\g<0>", text)
