from itertools import chain, islice, zip_longest

import polars as pl
import pytest

from media_assets_tests.store.helpers import noise, put

ODD_NAMES = ["a", "a.txt", "a.json", "a.b.txt", "a%2Etxt", "a#2", ".a", "v1.0/a", "__x__/__y", "ü\n.md", "long" * 60]
s3_is_long = pytest.mark.parametrize("any_store", ["local", pytest.param("s3", marks=pytest.mark.long)], indirect=True)


def fill(store, packs=4, each=25, size=100):
    """A set `s` of one pack a commit, and its bytes by path."""
    files = {}
    for pack in range(packs):
        some = {f"{pack}/{n:04}": noise(size, f"{pack} {n}") for n in range(each)}
        put(store, "s", some)
        files |= some
    return files


def write_rows(store, rows, mode="replace", key=None):
    with store.table("labels").write(mode, key=key) as out:
        out.write_dataframe(pl.DataFrame(rows))


def paths(samples):
    return [sample["path"] for sample in samples]


def in_turn(parts, batch_size):
    """The samples of several workers, as a loader takes them."""
    batches = (iter(lambda part=part: list(islice(part, batch_size)), []) for part in map(iter, parts))
    return list(chain.from_iterable(filter(None, chain.from_iterable(zip_longest(*batches)))))
