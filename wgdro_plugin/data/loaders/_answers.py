"""The file of answers that `--labels` names. docs/formats.md describes its columns."""

import difflib
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import SEED
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._evidence import MISSING, MODEL
from wgdro_plugin.data._labels import attribute_codes
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._splitting import random_split
from wgdro_plugin.data.loaders._image_folder import open_table
from wgdro_plugin.data.loaders._row_checks import FOR_CLASS, FORMAT, RowChecks, seed_in
from wgdro_plugin.tables import ReadOptions, Table, label_key, name_key, warn_once

POSSIBLE = "possible_answers"
CHANCE = "sample_chance"  # with which a report drew the row; blank for one chosen as hard
HINTS = ("model_answer", "given", "suggested", CHANCE)
CLASS_ANSWER, CLASS_HINTS = "class_answer", ("given_class", "suggested_class")
ANSWERS = ("answer", CLASS_ANSWER)  # a person's
OWN_COLUMNS = ("row", *ANSWERS, POSSIBLE, *HINTS, *CLASS_HINTS, "line", "check")
_OWN = {name_key(name): name for name in OWN_COLUMNS}
_SHOWN_AS = "data: "
_THOUSANDS = "[1-9][0-9]{0,2}(?:[,.' \xa0\u202f][0-9]{3})+"  # but a column of 12.000 has decimals
_MOST_NAMED = 5
_ENOUGH_TO_SEE_A_TYPO, _RARE = 10, 0.05  # answers, and a value's share of them


def heading(column: str, taken: Collection[str] = ()) -> str:
    """What the file calls a column of the data, beside the user's columns `taken`."""
    is_taken = name_key(column) in {*_OWN, *map(name_key, taken)}
    return _SHOWN_AS + column if is_taken or not column[:1].isalnum() else column


def distinct(values: Iterable[str]) -> list[str]:
    """Each value once, where it first stands and as it is spelled there."""
    first: dict[str, str] = {}
    for value in values:
        first.setdefault(label_key(value), value)
    return [value for key, value in first.items() if key]


def listed(values: Iterable[str]) -> str:
    """A cell of the column POSSIBLE."""
    return " | ".join(value.replace("|", r"\|") for value in values)


def row_checks(dataset: Dataset, options: DataOptions) -> RowChecks:
    table = open_table(options) if options.is_table else None
    is_encoded = table is not None and isinstance(dataset.inputs, np.ndarray)
    y = dataset.y if dataset.y_in_file is None else dataset.y_in_file
    targets = np.array(dataset.classes)[y] if dataset.numbers is None else dataset.numbers
    return RowChecks(len(dataset.y), table, None if is_encoded else dataset.inputs, targets)


def with_answers(dataset: Dataset, options: DataOptions) -> Dataset:
    sheet = AnswerSheet.read(options.labels)
    sheet.check_against(row_checks(dataset, options))
    is_test = dataset.split == "test"
    if n_in_test := is_test[sheet.rows].sum():
        warn_once(
            f"{n_in_test:,} answers in {sheet.path} are on test rows. They decide the groups and "
            "classes by which `wgdro train` scores those rows, and never train a model"
        )
    can_be_scored = (dataset.sources.column[is_test] != MISSING).any()
    is_true = bool(dataset.labels_are_true and can_be_scored)
    return replace(sheet.added_to(dataset), labels_are_true=is_true)


