"""From settings to a dataset. Only the reader that is needed is imported."""

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._hold_out import split_for_domains, with_domains
from wgdro_plugin.data._options import by_domain


def load_dataset(config: Config) -> Dataset:
    """The data that DATA_SETTINGS and a seed describe."""
    dataset = _stored(config)
    if config.get("labels"):
        from wgdro_plugin.data.loaders._answers import with_answers

        dataset = with_answers(dataset, config)
    dataset = with_domains(dataset, config)
    if dataset.numbers is not None and config.get("groups") == "class_attribute":
        raise InputError("a numeric target has no classes to group by. Leave out --groups")
    return dataset.with_numbers(dataset.numbers)  # its bands follow the final training rows


def _stored(config: Config) -> Dataset:
    if config.get("dataset"):
        from wgdro_plugin.data.wilds._dataset import load_wilds

        return split_for_domains(load_wilds(config), config)
    if not config["data"]:
        raise InputError("name the data: --data FILE, or --dataset NAME with --root_dir FOLDER")
    if config.get("time_column"):
        from wgdro_plugin.data.loaders._forecast_dataset import load_forecast

        return load_forecast(config)
    if "target" in config:
        from wgdro_plugin.data.loaders._table_dataset import load_table

        return load_table(config)
    from wgdro_plugin.data.loaders._features_file import load_features_file

    stored = load_features_file(
        config["data"], config.get("task"), needs_split=not by_domain(config)
    )
    return split_for_domains(stored, config)
