"""Estimate the noise in groups and classes, rank likely mistakes, and say what to label next."""

from pathlib import Path

from wgdro_plugin._files import written_together
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._settings import SEED, resolve
from wgdro_plugin.data._options import DATA_SETTINGS, LABELS, takes_answers
from wgdro_plugin.data.noise._simulation import noise_settings
from wgdro_plugin.groups._options import NOISE_MODEL_SETTINGS
from wgdro_plugin.training._config import N_COMPONENTS


def main(arguments: list[str]) -> None:
    simulation = [setting for setting in noise_settings() if setting.name != "hide_val_labels"]
    data = [setting for setting in DATA_SETTINGS if setting.name != "hold_out"]
    settings = (*data, *NOISE_MODEL_SETTINGS, N_COMPONENTS, SEED, *simulation)
    parser = Parser("audit", __doc__, usage="wgdro audit --data FILE [flags]")
    parser.add_argument("--output_dir", default="audit", help="(default: audit)")
    parser.add_settings(settings)
    given = parser.given(arguments)
    config = resolve(settings, given, {"group_estimator": "em"})
    check_folder(given["output_dir"], "wgdro audit")

    import numpy as np

    from wgdro_plugin.backbones._backbone import backbone_for
    from wgdro_plugin.data._split import Examples, Split
    from wgdro_plugin.data.loaders._load import load_dataset
    from wgdro_plugin.data.noise._realistic import Reference
    from wgdro_plugin.data.noise._simulation import observe
    from wgdro_plugin.groups._pipeline import check_has_attribute
    from wgdro_plugin.labelling._audit import audit_labels
    from wgdro_plugin.labelling._audit_report import AuditReport
    from wgdro_plugin.labelling._questions import Questions
    from wgdro_plugin.labelling._row_views import RAW_ROWS, RowViews
    from wgdro_plugin.training._summary import summary_header

    dataset = load_dataset(config)
    check_has_attribute(dataset.name, dataset.attribute_values, config)
    truth = dataset.given(np.arange(len(dataset.y)))
    backbone = backbone_for(dataset.inputs, config)
    reference = Reference(truth, lambda _: Examples(dataset.inputs, backbone).features)
    observed = observe(truth, "train", config, reference)
    split = Split(dataset.inputs, observed, backbone, n_components=N_COMPONENTS.of(config))
    views, folder = RowViews.of(dataset, config), Path(given["output_dir"])
    report = AuditReport(views, observed, audit_labels(split, config))
    questions = Questions(views, folder, LABELS.of(config))
    with written_together():
        report.write(folder, summary_header(config))
        advice = takes_answers(config) and report.ask(questions)
    print(report.text(), f"The ranked rows and audit.html are in {folder}.", sep="\n")
    if advice:
        print(advice)
    print(RAW_ROWS)
