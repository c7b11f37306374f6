"""Image embeddings, and a search for the pictures that look like one or that some words describe.

python examples/image_search.py ~/Pictures query.jpg
python examples/image_search.py ~/Pictures "a dog on a beach"
"""

import os
import sys

import media_assets as ma


def pipeline(folder):
    return ma.models.image_embeddings("embeddings", ma.folder_source("photos", folder, copy=False))


def search(query, count=5):
    model = ma.models.ImageModel()
    (vector,) = model.embed_images([ma.Item.from_file(query)]) if os.path.isfile(query) else model.embed_texts([query])
    return ma.Store().table("embeddings").search(vector, k=count)


if __name__ == "__main__":
    folder, query = sys.argv[1:]
    ma.build(pipeline(folder))
    for path, score in search(query)["path", "score"].rows():
        print(f"{score:.3f} {path}")
