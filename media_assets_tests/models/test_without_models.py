"""What needs no download: chunks, versions, and the library's search by words."""

import json
import sys
from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets.library import forecast
from media_assets_tests.support import free_port, upload

COMMIT = "0" * 40


def write(store, name, rows, key="path"):
    with store.table(name).write("replace", key=key) as out:
        out.write_dataframe(pl.DataFrame(rows))


def test_chunks_end_where_sentences_do_and_lose_nothing(store):
    sentences = [f"Sentence {number} is{' long' * (number % 4)} here." for number in range(20)]
    texts = [" ".join(sentences).replace(" is", "\nis"), "word " * 50, None, " "]
    write(store, "pages", {"path": list("abcd"), "body": texts})
    apart = ma.models.chunks("apart", "pages", column="body", size=100, overlap=0)
    ma.build(apart, ma.models.chunks("shared", "pages", column="body", size=100, overlap=40))

    rows = store.table("apart").dataframe()
    assert rows["body"].str.len_chars().max() <= 100 and set(rows["path"]) == {"a", "b"}
    assert " ".join(rows["body"]) == " ".join([*sentences, *["word"] * 50])
    for name in ("apart", "shared"):
        chunks = store.table(name).dataframe().filter(path="a")["body"]
        assert all(chunk.startswith("Sentence") and chunk.endswith("here.") for chunk in chunks)
    assert " ".join(chunks).count("Sentence") > 20
    assert ma.build(apart) == {}
    with pytest.raises(ma.DefinitionError, match="overlap"):
        ma.models.chunks("c", "pages", size=100, overlap=100)


@pytest.mark.parametrize("make", [ma.models.text_embeddings, ma.models.image_embeddings, ma.models.transcripts])
@pytest.mark.parametrize("options", [{}, {"version": 1}])
def test_a_models_name_revision_and_files_are_part_of_the_version(make, options):
    (weights := Path("own/weights")).parent.mkdir()
    weights.write_text("old")
    models = [f"a/b@{COMMIT}", f"a/c@{COMMIT}", f"a/b@{'1' * 40}", "own"]
    versions = [make("x", "y", model=model, **options).version for model in models]
    assert len(set(versions)) == 4
    assert make("x", "y", model=models[0], group_name="other", **options).version == versions[0]
    weights.write_text("newer")
    assert make("x", "y", model="own", **options).version != versions[3]
    with pytest.raises(ma.NotFoundError, match="no folder"):
        make("x", "y", model="./absent")


@pytest.mark.parametrize(("kind", "extra"), [("TextModel", "text"), ("ImageModel", "torch"), ("SpeechModel", "torch")])
def test_a_missing_extra_is_named(monkeypatch, kind, extra):
    for module in ("onnxruntime", "torch"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ma.MissingExtraError, match=rf"\.\[{extra}\]"):
        getattr(ma.models, kind)()


def test_the_library_is_searched_by_words_without_any_model(store, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "media_assets.definitions", raising=False)
    cli("build")
    del sys.modules["media_assets.definitions"]
    done = cli("search", "painting", "FOREST")
    assert "documents/field-guide.pdf" in done.out and "page 1" in done.out and "--search" in done.err
    (found,) = json.loads(cli("search", "build again", "--json").out)
    assert (found["page"], found["match"]) == (2, "words") and "this folder and build again" in found["snippet"]
    assert "Nothing was found" in cli("search", "zebra").out
    assert "some words" in cli("search", code=1).err
    assert "SEARCH=1" in cli("search", "--like", ".media_assets_samples/documents/notes.txt", code=1).err


def test_words_are_ranked_and_a_query_is_only_text(store):
    pages = {
        "often": "Dog, dog and dog on a beach.",
        "once": "A dog on a beach, among many other words that make this page a longer one.",
        "half": "A dog in a café.",
        "code": 'Part ZX-4471 is "NOT" sold NEAR(here) \x1b[31m',
        "japanese": "東京都の天気は晴れです",
        "deleted": "dog beach",
    }
    upload(store, "originals", dict.fromkeys(pages.keys() - {"deleted"}, "x"))
    write(store, "page_text", {"path": list(pages), "page": 1, "text": list(pages.values())})

    def found(text, **options):
        return ma.search(text, **options)["path"].to_list()

    assert found("dogs beach") == ["often", "once"] and found("dogs beach", k=1) == ["often"]
    assert found("cafe zebra") == ["half"] and ma.search("cafe zebra")["score"][0] < ma.search("cafe")["score"][0]
    for query in ("zx-4471", '"NOT', "NEAR(here)", "sold *", "text:part sold\0", "sold \udcff ?"):
        assert found(query) == ["code"], query
    assert found("?") == found("a zebra on a plain") == [] and len(found("a")) == 3
    assert ma.search("天気")["path", "snippet"].rows() == [("japanese", pages["japanese"])]


def test_the_forecast_names_the_downloads_and_grows_with_the_folder(folder, monkeypatch, cli):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    folder.write({f"{number}.jpg": "" for number in range(400)} | {".hidden/a.jpg": "", "bad.pdf": "", "a.zip": ""})
    assert "siglip" in (said := forecast.describe(str(folder.root))) and "about 18 minutes for these 401 files" in said
    assert "for 1,000 photos" in forecast.describe("s3://bucket")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert '".[search]"' in cli("up", folder.root, "--search", "--port", free_port(), code=1).err
