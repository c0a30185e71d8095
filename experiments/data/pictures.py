"""Pictures in everyday formats: one read as a network's input, and a data set's saved to look at."""

import re
import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from experiments.data.files import load_bytes
from variants import UserError
from variants.files import write_output
from variants.model.operation import Array

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
MAX_PIXELS = 2**26
DEEP_GREY = ("I", "I;16", "I;16B", "I;16L", "F")  # Pillow's modes that its own conversion would clip
DEPTHS = (8, 10, 12, 14, 16)  # in bits. Cameras store all of them in 16, and do not say which.
CLEAR_SHARE = 0.1  # of the pixels of a drawing on a transparent sheet, at least


def read_picture(path: Path, channels: int, sides: Sequence[int]) -> Array:
    """Returns float64 [channels, S, S] from 0 to 255. A size that is not in `sides` becomes the first."""
    picture, has_deep_colour = _load(path.expanduser())
    side = picture.width if picture.width == picture.height and picture.width in sides else sides[0]
    colours = np.stack([_resized(plane, side) for plane in _planes(picture, has_deep_colour, channels)])
    return colours if channels == 3 else colours.sum(axis=0, keepdims=True) / 3


def save_pictures(
    folder: Path, images: Array, labels: Array, first_index: int, class_names: Sequence[str]
) -> None:
    """Writes images [n, C, H, W] from 0 to 255 as files like `00042-ankle-boot.bmp`."""
    from PIL import Image

    for index, (image, label) in enumerate(zip(images, labels, strict=True), start=first_index):
        name = re.sub(r"[^a-z0-9]+", "-", class_names[label].lower()).strip("-")
        pixels = image[0] if len(image) == 1 else image.transpose(1, 2, 0)
        Image.fromarray(pixels.round().astype(np.uint8)).save(file := BytesIO(), "BMP")
        write_output(folder.expanduser() / f"{index:05}-{name}.bmp", file.getvalue())


def _load(path: Path) -> tuple["Image", bool]:
    """Returns the picture, turned upright as its EXIF tag says, and whether it had 16-bit colours."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    too_large = UserError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow's, about sizes and odd EXIF data
            picture = Image.open(BytesIO(load_bytes(path)), formats=FORMATS)
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            has_deep_colour = any("RGB;16" in str(tile) for tile in picture.tile)
            ImageOps.exif_transpose(picture, in_place=True)
            return picture if picture.mode in DEEP_GREY else picture.convert("RGBA"), has_deep_colour
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise UserError(f"{path} is not a picture. Save it as one of {', '.join(FORMATS)}.") from None
    except (OSError, SyntaxError, ValueError):
        raise UserError(f"{path} is cut short or damaged. Copy or save it again.") from None


def _planes(picture: "Image", has_deep_colour: bool, channels: int) -> list[Array]:
    """Returns red, green and blue from 0 to 255, over black, which is the background of both MNIST sets."""
    pixels = np.asarray(picture)
    if picture.mode in DEEP_GREY:
        return [_scaled(np.nan_to_num(pixels), [1, *(2**bits - 1 for bits in DEPTHS)])] * 3
    colours, alpha = pixels.transpose(2, 0, 1)[:3], pixels[..., 3]
    if has_deep_colour:  # Pillow keeps only the high byte of a colour
        colours = _scaled(colours, [2 ** (bits - 8) - 1 for bits in DEPTHS[1:]])
    planes = colours * (alpha / np.float32(255))
    # Dark ink on a transparent sheet would vanish, so it is drawn in white.
    brightest = (planes if channels == 3 else planes.mean(axis=0)).max()
    is_dark_ink = np.mean(alpha == 0) >= CLEAR_SHARE and brightest < alpha.max() / 2
    return [alpha] * 3 if is_dark_ink else list(planes)


def _scaled(values: Array, whites: Sequence[int]) -> Array:
    """Scales white to 255. White is the first of `whites` that the values, rounded down, do not pass."""
    white = next((white for white in whites if values.max() < white + 1), whites[-1])
    return np.asarray(values.clip(0, white) * 255.0 / white)


def _resized(plane: Array, side: int) -> Array:
    from PIL import Image

    if plane.shape != (side, side):
        # In floating point, so that nothing is rounded. When shrinking, Pillow averages over every pixel.
        picture = Image.fromarray(plane.astype(np.float32))
        plane = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))
    return plane.astype(np.float64)
