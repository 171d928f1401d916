"""An audit as text, tables and a page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._files import write_json, write_text
from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._options import takes_answers
from wgdro_plugin.groups._report import estimate_figures, noise_sentence, rate_is_unknown
from wgdro_plugin.labelling._audit import Audit
from wgdro_plugin.labelling._questions import Questions
from wgdro_plugin.labelling._row_views import render, thumbnail
from wgdro_plugin.tables import write_csv
from wgdro_plugin.training._summary import summary_header

_ROWS_ON_PAGE, _ROWS_TO_CHECK = 60, 100
_MOST_VALUES_SHOWN = 20


@dataclass(frozen=True)
class AuditReport:
    dataset: Dataset
    observed: Observed
    audit: Audit

    def text(self) -> str:
        lines = [self._headline(), self.audit.estimate.note]
        if (transition := self._transition()) is not None:
            lines += ["Share of each true value (rows) that got each label (columns):"]
            lines += [transition.to_string(float_format="{:.3f}".format)]
        lines += [self._values().to_string(float_format="{:.1f}".format)]
        return "\n".join(line for line in lines if line)

    def write(self, output_dir: str, config: Config) -> None:
        folder, suspects, wanted = Path(output_dir), self._suspects(), self._wanted()
        write_csv(suspects, folder / "wrong_labels.csv")
        write_csv(wanted, folder / "to_label.csv")
        write_text(
            folder / "audit.html",
            render(
                "audit.html.j2",
                name=self.dataset.name,
                headline=self._headline(),
                note=self.audit.estimate.note,
                transition=self._transition(),
                values=self._values(),
                suspects=_cards(suspects),
                wanted=_cards(wanted),
            ),
        )
        figures = estimate_figures(self.audit.estimate)
        values = {"attribute_values": self.dataset.attribute_values}
        write_json(folder / "audit.json", summary_header(config) | values | figures)

    def ask(self, output_dir: str, config: Config) -> str:
        """Write the likeliest mistakes as questions, and say how to answer them."""
        questions = Questions(self.dataset, config, Path(output_dir))
        suspects = self._suspects()
        suspects = suspects[~self.observed.trusted[suspects["row"]]].head(_ROWS_TO_CHECK)
        if not takes_answers(config) or suspects.empty:
            return ""
        if questions.would_lose_answers():
            return (
                f"{questions.sheet_file} holds answers, so it and its page are left as they are. "
                "Give it as --labels to use them."
            )
        questions.write(
            suspects["row"].to_numpy(), suspects[["given", "suggested"]].to_dict("list")
        )
        return (
            f"Correct the doubtful labels in {questions.page_file} or {questions.sheet_file}, and "
            "give the answers as --labels."
        )

    def _headline(self) -> str:
        counts = f"{len(self.audit.suspects):,} of {len(self.observed):,} rows are labelled."
        return f"{counts} {noise_sentence(estimate_figures(self.audit.estimate))}"

    def _transition(self) -> pd.DataFrame | None:
        values = self.dataset.attribute_values
        is_unknown = rate_is_unknown(estimate_figures(self.audit.estimate))
        if is_unknown or len(values) > _MOST_VALUES_SHOWN:  # audit.json has it
            return None
        return pd.DataFrame(self.audit.estimate.transition, index=values, columns=values)

    def _values(self) -> pd.DataFrame:
        """Each attribute value's rows before and after, and what was done with its labels."""
        names, attribute = self.dataset.attribute_values, self.observed.attribute
        columns = {
            "labelled": np.bincount(attribute[attribute >= 0], minlength=len(names)),
            "estimated": self.audit.estimate.memberships.sum(0).reshape(-1, len(names)).sum(0),
            "labels": np.where(self.audit.checked, "checked", "kept unchecked"),
        }
        return pd.DataFrame(columns, index=names)

    def _suspects(self) -> pd.DataFrame:
        rows, dataset = self.audit.suspects, self.dataset
        group = self.observed.group[rows]
        given = np.where(
            self.observed.contradicted[rows],
            np.array(dataset.group_names)[group],
            np.array(dataset.attribute_values)[group % len(dataset.attribute_values)],
        )
        return self._identified(rows).assign(
            given=given,
            suggested=np.array(dataset.attribute_values)[self.audit.suggestion[rows]],
            probability_wrong=self.audit.wrong[rows].round(6),
        )

    def _wanted(self) -> pd.DataFrame:
        rows = self.audit.wanted
        return self._identified(rows).assign(
            likeliest=np.array(self.dataset.attribute_values)[self.audit.suggestion[rows]],
            probability=self.audit.estimate.memberships[rows].max(1).round(6),
            usefulness=self.audit.usefulness[rows].round(9),
        )

    def _identified(self, rows: np.ndarray) -> pd.DataFrame:
        dataset, inputs = self.dataset, self.dataset.inputs
        columns: dict[str, Any] = {"rank": np.arange(1, len(rows) + 1), "row": rows}
        if dataset.lines is not None:
            columns["line"] = dataset.lines[rows]
        if not isinstance(inputs, np.ndarray):
            columns["path" if isinstance(inputs, Images) else "text"] = inputs.items[rows]
        columns["class"] = np.array(dataset.classes)[dataset.y[rows]]
        return pd.DataFrame(columns)


def _cards(table: pd.DataFrame) -> list[dict[Any, Any]]:
    cards = table.head(_ROWS_ON_PAGE).to_dict("records")
    for card in cards:
        if "path" in card:
            card["thumbnail"] = thumbnail(card["path"], 200)
            card["file"] = Path(card["path"]).name
    return cards
