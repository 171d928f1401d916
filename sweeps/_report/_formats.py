"""Tables as text for a terminal, Markdown and LaTeX. Users' words stay words in each."""

import re
import textwrap

from sweeps._report._tables import Table

_LINE_WIDTH = 100
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after \\ they would be options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
    }
)


def as_terminal(tables: list[Table]) -> str:
    """Notes that several tables in a row share are printed once, after the last."""
    blocks = []
    for table, following in zip(tables, [*tables[1:], None], strict=True):
        widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
        lines = [
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            for row in (table.header, ["-" * width for width in widths], *table.rows)
        ]
        lines = [table.title, *lines, textwrap.fill(table.caption, _LINE_WIDTH)]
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


def as_latex(tables: list[Table]) -> str:
    blocks = ["% Needs \\usepackage{booktabs}"]
    for table in tables:
        columns = "l" * table.n_labels + "r" * (len(table.header) - table.n_labels)
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows)
        )
        caption = _latex(" ".join([f"{table.title}.", table.caption, *table.notes]))
        lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        blocks.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"]))
    return "\n\n".join(blocks) + "\n"


def _wrapped(note: str) -> str:
    return textwrap.fill(note, _LINE_WIDTH, break_on_hyphens=False, subsequent_indent="  ")


def _markdown(text: str) -> str:
    """An underscore inside a word, and brackets that no link can follow, are safe as they are."""
    return re.sub(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "−", text).translate(_LATEX)
