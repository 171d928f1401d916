import hashlib
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._image_format import ImageFormat
from wgdro_plugin.backbones._inputs import Images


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


RAMP = np.tile(np.arange(256), (4, 1))


@pytest.mark.parametrize(
    "greys",
    [
        (RAMP / 255).astype(np.float32),
        (RAMP * 16 + 300).astype(np.float32),
        (RAMP * 1e-6).astype(np.float32),
        (RAMP * 8 - 1024).astype(np.int32),
        *((RAMP * step).astype(np.uint16) for step in (1, 4, 16, 64, 257)),
        (RAMP + 30_000).astype(np.uint16),
    ],
    ids=lambda greys: f"{greys.dtype} to {greys.max()}",
)
def test_deep_greys_keep_their_contrast(tmp_path, greys):
    assert np.array_equal(reopened(Image.fromarray(greys), tmp_path / "a.tif")[..., 0], RAMP)


@pytest.mark.parametrize("stray", [np.nan, np.inf, 65535])
def test_a_dead_or_hot_pixel_does_not_blank_the_rest(tmp_path, stray, caplog):
    greys = np.tile(np.arange(256, dtype=np.float32) * 16, (16, 1))
    greys[0, 0] = stray
    assert np.array_equal(reopened(Image.fromarray(greys), tmp_path / "a.tif")[1:5, :, 0], RAMP)
    assert "a.tif" in caplog.text


def test_a_stack_is_named(tmp_path, caplog):
    page = Image.new("L", (2, 2))
    reopened(page, tmp_path / "a.tif", save_all=True, append_images=[page])
    assert "only its first page" in caplog.text


def test_dark_colours_in_16_bits_are_named(tmp_path, caplog):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    pixel = chunk(b"IDAT", zlib.compress(struct.pack(">B3H", 0, 4095, 2000, 0)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixel + chunk(b"IEND", b""))
    open_image(str(tmp_path / "a.png"))
    assert "a.png, and any like it, is nearly black" in caplog.text


def test_released_models_and_caches_keep_the_pixels_that_they_had(tmp_path):
    paths = [str(tmp_path / f"{step}.png") for step in (16, 257)]
    for path, step in zip(paths, (16, 257), strict=True):
        Image.fromarray((RAMP * step).astype(np.uint16)).save(path)
    new, old = Images(paths), Images(paths).unstretched()
    assert np.array_equal(
        np.asarray(open_image(old[np.arange(1)].items[0]))[..., 0], RAMP * 16 // 257
    )
    released = [hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32] for path in paths]
    assert old.digests() == released
    assert [a == b for a, b in zip(new.digests(), released, strict=True)] == [False, True]


def test_a_folder_yields_what_pillow_reads_and_names_the_rest(tmp_path, caplog):
    kinds = {"a.jpg": "JPEG", "b.jfif": "JPEG", "c.ppm": "PPM", "d": "PNG", ".e.png": "PNG"}
    for name, kind in kinds.items():
        Image.new("RGB", (2, 2)).save(tmp_path / name, kind)
    (tmp_path / "scan.dcm").write_text("no image")
    assert [Path(path).name for path in Images.under(str(tmp_path)).items] == [*kinds][:4]
    assert "skipped 2 " in caplog.text
    assert ".e.png, scan.dcm" in caplog.text
