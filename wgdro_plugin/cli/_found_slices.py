"""The slices of `wgdro evaluate` without an attribute: their files and their lines."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_json, write_text
from wgdro_plugin._render import text_table
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.cli._evaluated_table import EvaluatedTable
from wgdro_plugin.cli._slice_table import SliceTable
from wgdro_plugin.discovery._slices import Finding
from wgdro_plugin.labelling._slice_page import figures, slice_page

FORMAT = 1


def write_slices(evaluated: EvaluatedTable, folder: Path) -> str:
    """Writes slices.json and slices.html, and returns what to print."""
    try:
        if (table := SliceTable.of(evaluated)) is None:
            return ""
        findings = table.findings()
    except InputError as error:  # the report by class needs no feature, and stands
        return f"\nNo slices were sought: {error}"
    if model := evaluated.options.zero_shot_model:
        findings = [_with_phrase(finding, table, model) for finding in findings]
    commands = [_command(table, folder, n) for n in range(1, len(findings) + 1)]
    n_rows, n_reserved = len(table.failures.rows), int(table.reserved.sum())
    method = (
        f"Half of {n_rows:,} rows were searched, and the other half measured. {n_reserved:,} more "
        "are kept for comparing a retrained model."
    )
    stored = {"format": FORMAT, "rows_searched": n_rows, "slices": list(map(_stored, findings))}
    write_json(folder / "slices.json", stored | {"config": dict(evaluated.config)})
    page = slice_page(
        table.columns, table.dataset, table.inputs, table.failures, findings, commands, method
    )
    write_text(folder / "slices.html", page)
    if not findings:
        return f"\nNo slice does worse than the rest of its class beyond chance.\n{method}"
    found = [figures(finding.slice) for finding in findings]
    lines = [
        [n, finding.slice.description, *found[n - 1].values()]
        for n, finding in enumerate(findings, 1)
    ]
    return (
        f"\nSlices on which the model fails:\n{text_table([['', 'slice', *found[0]], *lines], 2)}\n"
        f"{method}\nSee them in {folder / 'slices.html'}. To train against the first:\n"
        f"  {commands[0]}"
    )


def _command(table: SliceTable, folder: Path, number: int) -> str:
    words = ["wgdro", "retrain", "--evaluation", str(folder), "--slice", str(number)]
    if isinstance(table.inputs, Texts) and table.backbone is None:
        words += ["--backbone", "sentence-transformers/all-MiniLM-L6-v2"]
    return shlex.join(words)


def _stored(finding: Finding) -> dict[str, Any]:
    found = finding.slice
    return {
        "description": found.description,
        "class": found.label,
        "accuracy": None if found.label is None else found.accuracy,
        "error": found.error,
        "interval": found.interval,
        "rest_error": found.rest_error,
        "rows": found.rows.tolist(),
        "measured_rows": found.measured_rows.tolist(),
    }


def _with_phrase(finding: Finding, table: SliceTable, model: str) -> Finding:
    from wgdro_plugin.backbones._zero_shot import N_IMAGES, telling_phrase

    assert isinstance(table.inputs, Images) and table.backbone is not None
    sides = table.inputs[finding.typical[:N_IMAGES]], table.inputs[finding.rest[:N_IMAGES]]
    phrase = telling_phrase(*sides, model, table.backbone.preprocessing)
    found = finding.slice
    start = "" if found.label is None else f"{table.failures.target}={found.label}, "
    return replace(finding, slice=replace(found, description=f'{start}like "{phrase}"'))
