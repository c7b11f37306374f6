"""PDFs to pages to chunks to embeddings, kept in step with a LanceDB table in ./vectors.

python examples/document_search.py ~/Documents "how do I start?"
"""

import sys

import polars as pl

import media_assets as ma

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS, OVERLAP = 150, 30


def pages(item):
    for page, text in enumerate(ma.pdf.text(item), 1):
        yield {"page": page, "text": text}


def chunks(row):
    words = row["text"].split()
    for start in range(0, len(words), WORDS - OVERLAP):
        yield {"page": row["page"], "text": " ".join(words[start : start + WORDS])}


def load_model():
    from transformers import AutoModel, AutoTokenizer

    return AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()


def embed(batch, state):
    import torch

    tokenizer, model = state
    tokens = tokenizer(batch["text"], padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        summed = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        return batch | {"vector": torch.nn.functional.normalize(summed)}


def keep_in_step(ctx, src):
    """Safe to repeat: it first deletes what it is about to add."""
    import lancedb

    added, database = src.dataframe(), lancedb.connect(ctx.writes_to)
    if not ctx.is_incremental:
        database.create_table("chunks", added.to_arrow(), mode="overwrite")
        return
    table = database.open_table("chunks")
    paths = {*added["path"], *src.dataframe("removed")["path"]}
    table.delete("path IN ({})".format(", ".join("'" + path.replace("'", "''") + "'" for path in paths)))
    if added.height:
        table.add(added.to_arrow())


def pipeline(folder):
    documents = ma.folder_source("documents", folder, copy=False)
    embeddings = ma.map_batches(
        "chunk_embeddings",
        ma.map_rows(ma.map_rows(documents, accepts="application/pdf")(pages))(chunks),
        preprocess=lambda row: {"page": row["page"], "text": row["text"]},
        batchprocess=embed,
        setup=load_model,
        schema={"page": pl.Int64, "text": pl.String, "vector": pl.Array(pl.Float32, 384)},
    )
    changes = ma.TableInput(embeddings, reads_removed=True)
    return ma.incremental()(ma.transform(src=changes, writes_to="vectors")(keep_in_step))


def search(question, count=3):
    import lancedb

    vector = embed({"text": [question]}, load_model())["vector"][0].numpy()
    return lancedb.connect("vectors").open_table("chunks").search(vector).limit(count).to_list()


if __name__ == "__main__":
    folder, question = sys.argv[1:]
    ma.build(pipeline(folder))
    for found in search(question):
        print(f"{found['path']}, page {found['page']}: {found['text'][:100]}")
