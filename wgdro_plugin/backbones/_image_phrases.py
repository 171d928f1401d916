"""Words for what sets some images apart from others, after Domino and B2T."""

import numpy as np

from wgdro_plugin.backbones._image_text_model import ImageTextModel
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing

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


def telling_phrase(inside: Images, rest: Images, model: str, like: ImagePreprocessing) -> str:
    """The phrase whose mean cosine with `inside` is farthest above that with `rest`."""
    matcher = ImageTextModel(model)
    first, second = (_unit(matcher.of_images(side, like)).mean(0) for side in (inside, rest))
    return _PHRASES[np.argmax(_unit(matcher.of_texts(_PHRASES)) @ (first - second))]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
