"""PDFs and scans to pages to chunks to embeddings, kept in step with a LanceDB table in ./vectors.

python examples/document_search.py ~/Documents "how do I start?"
"""

import sys

import media_assets as ma


def pages(item):
    for page, text in enumerate(ma.pdf.text(item, ocr=True), 1):
        yield {"page": page, "text": text}


def summaries(pages):
    """One call for each document. It sees no path, so a rename does not call it again."""
    words = " ".join(pages["text"]).split()
    return {"pages": len(pages), "words": len(words), "opening": " ".join(words[:40])}


def pipeline(folder):
    documents = ma.folder_source("documents", folder, copy=False)
    texts = ma.map_rows(documents, accepts="application/pdf")(pages)
    chunks = ma.models.chunks("chunks", texts, keep=["page"])
    embeddings = ma.models.text_embeddings("chunk_embeddings", chunks, keep=["page", "text"])
    index = ma.lancedb_export("index", embeddings, "vectors", table="chunks", text_index="text")
    return [index, ma.map_groups(texts, by="path")(summaries)]


def search(question, count=3):
    import lancedb

    (vector,) = ma.models.TextModel().embed([question])
    return lancedb.connect("vectors").open_table("chunks").search(vector).limit(count).to_list()


if __name__ == "__main__":
    folder, question = sys.argv[1:]
    ma.build(pipeline(folder))
    for found in search(question):
        print(f"{found['path']}, page {found['page']}: {found['text'][:100]}")
