"""The pipeline that the tests of failures run, and what it must have produced."""

import polars as pl

import media_assets as ma
from media_assets_tests.support import contents


@ma.map_media("originals", workers=1, retries=1)
def upper(item):
    return item.read().upper()


@ma.incremental()
@ma.transform(
    src=ma.MediaSetInput("originals", batch_limit=3), out=ma.MediaSetOutput("doubled"), log=ma.TableOutput("delivered")
)
def double(src, out, log):
    for path in src.dataframe("removed")["path"]:
        out.delete_media_item(path)
    for path in src.dataframe()["path"]:
        out.put_media_item(src.get_media_item_by_path(path).read() * 2, path)
    log.write_dataframe(src.dataframe(deduplicate_by_path=False).select("media_item_rid"))


def assert_whole(store):
    """What must hold at any moment: no damage, and both outputs at the commit that the read position is at."""
    head = store.head()
    written = {name: head.manifest(name).id for name in ("doubled", "delivered") if head.manifest(name)}
    assert written == (head.progress("doubled").outputs if head.progress("doubled") else {})
    assert head.progress("doubled") == head.progress("delivered")
    assert store.verify().problems == []


def assert_doubled(store, files):
    """Nothing lost, and nothing twice."""
    assert contents(store, "originals") == files
    assert contents(store, "doubled") == {path: text * 2 for path, text in files.items()}
    delivered = store.table("delivered").dataframe()["media_item_rid"]
    assert not delivered.is_duplicated().any()
    assert (
        store.media_set("originals").dataframe().filter(~pl.col("media_item_rid").is_in(delivered.implode())).is_empty()
    )
    assert store.verify().problems == []


def assert_complete(store, files):
    assert contents(store, "upper") == {path: text.upper() for path, text in files.items()}
    assert store.media_set("upper").failures().is_empty()
    assert_doubled(store, files)


@ma.map_rows("originals", workers=1)
def repeated(item):
    """Its results are heavy, so they move from their checkpoints into the table."""
    return {"text": item.read().decode() * 200}


def assert_repeated(store, files):
    assert dict(store.table("repeated").dataframe().rows()) == {path: text * 200 for path, text in files.items()}
