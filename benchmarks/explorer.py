"""Time the explorer in a browser, on a media set and a table of a million, and count what a seek in a video reads."""

import argparse
import io
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np
import polars as pl
import psutil
from PIL import Image
from timing import print_table, program, seconds

import media_assets as ma
from media_assets_tests.orchestration.browser import open_page
from media_assets_tests.support import free_port, wait_for_port

DISTINCT, FRAME_RATE = 500, 25
OTHER_CARDS = """(script) => new Promise((done) => {
    const first = () => document.querySelector("[data-id]")?.dataset.id, before = first();
    const observer = new MutationObserver(() => [before, undefined].includes(first()) || done(observer.disconnect()));
    observer.observe(document.body, { childList: true, subtree: true });
    new Function(script)();
})"""


def write_photos(store: ma.Store, count: int) -> None:
    """Photos of 1600 x 1200, each with metadata of its own, written out of order."""
    random, photos = np.random.default_rng(0), store.media_set("distinct")
    with photos.write() as out:
        for number in range(DISTINCT):
            jpeg = io.BytesIO()
            Image.fromarray(random.integers(256, size=(60, 80, 3), dtype="u1")).resize((1600, 1200)).save(jpeg, "JPEG")
            out.put_media_item(jpeg.getvalue(), f"{number}.jpg")
    items, paths = list(photos.items()), [f"{number // 1000:03}/photo-{number:07}.jpg" for number in range(count)]
    for part in np.array_split(random.permutation(count), 10):
        with store.media_set("photos").write() as out:
            for number in part.tolist():
                out.put_media_item(items[number % DISTINCT], paths[number], metadata={"number": number, "by": "Zoë"})
    with store.table("labels").write(key="path") as out:
        labels = {"label": random.choice(["cat", "dog", "bird"], count), "score": random.random(count)}
        out.write_dataframe(pl.DataFrame({"path": paths, **labels}))


def write_video(store: ma.Store, size: int) -> None:
    """Two seconds of noise at 8 Mbit/s, over and over."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with av.open(f"{folder}/short.mp4", "w") as short:
            track = short.add_stream("libx264", FRAME_RATE, width=320, height=240, bit_rate=8_000_000)
            track.options = {"bf": "0"}
            for _ in range(2 * FRAME_RATE):
                pixels = random.integers(256, size=(240, 320, 3), dtype="u1")
                short.mux(track.encode(av.VideoFrame.from_ndarray(pixels)))
            short.mux(track.encode())
        with av.open(f"{folder}/short.mp4") as short, av.open(f"{folder}/long.mp4", "w") as long:
            track = long.add_stream_from_template(short.streams.video[0])
            packets = [packet for packet in short.demux() if packet.size]
            for number in range(size // sum(packet.size for packet in packets) * len(packets) + len(packets)):
                packet = av.Packet(bytes(original := packets[number % len(packets)]))
                packet.stream, packet.time_base, packet.is_keyframe = track, original.time_base, original.is_keyframe
                packet.pts = packet.dts = round(number / FRAME_RATE / original.time_base)
                long.mux(packet)
        with store.media_set("videos").write() as out:
            out.put_media_item(Path(folder, "long.mp4"), "long.mp4")


@contextmanager
def explorer(store: ma.Store) -> Iterator[tuple[psutil.Process, object]]:
    port = free_port()
    command = [program("media-assets"), "explore", "--store", store.url, "--port", str(port)]
    with open_page(port) as page, subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port)
            page.unroute_all()
            page.goto("about:blank")
            yield psutil.Process(server.pid), page
        finally:
            server.terminate()


def cpu_s() -> float:
    """Of the server, its workers and the browser."""
    return sum(
        sum(each.cpu_times()[:2]) for each in psutil.Process().children(recursive=True) if "node" not in each.name()
    )


def browse(store: ma.Store, name: str, addresses: dict[str, str]) -> list[dict[str, object]]:
    """From a server that has read nothing."""
    with explorer(store) as (server, page):

        def first_pictures() -> None:
            page.goto(f"/#set={name}", wait_until="commit")
            page.wait_for_function("() => [...document.images].filter((each) => each.naturalWidth)[3]", polling=20)

        def timed(step: str, action: Callable[[], object]) -> dict[str, object]:
            page.wait_for_timeout(1000)
            page.wait_for_function("() => [...document.images].every((each) => each.complete)", polling=100)
            before = cpu_s()
            return {
                name: step,
                "seconds": seconds(action),
                "CPU": cpu_s() - before,
                "MB": server.memory_info().rss / 1e6,
            }

        scripts = {
            "a far page": "document.querySelector('.list').scrollTop = 4e6",
            "the next page": "document.querySelector('.list').scrollTop += 7000",
            **{step: f"location.hash = 'set={name}&{address}'" for step, address in addresses.items()},
        }
        first = timed("first pictures", first_pictures)
        return [first, *(timed(step, partial(page.evaluate, OTHER_CARDS, each)) for step, each in scripts.items())]


def seek(store: ma.Store) -> dict[str, float]:
    with explorer(store) as (server, page):
        page.goto("/#set=videos&item=long.mp4")
        page.wait_for_function("() => document.querySelector('video')?.readyState >= 2")
        read = {}
        for step, share in {"opening": None, "a seek to the middle": 0.5, "a seek to 90%": 0.9}.items():
            before = server.io_counters().read_chars if share else 0
            if share:
                page.eval_on_selector("video", "(video, share) => video.currentTime = share * video.duration", share)
                page.wait_for_function("() => !document.querySelector('video').seeking")
            page.wait_for_timeout(2000)
            read[f"{step}, MB read"] = (server.io_counters().read_chars - before) / 1e6
        return read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--store", help="where to keep the store for later runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = ma.Store(options.store or folder)
        if "photos" not in store.sets():
            write_photos(store, options.items)
        if "videos" not in store.sets():
            write_video(store, 10**9)
        cases = {
            "photos": {
                "words": "words=photo-0000777",
                "words with an accent": "words=zoe+888",
                "a folder": "folder=005/",
                "a column": 'where=["path",">","009"]',
                "a property": 'where=["number",">",7000]',
                "sorting": "sort=size&descending=1",
            },
            "labels": {
                "words": "words=dog+777",
                "a column": 'where=["score",">","0.99"]',
                "sorting": "sort=score",
            },
        }
        for name, steps in cases.items():
            rounds = pl.DataFrame([row for _ in range(options.rounds) for row in browse(store, name, steps)])
            print_table(rounds.group_by(name, maintain_order=True).median())
        print_table([seek(store)])


if __name__ == "__main__":
    main()
