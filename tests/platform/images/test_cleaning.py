import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from tiebreak.errors import BadInput
from tiebreak.images import cleaning
from tiebreak.images.cleaning import clean
from tiebreak.images.picture import size_of

SECRET = "Quentin's house"
RED, BLUE = (200, 30, 30), (30, 30, 200)


def drawn(mode="RGB"):
    """A blue picture with a red top left corner, which looks different however it is turned."""
    image = Image.new("RGB", (48, 32), BLUE)
    image.paste(RED, (0, 0, 16, 16))
    return image.convert(mode)


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def shown(data):
    return Image.open(io.BytesIO(clean(data).data))


def distance(one, other):
    return np.abs(np.asarray(one.convert("RGBA"), float) - np.asarray(other.convert("RGBA"), float)).mean()


def exif(orientation=1):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: SECRET})
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return tags.tobytes()


def swapping_profile():
    """sRGB's profile with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright_once(kind, orientation):
    data = saved(drawn(), kind, exif=exif(orientation))
    upright, picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data))), clean(data)
    assert size_of(picture.key) == upright.size == ((32, 48) if orientation > 4 else (48, 32))
    assert distance(shown(data), upright) < 2
    assert clean(picture.data) == picture


def test_no_metadata_is_left():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", SECRET)
    for data in (
        saved(drawn(), "JPEG", exif=exif(), comment=SECRET, xmp=SECRET.encode()) + SECRET.encode(),
        saved(drawn(), exif=exif(), pnginfo=notes, dpi=(300, 300), icc_profile=swapping_profile()),
        saved(drawn(), "GIF", comment=SECRET),
        saved(drawn(), "WEBP", exif=exif(), xmp=SECRET.encode()),
        saved(drawn(), "TIFF", description=SECRET),
    ):
        assert SECRET.encode() in data
        assert SECRET.encode() not in clean(data).data
        assert [name for name in shown(data).info if not name.startswith("jfif")] == []


def test_transparency_is_kept():
    clear = drawn("RGBA")
    clear.paste((*RED, 0), (0, 0, 16, 16))
    palette = drawn().quantize(2)
    for data in (
        saved(clear),
        saved(clear, "WEBP"),
        saved(clear.convert("LA")),
        saved(drawn(), transparency=RED),
        saved(palette, "GIF", transparency=palette.getpixel((0, 0))),
    ):
        alpha = shown(data).getchannel("A")
        assert (alpha.getpixel((2, 2)), alpha.getpixel((40, 20))) == (0, 255)


def test_cmyk_deep_grey_and_profiles_keep_their_look():
    for kind in ("JPEG", "TIFF"):
        assert distance(shown(saved(drawn("CMYK"), kind)), drawn()) < 2
    deep = Image.fromarray(np.array([[0, 257, 32896, 65535]], np.uint16))
    for kind in ("PNG", "TIFF"):
        assert np.asarray(shown(saved(deep, kind))).tolist() == [[0, 1, 128, 255]]
    assert np.asarray(shown(saved(deep, transparency=257)))[0, :, 1].tolist() == [255, 0, 255, 255]
    assert shown(saved(drawn(), icc_profile=swapping_profile())).getpixel((2, 2)) == pytest.approx(BLUE, abs=1)
    assert shown(saved(drawn(), icc_profile=b"damaged")).getpixel((2, 2)) == RED


def test_the_key_follows_the_picture_and_not_how_it_was_saved():
    alike = [saved(drawn(), kind) for kind in ("PNG", "BMP", "TIFF")]
    alike += [saved(drawn("RGBA")), saved(drawn().quantize(2), "GIF"), saved(drawn(), "WEBP", lossless=True)]
    assert len({clean(data).key for data in alike}) == 1
    photo = saved(drawn(), "JPEG")
    assert clean(photo).key == clean(saved(drawn(), "JPEG", exif=exif(), comment=SECRET) + b"more").key
    other = drawn()
    other.putpixel((47, 31), (30, 30, 201))
    different = [alike[0], photo, saved(other), saved(drawn(), "JPEG", exif=exif(3))]
    different.append(saved(drawn(), icc_profile=swapping_profile()))
    assert len({clean(data).key for data in different}) == 5


def test_keys_do_not_depend_on_the_encoder(monkeypatch):
    """They are hashed into stored keys, so neither a release nor another Pillow may change them."""
    assert clean(saved(drawn())).key == "picture-03b7bf62c587998fb2a63e52305a422d-48x32"
    for data in (
        saved(drawn(), "JPEG"),
        saved(drawn(), "WEBP"),
        saved(drawn("CMYK"), "TIFF"),
        saved(drawn(), icc_profile=swapping_profile()),
    ):
        first = clean(data)
        with monkeypatch.context() as later:
            later.setattr(cleaning, "JPEG_QUALITIES", [(60, "4:2:0")])
            assert (clean(data).key, clean(first.data)) == (first.key, first)


def test_a_seal_holds_only_for_the_file_that_it_was_made_for():
    first = clean(saved(drawn(), "JPEG"))
    seal = first.data[first.data.rindex(b"\xff\xd9") + 2 :]
    assert clean(saved(drawn().rotate(180), "JPEG") + seal).key != first.key
    commented = first.data[:2] + b"\xff\xfe\x00\x11" + SECRET.encode() + first.data[2:]
    assert SECRET.encode() not in clean(commented).data


def header_only(width, height):
    """A PNG that states a size and has no pixels, so that decoding it would fail in another way."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
REFUSED = {
    "has 10,000 by 5,001 pixels, which is over the limit of 50 million": header_only(10_000, 5001),
    "is over the limit of 50 million pixels": header_only(100_000, 100_000),
    "is over the limit of 20 MiB": bytes(20 * 2**20 + 1),
    "not a JPEG, PNG": b'<svg xmlns="http://www.w3.org/2000/svg"/>',
    "is broken, or is not": b"",
    "WebP, GIF": saved(drawn(), "PPM"),
    "is broken or cut short": saved(NOISE)[:5000],
    "broken or cut short": saved(NOISE, "JPEG")[:1500],
    "is animated": saved(drawn(), "GIF", save_all=True, append_images=[drawn().rotate(180)]),
    "32-bit": saved(drawn("F"), "TIFF"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_shown_is_refused_with_its_cause(cause):
    with pytest.raises(BadInput, match=cause):
        clean(REFUSED[cause])


def test_a_cameras_jpeg_with_a_preview_is_its_first_picture():
    data = saved(drawn(), "MPO", save_all=True, append_images=[drawn().rotate(180)])
    assert distance(shown(data), drawn()) < 2


def test_a_photograph_within_the_limit_stays_within_it(monkeypatch):
    data = saved(NOISE, "JPEG", quality=85)
    monkeypatch.setattr(cleaning, "MAX_BYTES", limit := len(data) + 500)
    assert len(clean(data).data) <= limit
