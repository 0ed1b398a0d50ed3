"""Decodes a picture, and encodes it again as an upright sRGB JPEG or PNG with none of its metadata.

Its key is a hash of what was given, and not of what Pillow wrote, so a later encoder does not change it. Where the
cleaned file no longer holds the same pixels, it ends in a seal that states the key, for when it is imported again.
"""

import hashlib
import io
import re
import warnings
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from tiebreak.errors import BadInput
from tiebreak.images.picture import KEY, MAX_BYTES, MAX_PIXELS, TOO_MANY_BYTES, Picture, make_key
from tiebreak.text import shorten

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# Qualities, with the share of colour that is kept. A large photograph takes the first at which it is within the limit.
JPEG_QUALITIES = ((92, "4:4:4"), (85, "4:2:0"), (70, "4:2:0"))
# By EXIF's orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SEAL = re.compile(rf"\0({KEY.pattern})\0([0-9a-f]{{32}})\Z".encode())
SEAL_BYTES = 128
# A JPEG's markers: the start of its scans, its end, and those of the segments that say nothing about its pixels.
SCAN, END, DESCRIPTIVE = 0xDA, b"\xff\xd9", {*range(0xE0, 0xF0), 0xFE}
TOO_MANY_PIXELS = f"over the limit of {MAX_PIXELS // 10**6} million pixels"


def clean(data: bytes) -> Picture:
    """Return the picture as it is stored. Raise `BadInput` with a clause that follows the picture's name."""
    if len(data) > MAX_BYTES:
        raise BadInput(TOO_MANY_BYTES)
    try:
        # Pillow warns of large pictures and of damaged metadata. Neither is used.
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=FORMATS) as image:
            picture = _cleaned(image, data)
    except BadInput:
        raise
    except Image.DecompressionBombError:
        raise BadInput(f"is {TOO_MANY_PIXELS}") from None
    except UnidentifiedImageError:
        raise BadInput("is broken, or is not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF picture") from None
    except Exception as error:  # Pillow's decoders have no common base for what they raise.
        raise BadInput(f"is broken or cut short ({shorten(error, 100)})") from None
    if len(picture.data) > MAX_BYTES:
        raise BadInput(f"{TOO_MANY_BYTES} once it is encoded again")
    return picture


def _cleaned(image: Image.Image, data: bytes) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise BadInput(f"has {image.width:,} by {image.height:,} pixels, which is {TOO_MANY_PIXELS}")
    # A camera's JPEG may have a preview or a depth map after the photograph.
    is_jpeg = image.format in ("JPEG", "MPO")
    if not is_jpeg and getattr(image, "is_animated", False):
        raise BadInput("is animated or has several pages; give a still picture")
    image.load()
    if key := _sealed_key(image, data):
        return Picture(key, data)
    turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    layers = _Layers.of(image if turn is None else image.transpose(turn))
    profile = image.info.get("icc_profile") or b""
    # Decoders may round a JPEG's pixels differently, so it is known by its coded data.
    given = [_coded(data), b"%d" % (-1 if turn is None else turn)] if is_jpeg else layers.pixels()
    key = make_key(_digest(*given, profile), *layers.colours.size)
    has_losses = is_jpeg or image.format == "AVIF" or (image.format == "WEBP" and b"VP8L" not in data)
    encoded = layers.in_srgb(profile).encode(as_jpeg=has_losses and layers.alpha is None)
    if has_losses or profile or layers.colours.mode == "CMYK":
        encoded += f"\0{key}\0{_digest(encoded, key.encode())}".encode()
    return Picture(key, encoded)


@dataclass(frozen=True)
class _Layers:
    """A picture with 8 bits to a channel."""

    # In the mode L, RGB or CMYK.
    colours: Image.Image
    # None if the picture is opaque.
    alpha: Image.Image | None

    @classmethod
    def of(cls, image: Image.Image) -> "_Layers":
        if image.mode.startswith(("I", "F")):
            return cls._of_deep_grey(image)
        alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
        return cls(image.convert(mode), None if alpha is None or alpha.getextrema() == (255, 255) else alpha)

    @classmethod
    def _of_deep_grey(cls, image: Image.Image) -> "_Layers":
        """Scale 16 bits to 8, where Pillow would turn all but the darkest greys white."""
        if not image.mode.startswith("I;16"):
            raise BadInput("holds signed or 32-bit numbers, which have no one look; save it with 8 or 16 bits")
        deep, clear, values = image.convert("I"), image.info.get("transparency"), range(2**16)
        alpha = None if clear is None else deep.point([255 * (value != clear) for value in values], "L")
        grey = deep.point([round(value / 257) for value in values], "L")
        return cls(grey, None if alpha is None or alpha.getextrema() == (255, 255) else alpha)

    def pixels(self) -> list[bytes]:
        """Return bytes that are the same for the same pixels, in whatever format and mode they were saved."""
        colours = self.colours.convert("RGB") if self.colours.mode == "L" else self.colours
        return [colours.mode.encode(), colours.tobytes(), self.alpha.tobytes() if self.alpha else b""]

    def in_srgb(self, profile: bytes) -> "_Layers":
        if profile:
            try:
                converted = ImageCms.profileToProfile(
                    self.colours, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
                )
                return _Layers(converted or self.colours, self.alpha)
            except ImageCms.PyCMSError:
                # Browsers too ignore a profile that is damaged, or is for other channels.
                pass
        return _Layers(self.colours.convert("RGB"), self.alpha) if self.colours.mode == "CMYK" else self

    def encode(self, *, as_jpeg: bool) -> bytes:
        bare = self.colours.copy()
        # Pillow would write some of it again.
        bare.info = {}
        if self.alpha:
            bare.putalpha(self.alpha)
        if not as_jpeg:
            bare.save(encoded := io.BytesIO(), "PNG")
            return encoded.getvalue()
        for quality, subsampling in JPEG_QUALITIES:
            bare.save(encoded := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling)
            if encoded.tell() + SEAL_BYTES <= MAX_BYTES:
                break
        return encoded.getvalue()


def _sealed_key(image: Image.Image, data: bytes) -> str:
    """Return the key of a file that `clean` wrote and that nothing has changed since, or else an empty text."""
    seal = SEAL.search(data, max(0, len(data) - SEAL_BYTES))
    if seal is None or _digest(data[: seal.start()], seal[1]) != seal[2].decode():
        return ""
    is_bare = image.format in ("JPEG", "PNG") and all(str(name).startswith("jfif") for name in image.info)
    return seal[1].decode() if is_bare and seal[1].endswith(b"-%dx%d" % image.size) else ""


def _coded(jpeg: bytes) -> bytes:
    """Return a JPEG's tables and scans, without its metadata or whatever follows its end."""
    kept, at = [], 2
    while (at := jpeg.index(b"\xff", at)) and (marker := jpeg[at + 1]) != SCAN:
        # Padding may stand between two segments.
        end = at + 1 if marker in (0, 0xFF) else at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker not in (0, 0xFF, *DESCRIPTIVE):
            kept.append(jpeg[at:end])
        at = end
    return b"".join([*kept, jpeg[at:].partition(END)[0]])


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]
