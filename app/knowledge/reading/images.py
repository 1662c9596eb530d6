"""Pictures with nothing in them but their pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from PIL import Image, ImageOps, ImageSequence

from app.knowledge.reading.kinds import PDF, Unreadable

MOST_PIXELS = 80_000_000
TAKEN_BY_MODELS = ("PNG", "JPEG", "GIF", "WEBP")
READ = (*TAKEN_BY_MODELS, "TIFF", "BMP", "AVIF")
TELLTALE = {"exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif", "photoshop"}
SHOWN_SIDE = 1568


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(data), formats=READ) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise Unreadable(f"it has over {MOST_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise Unreadable(f"it is corrupt, or is not an image in {', '.join(READ)}") from None


def stripped(data: bytes) -> tuple[bytes, str]:
    """The image and its type, without EXIF. One that has none is not decoded."""
    with opened(data) as image:
        if has_pages(image):
            first, *more = (upright(page) for page in ImageSequence.Iterator(image))
            first.save(
                out := BytesIO(),
                "PDF",
                save_all=True,
                append_images=more,
                resolution=200,
                creationDate=None,
                modDate=None,
            )
            return out.getvalue(), PDF
        form = "JPEG" if image.format == "MPO" else image.format
        # A PNG may have it after its pixels, where Pillow looks only as it decodes them.
        if form in TAKEN_BY_MODELS and TELLTALE.isdisjoint(image.info) and not (form == "PNG" and b"eXIf" in data):
            return data, f"image/{form.lower()}"
        form = form if form in ("JPEG", "WEBP") else "PNG"
        return encoded(upright(image), form), f"image/{form.lower()}"


def has_pages(image: Image.Image) -> bool:
    return image.format == "TIFF" and getattr(image, "is_animated", False)


def upright(image: Image.Image) -> Image.Image:
    """On white, as text that is drawn on nothing would be black on black."""
    turned = ImageOps.exif_transpose(image)
    if turned.has_transparency_data:
        turned = Image.alpha_composite(Image.new("RGBA", turned.size, "white"), turned.convert("RGBA"))
    (clean := turned.convert("RGB")).info = {}
    return clean


def thumbnail(data: bytes) -> bytes:
    with opened(data) as image:
        (small := upright(image)).thumbnail((SHOWN_SIDE, SHOWN_SIDE))
        return encoded(small, "JPEG")


def encoded(image: Image.Image, form: str) -> bytes:
    image.save(out := BytesIO(), form, quality=90, compress_level=1)
    return out.getvalue()
