"""Small files of each format, made by the libraries that people's own are made with."""

import base64
import random
import wave
import zipfile
from io import BytesIO

import docx
import fpdf
import openpyxl
import pptx
from PIL import Image, ImageDraw, ImageFont


def saved(save, **options):
    save(out := BytesIO(), **options)
    return out.getvalue()


def picture(text="", colour="white", form="PNG", **options):
    image = Image.new("RGB", (900, 200), colour)
    ImageDraw.Draw(image).text((30, 60), text, fill="black", font=ImageFont.load_default(36))
    return saved(image.save, format=form, **options)


def noise(megabytes):
    pixels = random.Random(0).randbytes(megabytes * 2**20)
    return saved(Image.frombytes("L", (1024, 1024 * megabytes), pixels).save, format="PNG")


def photo():
    """It was taken with the camera on its side, and says where."""
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "Taken at home"
    return picture(form="JPEG", exif=exif)


def pdf(*pages, password=None):
    """A page is a text or a picture."""
    document = fpdf.FPDF()
    document.set_font("helvetica", size=12)
    document.set_auto_page_break(False)
    for page in pages:
        document.add_page()
        if isinstance(page, bytes):
            document.image(BytesIO(page), w=150)
        else:
            document.text(10, 292, page)  # at the very foot of the page
    if password:
        document.set_encryption(password, password)
    return bytes(document.output())


def word(text):
    (document := docx.Document()).add_paragraph(text)
    return saved(document.save)


def word_table(rows):
    document = docx.Document()
    document.add_paragraph("Qty\t12\t500")
    for cells, row in zip(document.add_table(len(rows), len(rows[0])).rows, rows, strict=True):
        for cell, text in zip(cells.cells, row, strict=True):
            cell.text = text
    return saved(document.save)


def turned(png, angle):
    return saved(Image.open(BytesIO(png)).rotate(angle, expand=True).save, format="PNG")


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def slides(*titles_and_notes):
    deck = pptx.Presentation()
    for title, notes in titles_and_notes:
        slide = deck.slides.add_slide(deck.slide_layouts[0])
        slide.shapes.title.text = title
        if notes:
            slide.notes_slide.notes_text_frame.text = notes
    return saved(deck.save)


def bomb():
    with zipfile.ZipFile(out := BytesIO(word("Boom")), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/more.xml", bytes(210 * 2**20))
    return out.getvalue()


def silence(seconds):
    with wave.open(out := BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 8000 * seconds)
    return out.getvalue()


def attached(name, data, media_type="application/octet-stream"):
    return {"name": name, "media_type": media_type, "data": base64.b64encode(data).decode()}


async def by_colour(items):
    """A cross-modal embedder, for which a picture is its mean colour and a text is the colour that it names."""
    return [
        [float(name in item) for name in ("red", "green", "blue")]
        if isinstance(item, str)
        else Image.open(BytesIO(item.data)).resize((1, 1)).getpixel((0, 0))
        for item in items
    ]
