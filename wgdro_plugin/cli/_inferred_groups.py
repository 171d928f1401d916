"""The rows of each group that XRM found, as a table and a page."""

from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._arrays import read_arrays
from wgdro_plugin._files import write_text, written_together
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._settings import Config
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.groups._estimate import inferred_names
from wgdro_plugin.labelling._row_views import RAW_ROWS, RowViews
from wgdro_plugin.tables import write_csv

_ROWS_SHOWN, _MAX_ROWS_SHOWN = 18, 600  # of a group, and on the page
_IMAGE_SIDE = 200


def show_inferred_groups(config: Config, folder: Path, note: str) -> str:
    """Returns where they are, in words."""
    check_folder(folder, "wgdro train --algorithm XRM")
    dataset = load_dataset(config)
    views, rows = RowViews.of(dataset, config), dataset.rows("train")
    group = read_arrays(folder / "memberships.npz", "train")["train"].argmax(1)
    names = inferred_names(dataset.space)
    table = {"row": rows, "group": np.array(names)[group], **views.places(rows)}
    if views.items is not None:
        table[views.item_kind] = views.items.items[rows]
    rng, sections = np.random.default_rng(0), []
    n_shown = int(np.clip(_MAX_ROWS_SHOWN // len(names), 1, _ROWS_SHOWN))
    for number in np.unique(group):
        own = rows[group == number]
        cards = views.cards(np.sort(rng.permutation(own)[:n_shown]), _IMAGE_SIDE)
        sections.append({"name": names[number], "size": len(own), "cards": cards})
    page = views.render("groups.html.j2", note=note, sections=sections)
    with written_together():
        write_csv(pd.DataFrame(table), folder / "groups.csv")
        write_text(folder / "groups.html", page)
    return f"The rows of each group are in {folder / 'groups.html'} and groups.csv. {RAW_ROWS}"
