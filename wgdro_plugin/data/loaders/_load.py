"""From settings to a dataset. Only the reader that is needed is imported."""

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._hold_out import split_for_domains, with_domains
from wgdro_plugin.data._options import DataOptions


def load_dataset(config: Config) -> Dataset:
    """The data that DATA_SETTINGS and a seed describe."""
    options = typed(DataOptions, config)
    dataset = _from_table(options) if options.is_table else _stored(options)
    if options.labels:
        from wgdro_plugin.data.loaders._answers import with_answers

        dataset = with_answers(dataset, options)
    dataset = with_domains(dataset, options)
    if dataset.numbers is not None and options.groups == "class_attribute":
        raise InputError("a numeric target has no classes to group by. Leave out --groups")
    return dataset.with_numbers(dataset.numbers)  # its bands follow the final training rows


def _from_table(options: DataOptions) -> Dataset:
    from wgdro_plugin.data.loaders._columns import Columns
    from wgdro_plugin.data.loaders._forecast_dataset import load_forecast
    from wgdro_plugin.data.loaders._image_folder import open_table
    from wgdro_plugin.data.loaders._table_dataset import load_table

    columns = Columns.of(open_table(options), options)
    return load_forecast(columns) if options.time_column else load_table(columns)


def _stored(options: DataOptions) -> Dataset:
    if options.dataset:
        from wgdro_plugin.data.wilds._dataset import load_wilds

        dataset = load_wilds(options.dataset, options.root_dir, options.groupby_fields)
        return split_for_domains(dataset, options)
    if not options.data:
        raise InputError("name the data: --data FILE, or --dataset NAME with --root_dir FOLDER")
    from wgdro_plugin.data.loaders._features_file import load_features_file

    return load_features_file(options)
