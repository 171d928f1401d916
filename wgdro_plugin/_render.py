"""Tables for a terminal, and pages for a browser. Importing this loads nothing heavy."""

from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def printable(text: object) -> str:
    """One line without control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def text_table(rows: Iterable[Sequence[object]], n_labels: int = 1) -> str:
    """The first `n_labels` columns hold words and align left. The figures align right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        return cell.ljust(widths[column]) if column < n_labels else cell.rjust(widths[column])

    return "\n".join("  ".join(starmap(padded, enumerate(row))).rstrip() for row in cells)


def frame_table(frame: "pd.DataFrame", number_format: str) -> str:
    """A frame with its index, as a `text_table`. A missing number is a dash."""

    def cell(value: object) -> object:
        if not isinstance(value, float):
            return value
        return format(value, number_format) if value == value else "-"

    rows = ([name, *map(cell, values)] for name, *values in frame.itertuples(name=None))
    return text_table([[frame.index.name or "", *frame.columns], *rows])


def render_page(package: str, template: str, /, **content: Any) -> str:
    """`template` is a file in `package`, and extends page.html.j2. Users' text is escaped."""
    import jinja2

    loaders = [jinja2.PackageLoader(name, ".") for name in (package, "wgdro_plugin")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True
    )
    return environment.get_template(template).render(content)
