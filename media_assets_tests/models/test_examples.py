"""The examples, with their real models."""

import importlib
import shutil

import numpy as np
import pytest

import media_assets as ma
from media_assets_tests.support import REPOSITORY, SHARED_MEDIA, command

pytestmark = pytest.mark.models
EXAMPLES = REPOSITORY / "examples"
needs_real_files = pytest.mark.skipif(not SHARED_MEDIA.is_dir(), reason="the public sample files are not here")


@pytest.fixture(autouse=True)
def _examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def run(example, *arguments):
    return command("python", EXAMPLES / f"{example}.py", *arguments).stdout.splitlines()


def test_vectors_equal_a_plain_loop_and_ten_new_images_cost_ten(store, folder, calls, tmp_path):
    example = importlib.import_module("image_search")
    pictures = sorted(
        file for file in ma.sample_folder(tmp_path / "samples").glob("*/*") if "documents" not in file.parts
    )

    def counted(batch, model):
        calls.note(len(batch["pixels"]))
        return example.embed(batch, model)

    photos = ma.folder_source("photos", folder)
    stages = {"preprocess": example.decode, "batchprocess": counted, "setup": example.load_model}
    node = ma.map_batches("embeddings", photos, batch_size=8, **stages)
    for some in (pictures[:-10], pictures[-10:]):
        folder.write({f"{file.parent.name}/{file.name}": file.read_bytes() for file in some})
        ma.build(node)
        assert sum(calls.take()) == len(some)

    table, model = store.table("embeddings").dataframe(), example.load_model()
    singly = [example.decode(ma.Item.from_file(folder.root / path))["pixels"][None] for path in table["path"]]
    expected = [example.embed({"pixels": pixels}, model)["vector"][0].numpy() for pixels in singly]
    assert table["vector"].dtype.size == 512 and table.height == len(pictures)
    np.testing.assert_allclose(table["vector"].to_numpy(), expected, atol=1e-5)


def test_a_small_copy_finds_its_original(store, tmp_path):
    samples = ma.sample_folder(tmp_path / "samples")
    (small,) = (samples / "shared").iterdir()
    query = small.rename(tmp_path / small.name)
    assert run("image_search", samples, query)[0].split()[1] == query.name.replace("-small", "").replace("-", "/")


@needs_real_files
def test_the_vector_database_follows_additions_and_deletions(store, folder, tmp_path):
    import lancedb

    def check(*paths):
        columns = ["path", "page", "text"]
        held = lancedb.connect("vectors").open_table("chunks").to_arrow().select(columns).to_pylist()
        assert sorted(tuple(row.values()) for row in held) == sorted(store.table("chunks").dataframe()[columns].rows())
        assert {row["path"] for row in held} == set(paths)

    shutil.copy(SHARED_MEDIA / "pdf-samples/multicolumn.pdf", folder.root / "it's.pdf")
    shutil.copy(ma.sample_folder(tmp_path / "samples") / "documents/field-guide.pdf", folder.root / "guide.pdf")
    assert run("document_search", folder.root, "hills, water and woods")[0].startswith("guide.pdf, page 1")
    check("it's.pdf", "guide.pdf")

    folder.delete("it's.pdf")
    folder.move("guide.pdf", "moved.pdf")
    ma.build(importlib.import_module("document_search").pipeline(folder))
    check("moved.pdf")


@needs_real_files
def test_speech_becomes_text(store, folder):
    shutil.copy(SHARED_MEDIA / "librosa/198-209-0000.ogg", folder.root / "reading.ogg")
    shutil.copy(SHARED_MEDIA / "spoken-digits/7_theo_0.wav", folder.root / "short.wav")
    reading, short = run("transcripts", folder.root)
    assert reading.startswith("reading.ogg/000000.wav") and "the next morning" in reading
    assert short.startswith("short.wav/000000.wav")
