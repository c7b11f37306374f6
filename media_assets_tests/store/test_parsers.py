"""Any input gives a result or one of our own errors."""

import json
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

import media_assets as ma
from media_assets.store import metadata, names
from media_assets.store.documents import Manifest, Progress, State, parse
from media_assets_tests.support import contents, upload

TEXT = st.text(st.characters(codec=None) | st.sampled_from("/.\0\\\n\ud800"))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=6)


FIELDS = [field.name for kind in (State, Manifest, Progress) for field in msgspec.structs.fields(kind)]
JSON = st.dictionaries(st.sampled_from(FIELDS), nested(SCALARS, st.sampled_from(FIELDS)), max_size=3)
PROPERTIES = st.dictionaries(
    TEXT, nested(SCALARS | st.dates() | st.datetimes(), st.sampled_from(["a", "b", "$date", "$datetime"])), max_size=2
)


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()), st.sampled_from([State, Manifest, Progress]))
def test_any_document_parses_or_is_called_damaged(data, kind):
    with suppress(ma.StoreError):
        assert isinstance(parse(data, kind, "file"), kind)


def test_an_edited_log_entry_is_refused_and_an_edited_hint_is_ignored(store):
    upload(store, "s", {"a": "1"})
    entry, hint = Path(store.url, "log/000000000001.json"), Path(store.url, "log/hint")
    original = entry.read_bytes()

    @given(st.integers(0, len(original)), st.integers(0, 9), st.binary(max_size=9), st.binary() | st.integers())
    def check(at, cut, inserted, hinted):
        edited = original[:at] + inserted + original[at + cut :]
        entry.write_bytes(edited)
        hint.write_bytes(hinted if isinstance(hinted, bytes) else b"%d" % hinted)
        try:
            assert contents(ma.Store(), "s") == {"a": "1"} and edited == original
        except ma.StoreError:
            assert edited != original

    check()


@given(TEXT | SCALARS | st.from_regex(r"/?[\w./-]{1,9}", fullmatch=True))
def test_a_name_is_refused_or_has_one_spelling(name):
    for canonical in (names.set_name, names.branch_name):
        try:
            accepted = canonical(name)
        except ma.InvalidInputError:
            continue
        assert canonical(accepted) == accepted and ".." not in accepted.split("/")


@given(TEXT | SCALARS | st.lists(st.sampled_from(["", ".", "..", "a", "..a"])).map("/".join))
def test_a_path_is_refused_or_stays_inside_a_folder(path):
    with suppress(ma.InvalidInputError):
        assert names.item_path(path, "s") == str(PurePosixPath(path))
        assert not path.startswith("/") and ".." not in PurePosixPath(path).parts and len(path.encode()) <= 1024


@given(PROPERTIES)
def test_metadata_is_refused_or_reads_back_equal(properties):
    with suppress(ma.InvalidInputError):
        assert metadata.decode(metadata.encode(properties, "s")) == properties


def test_any_metadata_that_was_stored_can_be_listed_as_columns(store):
    @settings(max_examples=60)
    @given(
        st.lists(st.dictionaries(st.sampled_from(["a", "size", "*", ""]), nested(SCALARS | st.dates(), st.just("k"))))
    )
    def check(rows):
        with suppress(KeyError), store.media_set("s").write() as out:
            stored = 0
            for number, properties in enumerate(rows):
                with suppress(ma.InvalidInputError):
                    out.put_media_item(b"", f"{number}", metadata=properties)
                    stored += 1
            assert out.dataframe(metadata=True).height == stored
            raise KeyError

    check()
