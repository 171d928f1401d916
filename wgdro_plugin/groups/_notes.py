"""What the two-stage EM tells a user besides its figures."""

import numpy as np

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._identifiability import NoiseFit

_MOST_NAMED = 20


def noise_note(found: NoiseFit, modelled: np.ndarray, observed: Observed) -> str:
    """`modelled` are the attribute values that `found` covers."""
    rare = np.setdiff1d(observed.attribute[observed.attribute >= 0], modelled)
    reasons = [
        (modelled[found.telling], "{} would not say so much about the class if it were noise"),
        (modelled[found.unseen & ~found.telling], "the features do not single out {}"),
        (rare, "too few rows are labelled {}"),
    ]
    kept = [why.format(_names(values, observed)) for values, why in reasons if len(values)]
    sentences = []
    if found.doubt:
        sentences.append(
            f"The noise cannot be identified: {found.doubt}, so the given labels are kept. If you "
            "know the rate, state it as noise_rate."
        )
    if kept and not found.unseen.all():
        opening = "In detail" if found.doubt else "Some values keep their labels"
        sentences.append(f"{opening}: {'; '.join(kept)}.")
    if found.disputed:
        where = "in some classes alone" if found.by_class else "most near a boundary"
        kind = "depend on the class" if found.by_class else "fall on ambiguous rows"
        sentences.append(
            f"The features dispute {found.disputed:.1%} of the labels, {where}. These are hard "
            f"examples, or mistakes that {kind}, which the rate leaves out. If the input does "
            "show the attribute, use --noise_model instance."
        )
    return " ".join(sentences)


def _names(values: np.ndarray, observed: Observed) -> str:
    names = observed.space.value_names or [str(v) for v in range(observed.space.n_attributes)]
    listed = ", ".join(repr(names[value]) for value in values[:_MOST_NAMED])
    return listed + (f" and {len(values) - _MOST_NAMED} more" if len(values) > _MOST_NAMED else "")
