"""A pretrained model's guess of which description fits an image or a text."""

from collections.abc import Sequence

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import default_device, fast_inference
from wgdro_plugin.backbones._backbone import backbone_with
from wgdro_plugin.backbones._hugging_face import load
from wgdro_plugin.backbones._image_files import fit_deep_scale
from wgdro_plugin.backbones._image_text_model import ImageTextModel
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing, Preprocessing
from wgdro_plugin.backbones._sentence_files import stated_preprocessing

_PIECES_PER_PASS = 12


def likeliest_descriptions(
    items: Images | Texts,
    descriptions: Sequence[str],
    model: str,
    like: Preprocessing | None = None,
) -> np.ndarray:
    """For each item, a position in `descriptions`. Images are read `like` a backbone's."""
    if isinstance(items, Images):
        if not isinstance(like, ImagePreprocessing):
            like = ImagePreprocessing(model, deep_scale=fit_deep_scale(items.items))
        captions = [d if "photo" in d.casefold() else f"a photo of {d}" for d in descriptions]
        matcher = ImageTextModel(model)
        return _cosines(matcher.of_images(items, like), matcher.of_texts(captions)).argmax(1)
    stated = stated_preprocessing(model)
    encoder = backbone_with(stated, items)  # this refuses a text past the limit
    for label, output in (load("AutoConfig", model).label2id or {}).items():
        if label.lower().startswith("entail"):
            return _entailment(items, descriptions, model, stated.max_tokens, output).argmax(1)
    cosines = _cosines(encoder.embed(items), encoder.embed(Texts(descriptions)))
    # One description is often nearer to every text, so each is measured from its own mean.
    return (cosines - cosines.mean(0) * (len(items) > 1)).argmax(1)


def _entailment(
    texts: Texts, descriptions: Sequence[str], name: str, max_tokens: int, output: int
) -> np.ndarray:
    """(texts, descriptions): the logit of entailment, in the piece of the text that has most."""
    tokenizer = load("AutoTokenizer", name)
    model = load("AutoModelForSequenceClassification", name).to(default_device()).eval()
    longest = max(len(tokenizer(" ", description).input_ids) for description in descriptions)
    if longest > max_tokens // 2:
        raise InputError(f"a description fills over half of what {name} reads at once. Shorten it")
    room = max_tokens - longest

    def best_logit(pieces: list[str], description: str) -> float:
        pairs = pieces, [description] * len(pieces)
        tokens = tokenizer(
            *pairs,
            padding=True,
            truncation="only_first",
            max_length=max_tokens,
            return_tensors="pt",
        )
        with fast_inference():
            return float(model(**tokens.to(default_device())).logits[:, output].max())

    logits = np.full((len(texts), len(descriptions)), -np.inf)
    for row, text in enumerate(texts.items):
        ids = tokenizer(text, add_special_tokens=False).input_ids
        pieces = [text or " "]
        if len(ids) > room:
            pieces = [tokenizer.decode(part) for part in np.array_split(ids, -(-len(ids) // room))]
        for start in range(0, len(pieces), _PIECES_PER_PASS):
            found = [best_logit(pieces[start : start + _PIECES_PER_PASS], d) for d in descriptions]
            logits[row] = np.maximum(logits[row], found)
    return logits


def _cosines(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rows, columns = (
        v / np.linalg.norm(v, axis=1, keepdims=True).clip(1e-12) for v in (rows, columns)
    )
    return rows @ columns.T
