import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload
from media_assets_tests.transforms.probe import named


def declared(function=lambda src, out: None, **changes):
    return ma.transform(**{"src": ma.MediaSetInput("src"), "out": ma.MediaSetOutput("out")} | changes)(function)


async def coroutine(src, out):
    pass


MISTAKES = {
    "snapshot_inputs names 'scr'.*Did you mean 'src'": lambda: ma.incremental(snapshot_inputs=["scr"])(declared()),
    "snapshot_inputs names 'out'": lambda: ma.incremental(snapshot_inputs="out")(declared()),
    "'src': batch_limit cannot be 0": lambda: ma.MediaSetInput("src", batch_limit=0),
    "batch_limit cannot be -1": lambda: ma.TableInput("src", batch_limit=-1),
    "batch_limit cannot be 1.5": lambda: ma.MediaSetInput("src", batch_limit=1.5),
    "batch_limit cannot be '9'": lambda: ma.MediaSetInput("src", batch_limit="9"),
    "parameter 'source' matches no input or output": lambda: declared(lambda source, out: None),
    "has no parameter 'extra'": lambda: declared(extra=ma.TableInput("extra")),
    "src='src' is no input or output": lambda: declared(src="src"),
    "names 'src' twice": lambda: declared(out=ma.MediaSetOutput("/src")),
    "'ctx' is the name of the context": lambda: declared(lambda ctx, src, out: None, ctx=ma.TableInput("rows")),
    "need v2_semantics=True": lambda: ma.incremental(v2_semantics=False)(declared()),
    "semantic_version cannot be 'two'": lambda: ma.incremental(semantic_version="two")(declared()),
    "directly above @transform": lambda: ma.incremental()(print),
    "needs its brackets": lambda: ma.incremental(declared()),
    "@transform takes keywords only": lambda: ma.transform(print),
    "async or a generator": lambda: declared(coroutine),
    "rebuild cannot be 'explict'": lambda: declared(rebuild="explict"),
    "'src' is read whole": lambda: ma.plan(declared(src=ma.MediaSetInput("src", batch_limit=1))),
    "cannot have a batch_limit": lambda: ma.incremental(snapshot_inputs=["src"])(
        declared(src=ma.MediaSetInput("src", batch_limit=1))
    ),
    "not a valid set name": lambda: ma.MediaSetOutput("../out"),
    "format cannot be 'parqet'": lambda: ma.VirtualTableInput("rows", format="parqet"),
    "cannot be at 'ftp://": lambda: ma.VirtualTableInput("ftp://127.0.0.1/rows.csv"),
    "separator cannot be '::'": lambda: ma.VirtualTableInput("rows.csv", separator="::"),
    "no encoding 'latin-99'": lambda: ma.VirtualTableInput("rows.csv", encoding="latin-99"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_a_definition_is_named(message):
    with pytest.raises(ma.DefinitionError, match=message):
        MISTAKES[message]()


def test_tables_need_no_v2_semantics(store):
    node = declared(src=ma.TableInput("src"), out=ma.TableOutput("out"))
    assert ma.plan(ma.incremental(v2_semantics=False)(node)).will_run == ["out"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda src, out: src.dataframe("add"), "src: the read mode cannot be 'add'.*Did you mean 'added'"),
        (lambda src, out: out.dataframe(mode="prev"), "out: the read mode cannot be 'prev'"),
        (lambda src, out: out.set_write_mode("append"), "out: the write mode cannot be 'append'"),
        (lambda src, out: pl.DataFrame({"n": [1]}), "returned a frame"),
        (lambda src, out: (out.fast_copy_media_item(src, rid) for rid in "a"), "async or a generator"),
    ],
)
def test_a_mistake_in_a_function_is_named_and_commits_nothing(store, function, message):
    upload(store, "src", named("a1"))
    with pytest.raises(ma.MediaAssetsError, match=message):
        ma.build(declared(function))
    assert not store.media_set("out").exists()


def test_an_input_that_is_missing_or_of_the_other_kind_is_named(store):
    with pytest.raises(ma.NotFoundError, match="no set 'src'"):
        ma.build(declared())
    upload(store, "src", named("a1"))
    with pytest.raises(ma.InvalidInputError, match="'src' is a media set, not a table"):
        ma.build(declared(src=ma.TableInput("src")))
