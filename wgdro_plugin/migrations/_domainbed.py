"""DomainBed's results.jsonl, which the host reads itself."""

from wgdro_plugin.migrations._steps import Content


def with_groups(hparams: Content) -> Content:
    """A record that holds out a domain and names no groups is from when that implied domains."""
    implied = hparams.get("hold_out") and not hparams.get("groups")
    return hparams | {"groups": "domain"} if implied else hparams
