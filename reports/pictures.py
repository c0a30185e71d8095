"""A picture of the user's, in a form that both a browser and the PDF take."""

import io
from pathlib import Path

from PIL import Image, ImageOps

from reports.formats.templates import is_drawable
from variants import UserError
from variants.files import as_input

LONGEST_SIDE = 2400  # pixels; 360 to the inch on a page


def read_picture(path: Path) -> dict[str, bytes]:
    """Returns the picture's bytes under its suffix, as a Figure holds them."""
    try:
        content = as_input(path).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}, a picture in the notes: {error.strerror}.") from None
    if path.suffix.lower() == ".svg" and is_drawable(content):
        return {"svg": content}
    try:
        with Image.open(io.BytesIO(content)) as opened:
            suffix, picture = "jpeg" if opened.format == "JPEG" else "png", ImageOps.exif_transpose(opened)
        picture = picture.convert("RGB" if suffix == "jpeg" else "RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        raise UserError(f"{path}, in the notes, is not a picture. Save it as PNG, JPEG or SVG.") from None
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(file := io.BytesIO(), suffix, quality=90)
    return {suffix: file.getvalue()}
