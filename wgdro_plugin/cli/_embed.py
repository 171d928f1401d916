"""Turn images or text into a features file. --data may also be a folder of images."""

from wgdro_plugin._errors import InputError
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_file, is_features_file
from wgdro_plugin._settings import SEED, Config, resolve, typed
from wgdro_plugin.data._options import (
    DATA_SETTINGS,
    FORECAST_SETTINGS,
    DataOptions,
    is_image_folder,
)

_TRAINING_ONLY = (
    "as_feature",
    "hold_out",
    "labels",
    *(setting.name for setting in FORECAST_SETTINGS),
)
_SETTINGS = (
    *(setting for setting in DATA_SETTINGS if setting.name not in _TRAINING_ONLY),
    SEED,
)
_WITHOUT_LABELS = {"data", "backbone", "image_size", "crop", "output"}
_LABEL_FLAGS = (
    *("target", "attribute", "split_column", "subject", "drop", "seed"),
    *("votes", "proxy", "checked", "known"),
)


def main(arguments: list[str]) -> None:
    parser = Parser("embed", __doc__, usage="wgdro embed --data FILE --backbone NAME [flags]")
    parser.add_argument("--output", default="features.npz", help="(default: features.npz)")
    parser.add_settings(_SETTINGS)
    given = parser.given(arguments)
    output, is_folder = given["output"], is_image_folder(given.get("data", ""))
    if not output.lower().endswith(".npz"):
        raise InputError(f"the output {output} must end in .npz")
    check_file(output, is_features_file, "wgdro embed")
    if "dataset" in given:
        parser.refuse(given, "to a dataset, whose splits are fixed", only=("seed",))
    elif not (is_folder or "image_column" in given or "text_column" in given):
        raise InputError(
            "say what to embed: --data TABLE with --image_column or --text_column, "
            "--data FOLDER, or --dataset NAME"
        )
    elif not is_folder and "target" not in given:
        parser.refuse(given, "without --target", only=_LABEL_FLAGS)
    config = resolve(_SETTINGS, given)
    if is_folder and set(given) <= _WITHOUT_LABELS and not _has_a_class_for_each(config):
        config["target"] = None

    from wgdro_plugin.backbones._backbone import backbone_for
    from wgdro_plugin.data._split import Examples
    from wgdro_plugin.data.loaders._features_file import save_features_file
    from wgdro_plugin.data.loaders._load import load_dataset, read_unlabeled

    dataset = None
    if "dataset" in given or typed(DataOptions, config).target:
        dataset = load_dataset(config)
        inputs, columns = dataset.inputs, dataset.preprocessing
    else:
        columns = {key: config[key] for key in ("image_column", "text_column") if config.get(key)}
        inputs = read_unlabeled(typed(DataOptions, config), columns)[0]
    backbone = backbone_for(inputs, config, dataset.rows("train") if dataset else None)
    assert backbone is not None
    x = Examples(inputs, backbone).features
    save_features_file(output, x, inputs, columns | backbone.describe(), dataset)
    use = "" if dataset else " It has no labels, so it serves `wgdro predict`, not `wgdro train`."
    if is_folder and not dataset:
        use += " To take classes from its subfolders or metadata.csv, add --target label."
    print(f"Wrote {len(x):,} rows of {x.shape[1]:,} features to {output}.{use}")


def _has_a_class_for_each(config: Config) -> bool:
    """Whether a folder could be trained on whole. Otherwise it is embedded without labels."""
    from wgdro_plugin.data.loaders._image_folder import open_table
    from wgdro_plugin.data.loaders._load import load_dataset

    options = typed(DataOptions, config)
    try:
        table = open_table(DataOptions(data=options.data))
        is_whole = table.typed(table.find(options.target, "target")).notna().all()
        return bool(is_whole) and len(load_dataset(config).y) == len(table.cells)
    except InputError:
        return False
