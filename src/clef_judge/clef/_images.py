"""Images as data URLs, checked against Workers AI's documented limits."""

import base64
import io
import os
import re
from collections.abc import Sequence
from typing import TypeAlias

from clef_judge._errors import InputError
from clef_judge._limits import refuse_past

Image: TypeAlias = bytes | str | os.PathLike[str]
"""An image's bytes, a `Path` to it, or a base64 data URL."""

_MAX_BYTES = 4 * 2**20
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


def data_urls(images: Sequence[Image]) -> list[str]:
    if not isinstance(images, list | tuple):
        raise InputError("images must be a list.")
    refuse_past(4, len(images), "The request", "images")
    contents = [_read(image) for image in images]
    refuse_past(2 * _MAX_BYTES, sum(map(len, contents)), "The request", "bytes of images")
    return [f"data:image/{_format(data)};base64,{base64.b64encode(data).decode()}" for data in contents]


def _read(image: Image) -> bytes:
    if isinstance(image, os.PathLike):
        with open(image, "rb") as file:
            image = file.read(_MAX_BYTES + 1)
    elif isinstance(image, str) and image.startswith("data:"):
        try:
            image = base64.b64decode(image.partition(";base64,")[2], validate=True)
        except ValueError:
            raise InputError("An image's data URL is not valid base64.") from None
    if not isinstance(image, bytes):
        raise InputError("An image must be bytes, a pathlib.Path or a data URL. Clef fetches no remote URL.")
    refuse_past(_MAX_BYTES, len(image), "An image", "bytes or more")
    return image


def _format(data: bytes) -> str:
    import imagesize

    found = _SIGNATURE.match(data)
    try:
        width, height = imagesize.get(io.BytesIO(data)) if found else (-1, -1)
    except ValueError:
        width = height = -1
    if not found or width <= 0 or height <= 0:
        raise InputError("An image must be an intact PNG, JPEG or WebP.")
    refuse_past(16_000_000, width * height, "An image", "pixels")
    return str(found.lastgroup)
