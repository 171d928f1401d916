"""A pretrained model's guess of which words fit an image or a text."""

from collections.abc import Sequence

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import default_device, fast_inference
from wgdro_plugin.backbones._backbone import backbone_with
from wgdro_plugin.backbones._hugging_face import load, stated_preprocessing
from wgdro_plugin.backbones._image_files import fit_deep_scale
from wgdro_plugin.backbones._image_text_model import ImageTextModel
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing, Preprocessing

_PIECES_PER_PASS = 12
N_IMAGES = 32  # of each side
_SUBJECTS = """a forest, trees and branches, bamboo, grass, a field, flowers, leaves, mountains,
    rocks, a desert, a beach, the sea, a lake, a river, something under water, snow, ice, the sky,
    clouds, fog, rain, a sunset, a street, a city, a road, a building, a fence, a cage, a farm,
    a garden, a room, a kitchen, an office, a shop, a hospital, a factory, a stage, a sports field,
    a table, a shelf, a floor, a wall, a window, a car, a boat, a machine, food, packaging, a toy,
    a statue, an animal, a flying animal, a person, a man, a woman, a child, an old person, a crowd,
    a hand, a face in profile, a smiling face, a person with glasses, a person with a hat,
    a person with a beard, a person with a mask, a person with long hair, a person with short hair,
    a person with dark hair, a person with light hair, a person with dark skin,
    a person with light skin, a person in uniform, writing, a logo, a watermark, a ruler,
    pen marks, tubes and wires, a screen, a document, many objects, a small distant object,
    a partly hidden object, a reflection, a shadow, a silhouette"""
_LOOKS = """a dark photo, an overexposed photo, a photo at night, a blurry photo, a grainy photo,
    a pixelated photo, a black and white photo, a faded photo, a colourful photo, a close-up photo,
    a photo from above, a tilted photo, an upside-down photo, a photo with a border,
    a photo on a white background, a photo on a black background, a mostly red photo,
    a mostly yellow photo, a mostly green photo, a mostly blue photo, a drawing, a painting,
    a cartoon, a pencil sketch, a screenshot, a scan"""
_PHRASES = [
    *(f"a photo of {subject.strip()}" for subject in _SUBJECTS.split(",")),
    *(look.strip() for look in _LOOKS.split(",")),
]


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
        images = _unit(matcher.of_images(items, like))
        return (images @ _unit(matcher.of_texts(captions)).T).argmax(1)
    stated = stated_preprocessing(model)
    encoder = backbone_with(stated, items)  # this refuses a text past the limit
    for label, output in (load("AutoConfig", model).label2id or {}).items():
        if label.lower().startswith("entail"):
            return _entailment(items, descriptions, model, stated.max_tokens, output).argmax(1)
    cosines = _unit(encoder.embed(items)) @ _unit(encoder.embed(Texts(descriptions))).T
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


def telling_phrase(inside: Images, rest: Images, model: str, like: ImagePreprocessing) -> str:
    """After Domino and B2T: the phrase whose mean cosine with `inside` most exceeds `rest`'s."""
    matcher = ImageTextModel(model)
    first, second = (_unit(matcher.of_images(side, like)).mean(0) for side in (inside, rest))
    return _PHRASES[np.argmax(_unit(matcher.of_texts(_PHRASES)) @ (first - second))]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
