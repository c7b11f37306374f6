"""The built-in decoders in a pipeline, on few and many real files, beside the cores' limit for the same calls."""

import argparse
import io
import tempfile
import time
import timeit
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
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

    def ffmpeg_fps_1(data: bytes) -> None:
        with av.open(io.BytesIO(data)) as container:
            graph, (stream,) = av.filter.Graph(), container.streams.video
            graph.link_nodes(graph.add_buffer(stream), graph.add("fps", "1"), graph.add("buffersink")).configure()
            for frame in container.decode(stream):
                graph.push(frame)
                with suppress(BlockingIOError):
                    graph.pull().to_image()

    def frames(item: ma.Item) -> None:
        deque(ma.video.frames(item), 0)

    heic, pdf, clip = (next(media.rglob(name)) for name in ("arrow.heic", FILES[pdf_pages], FILES[video_frames]))
    with tempfile.TemporaryDirectory() as folder:
        film = in_720p(clip, Path(folder, "720p.mp4"))
        cases = [(heic, ma.images.thumbnail, decoding), (pdf, pdf_pages, drawing), (film, frames, ffmpeg_fps_1)]
        return [
            {
                "file": file.name,
                "ms": cpu_ms(partial(ours, ma.Item.from_file(file))),
                "beside": plain.__name__,
                "its ms": cpu_ms(partial(plain, file.read_bytes())),
            }
            for file, ours, plain in cases
        ]


def in_720p(clip: Path, file: Path) -> Path:
    """Ten seconds of H.264."""
    import av

    with av.open(clip) as source, av.open(file, "w") as film:
        stream = film.add_stream("h264", 30, {"preset": "fast"}, width=1280, height=720)
        pictures = [frame.reformat(1280, 720).to_ndarray() for frame in source.decode(video=0)]
        for picture in islice(cycle(pictures), 300):
            film.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "yuv420p")))
        film.mux(stream.encode())
    return file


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
                    for number in range(size):  # an empty box of MP4, which the other formats skip too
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
