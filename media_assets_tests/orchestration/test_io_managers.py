"""Nodes and plain assets read and write through the same IO managers."""

import dagster as dg
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import contents, upload


@ma.incremental()
@ma.transform(src=ma.MediaSetInput("texts", batch_limit=1), out=ma.MediaSetOutput("copies"), log=ma.TableOutput("log"))
def copy(src, out, log):
    for item in src.items():
        out.put_media_item(item, item.path)
    log.write_dataframe(src.dataframe().select("path"))


@dg.asset(io_manager_key="table_io_manager")
def plain():
    return ma.Replace(pl.DataFrame({"id": [1]}), key="id")


@pytest.fixture(autouse=True)
def _texts(store):
    upload(store, "texts", {"a": "1", "b": "2"})


def test_a_subclass_sees_each_increment_s_reads_and_writes(store):
    seen = []

    class Logging:
        def load_input(self, context):
            seen.append(("read", context.asset_key.to_user_string()))
            return super().load_input(context)

        def write(self, write):
            seen.append((self.key, write.name, write.mode))
            super().write(write)

    managers = [type("Logs", (Logging, base), {})() for base in (ma.MediaSetIOManager, ma.TableIOManager)]
    defs = ma.to_definitions(copy, plain, resources={each.key: each for each in managers})
    ma.build(defs, "copies")
    assert seen == [
        ("read", "texts"),
        *(
            (f"{kind}_io_manager", name, mode)
            for mode in ("replace", "modify")
            for kind, name in [("media_set", "copies"), ("table", "log")]
        ),
    ]
    assert dg.materialize([plain], resources=defs.resources).success
    assert seen[-1] == ("table_io_manager", "plain", "replace") and store.table("plain").key == ("id",)


class Refuses(ma.TableIOManager):
    def write(self, write):
        raise PermissionError("tables are frozen")


class Drops(dg.IOManager):
    def handle_output(self, context, obj):
        pass

    def load_input(self, context):
        pass


@pytest.mark.parametrize(("manager", "message"), [(Refuses(), "frozen"), (Drops(), "did not apply")])
def test_a_refused_write_commits_none_of_the_increment(store, manager, message):
    with pytest.raises(ma.MediaAssetsError, match=message):
        ma.build(ma.to_definitions(copy, resources={"table_io_manager": manager}))
    assert list(store.sets()) == ["texts"]
    ma.build(copy)
    assert contents(store, "copies") == {"a": "1", "b": "2"}


def test_a_manager_that_gives_another_version_is_refused(store):
    class Earlier(ma.MediaSetIOManager):
        def load_input(self, context):
            return super().load_input(context).at(1)

    upload(store, "texts", {"c": "3"})
    with pytest.raises(ma.InvalidInputError, match="media_set_io_manager gave"):
        ma.build(ma.to_definitions(copy, resources={"media_set_io_manager": Earlier()}))
