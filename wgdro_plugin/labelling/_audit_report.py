"""An audit as text, tables and a page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_json, write_text
from wgdro_plugin._render import frame_table
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data.loaders._answers import CLASS_HINTS
from wgdro_plugin.groups._report import estimate_figures, noise_sentence
from wgdro_plugin.labelling._audit import Audit
from wgdro_plugin.labelling._questions import Questions
from wgdro_plugin.labelling._row_views import RowViews
from wgdro_plugin.tables import write_csv

_ROWS_ON_PAGE, _ROWS_TO_CHECK, _IMAGE_SIDE = 60, 100, 240
_MOST_VALUES_SHOWN = 20
_CLASSES_TO_CHECK_ANYWAY = 20  # where no wrong ones were found
_CLASSES_PRINTED = 5
_SUREST = 0.999  # a model's probability is never a certainty


@dataclass(frozen=True)
class AuditReport:
    views: RowViews
    observed: Observed
    audit: Audit

    def text(self) -> str:
        lines = [self._headline(), self.audit.estimate.note]
        if (transition := self._transition()) is not None:
            lines += ["Share of each true value (rows) that got each label (columns):"]
            lines += [frame_table(transition, ".3f")]
        lines += [frame_table(self._values(), ".1f")]
        if (sources := self._sources()) is not None:
            lines += [frame_table(sources, "")]
        lines += [self._class_headline()]
        if self._has_wrong_classes:
            top = self._class_suspects().head(_CLASSES_PRINTED).set_index("row")
            lines += [frame_table(top[["class", "suggested"]].rename("row {}".format), "")]
        return "\n".join(line for line in lines if line)

    def write(self, folder: Path, header: dict[str, Any]) -> None:
        """`header` opens audit.json."""
        suspects, wanted, classes = self._suspects(), self._wanted(), self._class_suspects()
        page = self.views.render(
            "audit.html.j2",
            headline=self._headline(),
            note=self.audit.estimate.note,
            transition=self._transition(),
            values=self._values(),
            sources=self._sources(),
            suspects=self._cards(self._unconfirmed(suspects)),
            class_headline=self._class_headline(),
            classes=self._cards(classes.head(self._n_classes_to_check)),
            wanted=self._cards(wanted),
        )
        write_csv(suspects, folder / "wrong_labels.csv")
        write_csv(classes, folder / "wrong_classes.csv")
        write_csv(wanted, folder / "to_label.csv")
        write_text(folder / "audit.html", page)
        values = {"attribute_values": self._names.tolist()}
        write_json(folder / "audit.json", header | values | estimate_figures(self.audit.estimate))

    def ask(self, questions: Questions) -> str:
        """Write the likeliest mistakes as questions, and say how to answer them."""
        suspects = self._unconfirmed(self._suspects()).head(_ROWS_TO_CHECK)
        classes = self._class_suspects().head(self._n_classes_to_check)
        if suspects.empty and classes.empty:
            return ""
        try:
            questions.kept()
        except InputError as error:
            return f"answers.csv and label.html are left as they are: {error}."
        of_classes = classes.set_index("row")[["class", "suggested"]].set_axis(CLASS_HINTS, axis=1)
        hints = pd.concat([suspects.set_index("row")[["given", "suggested"]], of_classes], axis=1)
        questions.write(hints.index.to_numpy(), {name: hints[name].tolist() for name in hints})
        counts = {"attributes": len(suspects), "classes": len(classes)}
        return (
            f"Check the first {' and '.join(f'{n} {kind}' for kind, n in counts.items() if n)} in "
            f"{questions.page_file} or {questions.sheet_file}, and give the answers as --labels."
        )

    @property
    def _has_wrong_classes(self) -> bool:
        return self.audit.estimate.class_noise_rate > 0

    @property
    def _n_classes_to_check(self) -> int:
        return _ROWS_TO_CHECK if self._has_wrong_classes else _CLASSES_TO_CHECK_ANYWAY

    def _class_headline(self) -> str:
        estimate = self.audit.estimate
        if self.observed.numbers is not None:
            return ""
        if (interval := estimate.class_noise_rate_interval) is None:
            return "The classes were not checked: that needs groups that the data shows."
        if self._has_wrong_classes:
            n_wrong = np.nansum(self.audit.classes.wrong)
            return f"About {n_wrong:,.0f} rows have a wrong class. The likeliest come first."
        if np.isnan(estimate.class_noise_rate):
            return "The data cannot tell wrong classes from hard rows, so their share is unknown."
        return f"No noise was found in the classes (95% interval up to {interval[1]:.1%})."

    def _class_suspects(self) -> pd.DataFrame:
        found = self.audit.classes
        return self._ranked(found.rows).assign(
            suggested=np.array(self.views.dataset.classes)[found.suggestion],
            probability_wrong=np.minimum(found.wrong, _SUREST).round(6),
        )

    @property
    def _names(self) -> np.ndarray:
        return np.array(self.views.dataset.attribute_values)

    def _headline(self) -> str:
        counts = f"{len(self.audit.suspects):,} of {len(self.observed):,} rows are labelled."
        return f"{counts} {noise_sentence(estimate_figures(self.audit.estimate))}".strip()

    def _transition(self) -> pd.DataFrame | None:
        rate = estimate_figures(self.audit.estimate)["estimated_noise_rate"]
        if rate is None or len(self._names) > _MOST_VALUES_SHOWN:  # audit.json has it
            return None
        return pd.DataFrame(self.audit.estimate.transition, self._names, self._names)

    def _values(self) -> pd.DataFrame:
        """Each attribute value's rows before and after, and what was done with its labels."""
        names, attribute = self._names, self.observed.attribute
        columns = {
            "labelled": np.bincount(attribute[attribute >= 0], minlength=len(names)),
            "estimated": self.audit.estimate.memberships.sum(0).reshape(-1, len(names)).sum(0),
            "labels": np.where(self.audit.checked, "examined", "kept unchanged"),
        }
        return pd.DataFrame(columns, index=names)

    def _sources(self) -> pd.DataFrame | None:
        """How good each source is, where there is more than the attribute's own column."""
        if not (sources := self.audit.estimate.by_source):
            return None
        rates = [source["noise_rate"] for source in sources.values()]
        columns = {
            "labels": [f"{source['labels']:,}" for source in sources.values()],
            "wrong": ["unknown" if rate is None else f"{rate:.1%}" for rate in rates],
        }
        return pd.DataFrame(columns, index=list(sources))

    def _suspects(self) -> pd.DataFrame:
        rows, group = self.audit.suspects, self.observed.group[self.audit.suspects]
        given = np.where(
            self.observed.contradicted[rows],
            np.array(self.views.dataset.group_names)[group],
            self._names[group % len(self._names)],
        )
        return self._ranked(rows).assign(
            given=given,
            suggested=self._names[self.audit.suggestion[rows]],
            probability_wrong=self._probability_wrong(rows).round(6),
        )

    def _unconfirmed(self, suspects: pd.DataFrame) -> pd.DataFrame:
        return suspects[(self.observed.sources.verified < 0)[suspects["row"]]]

    def _probability_wrong(self, rows: np.ndarray) -> np.ndarray:
        """NaN where the audit's figure rests on noise that it assumed: there it only ranks."""
        estimate, wrong = self.audit.estimate, self.audit.wrong[rows]
        group = self.observed.group[rows]
        # The memberships hold only the noise that was found, or stated.
        is_borne_out = np.isclose(wrong, 1 - estimate.memberships[rows, group], atol=0.01)
        has_rate = self.audit.checked[group % len(self._names)] & ((estimate.noise_rate or 0) > 0)
        return np.where(is_borne_out & has_rate, np.minimum(wrong, _SUREST), np.nan)

    def _wanted(self) -> pd.DataFrame:
        rows = self.audit.wanted
        return self._ranked(rows).assign(
            likeliest=self._names[self.audit.suggestion[rows]],
            probability=np.minimum(self.audit.estimate.memberships[rows].max(1), _SUREST).round(6),
            usefulness=self.audit.usefulness[rows].round(9),
        )

    def _ranked(self, rows: np.ndarray) -> pd.DataFrame:
        views, dataset = self.views, self.views.dataset
        columns = {"rank": np.arange(1, len(rows) + 1), **views.places(rows)}
        if views.items is not None:
            columns[views.item_kind] = views.items.items[rows]
        return pd.DataFrame(columns | {"class": np.array(dataset.classes)[self.observed.y[rows]]})

    def _cards(self, table: pd.DataFrame) -> list[dict[str, Any]]:
        top = table.head(_ROWS_ON_PAGE)
        cards = self.views.cards(top["row"].to_numpy(), _IMAGE_SIDE)
        figures = top.astype(object).where(top.notna(), None).to_dict("records")
        return [card | {"figures": own} for card, own in zip(cards, figures, strict=True)]
