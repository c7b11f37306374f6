"""After an upgrade a set is spot-checked, and recomputed only if its results would differ."""

import io
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

import media_assets as ma
from media_assets.versioning.project import release_of
from media_assets_tests.support import upload
from media_assets_tests.versioning import released
from media_assets_tests.versioning.project import WHOLE


def test_a_released_store_is_adopted_but_for_a_set_that_holds_anothers_results(store):
    shutil.unpack_archive(Path(__file__).with_name("released.zip"), store.url)
    assert store.table("phones").dataframe()["found"][0] == "user0@example.org"
    assert "spot-checked" in ma.plan(released.emails).steps[-1].reason
    kept = {name: store.table(name).history().height for name in ("emails", "lengths", "total", "history")}

    built = ma.build(released.NODES)
    assert Counter(released.CALLS.take()) == {"find": 5 + 12 + 1, "lengths": 5, "pinned": 5, "total": 1}
    assert "adopted after a spot check" in built["emails"].note
    assert store.table("phones").dataframe()["found"].to_list() == [f"555{number}" for number in range(12)]
    assert kept == {name: store.table(name).history().height for name in kept}
    assert ma.build(released.NODES) == {}

    store.gc(keep_days=0, grace_hours=0)
    upload(store, "texts", {f"moved/{path}": text for path, text in released.TEXTS.items()})
    ma.build(released.pinned, released.lengths)
    assert set(released.CALLS.take()) == {"find"}  # what `emails` kept cannot be told from what `phones` did
    assert store.table("emails").dataframe()["found"].str.contains("@").all()


@pytest.fixture
def install(project, monkeypatch):
    """Installs a release of a library whose `f` has the given body."""
    project.add({f"{number}.txt": f"text {number}" for number in range(10)})
    project.define("import vendor\ndef value(t): return vendor.f(t)")
    (site := project.folder / "env" / "site-packages").mkdir(parents=True)
    monkeypatch.syspath_prepend(site)

    def install(release, body):
        metadata = f"Name: vendor\nVersion: {release}"
        project.write({f"{site}/vendor.py": f"import os\ndef f(t): return {body}"})
        project.write({f"{site}/vendor-0.dist-info/METADATA": metadata})
        release_of.cache_clear()

    yield install
    release_of.cache_clear()


def test_a_library_with_the_same_results_costs_five_calls(project, install):
    install(1, "t.upper()")
    assert project.build() == 12
    install(2, "t.swapcase()")
    assert project.reason() == "vendor changed, so up to 5 items are spot-checked"
    project.add({"new.txt": "new", "copy.txt": "text 1"})
    assert (project.build(), project.build()) == (5 + 1, 0)
    assert project.values() == project.from_scratch()


def test_a_library_with_other_results_recomputes_and_loses_no_call(project, install):
    install(1, "t.upper()")
    project.build()
    install(2, "t.title()")
    assert (project.build(), project.build()) == (12 + 1, 0)
    assert project.values() == project.from_scratch()


def test_a_random_function_stays(project, install):
    install(1, "os.urandom(8)")
    project.build()
    before = project.values()
    install(2, "os.urandom(8)")
    assert (project.build(), project.build(), project.values()) == (5 + 1, 0, before)


@pytest.mark.parametrize(("factor", "calls"), [(1 + 1e-7, 5), (1.01, 13)])
def test_floats_may_differ_by_rounding(project, install, factor, calls):
    project.define("import vendor\nstr = value = vendor.f")
    install(1, "t if type(t) is float else len(t) / 3")
    project.build()
    install(2, f"t if type(t) is float else len(t) / 3 * {factor}")
    assert project.build() == calls


def test_an_outage_gives_no_verdict(project, install):
    install(1, "t")
    project.build()
    install(2, "os.environ['VENDOR_API_KEY'] and t")
    with pytest.raises(ma.BuildError, match=r"spot check .* got no answer.* KeyError"):
        project.build()
    project.calls.take()
    project.write({"$VENDOR_API_KEY": "back"})
    assert project.build() == 5 and project.values() == project.texts


def test_what_was_read_still_counts_after_an_adoption(project, install):
    project.define("import vendor\ndef value(t): return vendor.f(t) + (open(t).read() if t == 'text 3' else '')")
    project.write({"text 3": "one"})
    install(1, "t")
    project.build()
    install(2, "t")
    assert project.build() == 5
    project.write({"text 3": "two"})
    assert project.build() == 12 and project.values() == project.from_scratch()


def test_a_pinned_version_is_not_checked(project, install):
    project.define("import vendor\ndef value(t): return vendor.f(t)", "version=1")
    install(1, "t")
    project.build()
    install(2, "t.title()")
    assert project.build() == 0


def test_a_whole_set_transform_runs_once_more(project, install):
    project.define("import vendor\ndef value(t): return vendor.f(t)", transform=WHOLE)
    for release, body, versions in [(1, "t", 1), (2, "t", 1), (3, "t.title()", 2)]:
        install(release, body)
        assert (project.build(), project.store.table("out").history().height) == (12, versions)


def test_a_revised_decoder_runs_the_items_of_its_types_again(store, calls, monkeypatch):
    with store.media_set("pictures").write() as out:
        for kind in ("png", "jpeg"):
            Image.new("RGB", (4, 4)).save(data := io.BytesIO(), kind)
            out.put_media_item(data.getvalue(), f"a.{kind}")

    @ma.map_rows("pictures", workers=1)
    def widths(item):
        calls.note(item.mime)
        return {"width": ma.images.probe(item).width}

    monkeypatch.setattr(ma.images, "REVISIONS", {})
    ma.build(widths)
    calls.take()
    for revisions, expected in [({"image/png": 1}, ["image/png"]), ({"image/png": 1, "image/jpeg": 1}, ["image/jpeg"])]:
        monkeypatch.setattr(ma.images, "REVISIONS", revisions)
        ma.build(widths)
        store.gc(keep_days=0, grace_hours=0)
        assert (calls.take(), ma.build(widths)) == (expected, {})
