"""Copies of photographs that do not say where, when or by whom they were taken.

Only the parts of a file that its picture needs are kept, so EXIF, XMP, IPTC, comments, previews and whatever a camera
appends all go. The colour profile and the orientation stay.
"""

import io
import re
from collections.abc import Iterator

from PIL import ExifTags, Image

from alcie.data.images import open_image, sealed, stored, unsealed

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_PNG_PICTURE = b"IHDR PLTE tRNS gAMA cHRM sRGB iCCP cICP sBIT pHYs IDAT IEND".split()
_WEBP_PICTURE = (b"VP8X", b"ICCP", b"ANIM", b"ANMF", b"ALPH", b"VP8 ", b"VP8L")
_WEBP_HAS_TAGS = 0b1100


def _jpeg_parts(content: bytes) -> Iterator[bytes]:
    """Each segment, with any compressed data that follows it, up to the picture's end."""
    marker = _JPEG_MARKER.search(content)
    while marker and marker[0] != b"\xff\xd9":
        start, kind = marker.start(), marker[0][1]
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        marker, body = _JPEG_MARKER.search(content, end), content[start + 4 : end]
        if kind == 0xDA:
            yield content[start : marker.start() if marker else None]
        elif kind == 0xE0 and body.startswith(b"JFIF\0"):
            yield b"\xff\xe0\0\x10" + body[:12] + b"\0\0"  # Without its preview.
        elif kind < 0xE0 or (kind, body[:5]) in ((0xE2, b"ICC_P"), (0xEE, b"Adobe")):
            yield content[start:end]


def _jpeg(content: bytes) -> bytes:
    parts = list(_jpeg_parts(content))
    orientation = Image.open(io.BytesIO(content)).getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(orientation)
        segment = b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes()
        parts.insert(1 if parts[0].startswith(b"\xff\xe0") else 0, segment)
    return b"".join([b"\xff\xd8", *parts, b"\xff\xd9"])


def _png(content: bytes) -> bytes:
    parts, at, kind = [content[:8]], 8, b""
    while at < len(content) and kind != b"IEND":
        kind, end = content[at + 4 : at + 8], at + 12 + int.from_bytes(content[at : at + 4])
        parts += [content[at:end]] if kind in _PNG_PICTURE else []
        at = end
    return b"".join(parts)


def _webp(content: bytes) -> bytes:
    body, at = bytearray(b"WEBP"), 12
    while at < min(len(content), 8 + int.from_bytes(content[4:8], "little")):
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        end = at + 8 + size + size % 2
        body += content[at:end] if content[at : at + 4] in _WEBP_PICTURE else b""
        at = end
    if body[4:8] == b"VP8X":
        body[12] &= ~_WEBP_HAS_TAGS
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def _as_png(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "PNG", compress_level=3)
    return content.getvalue()


def _stripped(content: bytes) -> bytes:
    """The same compressed picture where that shows the same pixels; otherwise those pixels, as a PNG."""
    for start, strip in ((b"\xff\xd8", _jpeg), (b"\x89PNG", _png), (b"RIFF", _webp)):
        if content.startswith(start):
            bare = strip(content)
            if bare == content or open_image(bare) == open_image(content):
                return bare
    return _as_png(open_image(content))


def untagged(source: str | bytes) -> bytes:
    """An image's file without its tags, from its locator or its bytes. It keeps its pixels and its digest."""
    content = stored(source) if isinstance(source, str) else source
    if not isinstance(content, bytes):
        return _as_png(content)
    picture, digest = unsealed(content)
    bare = _stripped(picture)
    return content if bare == picture else sealed(bare, digest)
