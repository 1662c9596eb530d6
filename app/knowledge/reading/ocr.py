"""The words in a picture, by the Tesseract that kreuzberg holds."""

from typing import cast

import kreuzberg
from PIL import Image

from app.knowledge.reading import images
from app.knowledge.reading.kinds import Unreadable

SURE = 70  # Tesseract's mean confidence, of 100
DOUBTFUL = 50


class NoOcr(Unreadable):
    pass


def words_in(image: Image.Image, languages: str) -> str:
    """A page may have been scanned any way up."""
    if len(image.convert("L").getcolors() or ()) == 1:
        return ""
    readings = []
    for angle in (0, 180, 90, 270):
        readings.append(reading := _read(image.rotate(angle, expand=True), languages))
        if reading[0] >= SURE or not reading[1].strip():
            break
    confidence, text = max(readings)
    return text if confidence >= DOUBTFUL else ""


def _read(image: Image.Image, languages: str) -> tuple[float, str]:
    tesseract = kreuzberg.TesseractConfig(
        language=languages, psm=6, output_format="text", enable_table_detection=False, use_cache=False
    )
    ocr = kreuzberg.OcrConfig(backend="tesseract", language=languages, tesseract_config=tesseract)
    config = kreuzberg.ExtractionConfig(use_cache=False, enable_quality_processing=False, ocr=ocr)
    try:
        result = kreuzberg.extract_bytes_sync(images.encoded(image, "PNG"), "image/png", config=config)
    except (kreuzberg.OCRError, kreuzberg.MissingDependencyError):
        raise NoOcr(f"it needs OCR, so install Tesseract with its data for '{languages}'") from None
    return cast(float, result.metadata.get("mean_text_conf", 0)), result.content
