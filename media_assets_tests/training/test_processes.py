"""Stores, sets, items and datasets in forked and spawned processes."""

import multiprocessing
import pickle
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.store.helpers import run
from media_assets_tests.support import contents, upload
from media_assets_tests.training.helpers import fill, write_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def _answer(sender, function, arguments):
    try:
        sender.send(function(*arguments))
    except Exception as error:
        sender.send(error)


@contextmanager
def child(method, function, *arguments):
    """Gives a function that waits for the result, or the exception. A fork inherits the arguments unpickled."""
    context = multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, function, arguments), daemon=True)
    process.start()
    try:
        yield lambda: receiver.recv() if receiver.poll(120) else pytest.fail("it hangs")
    finally:
        process.kill()
        process.join()


def read_all(store, media, item, stream, pickled):
    direct = [len(store.media_set("s")), media.version, item.read(), stream.dataset[3]]
    return direct, list(stream.part(1, 2)), list(pickle.loads(pickled).part(1, 2))


@pytest.mark.parametrize(
    ("any_store", "method"),
    [("local", "fork"), ("local", "spawn"), ("s3", "fork"), pytest.param("s3", "spawn", marks=pytest.mark.long)],
    indirect=["any_store"],
)
def test_a_child_reads_what_its_parent_does(any_store, method):
    files = fill(any_store, packs=2)
    write_rows(any_store, {"path": list(files), "vector": [[0.5]] * len(files)})
    tagged = any_store.tag("v1")
    media, stream = tagged.media_set("s"), tagged.dataset("s", rows="labels", where=pl.col("path") > "0/0001").stream()
    arguments = tagged, media, media.get_media_item_by_path("1/0001"), stream, pickle.dumps(stream)
    upload(any_store, "s", mode="replace")
    with child(method, read_all, *arguments) as result:
        assert result() == read_all(*arguments)


def test_a_forked_child_follows_bytes_that_a_collection_moves(store):
    files = fill(store, packs=1)
    upload(store, "s", delete=["0/0000"])
    item, dataset = store.media_set("s").get_media_item_by_path("0/0001"), store.dataset("s")
    assert store.gc(keep_days=0, grace_hours=0).blobs_repacked
    with child("fork", lambda: (item.read(), [sample["data"] for sample in dataset])) as result:
        assert result() == (files["0/0001"], list(files.values())[1:])


def test_a_pickled_set_keeps_its_version_and_branch(store):
    upload(trial := store.on_branch("trial"), "s", {"a": "early"})
    write_rows(trial, {"n": [1]})
    media, table = trial.media_set("s"), trial.table("labels")
    media.dataframe()
    data = pickle.dumps((trial, media, table))
    upload(trial, "s", {"a": "later"})
    trial, media, table = pickle.loads(data)
    assert (media.get_media_item_by_path("a").read(), table.dataframe().rows()) == (b"early", [(1,)])
    with media.write() as out:
        out.put_media_item(b"b", "b")
    assert (contents(trial, "s"), store.sets()) == ({"a": "later", "b": "b"}, {})


def test_a_query_in_a_forked_child_is_refused(store):
    upload(store, "s", {"a": "a"})
    write_rows(store, {"vector": [[1.0]]})
    media, table = store.media_set("s"), store.table("labels")
    table.dataframe(), list(media.items())
    attempts = [
        media.dataframe,
        table.dataframe,
        store.verify,
        store.gc,
        lambda: list(media.items(["a"])),
        lambda: media.get_media_item_by_path("a"),
        lambda: media.diff(0),
        lambda: table.search([1.0]),
        lambda: store.tag("v1"),
        lambda: store.purge("s", "a"),
        lambda: upload(ma.Store(), "new", {"b": "b"}),
        lambda: write_rows(store, {"n": [1]}),
        lambda: run(ma.map_rows("s", name="t")(lambda item: {"n": 1})),
    ]

    def try_all():
        for attempt in attempts:
            with pytest.raises(ma.StoreError, match=r"forked.*'spawn'"):
                attempt()
        return media.history().height

    with child("fork", try_all) as result:
        assert result() == 1


SCRIPT = """
import multiprocessing, sys
import polars as pl
import media_assets as ma

def listed(_):
    try:
        return ma.Store().media_set("s").dataframe().height
    except ma.StoreError as error:
        return error

if sys.argv[1] == "used":
    pl.DataFrame({"n": [1, 0]}).sort("n")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(listed, [0]))
"""


@pytest.mark.parametrize(
    ("parent", "printed"), [("imported", "1\n"), pytest.param("used", "Sets cannot be", marks=pytest.mark.long)]
)
def test_what_counts_is_whether_the_parent_has_used_polars(store, parent, printed):
    upload(store, "s", {"a": "a"})
    done = subprocess.run([sys.executable, "-c", SCRIPT, parent], capture_output=True, text=True, timeout=120)
    assert done.stdout.startswith(printed), done
