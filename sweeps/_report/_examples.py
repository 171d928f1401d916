"""What memberships look like, as in the thesis's figure 3.2."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweeps._report._comparison import Comparison
from sweeps._report._figures import MOST_GROUPS, Plot
from wgdro_plugin._errors import InputError
from wgdro_plugin._render import printable
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._folder import RunFolder
from wgdro_plugin.training._identity import read_record
from wgdro_plugin.training._summary import read_summary


def examples_plot(comparison: Comparison, row: str) -> Plot | None:
    """Of the row's first run that has unlabelled training rows, or else its first."""
    runs = comparison.chosen_in(row)
    if not runs:
        return None
    run = next((r for r in runs if r.settings["column"]["labeled_fraction"] < 1), runs[0])
    folder = RunFolder(run.path)
    memberships, config = folder.load_groups()["train"], read_summary(folder.summary_file)["config"]
    dataset = load_dataset(config)
    if not read_record(run.path).fingerprint.startswith(dataset.fingerprint()):
        raise InputError(f"{dataset.name} has changed since the run. Launch the sweep again")
    rows = dataset.rows("train")
    if memberships.shape != (len(rows), len(dataset.group_names)):
        raise InputError(f"{row} estimates no memberships. Name another row")
    truth, hidden = dataset.given(rows).group, ~dataset.training_splits(config)[0].observed.labeled
    shown = (truth >= 0) & (hidden if (hidden & (truth >= 0)).any() else True)
    groups = np.unique(truth[shown])[:MOST_GROUPS]
    images = dataset.inputs.items[rows] if isinstance(dataset.inputs, Images) else None
    down = 1 if images is None else 3
    figure = Figure((2.7 * len(groups), 2.5 * down + 0.3), layout="constrained")
    for group, axes in zip(
        groups, figure.subplots(down, len(groups), squeeze=False).T, strict=True
    ):
        members = np.flatnonzero(shown & (truth == group))
        beliefs = memberships[members, group]
        axes[0].hist(beliefs, bins=20, range=(0, 1))
        name = printable(dataset.group_names[group]).replace(", ", "\n", images is not None)
        axes[0].set(title=f"{name} ({len(members)} rows)", xlabel="membership in this group")
        if images is not None:
            picks = (beliefs.argmax(), np.abs(beliefs - 0.5).argmin())
            for panel, pick in zip(axes[1:], picks, strict=True):
                _show(panel, images[members[pick]], f"membership {beliefs[pick]:.2f}")
    figure.suptitle(f"{comparison.shown(comparison.title)}: {comparison.shown(row)}", fontsize=10)
    kind = "Training rows" if shown.all() else "Training rows whose label was hidden"
    caption = f"{kind}, by the group that the data gives them, in the run {run.path.name}."
    if images is not None:
        caption += " Below each: its surest image, and the one nearest to 0.5."
    return Plot("examples", caption, figure)


def _show(panel: Axes, path: str, title: str) -> None:
    image = open_image(path)
    image.thumbnail((400, 400))
    panel.imshow(np.asarray(image))
    panel.set_title(title)
    panel.set_axis_off()
