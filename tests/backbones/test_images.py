import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import timm
from PIL import Image

from tests.training.test_domain_runs import save_teacher
from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._image_files import fit_deep_scale, open_image
from wgdro_plugin.backbones._image_format import View
from wgdro_plugin.backbones._image_text_model import ImageTextModel
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing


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


def backbone_on(folder, name, **config):
    return backbone_for(Images.under(str(folder)), {"backbone": str(name), **config})


def save_backbone(folder, **stated):
    model = timm.create_model("test_resnet", pretrained_cfg_overlay=stated)
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return folder


@pytest.mark.parametrize(
    ("mode", "share"),
    [("center", 0.8), ("squash", 0.8), ("squash", 1), ("border", 0.8), ("border", 1.25)],
)
def test_a_benchmark_is_cropped_as_timm_crops_it(tmp_path, mode, share):
    stated = {"crop_mode": mode, "crop_pct": share, "input_size": (3, 80, 80)}
    rows, columns = np.mgrid[:200, :400]
    image = Image.fromarray(np.stack([rows, columns // 2, 0 * rows], -1).astype(np.uint8))
    (tmp_path / "images").mkdir()
    image.save(path := tmp_path / "images" / "a.png")
    backbone = backbone_on(path.parent, save_backbone(tmp_path / "net", **stated), dataset="any")
    config = timm.data.resolve_model_data_config(backbone.network(pretrained=False))
    expected = timm.data.create_transform(**config)(image)
    assert (backbone.batch([str(path)])[0].cpu() - expected).abs().mean() < 0.02


@pytest.mark.parametrize("mode", ["center", "border"])
def test_the_corners_of_a_photo_are_seen_in_every_view(tmp_path, mode):
    pixels = np.zeros((90, 160, 3), np.uint8)
    pixels[:5, :5, 0] = pixels[-5:, -5:, 1] = pixels[:5, -5:, 2] = 255
    (tmp_path / "images").mkdir()
    Image.fromarray(pixels).save(path := tmp_path / "images" / "a.png")
    name = save_backbone(tmp_path / "net", crop_mode=mode)
    views = [None, *(View((seed,), True) for seed in range(20))]
    whole = backbone_on(path.parent, name).format.decode_all([str(path)] * 21, views)
    assert whole.max((1, 2)).min() > 200
    assert len({view.tobytes() for view in whole}) == 21
    assert backbone_on(path.parent, name, crop="center").format.decode(str(path)).max() == 0


RAMP = np.tile(np.arange(256), (4, 1))


def on_their_scale(*paths):
    scale = fit_deep_scale(map(str, paths))
    return [np.asarray(open_image(str(path), scale, first_page=False)) for path in paths]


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
def test_deep_greys_keep_their_contrast_and_their_brightness(tmp_path, greys):
    assert np.array_equal(reopened(Image.fromarray(greys), tmp_path / "a.tif")[..., 0], RAMP)
    paths = tmp_path / "dark.tif", tmp_path / "light.tif"
    for path, half in zip(paths, np.hsplit(greys, 2), strict=True):
        Image.fromarray(half).save(path)
    assert np.array_equal(np.hstack(on_their_scale(*paths))[..., 0], RAMP)


@pytest.mark.parametrize("stray", [np.nan, np.inf, 65535])
def test_a_dead_or_hot_pixel_does_not_blank_the_rest(tmp_path, stray):
    greys = np.tile(np.arange(256, dtype=np.float32) * 16, (16, 1))
    greys[0, 0] = stray
    Image.fromarray(greys).save(tmp_path / "a.tif")
    assert np.array_equal(on_their_scale(tmp_path / "a.tif")[0][1:5, :, 0], RAMP)


@pytest.mark.parametrize(
    ("greys", "scale"),
    [
        ((RAMP * 16).astype(np.uint16), None),
        ((RAMP * 257).astype(np.uint16), (0.0, 4095.0)),
        ((RAMP / 255).astype(np.float32), (0.0, 4095.0)),
    ],
)
def test_an_image_on_another_scale_than_the_training_images_is_refused(tmp_path, greys, scale):
    Image.fromarray(greys).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif has values from 0 to .* on one scale"):
        open_image(str(tmp_path / "a.tif"), scale)


def test_a_stack_is_refused_and_a_preview_is_no_stack(tmp_path):
    page, path = Image.new("L", (4, 4), 9), tmp_path / "a.tif"
    page.save(path, save_all=True, append_images=[page.resize((2, 2))])
    assert on_their_scale(path)[0].shape == (4, 4, 3)
    page.save(path, save_all=True, append_images=[page])
    with pytest.raises(InputError, match=r"a\.tif is a stack"):
        on_their_scale(path)


def png_of_16_bits(pixels):
    def chunk(kind, body):
        check = struct.pack(">I", zlib.crc32(kind + body))
        return struct.pack(">I", len(body)) + kind + body + check

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[channels], 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def tiff_of_16_bits(pixels, deflates):
    body = pixels.astype("<u2").tobytes()
    body = zlib.compress(body) if deflates else body
    tags = {256: pixels.shape[1], 257: len(pixels), 258: 16, 259: 8 if deflates else 1, 262: 2}
    tags |= {273: 122, 277: 3, 278: len(pixels), 279: len(body)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + body


@pytest.mark.parametrize("kind", ["png", "png with alpha", "tiff", "deflated tiff"])
def test_colours_of_16_bits_are_read_in_full(tmp_path, kind):
    colours = np.stack([RAMP, 255 - RAMP, RAMP // 2], -1)
    deep = colours * 4  # a camera of 10 bits
    if "alpha" in kind:
        deep = np.dstack([deep, np.full_like(RAMP, 65535)])
    content = png_of_16_bits(deep) if "png" in kind else tiff_of_16_bits(deep, "deflated" in kind)
    (tmp_path / "a").write_bytes(content)
    assert np.array_equal(on_their_scale(tmp_path / "a")[0], colours)


def test_a_folder_yields_what_pillow_reads_and_names_the_rest(tmp_path, caplog):
    kinds = {"a.jpg": "JPEG", "b.jfif": "JPEG", "c.ppm": "PPM", "d": "PNG", ".e.png": "PNG"}
    for name, kind in kinds.items():
        Image.new("RGB", (2, 2)).save(tmp_path / name, kind)
    (tmp_path / "scan.dcm").write_text("no image")
    assert [Path(path).name for path in Images.under(str(tmp_path)).items] == [*kinds][:4]
    assert "skipped 2 " in caplog.text
    assert ".e.png, scan.dcm" in caplog.text


def test_a_model_of_images_and_text_sees_a_photo_whole(tmp_path):
    pixels = np.zeros((2, 18, 64, 3), np.uint8)
    pixels[1, :, :8] = 255
    (tmp_path / "images").mkdir()
    for name, image in zip("ab", pixels, strict=True):
        Image.fromarray(image).save(tmp_path / "images" / f"{name}.png")
    model = ImageTextModel(str(save_teacher(tmp_path / "clip")))
    for crop, is_seen in (("center", False), ("whole", True)):
        like = ImagePreprocessing("any", crop=crop)
        plain, marked = model.of_images(Images.under(str(tmp_path / "images")), like)
        assert (np.abs(plain - marked).max() > 1e-3) == is_seen
