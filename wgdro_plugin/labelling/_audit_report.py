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
from wgdro_plugin.groups._report import estimate_figures, noise_sentence
from wgdro_plugin.labelling._audit import Audit
from wgdro_plugin.labelling._questions import Questions
from wgdro_plugin.labelling._row_views import RowViews
from wgdro_plugin.tables import write_csv

_ROWS_ON_PAGE, _ROWS_TO_CHECK, _IMAGE_SIDE = 60, 100, 240
_MOST_VALUES_SHOWN = 20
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
        return "\n".join(line for line in lines if line)

    def write(self, folder: Path, header: dict[str, Any]) -> None:
        """`header` opens audit.json."""
        suspects, wanted = self._suspects(), self._wanted()
        page = self.views.render(
            "audit.html.j2",
            headline=self._headline(),
            note=self.audit.estimate.note,
            transition=self._transition(),
            values=self._values(),
            sources=self._sources(),
            suspects=self._cards(self._unconfirmed(suspects)),
            wanted=self._cards(wanted),
        )
        write_csv(suspects, folder / "wrong_labels.csv")
        write_csv(wanted, folder / "to_label.csv")
        write_text(folder / "audit.html", page)
        values = {"attribute_values": self._names.tolist()}
        write_json(folder / "audit.json", header | values | estimate_figures(self.audit.estimate))

    def ask(self, questions: Questions) -> str:
        """Write the likeliest mistakes as questions, and say how to answer them."""
        suspects = self._unconfirmed(self._suspects()).head(_ROWS_TO_CHECK)
        if suspects.empty:
            return ""
        try:
            questions.kept()
        except InputError as error:
            return f"answers.csv and label.html are left as they are: {error}."
        hints = {name: suspects[name].tolist() for name in ("given", "suggested")}
        questions.write(suspects["row"].to_numpy(), hints)
        return (
            f"Check the first {len(suspects)} in {questions.page_file} or {questions.sheet_file}, "
            "and give the answers as --labels."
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
            "labels": np.where(self.audit.checked, "checked", "kept unchecked"),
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
