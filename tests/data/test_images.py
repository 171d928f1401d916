import numpy as np
import pytest
from PIL import Image

from wgdro_plugin.data.images._decoding import ImageFormat, open_image


def reopened(image, path, **options):
    image.save(path, **options)
    return np.asarray(open_image(str(path)))


def test_an_exif_rotation_is_applied(tmp_path):
    upright = np.random.default_rng(0).integers(255, size=(6, 4, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    stored = Image.fromarray(np.rot90(upright))
    assert np.array_equal(reopened(stored, tmp_path / "a.png", exif=exif), upright)


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("L", (2, 2), 100), [100, 100, 100]),
        (Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)), [100, 100, 100]),
        (Image.new("RGBA", (2, 2), (9, 8, 7, 255)), [9, 8, 7]),
        (Image.new("RGBA", (2, 2), (9, 8, 7, 0)), [255, 255, 255]),
        (Image.new("LA", (2, 2), (0, 128)), [127, 127, 127]),
    ],
)
def test_greys_and_alpha_look_as_in_a_viewer(tmp_path, image, colour):
    assert reopened(image, tmp_path / "a.png")[0, 0].tolist() == colour


def test_the_centre_is_cropped_and_normalised(tmp_path):
    pixels = np.zeros((20, 60, 3), np.uint8)
    pixels[:, 18:42] = [255, 0, 51]
    Image.fromarray(pixels).save(tmp_path / "a.png")
    image_format = ImageFormat(10, 1.0, "bilinear", (0.5, 0.5, 0.2), (0.5, 0.25, 1.0))
    batch = image_format.pixels(np.array([str(tmp_path / "a.png")]))(np.array([0])).cpu()
    assert batch.shape == (1, 3, 10, 10)
    assert batch[0].mean((1, 2)).tolist() == pytest.approx([1, -2, 0], abs=1e-5)
