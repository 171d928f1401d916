"""`hold_out = "each"`: a run for every domain of the data."""

from sweeps._roles import TABLE_SETTINGS
from wgdro_plugin._settings import Config

_EACH = ["each"]


class Turns:
    """Reads each dataset's domains once."""

    def __init__(self) -> None:
        self._domains: dict[str, list[str]] = {}

    def of(self, config: Config) -> list[Config]:
        if config.get("hold_out") != _EACH:
            return [config]
        from wgdro_plugin.data._splitting import unseen_values
        from wgdro_plugin.data.loaders._load import load_dataset

        data = {name: config[name] for name in TABLE_SETTINGS if name in config}
        data |= {"groups": "domain", "hold_out": None, "seed": 0}
        if repr(data) not in self._domains:
            self._domains[repr(data)] = load_dataset(data).attribute_values
        domains = self._domains[repr(data)]
        unseen_values(domains, ())  # refuses data without domains
        if _EACH[0] in domains:
            return [config]
        return [config | {"hold_out": [domain]} for domain in domains]
