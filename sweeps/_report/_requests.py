"""What a user asked of a report, held against what its runs have."""

from sweeps._report._comparison import Comparison
from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._render import printable


def absent_metrics(comparisons: list[Comparison], is_flag: bool) -> list[str]:
    """A remark for each dataset that lacks one. A flag that no dataset can serve is refused."""
    remarks, finished = [], [c for c in comparisons if c.known_metrics]
    for comparison in finished:
        if absent := [m for m in comparison.asked or () if m not in comparison.known_metrics]:
            remarks.append(
                f"No finished run on {comparison.title} has {' or '.join(absent)}. "
                f"They have: {', '.join(comparison.known_metrics)}."
            )
    if is_flag and not any(set(c.asked or ()) & set(c.known_metrics) for c in finished):
        raise InputError(f"n{remarks[0][1:]} Give --metrics one of those")
    return remarks


def apply_names(comparisons: list[Comparison], requests: list[str]) -> None:
    """Each request is OLD=NEW. A label may hold "=" too, so the longest one that fits is meant."""
    if not requests:
        return
    labels = dict.fromkeys(label for c in comparisons for label in (c.title, *c.rows, *c.columns))
    runs = (run for comparison in comparisons for run in comparison.runs)
    groups = (g for run in runs for listed in run.groups_by_split.values() for g in listed)
    labels |= dict.fromkeys(printable(group["name"]) for group in groups)
    for request in requests:
        if "=" not in request:
            raise InputError(f"names takes OLD=NEW, such as WGDRO_EM=Ours, not {request!r}")
        old = max((name for name in labels if request.startswith(f"{name}=")), key=len, default="")
        if not old:
            raise unknown_name("name to replace", request.rpartition("=")[0], labels)
        for comparison in comparisons:
            comparison.names[old] = printable(request[len(old) + 1 :])
