"""The pictures and texts of many cards at once, for pages that have no server to ask."""

from collections.abc import Callable, Iterator, Mapping

from media_assets.compute.pool import WorkerPool
from media_assets.errors import TransientError
from media_assets.explorer import pictures
from media_assets.explorer.cards import Media
from media_assets.failures import TRANSIENT, Failure


def picture_name(media: Media) -> str | None:
    """Equal bytes share it."""
    return f"{media.item.sha256}-{media.page}.jpg" if media.kind in pictures.DRAWN else None


def draw(
    wanted: Mapping[str, Media], size: int, report: Callable[[int, int], None] = lambda done, total: None
) -> Iterator[tuple[str, bytes | Failure]]:
    """A JPEG for each name, or why there is none."""
    tasks = [(pictures.picture, media.item, media.kind, size, media.page) for media in wanted.values()]
    names, done = list(wanted), 0
    with WorkerPool(pictures.Decode(), "Drawing pictures", timeout=pictures.TIMEOUT_S) as pool:
        for indexes, outcomes in pool.run(tasks):
            yield from ((names[i], pictures.explained(each)) for i, each in zip(indexes, outcomes, strict=True))
            report(done := done + len(outcomes), len(names))


def excerpt(media: Media, most: int) -> str | Failure:
    """With a mark if the text goes on."""
    try:
        with media.item.open() as stream:
            return stream.read(most).decode(errors="replace") + ("…" if media.item.size > most else "")
    except TransientError as error:
        return Failure(str(error), TRANSIENT)
