import random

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
