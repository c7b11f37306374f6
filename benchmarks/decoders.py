"""The built-in decoders in a pipeline, on few and many real files, beside the cores' limit for the same calls."""

import argparse
import io
import tempfile
import time
import timeit
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import media_assets as ma
from media_assets.compute.pool import available_cores


def pdf_text(item: ma.Item) -> int:
    return len("".join(ma.pdf.text(item)))


def pdf_pages(item: ma.Item) -> int:
    return len(list(ma.pdf.render(item)))


def audio(item: ma.Item) -> int:
    return len(ma.audio.load(item))


def video_frames(item: ma.Item) -> int:
    return len(list(ma.video.frames(item, max_size=256)))


FILES = {
    pdf_text: "pdflatex-4-pages.pdf",
    pdf_pages: "pdflatex-4-pages.pdf",
    audio: "198-209-0000.ogg",
    video_frames: "flower.mp4",
}


def counting(decode: Callable[[ma.Item], int]) -> object:
    return ma.map_rows(f"{decode.__name__}_files", name=decode.__name__)(lambda item: {"count": decode(item)})


defs = ma.to_definitions([counting(decode) for decode in FILES])


def cpu_ms(call: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5))


def single_calls(media: Path) -> list[dict[str, object]]:
    """Each beside what its library takes for the part that cannot be avoided, or for the plain way."""
    import av
    import pypdfium2

    def drawing(data: bytes) -> None:
        for page in pypdfium2.PdfDocument(data):
            page.render(scale=150 / 72).close()

    def decoding(data: bytes) -> None:
        with av.open(io.BytesIO(data)) as container:
            deque(container.decode(*container.streams.video), 0)

    cases = [("arrow.heic", ma.images.thumbnail, decoding), (FILES[pdf_pages], pdf_pages, drawing)]
    rows = []
    for name, ours, plain in [*cases, (FILES[video_frames], video_frames, decoding)]:
        item = ma.Item.from_file(next(media.rglob(name)))
        rows.append({"file": name, "ms": cpu_ms(partial(ours, item)), "plain_ms": cpu_ms(partial(plain, item.read()))})
    return rows


def main() -> None:
    from compare import SHARED
    from timing import measure, print_table, program

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10, 100])
    parser.add_argument("--media", type=Path, default=SHARED / "media", help=f"a folder with {set(FILES.values())}")
    options, rows = parser.parse_args(), []
    originals = {decode: ma.Item.from_file(next(options.media.rglob(name))) for decode, name in FILES.items()}
    expected, cpu_s = {decode: decode(item) for decode, item in originals.items()}, {}
    for decode, item in originals.items():
        began = time.process_time()
        for _ in range(5):
            decode(item)
        cpu_s[decode] = (time.process_time() - began) / 5
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as work:
            store = ma.Store(Path(work, ".media_assets"))
            for decode, item in originals.items():
                with store.media_set(f"{decode.__name__}_files").write() as out:
                    for number in range(size):  # an empty box of MP4, which the other formats pass over too
                        out.put_media_item(item.read() + b"\0\0\0\x0cfree" + number.to_bytes(4), str(number))
            command = [program("dagster"), "asset", "materialize", "-f", Path(__file__).resolve(), "--select"]
            for decode in FILES:
                name = decode.__name__
                took = measure([*command, name], Path(work), {})["work_s"]
                if store.table(name).dataframe()["count"].to_list() != [expected[decode]] * size:
                    raise SystemExit(f"Our result for {name} is wrong.")
                rows.append(
                    {"step": name, "files": size, "work_s": took, "limit_s": size * cpu_s[decode] / available_cores()}
                )
    print_table(rows)
    print_table(single_calls(options.media))


if __name__ == "__main__":
    main()
