"""A group report, as `to_dict` gives it, in sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wgdro_plugin.groups._by_group import worse_small_groups
from wgdro_plugin.groups._report import ROWS_TO_CHECK

Row = dict[str, Any]
AS_LABELED = "_as_labeled"
NO_ATTRIBUTE = "all rows"  # the one row of `by_attribute` then
HEADINGS = {
    "accuracy": "accuracy",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "auc": "AUC",
    "selection_rate": "selection rate",
    "impact_ratio": "impact ratio",
    "precision": "precision",
    "calibration": "calibration",
    "error": "error (RMSE)",
}
_FORMATS = {"error": ".4g", "auc": ".3f", "impact_ratio": ".2f", "calibration": "+.1%"}
_MOST_NAMED = 5


def number(value: float | None, figure: str) -> str:
    return "-" if value is None else format(value, _FORMATS.get(figure, ".1%"))


def between(ends: Sequence[float | None], figure: str) -> str:
    low, high = ends
    return "" if low is None else f"{number(low, figure)} to {number(high, figure)}"


@dataclass(frozen=True)
class Reading:
    report: Row

    @property
    def figure(self) -> str:
        return "accuracy" if self.report["average_error"] is None else "error"

    @property
    def has_attribute(self) -> bool:
        return self.report["by_attribute"][0]["attribute"] != NO_ATTRIBUTE

    @cached_property
    def views(self) -> dict[str, str]:
        """The suffix of each view's columns, and its name. The first one leads.

        An estimate that has no interval is shown only where there is nothing else.
        """
        basis = self.report["basis"]
        if basis == "given":
            return {"": "as labelled" if self.has_attribute else ""}
        has_labels = any(group["rows_as_labeled"] for group in self.report["by_group"])
        labeled = {AS_LABELED: "as labelled"} if has_labels else {}
        if basis == "unknown":
            return labeled or {"": "estimated"}
        return {"": "corrected" if basis == "checked" else "denoised"} | labeled

    @property
    def view(self) -> str:
        return next(iter(self.views))

    @cached_property
    def groups(self) -> list[Row]:
        return self.worst_first(self.report["by_group"])

    def worst_first(self, rows: list[Row]) -> list[Row]:
        key, sign = self.figure + self.view, -1 if self.figure == "error" else 1
        shown = (row for row in rows if any(row[self.figure + v] is not None for v in self.views))
        return sorted(shown, key=lambda row: math.inf if row[key] is None else sign * row[key])

    def name(self, row: Row) -> str:
        """By column and value, also where the group is a value alone."""
        name, columns = row.get("group") or row["attribute"], self.report["attribute"].split(", ")
        is_named = "group" in row and "=" in name
        if is_named or not columns[0] or name in ("worst group", "average"):
            return name
        return ", ".join(
            map("=".join, zip(columns, name.split(", ", len(columns) - 1), strict=False))
        )

    def ends(self, row: Row) -> tuple[Any, Any]:
        return row[f"{self.figure}{self.view}_low"], row[f"{self.figure}{self.view}_high"]

    def is_small(self, row: Row) -> bool:
        return bool(row.get(f"too_small{self.view}", row["too_small"]))

    @cached_property
    def counted(self) -> list[Row]:
        known = [g for g in self.groups if g[self.figure + self.view] is not None]
        return [group for group in known if not self.is_small(group)] or known

    @cached_property
    def candidates(self) -> list[Row]:
        """The worst group, then each one whose interval lets it be the worst."""
        ends = [self.ends(group) for group in self.counted]
        if any(low is None for low, _ in ends):
            return self.counted[:1]
        if self.figure == "error":
            ends = [(-high, -low) for low, high in ends]
        best = min(high for _, high in ends)
        return [g for g, (low, _) in zip(self.counted, ends, strict=True) if low <= best]

    def opening(self) -> list[str]:
        """Who is served worst, how sure we are, and what to do next."""
        report, figure, worst = self.report, self.figure, self.candidates[0]
        own = number(worst[figure + self.view], figure)
        result = f"it is right on {own}" if figure == "accuracy" else f"its typical error is {own}"
        is_labeled = self.views[self.view] == "as labelled"
        first = (
            f"{'Going by the labels, the' if is_labeled else 'The'} model does worst for "
            f"“{self.name(worst)}”, where {result}{' of the rows' * (figure == 'accuracy')}, "
            f"against {number(report[f'average_{figure}'], figure)} over all rows."
        )
        low, high = (number(end, figure) for end in self.ends(worst))
        sure = f"we are 95% sure that this group's figure lies between {low} and {high}"
        second = {
            "given": f"If the labels are right, {sure}" if is_labeled else sure.capitalize(),
            "checked": f"From {report['checked_rows']:,} checked rows, {sure}",
            "denoised": f"If wrong labels fall at random, as they seem to, {sure}",
            "unknown": "No sample of the labels is checked, so the true groups' figures are unknown"
            + f"; for the rows labelled so, {sure}" * is_labeled,
        }[report["basis"]]
        if rivals := self._rivals():
            second += f", and the worst may instead be {rivals}"
        return [first, f"{second}.", self._next_step()]

    def headlines(self, opening: str = "Worst group") -> list[str]:
        """The same, for a terminal."""
        report, figure, worst = self.report, self.figure, self.candidates[0]
        ends = between(self.ends(worst), figure)
        ends += f", by {report['checked_rows']:,} checked rows" * bool(report["checked_rows"])
        aside = f"95% interval {ends}" if ends else "no interval"
        if len(self.views) > 1:
            aside += f"; as labelled {number(worst[figure + AS_LABELED], figure)}"
        view = "" if report["basis"] == "given" else f" {self.views[self.view]}"
        lines = [
            f"{opening}: {self.name(worst)}, {HEADINGS[figure]}{view} "
            f"{number(worst[figure + self.view], figure)} ({aside}). Average over "
            f"{report['rows']:,} rows: {number(report[f'average_{figure}'], figure)}."
        ]
        if rivals := self._rivals():
            lines.append(f"The worst may instead be {rivals}.")
        if report["basis"] == "unknown":
            lines.append(f"The labels may be wrong. {self._next_step()} {self.how_to_check()}")
        return [*lines, *self.findings()]

    def findings(self) -> list[str]:
        report, figure, key, lines = self.report, self.figure, self.figure + self.view, []
        groups = [g | {"rows": g[f"rows{self.view}"]} for g in self.groups]
        if worse := worse_small_groups(
            [g | {figure: g[key]} for g in groups], figure, self.candidates[0][key]
        ):
            lines.append(
                f"{len(worse)} group(s) too small to count did worse, most of all "
                f"{self.name(worse[0])}: {number(worse[0][key], figure)} of "
                f"{worse[0]['rows']:.0f} rows."
            )
        if (gap := report[f"equalized_odds_gap{self.view}"]) is not None:
            ends = "" if self.view else between(report["equalized_odds_gap_interval"], figure)
            aside = f"95% interval {ends}" if ends else self.views[self.view]
            lines.append(f"Equalised-odds gap: {number(gap, figure)} ({aside}).")
        return [*lines, self._against_baseline()] if self.differences else lines

    def _against_baseline(self) -> str:
        name, key = self.report["baseline"], self.figure + self.view
        worst, average = (self._change(row) for row in self.differences[-2:])
        labeled = " as labelled" * bool(self.view)
        words = f"Against {name}, the worst group{labeled} {worst}, and the average {average}."
        change = {row["group"]: row["difference"] for row in self.differences}
        paired = (group for group in self.counted if group["group"] in change)
        before = self.worst_first([g | {key: g[key] - change[g["group"]]} for g in paired])
        if before and (theirs := self.name(before[0])) != self.name(self.counted[0]):
            words += f" Each model has its own worst group: that of {name} is “{theirs}”."
        return words

    @property
    def differences(self) -> list[Row]:
        return self.report[f"against_baseline{self.view}"] or []

    def signed(self, value: float) -> str:
        return f"{value:+.3g}" if self.figure == "error" else f"{100 * value:+.1f}"

    def _change(self, row: Row) -> str:
        amount = self.signed(row["difference"]) + " points" * (self.figure == "accuracy")
        if row["low"] is None:
            return f"differs by {amount}, with no interval"
        amount += f", 95% interval {self.signed(row['low'])} to {self.signed(row['high'])}"
        if row["low"] <= 0 <= row["high"]:
            return f"shows no clear change ({amount})"
        is_better = (row["low"] > 0) == (self.figure == "accuracy")
        return f"{'is better' if is_better else 'is worse'} ({amount})"

    def _rivals(self) -> str:
        names = [f"“{self.name(group)}”" for group in self.candidates[1:]]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more, marked ?"]
        return " or ".join(names)

    @property
    def _rows_to_check(self) -> int:
        return min(ROWS_TO_CHECK, self.report["rows"] - self.report["checked_rows"])

    def how_to_check(self) -> str:
        n, each = self._rows_to_check, ", for one attribute" * (", " in self.report["attribute"])
        return (
            f"`wgdro evaluate --check {n}` or `report.rows_to_check({n})` chooses them{each}. "
            "If you know that the labels are right, add --test_groups given (in Python, pass "
            "`attributes` and no X)."
        )

    def _next_step(self) -> str:
        report, is_open, n = self.report, len(self.candidates) > 1, self._rows_to_check
        name = report["attribute"] or "attribute"
        check = f"Next, check the true {name if name == 'attribute' else f'value of {name!r}'} in"
        if report["basis"] == "unknown":
            return f"{check} {n:,} rows, to get the true groups' figures."
        if is_open and report["basis"] != "given" and n > 0:
            more = " more" * bool(report["checked_rows"])
            return f"{check} {n:,}{more} rows, to narrow this down."
        if is_open:
            return "Next, score more rows of these groups, to tell them apart."
        return "Next, look at this group's mistakes, and train a model that gives it more weight."
