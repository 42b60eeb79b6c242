"""One image, saved in every form, must be read as a viewer shows it."""
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from datasets import crops, formats, images, source
from datasets.files import BadInput
from datasets.order import Shard
from tests.models.data import encoded, put

ROWS, COLUMNS = np.mgrid[:48, :67]
RGB = Image.fromarray(np.dstack([COLUMNS * 3, ROWS * 5, (ROWS + COLUMNS) * 2]).astype("u1"))
GREY = RGB.convert("L")
LEVELS = np.array(GREY)
STROKE = Image.fromarray(((COLUMNS // 10 == 2) * 255).astype("u1"))
JPEG = encoded(RGB)


def turned(orientation, method, kind="JPEG"):
    exif = Image.Exif()
    exif[274] = orientation
    return encoded(RGB.transpose(method), kind, exif=exif)


def ink(level):
    return Image.merge("LA", [Image.new("L", STROKE.size, level), STROKE])


# What is shown, and the files that show it.
FORMS = [
    (RGB, {
        "plain.jpg": JPEG, "progressive.JPEG": encoded(RGB, progressive=True), "cmyk.jpg": encoded(RGB.convert("CMYK")),
        "no suffix": JPEG, "web.jpg_large": JPEG, "trailer.jpg": JPEG + b"x" * 99, "jpeg.png": JPEG,
        "two.jpg": encoded(RGB, "MPO", save_all=True, append_images=[GREY]),
        "right.jpg": turned(6, Image.ROTATE_90), "left.jpg": turned(8, Image.ROTATE_270),
        "mirror.jpg": turned(2, Image.FLIP_LEFT_RIGHT), "turned.png": turned(3, Image.ROTATE_180, "PNG"),
        "turned.webp": turned(6, Image.ROTATE_90, "WEBP"), "turned.tif": turned(6, Image.ROTATE_90, "TIFF"),
        "webp.jpg": encoded(RGB, "WEBP"), "a.tif": encoded(RGB, "TIFF"), "a.ppm": encoded(RGB, "PPM"),
        "a.bmp": encoded(RGB, "BMP"), "rgba.bmp": encoded(RGB.convert("RGBA"), "BMP"),
        "palette.bmp": encoded(RGB.quantize(), "BMP"), "palette.png": encoded(RGB.quantize(), "PNG"),
        "rgba.png": encoded(RGB.convert("RGBA"), "PNG"),
        "moving.gif": encoded(RGB, "GIF", save_all=True, append_images=[ImageOps.mirror(RGB)])}),
    (GREY, {
        "grey.jpg": encoded(GREY), "a.pgm": encoded(GREY, "PPM"), "la.png": encoded(GREY.convert("LA"), "PNG"),
        "16.png": encoded(LEVELS.astype("u2") * 257, "PNG"), "12.png": encoded(LEVELS.astype("u2") * 16, "PNG"),
        "16.tif": encoded(LEVELS.astype("u2") * 257, "TIFF"), "float.tif": encoded(LEVELS / np.float32(255), "TIFF")}),
    (STROKE, {"bit.bmp": encoded(STROKE.convert("1"), "BMP"), "chalk.png": encoded(ink(255), "PNG")}),
    (ImageOps.invert(STROKE), {
        "ink.png": encoded(ink(0), "PNG"), "ink.webp": encoded(ink(0).convert("RGBA"), "WEBP", lossless=True),
        "keyed.png": encoded(ImageOps.invert(STROKE).point(lambda level: level // 5), "PNG", transparency=51)}),
    (Image.new("RGB", (1, 1)), {"pixel.png": encoded(Image.new("RGB", (1, 1)), "PNG")}),
]
BROKEN = {"empty.jpg": b"", "text.jpg": b"<html>404</html>", "head.jpg": JPEG[:200], "cut.jpg": JPEG[:-60],
          "cut.png": encoded(RGB, "PNG")[:99], "zz_cut.bmp": encoded(RGB, "BMP")[:99], "phone.heic": b"ftypheic",
          "script.jpg": encoded(RGB, "EPS")}


@pytest.fixture
def folder(tmp_path):
    for files in (BROKEN, {"notes.txt": b"P1 is the first page"}, *(files for _, files in FORMS)):
        for name, content in files.items():
            put(tmp_path / name, content)
    return tmp_path


def test_every_form_is_read_as_it_is_shown_and_broken_files_are_named(folder):
    data = source.under(folder)
    read = {data.name(index): pixels for (index,), (pixels,) in images.in_order(
        data, lambda sample: images.decode(sample.image))}
    assert set(data.skipped) == {str(folder / name) for name in BROKEN}
    for shown, files in FORMS:
        expected = np.array(shown.convert("RGB"), int)
        for name in files:
            pixels = read.pop(str(folder / name))
            assert pixels.shape == expected.shape and np.abs(pixels - expected).mean() < 4, name
    assert not read


def test_training_skips_the_same_files_and_fills_its_batches(folder):
    data = source.under(folder)
    stream = images.on_host(lambda: crops.training_batches(data, Shard(50), 16))
    assert [len(next(stream)[0]) for _ in range(3)] == [50] * 3
    assert set(data.skipped) == {str(folder / name) for name in BROKEN}
    with pytest.raises(BadInput, match="more than 1%"):
        data.check_skipped()


@pytest.mark.parametrize("side", [9000, 60000])
def test_an_image_over_the_pixel_limit_is_not_decoded(side):
    size = JPEG.index(b"\xff\xc0") + 5
    huge = JPEG[:size] + side.to_bytes(2, "big") * 2 + JPEG[size + 4:]
    assert formats.is_plain_jpeg(JPEG) and not formats.is_plain_jpeg(huge)
    with pytest.raises(formats.Unreadable, match="over the limit of 80 million"):
        formats.as_bmp(huge)


def test_without_pillow_the_message_says_how_to_get_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(BadInput, match="pip install Pillow"):
        source.under(folder)
