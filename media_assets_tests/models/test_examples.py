"""The examples, with their real models."""

import importlib
import shutil

import numpy as np
import pypdfium2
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


def test_vectors_equal_a_plain_loop_and_ten_new_images_cost_ten(store, folder, tmp_path):
    import torch
    from transformers import AutoModel, AutoProcessor

    node = importlib.import_module("image_search").pipeline(folder)
    pictures = sorted(ma.sample_folder(tmp_path / "samples").glob("[lm]*/*"))
    for some in (pictures[:-10], pictures[-10:]):
        folder.write({f"{file.parent.name}/{file.name}": file.read_bytes() for file in some})
        assert ma.build(node)["embeddings"].processed == len(some)

    table, name = store.table("embeddings").dataframe(), "google/siglip-base-patch16-224"
    processor, model = AutoProcessor.from_pretrained(name, backend="pil"), AutoModel.from_pretrained(name)
    assert table["vector"].dtype.size == 768 and table.height == len(pictures)
    for path, vector in table.gather_every(4).rows():
        inputs = processor(images=ma.images.load(ma.Item.from_file(folder.root / path), 640), return_tensors="pt")
        with torch.inference_mode():
            expected = torch.nn.functional.normalize(model.get_image_features(**inputs).pooler_output)
        np.testing.assert_allclose(vector, expected[0], atol=1e-5)


def test_text_vectors_on_either_runtime_equal_those_of_sentence_transformers(tmp_path):
    from huggingface_hub import snapshot_download
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["A longer sentence, with more words in it.", "Short", "many words " * 80, "", "Größe 猫", "One more"]
    expected = SentenceTransformer(name).encode(texts)
    own = shutil.copytree(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]), tmp_path / "own")
    for model in (ma.models.TextModel(), ma.models.TextModel(name), ma.models.TextModel(own)):
        np.testing.assert_allclose(model.embed(texts), expected, atol=1e-5)
    (own / "1_Pooling/config.json").write_text('{"pooling_mode_max_tokens": true}')
    with pytest.raises(ma.InvalidInputError, match="pooling by max"):
        ma.models.TextModel(own)
    for kind in (ma.models.ImageModel, ma.models.SpeechModel):
        with pytest.raises(ma.InvalidInputError, match="Choose another model"):
            kind(own)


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
    pipeline = importlib.import_module("document_search").pipeline(folder)
    assert [
        each.processed for name, each in ma.build(pipeline).items() if name in ("chunk_embeddings", "summaries")
    ] == [0, 0]
    check("moved.pdf")

    covered = pypdfium2.PdfDocument(
        SHARED_MEDIA.with_name("awkward-media") / "pdf20examples/PDF 2.0 with offset start.pdf"
    )
    covered.import_pages(pypdfium2.PdfDocument((folder.root / "moved.pdf").read_bytes()))
    covered.save(folder.root / "moved.pdf")
    assert ma.build(pipeline)["chunk_embeddings"].processed == 1
    assert store.table("summaries").dataframe()["path", "pages"].rows() == [("moved.pdf", 3)]
    check("moved.pdf")


@needs_real_files
def test_speech_becomes_text(store, folder):
    shutil.copy(SHARED_MEDIA / "librosa/198-209-0000.ogg", folder.root / "reading.ogg")
    shutil.copy(SHARED_MEDIA / "spoken-digits/7_theo_0.wav", folder.root / "short.wav")
    *reading, short = run("transcripts", folder.root)
    assert reading[0].startswith("reading.ogg at 0 s") and "the next morning" in " ".join(reading)
    assert short.startswith("short.wav at 0 s")
