"""What the sample folder holds."""

import io
from itertools import product

from PIL import ExifTags, Image

from media_assets.media.samples.scenes import PALETTES, SCENES, paint

_WIDE, _TALL, _SQUARE = (720, 480), (420, 600), (512, 512)
_SIZES = (_WIDE, _TALL, _WIDE, _SQUARE, _WIDE)
_FORMATS = ("jpg", "jpg", "png", "jpg", "webp", "jpg", "jpg", "tiff", "jpg", "avif", "jpg")

_NOTES = "These files were generated. Add, change or delete some, and build again.\n"
_GUIDE = (
    ("Field guide", "Mountains, lakes, dunes and forests,", "each painted in six kinds of light."),
    ("Things to try", "Add a picture to this folder and build again.", "Only that picture is processed."),
)


def sample_files() -> dict[str, bytes]:
    files = {"documents/notes.txt": _NOTES.encode(), "documents/field-guide.pdf": _pdf(_GUIDE)}
    for number, (scene, light) in enumerate(product(SCENES, PALETTES)):
        picture = paint(scene, light, _SIZES[number % len(_SIZES)], seed=number)
        suffix = _FORMATS[number % len(_FORMATS)]
        files[f"{scene}/{light}.{suffix}"] = _photo(picture, suffix, day=number + 1)
        if number == 0:  # something for the search for duplicates to find
            files[f"shared/{scene}-{light}-small.jpg"] = _photo(picture.reduce(2), "jpg", day=1)
    return files


def _photo(picture: Image.Image, suffix: str, day: int) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2025:06:{day:02} 18:30:00"}
    if suffix == "jpg" and picture.height > picture.width:  # stored on its side, as a camera would
        picture = picture.transpose(Image.Transpose.ROTATE_90)
        exif[ExifTags.Base.Orientation] = 6
    buffer = io.BytesIO()
    format = "jpeg" if suffix == "jpg" else suffix
    fastest = {"compress_level": 1, "method": 0, "speed": 10, "max_threads": 1}
    quality = {} if format == "tiff" else {"quality": 90}
    picture.save(buffer, format, exif=exif.tobytes(), **quality, **fastest)
    return buffer.getvalue()


def _pdf(pages: tuple[tuple[str, ...], ...]) -> bytes:
    """A5 pages, each a title and its lines. Libraries would stamp the file with the time."""
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]/MediaBox[0 0 420 595]/Resources<</Font<</F 3 0 R>>>>>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for title, *lines in pages:
        body = " ".join(f"({line}) '" for line in lines)
        content = (
            f"0.16 0.22 0.42 rg 0 415 420 180 re f BT 1 g /F 40 Tf 40 455 Td ({title}) Tj "
            f"0.15 g /F 16 Tf 26 TL 0 -70 Td {body} ET"
        )
        objects.append(f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    text, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, value in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{value}\nendobj\n"
    return f"{text}{index}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF\n".encode()