def split_around_answers(y: np.ndarray, units: np.ndarray, seed: int, labels: str) -> np.ndarray:
    """As `random_split`, but with no row in the test that `wgdro label` chose.

    The rows were chosen for being hard, so a test from which they were simply taken out would
    flatter the model. The test is therefore the one that was set aside before they were chosen.
    """
    sheet = AnswerSheet.read(labels)
    # An audit's answer corrects its row's label in any split, and a sample may lie in any.
    is_hard = (sheet.cells.loc[sheet.rows.index, ["given", CHANCE]] == "").all(axis=1)
    is_hard &= sheet.of_attribute & ~sheet.codes.str.endswith(FOR_CLASS)
    chosen = sheet.rows[is_hard & (sheet.rows < len(units))]
    is_chosen = np.isin(units, units[chosen])
    if not ((split := random_split(None, y, units, seed)) == "test")[is_chosen].any():
        return split
    seeds = [*dict.fromkeys(filter(None, map(seed_in, sheet.codes))), SEED.default]
    tests = (random_split(None, y, units, int(earlier)) == "test" for earlier in seeds)
    is_test = min(tests, key=lambda test: test[is_chosen].sum())
    if moved := (is_test & is_chosen).sum():
        warn_once(
            f"{moved:,} rows leave the test split so that their answers in {labels} are used. They "
            "were chosen for being hard, so the test figures may be too good. To avoid that, give "
            "the data and the flags that `wgdro label` had"
        )
    return random_split(np.where(is_test & ~is_chosen, "test", "train"), y, units, seed)


