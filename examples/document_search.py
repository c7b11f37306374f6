"""PDFs and scans to pages to chunks to embeddings, kept in step with a LanceDB table in ./vectors.

python examples/document_search.py ~/Documents "how do I start?"
"""

import sys

import media_assets as ma


def pages(item):
    for page, text in enumerate(ma.pdf.text(item, ocr=True), 1):
        yield {"page": page, "text": text}


def pipeline(folder):
    documents = ma.folder_source("documents", folder, copy=False)
    chunks = ma.models.chunks("chunks", ma.map_rows(documents, accepts="application/pdf")(pages), keep=["page"])
    embeddings = ma.models.text_embeddings("chunk_embeddings", chunks, keep=["page", "text"])
    return ma.lancedb_export("index", embeddings, "vectors", table="chunks", text_index="text")


def search(question, count=3):
    import lancedb

    (vector,) = ma.models.TextModel().embed([question])
    return lancedb.connect("vectors").open_table("chunks").search(vector).limit(count).to_list()


if __name__ == "__main__":
    folder, question = sys.argv[1:]
    ma.build(pipeline(folder))
    for found in search(question):
        print(f"{found['path']}, page {found['page']}: {found['text'][:100]}")
