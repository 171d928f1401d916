"""Choose the rows most worth labelling, and write them as a page and as a CSV to fill in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from wgdro_plugin._errors import InputError
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._settings import SEED, Condition, Job, Setting, resolve, typed
from wgdro_plugin.data._options import DATA_SETTINGS, FORECAST_SETTINGS, HOLD_OUT, takes_answers
from wgdro_plugin.data.noise._simulation import noise_settings
from wgdro_plugin.training._config import N_COMPONENTS

if TYPE_CHECKING:
    from wgdro_plugin.labelling._row_views import RowViews

_VALUES = Setting(
    "values", list, None, "the possible answers; the page can add more", common=Job.QUESTIONS
)
_DESCRIBE = Setting(
    "describe",
    list,
    None,
    'let a model answer, from words for each value: "a forest" "water=a lake or the sea"',
    only=Condition("without values", lambda config: not _VALUES.of(config)),
    common=Job.QUESTIONS,
)
_OWN = (
    Setting("n", int, 100, "how many rows to choose", within="[1, 5000]", common=Job.QUESTIONS),
    _VALUES,
    _DESCRIBE,
    Setting(
        "zero_shot_model",
        str,
        None,
        "that model, such as google/siglip-base-patch16-224; for text an entailment model, such "
        "as cross-encoder/nli-MiniLM2-L6-H768, with whole sentences (default for text: the "
        "backbone, which tells topics apart but not opinions)",
        only=Condition("with describe", _DESCRIBE.of),
    ),
)


@dataclass(frozen=True)
class _LabelOptions:
    n: int
    seed: int
    values: Sequence[str] = ()
    describe: Sequence[str] = ()
    zero_shot_model: str | None = None
    backbone: str | None = None
    labels: str | None = None


def main(arguments: list[str]) -> None:
    data = [setting for setting in DATA_SETTINGS if setting not in (HOLD_OUT, *FORECAST_SETTINGS)]
    settings = (*_OWN, *data, N_COMPONENTS, SEED, *noise_settings())
    parser = Parser("label", __doc__, usage="wgdro label --data FILE [flags]")
    parser.add_argument("--output_dir", default="todo", help="(default: todo)")
    parser.add_settings(settings)
    given = parser.given(arguments)
    config, folder = resolve(settings, given), Path(given["output_dir"])
    if not takes_answers(config):
        raise InputError("answers concern one attribute. Give --attribute one column")
    check_folder(folder, "wgdro label")

    import numpy as np

    from wgdro_plugin.data._observed import MISSING
    from wgdro_plugin.data.loaders._load import load_dataset
    from wgdro_plugin.labelling._choice import choose_rows
    from wgdro_plugin.labelling._questions import Questions
    from wgdro_plugin.labelling._row_views import RAW_ROWS, RowViews

    options = typed(_LabelOptions, config)
    values, descriptions = _named_values(options)
    dataset = load_dataset(config)
    views = RowViews.of(dataset, config)
    questions = Questions(views, folder, options.labels, values, options.seed)
    listed = questions.kept().asked  # any refusal comes before the slow part
    model = _zero_shot_model(views, options) if descriptions else ""
    if not dataset.attribute_values:
        dataset = replace(dataset, attribute=np.full(len(dataset.y), MISSING))
    train, val = dataset.training_splits(config)
    # Rows that an earlier batch left open stay in the file, and come on top of the new ones.
    n_open = (
        np.isin(dataset.rows("train"), listed) & (train.observed.sources.verified == MISSING)
    ).sum()
    rows = dataset.rows("train")[choose_rows(train, options.n + n_open, options.seed, val)]
    rows = rows[~np.isin(rows, listed)][: options.n]
    if not len(rows) and not n_open:
        raise InputError(
            "every training row is verified already. Leave out --attribute and --labels to label "
            "another shortcut"
        )
    guesses: list[str] = []
    if descriptions and len(rows):
        from wgdro_plugin.backbones._zero_shot import likeliest_descriptions

        assert views.items is not None
        like = train.backbone.preprocessing if train.backbone else None
        likeliest = likeliest_descriptions(views.items[rows], descriptions, model, like)
        guesses = [values[i] for i in likeliest]
    questions.write(rows, {"model_answer": guesses} if guesses else {})
    print(f"Chose {len(rows):,} of the {len(train):,} training rows.")
    if guesses:
        counts = ", ".join(f"{guesses.count(value):,} {value!r}" for value in values)
        print(f"They are model-labelled by {model}: {counts}.")
        if unused := [value for value in values if value not in guesses]:
            print(f"No row was matched to {unused[0]!r}. Describe it more concretely.")
        print("Such answers count as noisy until you confirm them.")
    print(
        f"{'Check' if guesses else 'Answer'} them in {questions.page_file}, or fill in the column "
        f"'answer' of {questions.sheet_file}.\nThen add --labels with that file to `wgdro train`."
    )
    print(RAW_ROWS)


def _named_values(options: _LabelOptions) -> tuple[list[str], list[str]]:
    """The values' names, and any descriptions of them."""
    from wgdro_plugin.tables import NA_WORDS, label_key

    pairs = [words.partition("=") for words in options.describe]
    descriptions = [(words if equals else name).strip() for name, equals, words in pairs]
    values = [" ".join(name.split()) for name in options.values or (pair[0] for pair in pairs)]
    keys, flag = [label_key(value) for value in values], "--describe" if pairs else "--values"
    if len(values) == 1:
        raise InputError(f"{flag} needs two values or more, with spaces between them")
    for value, key in zip(values, keys, strict=True):
        if key in NA_WORDS or keys.count(key) > 1:
            fault = "is read as a missing value" if key in NA_WORDS else "stands twice"
            raise InputError(f"the value {value!r} of {flag} {fault}. Rename it")
    if not all(descriptions) or len(set(descriptions)) < len(descriptions):
        raise InputError("each value of --describe needs words of its own, as in land='a forest'")
    return values, descriptions


def _zero_shot_model(views: "RowViews", options: _LabelOptions) -> str:
    from wgdro_plugin.backbones._image_text_model import IMAGE_MODEL
    from wgdro_plugin.backbones._inputs import Texts

    if views.items is None:
        raise InputError("--describe needs images or text. Give --image_column or --text_column")
    is_text = isinstance(views.items, Texts)
    if model := options.zero_shot_model or (is_text and options.backbone):
        return model
    example = "sentence-transformers/all-MiniLM-L6-v2" if is_text else IMAGE_MODEL
    raise InputError(f"name the model that reads the words, such as --zero_shot_model {example}")
