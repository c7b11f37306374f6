import base64
import json
import random

import polars as pl

import media_assets as ma
from media_assets.nodes import runner
from media_assets.nodes.node import Request

MIB = 1 << 20


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def objects(store, *folders):
    """The size of each object of a store, by location."""
    import fsspec

    files, root = fsspec.url_to_fs(store.url, **({"use_listings_cache": False} if "://" in store.url else {}))
    found = {name.removeprefix(f"{root}/"): info["size"] for name, info in files.find(root, detail=True).items()}
    return {name: size for name, size in found.items() if not folders or name.startswith(folders)}


def stored_bytes(store):
    return sum(objects(store, "packs", "blobs").values())


def put(store, name, files):
    with store.media_set(name).write() as out:
        for path, data in files.items():
            out.put_media_item(data, path)


def holds(store, text, *folders):
    """Whether any object has these bytes in it, compressed or not."""
    storage = store.head().repository.storage
    for location in objects(store, *folders):
        data = storage.read(location)
        if location.endswith(".parquet"):
            data = repr(pl.read_parquet(data).to_dicts()).encode()
        elif location.startswith("manifests/"):
            data += base64.b64decode(json.loads(data)["ledger"]["schema"])
        if text in data:
            return True
    return False


def run(*nodes, url=None):
    """Build in this order without starting Dagster, for tests that build hundreds of times."""
    for node in nodes:
        list(runner.run(node, Request(ma.Store(url).head())))
