"""Tables as LaTeX that compiles and fits a page. Users' words stay words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from sweeps._report._formats import Table

_MOST_ROWS = 32  # of one float
_MOST_FIGURES_ACROSS = 8
_FLOATS_PER_FLUSH = 12  # LaTeX holds back a limited number
_AT_MOST_THE_LINE = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_SPELLINGS = (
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
        "§": r"\S{}",
    }
)
_IN_EVERY_FONT = (
    "ßæÆøØœŒłŁàáâãäåçèéêëìíîïñòóôõöùúûüýÿÀÁÂÃÄÅÇÈÉÊËÌÍÎÏÑÒÓÔÕÖÙÚÛÜÝčćšśžźżńřěğş–—°µ×‘’“”"
)
_GREEK = "αβγδεζηθικλμνξπρστυφχψω"


def as_latex(tables: list[Table]) -> str:
    blocks, taken = ["% Needs \\usepackage{booktabs} and \\usepackage{graphicx}"], Counter[str]()
    for table in tables:
        stem = "-".join(re.findall("[a-z0-9]+", table.title.lower())) or "results"
        for part, (rows, columns) in enumerate(_parts(table)):
            taken[stem] += 1
            label = f"tab:{stem}" + (f":{taken[stem]}" if taken[stem] > 1 else "")
            flush = "\n\\clearpage" * (len(blocks) % _FLOATS_PER_FLUSH == 0)
            blocks.append(_float(table, rows, columns, label, is_first=not part) + flush)
    return "\n\n".join(blocks) + "\n"


def _parts(table: Table) -> Iterator[tuple[range, list[int]]]:
    """The rows and columns of each float. Shrinking alone would leave a wide table unreadable."""
    figures = range(table.n_labels, len(table.columns))
    for columns in _even_slices(figures, _MOST_FIGURES_ACROSS):
        for rows in _even_slices(range(len(table.rows)), _MOST_ROWS):
            yield rows, [*range(table.n_labels), *columns]


def _even_slices(whole: range, most: int) -> list[range]:
    n, count = len(whole), max(-(-len(whole) // most), 1)
    return [whole[n * i // count : n * (i + 1) // count] for i in range(count)]


def _float(table: Table, rows: range, columns: list[int], label: str, is_first: bool) -> str:
    def cell(row: int, column: int) -> str:
        text = _text(table.rows[row][column])
        return rf"\textbf{{\boldmath {text}}}" if (row, column) in table.best else text

    caption = f"{table.title}{'' if is_first else ' (continued)'}. {table.caption}"
    caption += " The best of each column is bold." * bool(table.best)
    alignment = "".join("l" if column < table.n_labels else "r" for column in columns)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{_text(caption)}}}",
            rf"\label{{{label}}}\smallskip",
            rf"{_AT_MOST_THE_LINE}{{\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            *_header(table, columns),
            r"\midrule",
            *(_line([cell(row, column) for column in columns]) for row in rows),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip\raggedright\scriptsize {_text(' '.join(table.notes))}\par",
            r"\end{table}",
        ]
    )


def _header(table: Table, positions: list[int]) -> list[str]:
    columns = [table.columns[position] for position in positions]
    names = _line([_text(column.short or column.name) for column in columns])
    spans, rules, start = [], "", 1
    for group, members in groupby(column.group for column in columns):
        width = len(list(members))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{_text(group)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" * bool(group)
        start += width
    return [_line(spans), rules, names] if rules else [names]


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(text: str) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "−", unicodedata.normalize("NFC", text))
    return "".join(map(_character, text))


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii() or character in _IN_EVERY_FONT:
        return character
    if character in _GREEK:
        return "$\\" + unicodedata.name(character).split()[-1].lower().replace("md", "mbd") + "$"
    # pdfLaTeX stops at a character that it does not know; XeLaTeX and LuaLaTeX take any.
    return rf'\ifdefined\Umathchar\char"{ord(character):X} \else{{[U+{ord(character):04X}]}}\fi{{}}'
