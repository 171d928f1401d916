"""Private: the algorithms, one module each. A line in the table offers one everywhere."""

import importlib
from typing import TYPE_CHECKING

from wgdro_plugin._errors import unknown_name

if TYPE_CHECKING:
    from wgdro_plugin.algorithms._base import Algorithm

# Name of the class: its module. They load on demand, because they import torch.
ALGORITHMS = {
    "ERM": "_erm",
    "WeightedERM": "_weighted_erm",
    "GroupDRO": "_group_dro",
    "WeightedGroupDRO": "_weighted_group_dro",
    "WGDRO_EM": "_wgdro_em",
    "WGDRO_FewLabel": "_wgdro_few_label",
    "ClassBalancedERM": "_class_balanced_erm",
    "ARL": "_arl",
    "LfF": "_lff",
    "W2D": "_w2d",
    "JTT": "_jtt",
    "DFR": "_dfr",
}


def algorithm_name(name: str) -> str:
    """The table's spelling of `name`, which may have any letter case and a hyphen."""
    for known in ALGORITHMS:
        if known.casefold() == name.strip().replace("-", "_").casefold():
            return known
    raise unknown_name("algorithm", name, ALGORITHMS)


def algorithm_class(name: str) -> "type[Algorithm]":
    name = algorithm_name(name)
    return getattr(importlib.import_module(f"{__name__}.{ALGORITHMS[name]}"), name)
