"""Single pictures in, and a data set's images out."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from experiments.data import CLASS_NAMES, read_picture, save_pictures
from variants import UserError

RGB = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
PLANES = RGB.transpose(2, 0, 1)


@pytest.fixture
def read(tmp_path):
    def read(picture, name="picture.png", channels=3, sides=(4,), **options):
        picture.save(tmp_path / name, **options)
        return read_picture(tmp_path / name, channels, sides)

    return read


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.ppm", "a.tiff"])
def test_a_picture_of_a_known_size_is_kept(read, name):
    assert np.array_equal(read(Image.fromarray(RGB), name, sides=(8, 4)), PLANES)


def test_grey_is_the_unrounded_mean(read):
    grey = read(Image.new("RGB", (4, 4), (1, 0, 0)), channels=1)
    assert np.array_equal(grey, np.full((1, 4, 4), 1 / 3))


def test_shrinking_averages(read):
    stripes = np.tile(np.array([0, 255], np.uint8), (30, 40))
    assert read(Image.fromarray(stripes), sides=(4, 30)) == pytest.approx(np.full((3, 4, 4), 127.5), abs=3)


def test_a_palette_is_looked_up(read):
    picture = Image.new("P", (4, 4), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    assert read(picture)[:, 0, 0].tolist() == [10, 20, 30]


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tiff"])
def test_sixteen_bits_are_scaled(read, name):
    picture = Image.fromarray(PLANES[0].astype(np.uint16) * 257)
    assert np.array_equal(read(picture, name, channels=1), PLANES[:1])


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tiff"])
def test_fewer_bits_in_a_sixteen_bit_file(read, name, bits):
    picture = Image.fromarray(np.rint(PLANES[0] / 255 * (2**bits - 1)).astype(np.uint16))
    assert read(picture, name, channels=1) == pytest.approx(PLANES[:1], abs=0.2)


def test_twelve_bit_colour(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    rows = b"".join(b"\0" + (row * 16.0).astype(">u2").tobytes() for row in RGB)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 4, 4, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    assert read_picture(tmp_path / "a.png", 3, [4]) == pytest.approx(PLANES, abs=16)


def test_transparency_shows_black(read):
    assert read(Image.new("RGBA", (4, 4), (255, 100, 0, 51)))[:, 0, 0] == pytest.approx([51, 20, 0])


@pytest.mark.parametrize("ink", [(0, 0, 0), (1, 1, 1), (35, 31, 32), (0, 0, 255)])
def test_dark_ink_on_a_clear_sheet_does_not_vanish(read, ink):
    picture = Image.new("RGBA", (4, 4), (0, 0, 0, 0))
    picture.putpixel((1, 0), (*ink, 255))
    assert read(picture, channels=1)[0, 0].tolist() == [0, 255, 0, 0]
    assert not read(Image.new("RGB", (4, 4))).any()


def test_a_dark_photo_with_a_clear_corner_is_not_ink(read):
    picture = Image.new("RGBA", (4, 4), (30, 30, 30, 255))
    picture.putpixel((0, 0), (0, 0, 0, 0))
    assert read(picture).max() == 30


def test_a_photo_is_turned_upright(read):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a quarter turn clockwise
    assert np.array_equal(read(Image.fromarray(RGB), exif=exif), np.rot90(PLANES, -1, axes=(1, 2)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"hello", "is not a picture"),
        (b"P6 28 28 255\n123", "is cut short"),
        (b"P6 10000 10000 255\n", "has more than 67,108,864 pixels"),
        (b"P6 90000 90000 255\n", "has more than 67,108,864 pixels"),
    ],
)
def test_bad_pictures(tmp_path, content, cause):
    (tmp_path / "digit").write_bytes(content)
    with pytest.raises(UserError, match=f"digit {cause}"):
        read_picture(tmp_path / "digit", 1, [28])


@pytest.mark.parametrize("channels", [1, 3])
def test_saved_pictures_read_back(tmp_path, channels):
    images = np.stack([PLANES[:channels], 255 - PLANES[:channels]])
    save_pictures(tmp_path / "new", images, np.array([0, 9]), 41, CLASS_NAMES["fashion-mnist"])
    paths = sorted((tmp_path / "new").iterdir())
    assert [path.name for path in paths] == ["00041-t-shirt-top.bmp", "00042-ankle-boot.bmp"]
    assert np.array_equal([read_picture(path, channels, [4]) for path in paths], images)


def test_saving_into_a_file(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(UserError, match=r"Cannot write .*taken"):
        save_pictures(tmp_path / "taken", PLANES[None], np.array([0]), 0, ["cat"])
