"""The built-in decoders as functions of one item, for pipelines that are declared in YAML. Workers import it."""

from collections.abc import Iterator

from media_assets.media import audio, images, pdf, pictures, video
from media_assets.media.pictures import PictureFormat
from media_assets.store.media.item import Item
from media_assets.store.media.mime import extension
from media_assets.transforms.per_item.worker.file import File


def thumbnail(item: Item, *, size: int, format: PictureFormat, quality: int) -> bytes | None:
    if item.mime in video.MIME_TYPES and not video.probe(item).width:
        return None
    draw = {"image": images.thumbnail, "video": video.thumbnail}.get(item.mime.partition("/")[0], pdf.thumbnail)
    return draw(item, size, format=format, quality=quality)


def image_info(item: Item) -> dict[str, object]:
    return images.probe(item)._asdict() | {"perceptual_hash": images.perceptual_hash(item)}


def pdf_pages(item: Item, *, dpi: float, format: PictureFormat, quality: int) -> Iterator[File]:
    for page, picture in enumerate(pdf.render(item, dpi, format=format, quality=quality), 1):
        yield File(picture, f"{page:04}{extension(f'image/{format}')}")


def pdf_text(item: Item) -> Iterator[dict[str, object]]:
    for page, text in enumerate(pdf.text(item), 1):
        yield {"page": page, "text": text}


def video_frames(
    item: Item, *, every_s: float, max_size: int | None, format: PictureFormat, quality: int
) -> Iterator[File]:
    for number, (time_s, image) in enumerate(video.frames(item, every_s, max_size=max_size), 1):
        name = f"{number:06}{extension(f'image/{format}')}"
        yield File(pictures.encode(image, format, quality), name, metadata={"time_s": time_s})


def video_clips(item: Item, *, seconds: float) -> Iterator[File]:
    for number, clip in enumerate(video.clips(item, seconds), 1):
        yield File(clip.data, f"{number:04}{clip.extension}", metadata={"start_s": clip.start_s})


def audio_clips(item: Item, *, seconds: float, sample_rate: int) -> Iterator[File]:
    for number, clip in enumerate(audio.clips(item, seconds, sample_rate=sample_rate), 1):
        yield File(clip.wav(), f"{number:04}.wav", metadata={"start_s": clip.start_s})