@dataclass(frozen=True)
class AnswerSheet:
    """Everything is indexed by the file's lines. The series hold only the lines with an answer."""

    path: Path
    cells: pd.DataFrame  # text; it has each of OWN_COLUMNS, as spelled there
    rows: pd.Series
    person: pd.Series  # NaN where no person has given the attribute
    model: pd.Series
    classes: pd.Series  # a person's

    @classmethod
    def read(cls, path: str | Path) -> "AnswerSheet":
        if not Path(path).is_file():
            raise InputError(f"there is no file of answers {path}. `wgdro label` writes one")
        try:
            table = Table(path, ReadOptions(header="yes"))
            columns = {name: table.typed(name).astype(object).fillna("") for name in table.cells}
        except InputError as error:
            cause = str(error).partition(". ")[0]  # the cures are flags that concern the data
            cure = "Save it as CSV UTF-8" if "utf-8" in cause else "Mend it, or save it anew"
            raise InputError(f"{cause}. {cure}") from error
        found = {_OWN[name_key(name)]: name for name in columns if name_key(name) in _OWN}
        cells = pd.DataFrame(columns).astype(str).rename(columns=lambda n: _OWN.get(name_key(n), n))
        for name in OWN_COLUMNS:
            if (count := list(cells).count(name)) > 1:
                raise InputError(f"{path} has {count} columns named {name!r}. Rename your own")
            if not count and name in ("row", "answer", "check"):
                raise InputError(
                    f"{path} has no column {name!r}. Fill in the answers.csv that `wgdro label` "
                    "or `wgdro audit` wrote, and keep its columns"
                )
        cells = cells.assign(**{name: "" for name in OWN_COLUMNS if name not in cells})
        cells["check"] = cells["check"].str.strip().str.lower()
        blank = pd.Series(np.nan, cells.index, object)
        person, model, classes = (
            table.labels(found[name]) if name in found else blank
            for name in ("answer", "model_answer", CLASS_ANSWER)
        )
        kept = person.notna() | model.notna() | classes.notna()
        rows = _row_numbers(cells["row"])[kept]
        if rows.isna().any():
            line = rows.isna().idxmax()
            raise InputError(
                f"{path}: the row at {_place(cells, line)} is {cells['row'][line]!r}, not a row "
                "number. Restore it, or delete that line"
            )
        answers = person[kept], model[kept], classes[kept]
        return cls(Path(path), cells, rows.astype(np.int64), *answers)

    @property
    def of_attribute(self) -> pd.Series:
        return self.person.notna() | self.model.notna()

    @property
    def codes(self) -> pd.Series:
        return self.cells["check"][self.rows.index]

    @property
    def chances(self) -> pd.Series:
        """NaN where a row is of no sample, or no person has answered."""
        cells = self.cells[CHANCE][self.rows.index].str.strip()
        chances = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
        if (is_off := (cells != "") & ~chances.between(0, 1, "right")).any():
            line = is_off.idxmax()
            raise InputError(
                f"{self.path}: the {CHANCE} at {_place(self.cells, line)} is {cells[line]!r}, not "
                "a number above 0 and up to 1. Restore it"
            )
        return chances.where(self.person.notna())

    @property
    def possible_answers(self) -> list[str]:
        """In the order of their keys on the page."""
        cells = sorted(self.cells[POSSIBLE].unique(), key=len, reverse=True)
        values = (value for cell in cells for value in re.split(r"(?<!\\)\|", _undefused(cell)))
        return distinct(value.strip().replace(r"\|", "|") for value in values)

    def data_columns(self, checks: RowChecks) -> dict[str, str]:
        """The data's name for each column that shows the data. Any other is the user's own."""
        if checks.table is None:
            return {}
        found: dict[str, str] = {}
        for name in self.cells:
            if name not in OWN_COLUMNS and _SHOWN_AS + name not in self.cells:
                with suppress(InputError):
                    found[name] = checks.table.find(name.removeprefix(_SHOWN_AS), "data")
        # A column of notes may be named like one of the data's that is not shown.
        usual = [found[name] for name in self.cells.loc[:, :"check"] if name in found]
        every = list(found.values())
        candidates = [usual, every, *([n for n in every if n != other] for other in every)]
        sample = self.rows_within(checks.n_rows)
        sample = sample[self.cells["check"][sample.index].str.contains("-")].head(_MOST_NAMED)
        names = checks.columns_behind(
            sample.to_numpy(), self.cells["check"][sample.index], candidates
        )
        return {name: column for name, column in found.items() if column in names}

    def rows_within(self, n_rows: int) -> pd.Series:
        """The row of each line that names one of these, with an answer or not."""
        numbers = _row_numbers(self.cells["row"])
        return numbers[numbers < n_rows].astype(np.int64)

    def check_against(self, checks: RowChecks) -> None:
        if self.rows.empty:
            raise InputError(
                f"{self.path} has no answer yet. Fill in its column 'answer', or give the "
                "answers.csv that the page saved, which is probably among your downloads"
            )
        if not (known := self.codes.str.startswith(f"{FORMAT}-")).all():
            place = f"{self.path}: the check at {_place(self.cells, known.idxmin())}"
            raise InputError(
                f"{place} is not one that this release writes. Restore it, or upgrade wgdro"
                if self.codes[known.idxmin()]
                else f"{place} is blank. Restore it. For a row that you added, leave the answer "
                "blank too, and `wgdro label --labels` shows the row and fills in its check"
            )
        shown = self.data_columns(checks)
        matches = checks.match(self.rows.to_numpy(), [*shown.values()], self.codes.tolist())
        if len(stale := self.rows[~matches]):
            others = [n for n in self.cells.loc[:, :"check"] if n not in OWN_COLUMNS]
            named = [self._name(line, others[:1]) for line in stale.index[:_MOST_NAMED]]
            more = f" and {len(stale) - _MOST_NAMED:,} more" * (len(stale) > _MOST_NAMED)
            gone = [name for name in others if checks.table is not None and name not in shown]
            why = f" The data has no column {gone[0]!r}." if gone and not matches.any() else ""
            raise InputError(
                f"{len(stale):,} of the {len(self.rows):,} answers in {self.path} no longer match "
                f"their rows: {'; '.join(named)}{more}.{why} Give the data as it was when "
                "labelled, and keep all columns of the answers; or delete these lines"
            )

    def added_to(self, dataset: Dataset) -> Dataset:
        """The splits stay as they are."""
        if self.classes.notna().any():
            dataset = self._with_classes(dataset)
        if not (lines := self.of_attribute).any():
            return dataset
        answers = {name: getattr(self, name)[lines] for name in ("rows", "person", "model")}
        return replace(self, **answers)._with_attributes(dataset)

    def _with_classes(self, dataset: Dataset) -> Dataset:
        if dataset.numbers is not None:
            raise InputError(
                f"{self.path} corrects classes, and the target holds numbers. Blank its column "
                f"{CLASS_ANSWER!r}, or add --task classification if they are class codes"
            )
        answers = self.classes.dropna().astype(str)
        position = {label_key(name): i for i, name in enumerate(dataset.classes)}
        codes, rows = answers.map(label_key).map(position), self.rows[answers.index]
        if codes.isna().any():
            line = codes.isna().idxmax()
            raise InputError(
                f"{self.path}: the {CLASS_ANSWER} {answers[line]!r} at {_place(self.cells, line)} "
                f"is none of {', '.join(dataset.classes[:20])}. Mend it, or blank it"
            )
        if (differs := codes.groupby(rows).nunique() > 1).any():
            raise InputError(f"{self.path} has two classes for row {differs.idxmax()}. Keep one")
        return dataset.with_verified_classes(rows.to_numpy(), codes.to_numpy(int))

    def _with_attributes(self, dataset: Dataset) -> Dataset:
        """A person's answers are verified values, and a model's are one more vote."""
        evidence, values, rows = dataset.sources, dataset.attribute_values, self.rows.to_numpy()
        self._refuse_typos(values)
        codes, names = attribute_codes([self.person.fillna(self.model).rename("answer")])
        values = [*values, *(n for n in names if label_key(n) not in map(label_key, values))]
        position = {label_key(value): i for i, value in enumerate(values)}
        codes = np.array([position[label_key(name)] for name in names])[codes]
        by_person, guessed = self.person.notna().to_numpy(), np.full(len(dataset.y), MISSING)
        verified, before = evidence.verified.copy(), evidence.verified[rows]
        verified[rows[by_person]], guessed[rows[~by_person]] = codes[by_person], codes[~by_person]
        differs = by_person & ((verified[rows] != codes) | ((before != codes) & (before >= 0)))
        if differs.any():
            raise InputError(
                f"{self.path} has two different answers for row {rows[differs][0]}, or differs "
                "there from a verified column. Keep one"
            )
        votes = evidence.votes | ({} if by_person.all() else {MODEL: guessed})
        proxy = evidence.proxy
        if proxy is not None:
            proxy = np.pad(proxy, ((0, 0), (0, len(values) - proxy.shape[1])))
        evidence = replace(evidence, verified=verified, votes=votes, proxy=proxy)
        if len(chances := self.chances.dropna()):
            chance = evidence.chances.copy()
            chance[self.rows[chances.index]] = chances
            evidence = replace(evidence, chance=chance)
        return dataset.with_evidence(evidence, values)

    def _refuse_typos(self, values: list[str]) -> None:
        """An answer is trusted, so a mistyped one would become a group of its own."""
        counts = self.person.value_counts()
        listed_here = distinct([*values, *self.possible_answers, *self.model.dropna()])
        keys = {label_key(value) for value in listed_here}
        # A value that is listed on its own line alone does not close the list.
        offered = listed_here if values or (self.cells[POSSIBLE] != "").mean() > 0.5 else []
        for answer, count in counts[::-1].items():
            if label_key(answer) in keys:
                continue
            others = offered or [value for value in counts.index if counts[value] > count]
            similar = difflib.get_close_matches(str(answer), others, n=1)
            is_lone = count == 1 and counts.sum() >= _ENOUGH_TO_SEE_A_TYPO
            if offered or (others and is_lone) or (similar and count <= _RARE * counts.sum()):
                line = self.person.index[self.person == answer][0]
                hint = f" Did you mean {similar[0]!r}?" if similar else ""
                raise InputError(
                    f"{self.path}: the answer {answer!r} at {_place(self.cells, line)} is none of "
                    f"{', '.join(others[:20])}.{hint} Mend it, or blank it if you are unsure. If "
                    f"it is a real value, write it in that line under a column {POSSIBLE!r} too"
                )

    def _name(self, line: int, columns: list[str]) -> str:
        first = "".join(self.cells.loc[line, columns])
        return f"row {self.rows[line]} ({first[:60]!r}) at {_place(self.cells, line)}"


def _place(cells: pd.DataFrame, line: int) -> str:
    return f"{cells.index.name or 'row'} {line}"


def _undefused(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from reading "-1 | 1" as a formula."""
    return re.sub(r"^'(?=\W)", "", cell)


def _row_numbers(cells: pd.Series) -> pd.Series:
    """NaN where a cell is no row number."""
    if (grouped := cells.str.fullmatch(_THOUSANDS)).any() and not cells.str.endswith("000").all():
        cells = cells.mask(grouped, cells.str.replace(r"\D", "", regex=True))
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    return numbers.where((numbers >= 0) & (numbers % 1 == 0) & (numbers < 2**53))
